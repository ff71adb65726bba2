// Package history searches the records that a spool holds, delivered or not, by the readings' own times, series and fields.
//
// It gives readings as the sinks get them: with times corrected after a step of the clock, and with a reading that is
// stored twice counted once. A search takes no lock that a commit or a drain waits for, and its memory does not grow
// with the span. Each pack ends in an index, by which a search passes over most files unread.
package history

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/intake/clock"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

// A Store is one queue of a spool. It has no state of its own, and is safe for concurrent use.
type Store struct {
	Spool *spool.Spool
	// Clock is that of the queue, or nil if no times are corrected.
	Clock *clock.Clock
	// Queue is queue.Data if it is empty.
	Queue string
	// TwoCores lets a Scan of chosen fields read two files at once. It is for a stopped agent, which needs no core itself.
	TwoCores bool
}

// A Selection says which readings are meant. What it leaves empty selects all.
type Selection struct {
	// From is included and To is not.
	From, To time.Time
	// Series and Field must always give the same answer for the same name, and keep no argument. With TwoCores,
	// two goroutines call them.
	Series func(record.Series) bool
	Field  func(name string) bool
	// Numbers selects records by their place in the queue. Records that come after a search has begun are never in it.
	Numbers spool.Ranges
	// Damaged, if set, is told of records that the search needed and could not read. It may hear of some more than once.
	Damaged func(spool.Range)
}

func (sel *Selection) span() span {
	s := span{nanos(sel.From), math.MaxInt64}
	if !sel.To.IsZero() {
		if s.last = nanos(sel.To) - 1; s.last == math.MaxInt64 {
			return span{1, 0} // To is before every time.
		}
	}
	return s
}

// nanos gives the nearest time that a record can have.
func nanos(t time.Time) int64 {
	switch {
	case t.Before(time.Unix(0, math.MinInt64)):
		return math.MinInt64
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64
	}
	return t.UnixNano()
}

// Walk gives the selected records to visit as they are stored: in the order of their numbers, and with any repeats. They
// have only their selected fields, and a batch is valid during that call only. An error of visit ends the walk.
func (s Store) Walk(ctx context.Context, sel Selection, visit func(*record.Batch) error) error {
	return s.walk(ctx, sel, forwards, visit)
}

// WalkBack is Walk in the opposite order.
func (s Store) WalkBack(ctx context.Context, sel Selection, visit func(*record.Batch) error) error {
	return s.walk(ctx, sel, backwards, visit)
}

func (s Store) walk(ctx context.Context, sel Selection, order direction, visit func(*record.Batch) error) error {
	var (
		f     = s.newFinder(ctx, sel)
		parts = f.parts
		batch record.Batch
	)
	if f.keepsMarks = true; order == backwards {
		all := slices.Collect(f.parts)
		slices.Reverse(all)
		parts = slices.Values(all)
	}
	for p := range parts {
		err := f.read(p, order, func(*spool.Block, []record.Record, []int32) bool { return true }, func() error {
			if batch.Rewind(record.Mark{}); order == backwards {
				slices.Reverse(f.selected)
			}
			for _, i := range f.selected {
				f.copyRecord(&batch, i)
			}
			return visit(&batch)
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Numbers returns numbers among which are those of all selected records. To keep the ranges few, it includes the
// records that lie between two selected ones of a block, so the caller has to apply the selection again.
func (s Store) Numbers(ctx context.Context, sel Selection) (numbers spool.Ranges, err error) {
	f := s.newFinder(ctx, sel)
	for p := range f.parts {
		err := f.read(p, forwards, func(_ *spool.Block, records []record.Record, selected []int32) bool {
			numbers.Add(spool.Range{First: records[selected[0]].Number, End: records[selected[len(selected)-1]].Number + 1})
			return false
		}, nil)
		if err != nil {
			return nil, err
		}
	}
	return numbers, ctx.Err()
}

// WholeSince returns the time from which the spool still holds every reading that it took of the selected series, or of
// all if series is nil. It is the zero time if nothing was ever deleted.
//
// The times of deleted readings are not known, only when they arrived. So a device's clock is taken to have been as far
// ahead as it is in its first record after them.
func (s Store) WholeSince(ctx context.Context, series func(record.Series) bool) (time.Time, error) {
	f := s.newFinder(ctx, Selection{Series: series})
	var stored spool.Ranges
	for _, p := range s.Spool.Parts(f.queue, f.numbers) {
		stored.AddAll(p.Numbers)
	}
	missing := spool.Ranges{{First: 1, End: f.numbers.End}}.Without(stored)
	if len(missing) == 0 || f.numbers.End == 1 {
		return time.Time{}, nil
	}
	f.numbers.First = missing[len(missing)-1].End
	after := s.Spool.Parts(f.queue, f.numbers)
	if len(after) == 0 {
		return time.Now(), nil
	}
	var ahead []int64
	for p := range f.parts {
		err := f.read(p, forwards, func(block *spool.Block, records []record.Record, selected []int32) bool {
			if ahead == nil {
				for _, i := range selected {
					ahead = append(ahead, max(records[i].Time, block.Newest)-block.Newest)
				}
			}
			return false
		}, nil)
		if err != nil {
			return time.Time{}, err
		}
		if ahead != nil {
			break
		}
	}
	return time.Unix(0, after[0].Oldest).Add(time.Duration(slices.Max(append(ahead, 0)))), ctx.Err()
}
