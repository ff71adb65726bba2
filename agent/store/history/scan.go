package history

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"slices"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

const (
	// A scan's first window is small, so that a caller who wants a few readings does not wait for many.
	firstWindow, fullWindow = 64 << 10, 2 << 20
	// maxWindow is reached only by readings that all have the same time.
	maxWindow = 24 << 20
)

// ErrCrowded says that the readings of a single instant do not fit into a scan's memory.
var ErrCrowded = errors.New("too many readings have the very same time; select fewer devices or points")

// Scan gives the selected readings to visit, in batches that are valid during that call only, until visit reports false.
//
// Records have only their selected fields, and come in the order of time, series and number. Those of one time
// are in one batch. Of two values for the same series, field and time, only the one that was stored later is given.
func (s Store) Scan(ctx context.Context, sel Selection, visit func(*record.Batch) bool) error {
	return s.scan(ctx, sel, 0, visit)
}

// scan takes the number of values that the caller expects to need, which then come in one pass over the files.
func (s Store) scan(ctx context.Context, sel Selection, expected int, visit func(*record.Batch) bool) error {
	const valueSize = 64 // That of a record with one value.
	w := &window{finder: s.newFinder(ctx, sel), budget: min(max(expected*valueSize, firstWindow), fullWindow)}
	// With all fields a window is full within one file, and a helper would read the next in vain.
	if s.TwoCores && sel.Field != nil && runtime.GOMAXPROCS(0) > 1 {
		w.helper = &window{finder: s.newFinder(ctx, sel)}
		w.helper.damage = w.damage
	}
	parts, last := slices.Collect(w.parts), w.span.last
	for {
		parts = slices.DeleteFunc(parts, func(p *part) bool { return !p.mayHave(w.span) })
		if err := w.fill(parts); err != nil {
			return err
		}
		if w.held.Len() > 0 && !visit(&w.held) || w.span.last == last {
			return ctx.Err()
		}
		w.span, w.budget = span{w.span.last + 1, last}, min(2*w.budget, fullWindow)
	}
}

// A window collects the readings of the finder's span, and ends that span earlier until they fit its budget.
// That is how a scan sorts and finds repeats in bounded memory, in whatever order the readings arrived.
type window struct {
	*finder
	budget int
	// full is the size at which the window is narrowed.
	full        int
	held, spare record.Batch
	// rare is the size of the held records' shapes that are theirs alone.
	rare  int
	order []int32
	names map[string]struct{}
	// helper, unless nil, reads some of the parts at the same time.
	helper *window
}

func (w *window) size() int { return w.held.Size() + w.rare }

func (w *window) fill(parts []*part) error {
	// With the earliest readings first, the window soon has its final end, and few are decoded in vain.
	start := func(p *part) int64 {
		if t, ok := p.times.firstIn(w.span); ok {
			return t
		}
		return math.MaxInt64
	}
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(start(a), start(b)) })
	unread := make(chan *part, len(parts))
	for _, p := range parts {
		unread <- p
	}
	close(unread)

	var err error
	if h := w.helper; h == nil {
		err = w.collect(unread)
	} else {
		h.span, h.budget = w.span, w.budget
		helped := make(chan error)
		go func() { helped <- h.collect(unread) }()
		err = cmp.Or(w.collect(unread), <-helped)
		w.span.last = min(w.span.last, h.span.last)
		for i := range h.held.Records {
			w.held.Copy(&h.held, i)
		}
	}
	w.settle()
	return err
}

// collect fills an emptied window from as many of the parts as it gets.
func (w *window) collect(unread <-chan *part) error {
	w.held.Rewind(record.Mark{})
	w.full, w.rare = w.budget, 0
	for p := range unread {
		if !p.mayHave(w.span) {
			continue
		}
		if err := w.read(p, forwards, w.choose, w.take); err != nil {
			return err
		}
	}
	return nil
}

// choose narrows a full window before it takes another block.
func (w *window) choose(_ *spool.Block, records []record.Record, selected []int32) bool {
	if w.size() < w.full {
		return true
	}
	earliest := w.span.last
	for _, i := range selected {
		earliest = min(earliest, records[i].Time)
	}
	w.sort()
	middle := w.held.Records[w.order[len(w.order)/2]].Time
	if earliest > middle {
		w.span.last = earliest - 1
		return false
	}
	w.span.last = middle
	w.settle()
	w.full = max(w.budget, w.size()*3/2)
	return true
}

func (w *window) take() error {
	for _, i := range w.selected {
		if !w.span.contains(w.batch.Records[i].Time) {
			continue
		}
		if shape := w.copyRecord(&w.held, i); shape.Rare {
			w.rare += shape.Size()
		}
		if w.size() > maxWindow {
			return ErrCrowded
		}
	}
	return nil
}

func (w *window) sort() {
	records := w.held.Records
	w.order = w.order[:0]
	for i := range records {
		w.order = append(w.order, int32(i))
	}
	slices.SortFunc(w.order, func(i, j int32) int {
		a, b := &records[i], &records[j]
		if a.Time != b.Time {
			return cmp.Compare(a.Time, b.Time)
		}
		return cmp.Or(cmp.Compare(a.Series, b.Series), cmp.Compare(a.Number, b.Number))
	})
}

// settle sorts the held records, and removes repeats and what is beyond the span.
func (w *window) settle() {
	w.sort()
	records := w.held.Records
	w.spare.Rewind(record.Mark{})
	for rest := w.order; len(rest) > 0 && records[rest[0]].Time <= w.span.last; {
		first, n := &records[rest[0]], 1
		for n < len(rest) && records[rest[n]].Time == first.Time && records[rest[n]].Series == first.Series {
			n++
		}
		w.keep(rest[:n])
		rest = rest[n:]
	}
	w.held, w.spare, w.rare = w.spare, w.held, 0
	for i := range w.held.Records {
		if shape := w.held.Records[i].Shape; shape.Rare {
			w.rare += shape.Size()
		}
	}
}

// keep copies the records of one series and time, without the values that a later one of them replaces.
func (w *window) keep(group []int32) {
	records, newest := w.held.Records, group[len(group)-1]
	if !slices.ContainsFunc(group, func(i int32) bool { return records[i].Shape != records[newest].Shape }) {
		w.spare.Copy(&w.held, int(newest))
		return
	}
	if clear(w.names); w.names == nil {
		w.names = map[string]struct{}{}
	}
	start := w.spare.Len()
	for _, i := range slices.Backward(group) {
		fields := records[i].Shape.Fields
		w.spare.CopyFields(&w.held, int(i), &w.shapes, func(field int) bool {
			_, replaced := w.names[fields[field].Name]
			w.names[fields[field].Name] = struct{}{}
			return !replaced
		})
	}
	slices.Reverse(w.spare.Records[start:])
}
