package postgres

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/record"
)

// A pointValue is a record for DC3's layout.
type pointValue struct {
	dc3.Reading
	source *source
	time   int64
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
