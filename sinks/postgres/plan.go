package postgres

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

// A plan is a batch as it goes to the tables. Its memory serves one batch after another.
type plan struct {
	// loads are the general layout's and DC3's.
	loads    [2]load
	events   []event
	refusals []sink.Refusal
	altered  int

	// readings are for the general layout, and values for DC3's.
	readings []reading
	values   []pointValue
	cells    []cell
}

// A reading is a record whose fields are points.
type reading struct {
	source *source
	time   int64
	token  int64
	day    int32
	record int32
	shape  *record.Shape
	values []record.Value
	ids    []int64
}

// A cell is one value of a reading.
type cell struct {
	point               int64
	day, reading, field int32
}

type pointValue struct {
	dc3.Reading
	source *source
	time   int64
}

// soleValue is the shape of a DC3 point value in the general layout, where its tags name the point.
var soleValue = &record.Shape{Fields: []record.Field{{Name: "value"}}}

func (w *writer) plan(ctx context.Context, conn *pgx.Conn, batch *record.Batch, cutoff int64, p *plan) error {
	*p = plan{loads: p.loads, readings: p.readings[:0], values: p.values[:0], cells: p.cells[:0]}
	devices, err := w.divide(ctx, conn, batch, cutoff, p)
	if err != nil {
		return err
	}
	tenures, err := w.schema.tenures(ctx, conn, devices)
	if err != nil {
		return err
	}
	for i := range p.readings {
		r := &p.readings[i]
		r.token = max(r.token, tokenOf(tenures[r.source.owned], r.source.gateway, r.time))
	}
	for i := range p.values {
		v := &p.values[i]
		v.Token = max(v.Token, tokenOf(tenures[v.source.owned], v.source.gateway, v.time))
	}
	p.loadReadings(&w.schema.general, batch)
	p.loadValues(w.schema.dc3, batch)
	return nil
}

// divide sorts the records into readings, values and events, and returns the devices that they concern.
func (w *writer) divide(ctx context.Context, conn *pgx.Conn, batch *record.Batch, cutoff int64, p *plan) (map[owned]bool, error) {
	c := &w.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	var unknown []point
	devices := map[owned]bool{}
	for i := range batch.Records {
		r := &batch.Records[i]
		s := c.source(r.Series)
		if s.event != "" {
			p.events = append(p.events, newEvent(s, batch, i, &p.altered))
			continue
		}
		if r.Time < cutoff {
			p.refusals = append(p.refusals, sink.Refusal{Record: i, Reason: "the record is older than the sink's retention"})
			continue
		}
		if p.altered += s.altered; s.device != "" {
			devices[s.owned] = true
		}
		made := reading{source: s, time: r.Time, day: dayOf(r.Time), record: int32(i), shape: r.Shape, values: batch.Values(i)}
		if value, ok := dc3.ReadingOf(batch, i); ok && s.point != nil {
			if w.schema.dc3 != nil {
				p.values = append(p.values, pointValue{value, s, r.Time})
				continue
			}
			made.shape, made.values, made.token = soleValue, made.values[len(made.values)-1:], value.Token
		}
		if made.shape != s.shape {
			unknown = s.appendUnknown(unknown, made.shape)
		}
		p.readings = append(p.readings, made)
	}
	if len(unknown) > 0 {
		if err := c.register(ctx, conn, w.schema, unknown); err != nil {
			return nil, err
		}
	}
	for i := range p.readings {
		r := &p.readings[i]
		r.ids = r.source.idsOf(r.shape)
		p.altered += r.source.shapeAltered
	}
	return devices, nil
}

func (s *source) appendUnknown(unknown []point, shape *record.Shape) []point {
	for _, field := range shape.Fields {
		if _, seen := s.ids[field.Name]; !seen {
			name := strings.Clone(field.Name)
			s.ids[name], unknown = 0, append(unknown, point{s, name})
		}
	}
	return unknown
}

// idsOf returns the ids of a shape's fields. The slice never changes, as another batch may be using it.
func (s *source) idsOf(shape *record.Shape) []int64 {
	if shape != s.shape {
		s.shape, s.inShape, s.shapeAltered = shape, make([]int64, len(shape.Fields)), 0
		for i, field := range shape.Fields {
			s.inShape[i] = s.ids[field.Name]
			s.shapeAltered += respelled(field.Name)
		}
	}
	return s.inShape
}

