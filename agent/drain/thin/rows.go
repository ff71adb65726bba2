package thin

import (
	"context"
	"math"
	"slices"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

// LateTag marks a row of readings that came when the spool no longer held the rest of their interval.
const LateTag = record.OwnPrefix + "late"

const (
	// maxRowCost divides a very wide row into records that count as ordinary ones.
	maxRowCost = 400 << 10
	// One scan works out the intervals that begin within so many of the first.
	intervalsPerScan = 16
	// maxRecounted bounds the records that one scan remembers, unless a single window has more.
	maxRecounted = 200_000
)

// A row is the record that is being made of a window.
type row struct {
	fields []record.Field
	values []record.Value
	cost   int
	// names has the names of the results, by the field's name.
	names record.Memo[string, *[statistics]string]
}

func (t *Thinner) emitRows(ctx context.Context, out *record.Batch, hasRoom func() bool) error {
	for len(t.due) > 0 && hasRoom() {
		w := t.due[0]
		if w.stale {
			if err := t.recount(ctx); err != nil {
				return err
			}
		}
		t.appendRow(w, out)
		t.handOver(w.held)
		t.Points.In, w.points = t.Points.In+uint64(w.points), 0
		t.due[0], t.due = nil, t.due[1:]
		if w.held, w.due, w.earlier = nil, false, true; w.apart {
			t.dropWindows(w.series, func(other *window) bool { return other == w })
		}
	}
	return nil
}

func (t *Thinner) appendRow(w *window, out *record.Batch) {
	r, made := record.Record{Series: w.series.name, Time: w.First}, &t.row
	if w.apart {
		// Under the interval's start, a second such row would replace the first.
		r = record.Record{Series: r.Series.Retag(nil, record.Tag{Key: LateTag, Value: "true"}), Time: w.start.Time, Crowding: w.start.Crowding}
	}
	r.Number = w.unsent.First
	finish := func() {
		if len(made.fields) == 0 {
			return
		}
		if w.earlier || w.unsure {
			made.fields, made.values = append(made.fields, record.CorrectionMark), append(made.values, record.BoolValue(true))
		}
		r.Shape = t.shapes.Intern(made.fields)
		copy(out.Append(r), made.values)
		made.fields, made.values, made.cost = made.fields[:0], made.values[:0], 0
	}
	for i := range w.cells {
		c := &w.cells[i]
		if c.count == 0 || isNote(w.columns.names[i]) {
			continue
		}
		names := made.namesOf(w.columns.names[i])
		for of := range statistics {
			// Text has no mean, and would otherwise leave no trace.
			if !t.wanted[of] && (of != statLast || !c.hasText()) {
				continue
			}
			if v, ok := c.result(of, out); ok {
				made.add(names[of], v, out)
			}
		}
		if made.cost > maxRowCost {
			finish()
		}
	}
	finish()
}

func (r *row) add(name string, v record.Value, out *record.Batch) {
	const valueCost = 34
	r.fields, r.values = append(r.fields, record.Field{Name: name, Kind: v.Kind()}), append(r.values, v)
	if r.cost += len(name) + valueCost; v.Kind() == record.String {
		r.cost += len(out.Text(v))
	}
}

func (r *row) namesOf(field string) *[statistics]string {
	names, known := r.names.Get(field)
	if !known {
		names = new([statistics]string)
		for of, suffix := range statisticNames {
			names[of] = field + "_" + suffix
		}
		r.names.Budget = record.SinkShare(4 << 20)
		r.names.Put(field, names, len(names)*(len(field)+24))
	}
	return names
}

type windowKey struct {
	series SeriesID
	first  int64
}

// A recounted window is being worked out from the spool.
type recounted struct {
	*window
	// numbers are those that count.
	numbers spool.Range
	// shapes has the fields that have come under each time, so that a reading which came twice counts once. The one
	// that came last counts, as it may be a gateway's correction of the other.
	shapes map[int64][]*record.Shape
}

// recount works out the first window that is due, and other stale ones of about the same time.
func (t *Thinner) recount(ctx context.Context) error {
	first, whole := t.due[0], t.past.Whole(ctx)
	windows, span, numbers := map[windowKey]*recounted{}, noSpan, first.unsent
	for _, w := range t.due {
		if !w.stale || w.First < first.First || !near(first.First, w.First, intervalsPerScan*t.period) {
			continue
		}
		this := &recounted{window: w, numbers: w.unsent, shapes: map[int64][]*record.Shape{}}
		if w.apart = w.earlier && !whole(w.series.id, w.Span); !w.apart && (w.earlier || w.atSeam) {
			this.numbers = spool.Range{End: math.MaxUint64}
		}
		clear(w.cells)
		w.start.Time = math.MaxInt64
		windows[windowKey{w.series.id, w.First}], span = this, span.union(w.Span)
		numbers = spool.Range{First: min(numbers.First, this.numbers.First), End: max(numbers.End, this.numbers.End)}
	}
	remembered := 0
	err := t.past.ScanBack(ctx, span, numbers, func(batch *record.Batch, i int) bool {
		r := &batch.Records[i]
		w := windows[windowKey{IDOf(r.Series), intervalOf(r.Time, t.period).First}]
		if w == nil || r.Number < w.numbers.First || r.Number >= w.numbers.End {
			return true
		}
		t.countOnce(w, batch, i)
		if remembered++; remembered > maxRecounted && len(windows) > 1 {
			// Some windows stay stale, for a scan of their own.
			for key, other := range windows {
				if other.window != first && remembered > maxRecounted/2 {
					remembered -= len(other.shapes)
					delete(windows, key)
				}
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	// The spool may have deleted readings during the scan. Such a window gets another.
	whole = t.past.Whole(ctx)
	for _, w := range windows {
		w.stale = w.earlier && !w.apart && !whole(w.series.id, w.Span)
	}
	if first.stale {
		return t.recount(ctx)
	}
	return nil
}

func (t *Thinner) countOnce(w *recounted, batch *record.Batch, i int) {
	r := &batch.Records[i]
	before := w.shapes[r.Time]
	if slices.Contains(before, r.Shape) {
		return
	}
	var counted map[string]bool
	for _, shape := range before {
		if counted == nil {
			counted = make(map[string]bool, len(shape.Fields))
		}
		for _, field := range shape.Fields {
			counted[field.Name] = true
		}
	}
	if w.shapes[r.Time] = append(before, r.Shape); r.Time < w.start.Time {
		w.start = record.Record{Time: r.Time, Crowding: r.Crowding}
	}
	places := t.placesIn(w.window, r.Shape)
	for field, v := range batch.Values(i) {
		if !counted[r.Shape.Fields[field].Name] {
			w.cells[places[field]].add(batch, v, r.Time)
		}
	}
}
