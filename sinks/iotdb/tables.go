package iotdb

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/record"
)

// tables is the model in which a measurement is a table, with a column for each tag and field.
type tables struct{ database string }

func identifier(name string) string { return quote(`"`, name) }
func literal(text string) string    { return quote("'", text) }

func (m tables) dialect() map[string]string {
	return map[string]string{"sql_dialect": "table", "version": "V_1_0", "db": m.database}
}

// prepare creates the database only when it is missing, since that takes a right that writing does not.
func (m tables) prepare(ctx context.Context, s *session) error {
	database := identifier(m.database)
	err := s.execute(ctx, "USE "+database)
	if !hasCode(err, codeNoDatabase) {
		return err
	}
	if err := s.execute(ctx, "CREATE DATABASE IF NOT EXISTS "+database); err != nil {
		return fmt.Errorf("create database %s: %w", database, err)
	}
	return s.execute(ctx, "USE "+database)
}

func (tables) place(series record.Series) (p place) {
	count := func(spelled string, altered bool) string {
		if altered {
			p.altered++
		}
		return spelled
	}
	p.target = count(foldName(series.Measurement()))
	for key, value := range series.Tags() {
		p.tags = append(p.tags, record.Tag{Key: count(tagColumn(key)), Value: count(tagValue(value))})
	}
	return p
}

func (tables) column(field string) (name string, altered bool) { return fieldColumn(field) }

// describe also lists the tables' tags. Unlike DESCRIBE, it leaves out the fields that nobody asked for.
func (m tables) describe(ctx context.Context, s *session, targets []*target) error {
	var queries []query
	for _, t := range targets {
		t.tags = nil
		for columns := range slices.Chunk(t.columns, queryColumns) {
			sql := fmt.Sprintf("SELECT column_name,datatype,category FROM information_schema.columns"+
				" WHERE database=%s AND table_name=%s AND (category='TAG' OR column_name IN (%s))",
				literal(m.database), literal(t.name), joinMapped(columns, ",", func(c column) string { return literal(c.name) }))
			queries = append(queries, query{sql, func(a answer, refusal error) error {
				if refusal != nil {
					return refusal
				}
				return a.rows(func(_ int64, cells []any) {
					register(t, columns, fmt.Sprint(cells[0]), fmt.Sprint(cells[1]), fmt.Sprint(cells[2]))
				})
			}})
		}
	}
	return s.ask(ctx, queries...)
}

func register(t *target, columns []column, name, typeName, category string) {
	if category == "TAG" && !slices.Contains(t.tags, name) {
		t.tags = append(t.tags, name)
	}
	for i := range columns {
		switch c := &columns[i]; {
		case c.name != name:
		case c.tag && category == "TAG", !c.tag && category == "FIELD":
			c.dataType = typeNamed(typeName)
		default:
			c.dataType = typeOtherCategory
		}
	}
}

// querySeries keeps a query's condition cheap to evaluate on every row.
const querySeries = 128

// find must know all of a table's tags, since a row with a further one belongs to another series.
func (m tables) find(ctx context.Context, s *session, p *plan, found func(cell)) error {
	targets := p.targetList()
	if err := m.describe(ctx, s, targets); err != nil {
		return err
	}
	var queries []query
	for _, t := range targets {
		bySeries := map[record.Series][]entry{}
		for _, e := range t.entries {
			if !slices.ContainsFunc(e.place.tags, func(tag record.Tag) bool { return !slices.Contains(t.tags, tag.Key) }) {
				bySeries[e.place.series] = append(bySeries[e.place.series], e)
			}
		}
		for part := range slices.Chunk(slices.Sorted(maps.Keys(bySeries)), querySeries) {
			var series [][]entry
			for _, name := range part {
				series = append(series, bySeries[name])
			}
			queries = append(queries, rowQueries(t, series, found)...)
		}
	}
	return s.ask(ctx, queries...)
}

// rowQueries select exactly the rows of some series, each given by its entries, with one bit a field.
func rowQueries(t *target, series [][]entry, found func(cell)) (queries []query) {
	where, telling := rowCondition(t.tags, series)
	named, fields := map[string]record.Series{}, map[string]bool{}
	for _, entries := range series {
		p := entries[0].place
		named[joinMapped(telling, ",", p.tagLiteral)] = p.series
		for _, e := range entries {
			for _, slot := range e.slots {
				if c := &t.columns[slot]; c.dataType != typeUnknown && c.dataType != typeOtherCategory {
					fields[c.name] = true
				}
			}
		}
	}
	for names := range slices.Chunk(slices.Sorted(maps.Keys(fields)), queryColumns) {
		selected := []string{"time"}
		for _, key := range telling {
			selected = append(selected, identifier(key))
		}
		selected = append(selected, joinMapped(names, ",", func(name string) string { return identifier(name) + " IS NULL" }))
		sql := fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(selected, ","), identifier(t.name), where)
		queries = append(queries, query{sql, func(a answer, refusal error) error {
			if refusal != nil {
				return refusal
			}
			return a.rows(func(_ int64, cells []any) {
				time, tags, isNull := cells[0].(int64), cells[1:1+len(telling)], cells[1+len(telling):]
				owner := named[joinMapped(tags, ",", nullableLiteral)]
				for i, name := range names {
					if isNull[i] == false {
						found(cell{owner, name, time})
					}
				}
			})
		}})
	}
	return queries
}

const null = "NULL"

func nullableLiteral(cell any) string {
	if text, ok := cell.(string); ok {
		return literal(text)
	}
	return null
}

func (p *place) tagLiteral(key string) string {
	for _, tag := range p.tags {
		if tag.Key == key {
			return literal(tag.Value)
		}
	}
	return null
}

func tagIs(key, value string) string {
	if value == null {
		return identifier(key) + " IS NULL"
	}
	return identifier(key) + "=" + value
}

// rowCondition also returns the tags that tell the series apart. It starts with plain bounds on tags and
// time, by which the server skips devices and files.
func rowCondition(tags []string, series [][]entry) (where string, telling []string) {
	var bounds []string
	for _, key := range tags {
		values := map[string]bool{}
		for _, entries := range series {
			values[entries[0].place.tagLiteral(key)] = true
		}
		if len(values) == 1 {
			bounds = append(bounds, tagIs(key, series[0][0].place.tagLiteral(key)))
			continue
		}
		telling = append(telling, key)
		if !values[null] {
			bounds = append(bounds, identifier(key)+" IN ("+strings.Join(slices.Sorted(maps.Keys(values)), ",")+")")
		}
	}
	first, last := series[0][0].time, series[0][0].time
	rows := joinMapped(series, " OR ", func(entries []entry) string {
		var (
			terms []string
			times []int64
		)
		for _, key := range telling {
			terms = append(terms, tagIs(key, entries[0].place.tagLiteral(key)))
		}
		for _, e := range entries {
			times, first, last = append(times, e.time), min(first, e.time), max(last, e.time)
		}
		return strings.Join(append(terms, timeIn(times)), " AND ")
	})
	return strings.Join(append(bounds, fmt.Sprintf("time BETWEEN %d AND %d AND (%s)", first, last, rows)), " AND "), telling
}
