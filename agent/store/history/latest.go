package history

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

// A Point is one field of one series.
type Point struct {
	Series record.Series
	Field  string
}

// Compare orders points by device, series and field.
func (p Point) Compare(other Point) int {
	if p.Series == other.Series {
		return cmp.Compare(p.Field, other.Field)
	}
	return cmp.Or(cmp.Compare(fleet.DeviceOf(p.Series), fleet.DeviceOf(other.Series)), cmp.Compare(p.Series, other.Series))
}

// A Reading is one value of a point.
type Reading struct {
	Point
	Time int64
	// Value is a float64, int64, uint64, bool or string.
	Value any
}

// maxLatestText bounds the strings that Latest holds: texts, field names, and each series once.
const maxLatestText = 8 << 20

// Latest returns the selected reading with the latest time of each point that follows after, in the order of the points.
// The zero Point is before all. It gives at most limit readings, and fewer if their texts or names are long; more says that others follow.
func (s Store) Latest(ctx context.Context, sel Selection, after Point, limit int) (readings []Reading, more bool, err error) {
	l := &latest{finder: s.newFinder(ctx, sel), after: after, limit: max(limit, 1), known: map[record.Series]*latestOfSeries{}}
	l.afterDevice = fleet.DeviceOf(after.Series)
	for _, stored := range slices.Backward(s.Spool.Parts(l.queue, l.numbers)) {
		if err := ctx.Err(); err != nil {
			return nil, false, err
		}
		if p := (&part{Part: stored}); l.mayHaveLater(p) {
			if err := l.read(p, backwards, l.choose, l.take); err != nil {
				return nil, false, err
			}
		}
	}
	kept := l.prune()
	readings = make([]Reading, len(kept))
	for i, v := range kept {
		readings[i] = v.Reading
	}
	return readings, l.end != nil, nil
}

// latest goes back from the newest record, and passes over whatever cannot be later than what it has.
type latest struct {
	*finder
	// The points between after and end are wanted. end is nil until there have been more than limit.
	after Point
	end   *Point
	limit int
	// The devices of those two are worked out once.
	afterDevice, endDevice string

	known       map[record.Series]*latestOfSeries
	count, text int
}

// A position orders the readings of a point.
type position struct {
	time   int64
	number uint64
}

func (p position) before(other position) bool {
	return p.time < other.time || p.time == other.time && p.number < other.number
}

type latestValue struct {
	Reading
	number uint64
}

func (v *latestValue) position() position { return position{v.Time, v.number} }

func (v *latestValue) textSize() int {
	text, _ := v.Value.(string)
	return len(text) + len(v.Field)
}

type latestOfSeries struct {
	fields map[string]*latestValue
	// A series mostly has the same fields, so it keeps the floor of its last shape and of its last set in an index.
	shape                *record.Shape
	set                  uint64
	shapeFloor, setFloor position
}

func (l *latest) wantsSeries(series record.Series) bool {
	known := l.know(series)
	return known.selected && cmp.Or(cmp.Compare(known.device, l.afterDevice), cmp.Compare(series, l.after.Series)) >= 0 &&
		(l.end == nil || cmp.Or(cmp.Compare(known.device, l.endDevice), cmp.Compare(series, l.end.Series)) <= 0)
}

// wantsField is for a series that is wanted.
func (l *latest) wantsField(series record.Series, name string) bool {
	return (series != l.after.Series || name > l.after.Field) && (l.end == nil || series != l.end.Series || name < l.end.Field) &&
		l.selectsField(name) && name != record.CorrectionMark.Name
}

// floor returns the position up to which no reading of these fields of a series is needed.
func (l *latest) floor(series record.Series, names func(func(string) bool)) position {
	var fields map[string]*latestValue
	if known := l.known[series]; known != nil {
		fields = known.fields
	}
	floor := position{math.MaxInt64, math.MaxUint64}
	for name := range names {
		if !l.wantsField(series, name) {
			continue
		}
		v := fields[name]
		if v == nil {
			return position{time: math.MinInt64}
		}
		if v.position().before(floor) {
			floor = v.position()
		}
	}
	return floor
}

