package thin

import (
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

const (
	// maxOpen bounds the intervals of a series that wait for more readings.
	maxOpen = 4
	// Beyond maxCells, the memory of series that may have stopped is freed without waiting to see.
	maxCells = 250_000
	// backlogPatience replaces quietAfter while the next reading of a series may be among the unread ones.
	backlogPatience = 10 * time.Minute
)

type aggregates struct {
	wanted [statistics]bool
	// due has the windows to send, in order.
	due   []*window
	cells int
	// seams has, by run, the time of its first reading.
	seams map[int]int64
	// spare is the memory of the last window that was dropped.
	spare []cell
	row   row
}

func newAggregates(of []string) (a aggregates) {
	for i, name := range statisticNames {
		a.wanted[i] = slices.Contains(of, name) || len(of) == 0 && statistic(i) == statMean
	}
	a.seams = map[int]int64{}
	return a
}

// A window is one interval of one series. It stays for a while after it is sent, so that the series can go on with it.
type window struct {
	Span
	series  *series
	columns *columns
	cells   []cell
	// used is when it got its last reading, and since when it got the first that has not been sent.
	used, since time.Time
	// left is how much of the interval came after that last reading.
	left time.Duration
	// unsent spans the numbers of the readings since it was last sent. held is nil if there are none.
	unsent spool.Range
	held   *lot
	due    bool
	// points counts the values of the unsent readings.
	points int

	// stale says that the cells do not have each reading once, and must be worked out again.
	stale bool
	// earlier says that a row may have been made of readings before the unsent ones, and unsure that one may have
	// been made of these. atSeam says that unread readings may belong to it.
	earlier, unsure, atSeam bool
	// resent says that it has had a reading of the resend that is under way.
	resent bool
	// apart says that the cells have only the unsent readings, since the spool has lost others. start is the first.
	apart bool
	start record.Record
}

func (t *Thinner) aggregate(in *Input) {
	batch := in.Records
	if _, known := t.seams[in.Run]; in.Joins && !known && batch.Len() > 0 {
		if len(t.seams) > maxSpans {
			clear(t.seams)
		}
		t.seams[in.Run] = batch.Records[0].Time
	}
	for i := range batch.Records {
		r := &batch.Records[i]
		s := t.wake(r.Series)
		w := t.windowFor(s, r.Time, in)
		if in.Again != nil {
			if w.resent && w.held == nil {
				continue // Its row has just been worked out from all readings.
			}
			w.resent, w.stale, w.earlier = true, true, true
		}
		s.seen.add(Span{r.Time, r.Time}, t.period, t.now)
		if w.held == nil {
			w.held, w.since, w.unsent = t.hold(), t.now, spool.Range{First: r.Number}
		}
		w.used, w.left, w.unsure = t.now, time.Duration(w.Last-r.Time), w.unsure || in.Unsure
		w.unsent = spool.Range{First: min(w.unsent.First, r.Number), End: max(w.unsent.End, r.Number+1)}
		w.points += len(r.Shape.Fields)
		if w.stale {
			continue
		}
		places := t.placesIn(w, r.Shape)
		for field, v := range batch.Values(i) {
			c := &w.cells[places[field]]
			if c.count > 0 && r.Time <= c.lastTime {
				w.stale = true // It may be one that has come before.
				break
			}
			c.add(batch, v, r.Time)
		}
	}
}

func (t *Thinner) placesIn(w *window, shape *record.Shape) []int32 {
	places := w.columns.of(shape)
	if more := len(w.columns.names) - len(w.cells); more > 0 {
		w.cells, t.cells = lengthen(w.cells, len(w.columns.names)), t.cells+more
	}
	return places
}

func (t *Thinner) windowFor(s *series, at int64, in *Input) *window {
	for i, w := range slices.Backward(s.windows) {
		if w.Has(at) {
			return useLast(s.windows, i)
		}
	}
	w := &window{Span: intervalOf(at, t.period), series: s}
	seam, joins := t.seams[in.Run]
	w.earlier, w.atSeam = s.seen.overlaps(w.Span), joins && w.Has(seam)
	w.stale = w.earlier || w.atSeam
	if last := len(s.windows) - 1; last < 0 {
		w.columns = new(columns)
	} else if before := s.windows[last]; before.stale {
		w.columns = before.columns
	} else {
		w.columns = before.columns.successor(before.filled())
	}
	open := 0
	for _, other := range slices.Backward(s.windows) {
		if other.held != nil && !other.due {
			if open++; other.First < w.First || open >= maxOpen {
				t.makeDue(other)
			}
		}
	}
	t.dropWindows(s, func(other *window) bool { return other.held == nil })
	w.cells, t.spare = t.spare[:0], nil
	s.windows = append(s.windows, w)
	return w
}

func (w *window) filled() (n int) {
	for i := range w.cells {
		n += int(min(w.cells[i].count, 1))
	}
	return n
}

func (t *Thinner) makeDue(w *window) {
	if w.held != nil && !w.due {
		w.due, t.due = true, append(t.due, w)
	}
}

func (t *Thinner) dropWindows(s *series, drop func(*window) bool) {
	s.windows = slices.DeleteFunc(s.windows, func(w *window) bool {
		if !drop(w) {
			return false
		}
		t.cells, t.spare = t.cells-len(w.cells), w.cells
		return true
	})
}

func (t *Thinner) expireWindows(s *series, caughtUp, crowded bool) {
	patience := backlogPatience
	if caughtUp || crowded {
		patience = quietAfter
	}
	for _, w := range s.windows {
		silent := t.now.Sub(w.used)
		if t.options.Final && !w.earlier {
			silent -= w.left
		}
		// The second case is a clock that stands still.
		if silent >= patience || caughtUp && t.now.Sub(w.since) >= t.period+quietAfter {
			t.makeDue(w)
		}
	}
	t.dropWindows(s, func(w *window) bool {
		passed := w != s.windows[len(s.windows)-1]
		return w.held == nil && (crowded || t.now.Sub(w.used) > t.period+quietAfter || passed && t.now.Sub(w.used) > quietAfter)
	})
}

// Flush makes every interval due as it stands. One that gets more readings is sent again.
func (t *Thinner) Flush() { t.flush(func(*window) bool { return true }) }

// FlushResent is Flush for the intervals that have readings of the resend.
func (t *Thinner) FlushResent() { t.flush(func(w *window) bool { return w.resent }) }

func (t *Thinner) flush(wanted func(*window) bool) {
	for s := range t.live {
		for _, w := range s.windows {
			if wanted(w) {
				t.makeDue(w)
			}
		}
	}
}