func (p *plan) loadReadings(to *layout, batch *record.Batch) {
	slices.SortFunc(p.readings, func(a, b reading) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.record, b.record)) })
	for i, r := range p.readings {
		for j, id := range r.ids {
			p.cells = append(p.cells, cell{id, r.day, int32(i), int32(j)})
		}
	}
	slices.SortFunc(p.cells, func(a, b cell) int {
		switch {
		case a.day != b.day:
			return int(a.day - b.day)
		case a.point != b.point:
			return cmp.Compare(a.point, b.point)
		}
		return int(a.reading - b.reading)
	})
	l := &p.loads[0]
	l.reset(to)
	for i, c := range p.cells {
		r := &p.readings[c.reading]
		start := l.begin(c.day)
		l.all = p.appendValue(l.all.bigint(c.point).time(r.time).bigint(r.token), batch, r.values[c.field], int16(r.time-1000*floorDiv(r.time, 1000)))
		// A gateway's token never falls as time goes on, but a DC3 message brings its own.
		if i+1 == len(p.cells) || p.cells[i+1].point != c.point || p.cells[i+1].day != c.day || p.readings[p.cells[i+1].reading].token < r.token {
			l.newest = append(l.newest, l.all[start:]...)
		}
	}
	l.all, l.newest = l.all.end(), l.newest.end()
}

// exactInteger is the size up to which a double holds every integer.
const exactInteger = 1 << 53

// A stored is a value as the columns number and text have it. A string has no number, and a number has a text
// only if a double cannot hold it.
type stored struct {
	number float64
	text   []byte
}

func storedOf(batch *record.Batch, v record.Value, altered *int) (s stored) {
	switch v.Kind() {
	case record.Float:
		s.number = v.Float()
	case record.Int:
		if s.number = float64(v.Int()); v.Int() > exactInteger || v.Int() < -exactInteger {
			s.text = strconv.AppendInt(nil, v.Int(), 10)
		}
	case record.Uint:
		if s.number = float64(v.Uint()); v.Uint() > exactInteger {
			s.text = strconv.AppendUint(nil, v.Uint(), 10)
		}
	case record.Bool:
		if v.Bool() {
			s.number = 1
		}
	default:
		s.text = spellText(batch.Text(v), altered)
	}
	return s
}

// appendValue appends the columns number, nanos, kind and text.
func (p *plan) appendValue(row copyData, batch *record.Batch, v record.Value, nanos int16) copyData {
	s := storedOf(batch, v, &p.altered)
	if v.Kind() == record.String {
		return row.null().smallint(nanos).smallint(int16(record.String)).text(s.text)
	}
	if row = row.double(s.number).smallint(nanos).smallint(int16(v.Kind())); s.text != nil {
		return row.text(s.text)
	}
	return row.null()
}

func (p *plan) loadValues(to *layout, batch *record.Batch) {
	subject := func(a, b *pointValue) int {
		x, y := a.source.point, b.source.point
		return cmp.Or(cmp.Compare(dayOf(a.time), dayOf(b.time)), cmp.Compare(x.Tenant, y.Tenant), cmp.Compare(x.Device, y.Device), cmp.Compare(x.Point, y.Point))
	}
	slices.SortFunc(p.values, func(a, b pointValue) int {
		if order := subject(&a, &b); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Token, b.Token), cmp.Compare(floorDiv(a.time, 1000), floorDiv(b.time, 1000)), cmp.Compare(a.Sequence, b.Sequence),
			bytes.Compare(batch.Text(a.MessageID), batch.Text(b.MessageID)))
	})
	l, now := &p.loads[1], time.Now().UnixNano()
	l.reset(to)
	text := func(v record.Value) []byte { return spellText(batch.Text(v), &p.altered) }
	for i := range p.values {
		v := &p.values[i]
		start, point := l.begin(dayOf(v.time)), v.source.point
		row := l.all.bigint(point.Tenant).bigint(point.Device).bigint(point.Point).bigint(point.Driver).bigint(v.Token).bigint(v.Sequence).time(v.time).time(now)
		if v.Value.Kind() == record.Float {
			row = row.double(v.Value.Float())
		} else {
			row = row.null()
		}
		l.all = row.integer(1).text(text(v.MessageID)).text([]byte(v.source.gateway)).text(text(v.Raw)).text(text(v.Cal))
		if i+1 == len(p.values) || subject(v, &p.values[i+1]) != 0 {
			l.newest = append(l.newest, l.all[start:]...)
		}
	}
	l.all, l.newest = l.all.end(), l.newest.end()
}