func (l *latest) mayHaveLater(p *part) (may bool) {
	x, ok := parseIndex(p.Index())
	if !ok {
		return true
	}
	var (
		offsets = l.offsets(p)
		hashes  = map[int]uint64{}
	)
	whole := x.eachEntry(&l.listing, func(e *entry) {
		if may || !l.wantsSeries(e.series) {
			return
		}
		newest, found := position{math.MinInt64, p.extent().End - 1}, false
		for _, stored := range e.times {
			for _, offset := range offsets {
				if s := stored.shifted(offset); (spans{s}).overlap(l.span) {
					newest.time, found = max(newest.time, min(s.last, l.span.last)), true
				}
			}
		}
		if !found {
			return
		}
		set, ok := hashes[e.set]
		if !ok {
			set = xxhash.Sum64(e.fields)
			hashes[e.set] = set
		}
		known := l.known[e.series]
		if known != nil && known.set == set && !known.setFloor.before(newest) {
			return
		}
		floor := l.floor(e.series, e.names)
		if may = floor.before(newest); known != nil {
			known.set, known.setFloor = set, floor
		}
	})
	return may || !whole
}

func (l *latest) isLater(r *record.Record) bool {
	if !l.wantsSeries(r.Series) {
		return false
	}
	at, known := position{r.Time, r.Number}, l.known[r.Series]
	if known != nil && known.shape == r.Shape && !known.shapeFloor.before(at) {
		return false
	}
	floor := l.floor(r.Series, func(yield func(string) bool) {
		for _, field := range r.Shape.Fields {
			if !yield(field.Name) {
				return
			}
		}
	})
	if known != nil && !r.Shape.Rare {
		known.shape, known.shapeFloor = r.Shape, floor
	}
	return floor.before(at)
}

func (l *latest) choose(_ *spool.Block, records []record.Record, selected []int32) bool {
	return slices.ContainsFunc(selected, func(i int32) bool { return l.isLater(&records[i]) })
}

func (l *latest) take() error {
	for _, i := range slices.Backward(l.selected) {
		r := &l.batch.Records[i]
		if !l.isLater(r) {
			continue
		}
		series := l.know(r.Series).own
		known := l.known[series]
		if known == nil {
			known = &latestOfSeries{fields: map[string]*latestValue{}}
			l.known[series], l.text = known, l.text+len(series)
		}
		for j, value := range l.batch.Values(int(i)) {
			name := r.Shape.Fields[j].Name
			v := known.fields[name]
			if !l.wantsField(series, name) || v != nil && !v.position().before(position{r.Time, r.Number}) {
				continue
			}
			if v == nil {
				v = &latestValue{Reading: Reading{Point: Point{series, strings.Clone(name)}}}
				known.fields[v.Field], l.count = v, l.count+1
			} else {
				l.text -= v.textSize()
			}
			v.Time, v.Value, v.number = r.Time, l.batch.Any(value), r.Number
			l.text += v.textSize()
		}
		if l.count-l.limit > min(l.limit, 1<<16) || l.text > 2*maxLatestText {
			l.prune()
		}
	}
	return nil
}

// prune forgets the points that are beyond the limits, and returns the others in order.
func (l *latest) prune() []*latestValue {
	all := make([]*latestValue, 0, l.count)
	for _, known := range l.known {
		for _, v := range known.fields {
			all = append(all, v)
		}
	}
	slices.SortFunc(all, func(a, b *latestValue) int { return a.Compare(b.Point) })
	for l.count, l.text = 0, 0; l.count < min(len(all), l.limit) && l.text < maxLatestText; l.count++ {
		v := all[l.count]
		if l.text += v.textSize(); l.count == 0 || v.Series != all[l.count-1].Series {
			l.text += len(v.Series)
		}
	}
	if l.count < len(all) {
		l.end, l.endDevice = &all[l.count].Point, fleet.DeviceOf(all[l.count].Series)
	}
	for _, v := range all[l.count:] {
		fields := l.known[v.Series].fields
		if delete(fields, v.Field); len(fields) == 0 {
			delete(l.known, v.Series)
		}
	}
	return all[:l.count]
}
