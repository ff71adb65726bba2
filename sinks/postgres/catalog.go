package postgres

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/sinks/internal/respell"
)

// catalogBudget holds some 350,000 series of a dozen fields. It is taken only as they come.
const catalogBudget = 512 << 20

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
	if s, ok := c.sources.Get(series); ok {
		return s
	}
	series = record.Series(strings.Clone(string(series)))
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
	c.remember(s)
	return s
}

func (c *catalog) remember(s *source) {
	c.sources.Budget = catalogBudget
	c.sources.Put(s.series, s, 400+2*len(s.series)+64*len(s.ids))
}

// tags leaves out those that have columns of their own.
func (s *source) tags() map[string]string {
	tags := map[string]string{}
	for key, value := range s.series.Tags() {
		if key != fleet.TenantTag && key != fleet.GatewayTag {
			tags[spell(key)] = spell(value)
		}
	}
	return tags
}

// spell replaces what PostgreSQL's text cannot hold: zero bytes, and bytes that are not UTF-8.
func spell(name string) string {
	if strings.IndexByte(name, 0) < 0 {
		return respell.Name(name, nil)
	}
	return respell.Name(name, func(name string, at int) bool { return name[at] == 0 })
}

func respelled(name string) int {
	if spell(name) == name {
		return 0
	}
	return 1
}

// spellText is spell for a value, whose percent signs stay.
func spellText(text []byte, altered *int) []byte {
	if utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return text
	}
	*altered++
	return []byte(strings.ReplaceAll(respell.Text(string(text)), "\x00", "%x00"))
}

// digest stands for its parts in an index, which cannot take long texts. It reads as a uuid.
func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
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
		c.remember(s)
	}
	return err
}

// A tenure is a time for which a gateway owned a device.
type tenure struct {
	gateway string
	token   int64
	since   int64
}

// tenures returns those of each device that has had an owner, the earliest first.
func (s *schema) tenures(ctx context.Context, conn *pgx.Conn, devices map[owned]bool) (map[owned][]tenure, error) {
	if len(devices) == 0 {
		return nil, nil
	}
	var tenants, names []string
	for d := range devices {
		tenants, names = append(tenants, d.tenant), append(names, d.device)
	}
	rows, _ := conn.Query(ctx, s.sql(`SELECT tenant, device, gateway, token, since FROM {s}.owners
		JOIN unnest($1::text[], $2::text[]) AS given (tenant, device) USING (tenant, device) ORDER BY token`), tenants, names)
	var (
		all   = map[owned][]tenure{}
		d     owned
		t     tenure
		since time.Time
	)
	_, err := pgx.ForEachRow(rows, []any{&d.tenant, &d.device, &t.gateway, &t.token, &since}, func() error {
		t.since = since.UnixNano()
		all[d] = append(all[d], t)
		return nil
	})
	return all, err
}

// tokenOf returns the token of a gateway's reading: that of its last tenure to begin by then, or else of its
// first, so that a clock which is behind does no harm. A gateway that never owned the device has 0.
func tokenOf(tenures []tenure, gateway string, at int64) (token int64) {
	for _, t := range tenures {
		if t.gateway == gateway && (token == 0 || t.since <= at) {
			token = t.token
		}
	}
	return token
}
