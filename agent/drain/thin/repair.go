package thin

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

// A repair sends the readings of a series in a span in full. Once a reading is put between older ones, those after it
// that were left out may be far from it, and sending only the next would shift the fault to the one after that.
type repair struct {
	series SeriesID
	span   Span
	// again is set for readings that are being thinned once more. Those need no repair up to the first other reading.
	again spool.Ranges
	// from is the time of that reading, as far as the pass has come.
	from int64
	held *lot
}

// A pass makes some repairs in one scan, which may go on over several batches.
type pass struct {
	repairs map[SeriesID][]repair
	span    Span
	next    uint64
}

// repairAfter is called for a late reading, which has been sent.
func (t *Thinner) repairAfter(s *series, r *record.Record) {
	if slices.ContainsFunc(r.Shape.Fields, func(f record.Field) bool { return t.bandOf(s.name, f.Name) != noBand }) {
		t.repair(s, r.Time, nil)
	}
}

// restOfInterval returns the span from a time up to the last that has been seen in its interval.
func (t *Thinner) restOfInterval(s *series, from int64) Span {
	rest, end := Span{from, from}, intervalOf(from, t.grid).Last
	for _, seen := range s.seen {
		if seen.First <= end {
			rest.Last = max(rest.Last, min(seen.Last, end))
		}
	}
	return rest
}

// repair plans the repair of the rest of an interval. Readings that come for that span later count as late.
func (t *Thinner) repair(s *series, from int64, again spool.Ranges) {
	span := t.restOfInterval(s, from)
	s.seen.add(span, 1, t.now)
	s.stretches = slices.DeleteFunc(s.stretches, func(st *stretch) bool { return st.overlaps(span) && (again == nil || !st.again) })
	parts := []Span{span}
	if again == nil {
		parts = s.noteRepaired(span)
	}
	for _, part := range parts {
		t.repairs = append(t.repairs, repair{s.id, part, again, math.MaxInt64, t.hold()})
	}
}

// noteRepaired returns the parts of a span that no earlier repair has sent, so that each reading is repaired once however
// many come late before it. A repair leaves out its first time, which is that of the late reading.
func (s *state) noteRepaired(span Span) (parts []Span) {
	const kept = 16
	from, whole := span.First, span
	s.repaired = slices.DeleteFunc(s.repaired, func(done Span) bool {
		if !done.overlaps(span) {
			return false
		}
		if from < done.First {
			parts = append(parts, Span{from + 1, done.First})
		}
		from, whole = done.Last, whole.union(done)
		return true
	})
	if from < span.Last {
		parts = append(parts, Span{from + 1, span.Last})
	}
	if len(s.repaired) == kept {
		s.repaired = slices.Delete(s.repaired, 0, 1)
	}
	at, _ := slices.BinarySearchFunc(s.repaired, whole.First, func(done Span, first int64) int { return cmp.Compare(done.First, first) })
	s.repaired = slices.Insert(s.repaired, at, whole)
	return parts
}

func (t *Thinner) emitRepairs(ctx context.Context, out *record.Batch, hasRoom func() bool) error {
	for p := &t.pass; t.Owes() && hasRoom(); {
		if len(p.repairs) == 0 {
			t.beginPass()
		}
		finished, before := true, out.Len()
		err := t.past.Scan(ctx, p.span, spool.Range{First: p.next, End: math.MaxUint64}, func(batch *record.Batch, i int) bool {
			r := &batch.Records[i]
			if p.next = r.Number + 1; p.wants(r) {
				out.Copy(batch, i)
				finished = hasRoom()
			}
			return finished
		})
		if err != nil && out.Len() == before {
			return err // A claim for nothing would pass for progress.
		}
		for _, repairs := range p.repairs {
			for _, this := range repairs {
				switch {
				case !finished || err != nil:
					this.held.holds++ // Each batch of the pass has a hold of its own.
				case this.from != math.MaxInt64:
					this.span.First, this.again, this.from = this.from, nil, math.MaxInt64
					t.repairs = append(t.repairs, this)
					continue
				}
				t.handOver(this.held)
			}
		}
		if err != nil {
			return err
		}
		if finished {
			*p = pass{}
		}
	}
	return nil
}

// wants reports whether a reading is to be sent.
func (p *pass) wants(r *record.Record) (wanted bool) {
	repairs := p.repairs[IDOf(r.Series)]
	for i := range repairs {
		switch this := &repairs[i]; {
		case !this.span.Has(r.Time):
		case this.again == nil:
			wanted = true
		case !this.again.Contains(r.Number):
			this.from = min(this.from, r.Time)
		}
	}
	return wanted
}

// beginPass takes the first repair, and those of the same interval.
func (t *Thinner) beginPass() {
	interval := intervalOf(t.repairs[0].span.First, t.grid)
	t.pass = pass{repairs: map[SeriesID][]repair{}, span: noSpan}
	t.repairs = slices.DeleteFunc(t.repairs, func(this repair) bool {
		if !interval.Has(this.span.First) {
			return false
		}
		t.pass.repairs[this.series], t.pass.span = append(t.pass.repairs[this.series], this), t.pass.span.union(this.span)
		return true
	})
}
