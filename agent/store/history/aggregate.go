package history

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/record"
)

// An Interval sums up a point's readings from Time on.
type Interval struct {
	Point
	Time int64
	// Count counts all readings, and Numbers those that are not text. True and false count as 1 and 0.
	Count, Numbers int64
	// Min, Max and Sum are of the numbers, if there are any.
	Min, Max, Sum float64
}

// Mean is that of the numbers, if there are any.
func (v *Interval) Mean() float64 { return v.Sum / float64(v.Numbers) }

// Compare orders intervals by time and point.
func (v *Interval) Compare(other *Interval) int {
	if v.Time != other.Time {
		return cmp.Compare(v.Time, other.Time)
	}
	return v.Point.Compare(other.Point)
}

func (v *Interval) add(value record.Value) {
	if v.Count++; value.Kind() == record.String {
		return
	}
	x := number.AsFloat(value)
	if v.Numbers++; v.Numbers == 1 {
		v.Min, v.Max = x, x
	}
	v.Min, v.Max, v.Sum = min(v.Min, x), max(v.Max, x), v.Sum+x
}

// Aggregate sums up the selected readings over intervals of a positive length, which count from 1970. It returns the
// intervals that have readings, in the order of time and point. It begins beyond after, unless that is nil, and gives at most
// limit; more says that others follow.
func (s Store) Aggregate(ctx context.Context, sel Selection, every time.Duration, after *Interval, limit int) (intervals []Interval, more bool, err error) {
	a := aggregator{every: every, after: after, limit: max(limit, 1), open: map[Point]*Interval{}, rows: map[rowKey][]*Interval{}}
	if after != nil && nanos(sel.From) < after.Time {
		sel.From = time.Unix(0, after.Time)
	}
	if err := s.Scan(ctx, sel, a.add); err != nil {
		return nil, false, err
	}
	a.close()
	return a.done, a.more, nil
}

type aggregator struct {
	every time.Duration
	after *Interval
	limit int
	done  []Interval
	more  bool

	// open has the intervals that begin at start. Once there have been too many, only the points before end are wanted.
	start int64
	open  map[Point]*Interval
	end   *Point
	// rows has the open interval of each field of a kind of record, or nil for one that is not wanted.
	rows  map[rowKey][]*Interval
	cells int
}

type rowKey struct {
	series record.Series
	shape  *record.Shape
}

// maxCells bounds the rows, for devices whose fields keep changing.
const maxCells = 1 << 17

func (a *aggregator) add(batch *record.Batch) bool {
	for i := range batch.Records {
		r := &batch.Records[i]
		start := record.Truncate(r.Time, a.every)
		if start > r.Time {
			start = math.MinInt64 // The interval begins before the first time that can be counted.
		}
		if start != a.start {
			if a.close(); len(a.done) == a.limit {
				a.more = true
				return false
			}
			a.start = start
		}
		values := batch.Values(i)
		for j, v := range a.row(r) {
			if v != nil {
				v.add(values[j])
			}
		}
	}
	return true
}

func (a *aggregator) row(r *record.Record) []*Interval {
	key := rowKey{r.Series, r.Shape}
	row, ok := a.rows[key]
	if ok {
		return row
	}
	if len(a.open)-a.limit > min(a.limit, 1<<16) {
		a.prune()
	}
	if a.cells > maxCells {
		a.forgetRows()
	}
	row = make([]*Interval, len(r.Shape.Fields))
	for j, field := range r.Shape.Fields {
		p := Point{r.Series, field.Name}
		if a.after != nil && a.start == a.after.Time && p.Compare(a.after.Point) <= 0 || a.end != nil && p.Compare(*a.end) >= 0 {
			continue
		}
		if row[j] = a.open[p]; row[j] == nil {
			p.Field = strings.Clone(p.Field)
			row[j] = &Interval{Point: p, Time: a.start}
			a.open[p] = row[j]
		}
	}
	a.rows[key], a.cells = row, a.cells+len(row)+16
	return row
}

func (a *aggregator) forgetRows() {
	clear(a.rows)
	a.cells = 0
}

// prune forgets the open intervals that are beyond the limit, and returns the others in order.
func (a *aggregator) prune() []*Interval {
	a.forgetRows()
	all, room := slices.SortedFunc(maps.Values(a.open), (*Interval).Compare), a.limit-len(a.done)
	if len(all) <= room {
		return all
	}
	a.end, a.more = &all[room].Point, true
	for _, v := range all[room:] {
		delete(a.open, v.Point)
	}
	return all[:room]
}

func (a *aggregator) close() {
	for _, v := range a.prune() {
		a.done = append(a.done, *v)
	}
	clear(a.open)
}
