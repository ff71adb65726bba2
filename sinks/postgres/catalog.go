package postgres

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// catalogBudget holds some 350,000 series of a dozen fields. It is taken only as they come.
	catalogBudget = 512 << 20
	// mostFields are remembered of a series, so that a device which invents names cannot make it grow for ever.
	mostFields = 1 << 16
)

// A catalog remembers what each series is stored as.
type catalog struct {
	mu      sync.Mutex
	sources record.Memo[record.Series, *source]
}

// A source is a series as the tables spell it.
type source struct {
	series record.Series
	owned
	gateway, measurement string
	// altered counts the names that were respelled.
	altered int
	// event is the kind of its records, unless they are readings.
	event string
	// point is set for a series of DC3 point values.
	point *dc3.Point
	// ids has the id of each field, or 0 while that is being looked up.
	ids map[string]int64

	// shape is the last one whose ids were all known. inShape has them, and shapeAltered counts its respelled names.
	shape        *record.Shape
	inShape      []int64
	shapeAltered int
}

// owned is a device as the table owners names it.
type owned struct{ tenant, device string }

func (c *catalog) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources.Clear()
}

func (c *catalog) source(series record.Series) *source {
	s, known := c.sources.Get(series)
	if !known {
		s = newSource(record.Series(strings.Clone(string(series))))
		c.remember(s)
	}
	return s
}

func newSource(series record.Series) *source {
	tenant, _ := series.Tag(fleet.TenantTag)
	gateway, _ := series.Tag(fleet.GatewayTag)
	s := &source{
		series: series, owned: owned{spell(cmp.Or(tenant, fleet.DefaultTenant)), spell(fleet.DeviceOf(series))},
		gateway: spell(gateway), measurement: spell(series.Measurement()), event: eventKinds[series.Measurement()], ids: map[string]int64{},
	}
	if point, ok := dc3.PointOf(series); ok {
		s.point = &point
	}
	s.altered = respelled(series.Measurement())
	for key, value := range series.Tags() {
		s.altered += respelled(key) + respelled(value)
	}
	return s
}

func (c *catalog) remember(s *source) {
	c.sources.Budget = catalogBudget
	c.sources.Put(s.series, s, 400+2*len(s.series)+64*len(s.ids))
}

// tags leaves out those that have columns of their own.
func (s *source) tags() map[string]string {
	tags := map[string]string{}
	for key, value := range fleet.Unmark(s.series).Tags() {
		tags[spell(key)] = spell(value)
	}
	return tags
}

// A point is one field of one series from one gateway.
type point struct {
	source *source
	field  string
}

// A pointRow is a point in the table points. Its subject is the same from every gateway, if it has a device.
type pointRow struct {
	Key         string            `json:"key"`
	Subject     string            `json:"subject"`
	Tenant      string            `json:"tenant"`
	Gateway     string            `json:"gateway"`
	Device      string            `json:"device"`
	Measurement string            `json:"measurement"`
	Tags        map[string]string `json:"tags"`
	Point       string            `json:"point"`
}

// register finds the ids of points, making those that are new. It commits at once, so that no writer waits for another's batch.
func (c *catalog) register(ctx context.Context, conn *pgx.Conn, in *schema, points []point) error {
	rows, keys := make([]pointRow, len(points)), make([]string, len(points))
	tags := map[*source]map[string]string{}
	for i, p := range points {
		s := p.source
		if tags[s] == nil {
			tags[s] = s.tags()
		}
		row := pointRow{Tenant: s.tenant, Gateway: s.gateway, Device: s.device, Measurement: s.measurement, Tags: tags[s], Point: spell(p.field)}
		row.Subject = digest(row.Tenant, row.Measurement, row.Tags, row.Point)
		if row.Key = digest(row.Subject, row.Gateway); s.device == "" {
			row.Subject = row.Key
		}
		rows[i], keys[i] = row, row.Key
	}
	var ids []int64
	err := transact(ctx, conn, func(tx pgx.Tx) error {
		const columns = "key, subject, tenant, gateway, device, measurement, tags, point"
		if _, err := tx.Exec(ctx, in.sql(`INSERT INTO {s}.points (`+columns+`) SELECT `+columns+` FROM json_populate_recordset(NULL::{s}.points, $1) given
			WHERE (SELECT id FROM {s}.points WHERE key = given.key) IS NULL ORDER BY key ON CONFLICT DO NOTHING`), rows); err != nil {
			return err
		}
		return tx.QueryRow(ctx, in.sql(`SELECT array_agg((SELECT id FROM {s}.points WHERE key = given::uuid) ORDER BY place)
			FROM unnest($1::text[]) WITH ORDINALITY AS keys (given, place)`), keys).Scan(&ids)
	})
	for i, p := range points {
		if err != nil {
			delete(p.source.ids, p.field)
		} else {
			p.source.ids[p.field] = ids[i]
		}
	}
	for s := range tags {
		if len(s.ids) > mostFields {
			s = newSource(s.series)
		}
		c.remember(s)
	}
	return err
}
