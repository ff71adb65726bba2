// Package thin works out what a sink with a deadband or an aggregate gets of the readings.
//
// A Thinner takes the readings as the drain reads them, and keeps its state in memory. Time is cut into intervals, and
// no result depends on another interval. Readings that come in order cost one pass. For any other, the Thinner goes
// back to the spool: an aggregate is worked out again, and a deadband sends the rest of that interval in full. To tell
// the two apart it needs only the spans of time in which it has met each series, which a Snapshot keeps over a restart.
//
// Readings are confirmed in the order in which they were read, and only once all that depends on them is delivered.
// So after a crash, whatever was left undone is read again.
package thin

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

// Past gives the readings that the spool holds, delivered or not.
type Past interface {
	// Scan visits the records that have one of the numbers and a time in the span, in the order of their numbers, until
	// visit returns false.
	Scan(ctx context.Context, span Span, numbers spool.Range, visit func(batch *record.Batch, i int) bool) error
	// ScanBack is Scan in the opposite order.
	ScanBack(ctx context.Context, span Span, numbers spool.Range, visit func(batch *record.Batch, i int) bool) error
	// Whole returns a test of whether the spool still has every reading that a series has had in a span.
	Whole(ctx context.Context) func(series SeriesID, span Span) bool
}

// A SeriesID is the hash of a series.
type SeriesID uint64

// IDOf returns the id of a series.
func IDOf(series record.Series) SeriesID { return SeriesID(xxhash.Sum64String(string(series))) }

// Input is some readings, in the order of their numbers.
type Input struct {
	Records *record.Batch
	// Numbers has those of the records, and Skipped more that are not for the sink.
	Numbers spool.Ranges
	Skipped uint64
	// Run is the same for inputs that follow each other with no unread record between them.
	Run int
	// Joins is the first input of a run that may have readings before it, unread or not thinned.
	Joins bool
	// Unsure says that an earlier run of the agent may have sent something for these readings.
	Unsure bool
	// Again is set if the readings have been thinned before. It has the numbers of all that are being sent again.
	Again spool.Ranges
	// Alarming reports whether a reading has raised or cleared an alarm. It returns nil for a record without one.
	Alarming func(r *record.Record) (fields []string)
}

// Points counts the values that a Thinner has been given, and those that it has made of them. Values that wait for
// their row do not count yet, since a restart reads them again.
type Points struct {
	In  uint64 `json:"in"`
	Out uint64 `json:"out"`
}

// A Thinner serves one sink. It is for one goroutine.
type Thinner struct {
	Points Points

	options Options
	period  time.Duration
	past    Past
	ledger
	now time.Time

	// known has every series that was heard lately. forgotten has the times of all others.
	known     map[SeriesID]*series
	forgotten spans
	// live are the series that have stretches or windows.
	live map[*series]struct{}
	// grid is a multiple of every heartbeat that has been in use.
	grid time.Duration

	shapes record.Shapes
	deadbands
	aggregates
}

type series struct {
	id SeriesID
	// seen has the time of every reading that has been thinned, and maybe more.
	seen  spans
	heard time.Time
	*state
}

// A state is what only a live series has.
type state struct {
	name record.Series
	// stretches and windows are in the order of their last use.
	stretches []*stretch
	windows   []*window
	// resent is like seen, for the readings that are being sent again.
	resent spans
	// repaired has the latest spans of which every reading has been sent, or is about to be. They ascend, and do not overlap.
	repaired []Span
}

// New returns a Thinner that has seen nothing. The options must be valid.
func New(options Options, past Past) *Thinner {
	t := &Thinner{
		options: options, period: options.Period(), past: past, known: map[SeriesID]*series{}, live: map[*series]struct{}{},
		deadbands: deadbands{bands: pattern.NewMap(options.Deadband), seed: maphash.MakeSeed()},
	}
	if options.Aggregate != nil {
		t.aggregates = newAggregates(options.Aggregate.Of)
	} else {
		t.grid = t.period
	}
	return t
}

// Add takes readings, and appends to out those that a deadband lets pass.
func (t *Thinner) Add(in Input, out *record.Batch, now time.Time) {
	t.now = now
	t.begin(in.Numbers, in.Skipped)
	if t.options.Aggregate != nil {
		t.aggregate(&in)
		return
	}
	before := out.Points()
	t.filter(&in, out)
	t.Points.In, t.Points.Out = t.Points.In+uint64(in.Records.Points()), t.Points.Out+uint64(out.Points()-before)
}

// Owes reports whether Emit has work. Add no more readings meanwhile, or that work could pile up.
func (t *Thinner) Owes() bool { return len(t.due)+len(t.repairs)+len(t.pass.repairs) > 0 }

// Emit appends rows that are due, or readings that a late one calls for, until out has about so many points or they
// cost so much.
func (t *Thinner) Emit(ctx context.Context, out *record.Batch, points, cost int) (err error) {
	before, counted := out.Points(), out.Len()
	hasRoom := func() bool {
		for ; counted < out.Len(); counted++ {
			cost -= out.Cost(counted)
		}
		return out.Points() < points && cost > 0
	}
	if t.options.Aggregate != nil {
		err = t.emitRows(ctx, out, hasRoom)
	} else {
		err = t.emitRepairs(ctx, out, hasRoom)
	}
	t.Points.Out += uint64(out.Points() - before)
	return err
}

// Tick makes due the intervals that have waited long enough, and frees the state of series that have stopped. caughtUp
// says that no reading is unread, so that a series which has not been heard is indeed silent.
func (t *Thinner) Tick(now time.Time, caughtUp bool) {
	t.now = now
	crowded := t.cells > maxCells
	for s := range t.live {
		t.expireStretches(s)
		t.expireWindows(s, caughtUp, crowded)
		if len(s.stretches)+len(s.windows) == 0 && now.Sub(s.heard) > quietAfter {
			s.state = nil
			delete(t.live, s)
		}
	}
}

// Resume says that reading goes on after a pause, in which no series can be said to have been silent.
func (t *Thinner) Resume(now time.Time) {
	for s := range t.live {
		for _, st := range s.stretches {
			st.used = now
		}
		for _, w := range s.windows {
			w.used, w.since = now, now
		}
	}
}

// EndResend says that the readings in Input.Again have all been read, or that others have joined them. cut says that some
// will not come after all.
func (t *Thinner) EndResend(cut bool) {
	for s := range t.live {
		for _, st := range slices.Clone(s.stretches) {
			if st.again && cut {
				t.begin(nil, 0)
				t.repair(s, st.Last, nil)
			}
		}
		s.resent, s.stretches = nil, slices.DeleteFunc(s.stretches, func(st *stretch) bool { return st.again })
		for _, w := range s.windows {
			w.resent = false
		}
	}
}

// Live counts the series that take more memory than their times.
func (t *Thinner) Live() int { return len(t.live) }

// lookUp returns a series, which it adds if it is new.
func (t *Thinner) lookUp(name record.Series) *series {
	id := IDOf(name)
	s := t.known[id]
	if s == nil {
		s = &series{id: id, seen: slices.Clone(t.forgotten)}
		t.known[id] = s
	}
	s.heard = t.now
	return s
}

// wake is lookUp for a series that gets a state.
func (t *Thinner) wake(name record.Series) *series {
	s := t.lookUp(name)
	if s.state == nil {
		s.state, t.live[s] = &state{name: clone(name)}, struct{}{}
	}
	return s
}

// clone keeps a name from holding its whole block in memory.
func clone[T ~string](name T) T { return T([]byte(name)) }
