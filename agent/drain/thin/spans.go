package thin

import (
	"math"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

// A Span is the times from First to Last, both included, in nanoseconds since 1970.
type Span struct{ First, Last int64 }

var noSpan = Span{math.MaxInt64, math.MinInt64}

// Has reports whether a time is in the span.
func (s Span) Has(t int64) bool { return s.First <= t && t <= s.Last }

func (s Span) overlaps(other Span) bool { return max(s.First, other.First) <= min(s.Last, other.Last) }

func (s Span) union(other Span) Span { return Span{min(s.First, other.First), max(s.Last, other.Last)} }

// intervalOf returns the interval that has a time. The first and the last are cut short where times end.
func intervalOf(t int64, length time.Duration) Span {
	first := record.Truncate(t, length)
	s := Span{first, first + int64(length) - 1}
	if s.First > t {
		s.First = math.MinInt64
	}
	if s.Last < t {
		s.Last = math.MaxInt64
	}
	return s
}

// near reports whether a time is at most so far after another.
func near(earlier, later int64, distance time.Duration) bool {
	return later <= earlier || uint64(later-earlier) <= uint64(distance)
}

// maxSpans leaves room for a backlog in several parts and a few wild times.
const maxSpans = 8

// spans are a set of times that may hold more than was added. They ascend, and do not overlap.
type spans []usedSpan

type usedSpan struct {
	Span
	// used is when it last grew.
	used int64
}

func (all spans) overlaps(s Span) bool {
	return slices.ContainsFunc(all, func(other usedSpan) bool { return other.overlaps(s) })
}

// add puts s into the set, and fills the gaps beside it that are no longer than join.
func (all *spans) add(s Span, join time.Duration, now time.Time) {
	set, used := *all, now.UnixNano()
	from := 0
	for from < len(set) && !near(set[from].Last, s.First, join) {
		from++
	}
	to := from
	for to < len(set) && near(s.Last, set[to].First, join) {
		to++
	}
	if from < to {
		s = s.union(set[from].Span).union(set[to-1].Span)
	}
	if from+1 == to {
		set[from] = usedSpan{s, used}
		return
	}
	if set = slices.Replace(set, from, to, usedSpan{s, used}); len(set) > maxSpans {
		set = set.fillStalestGap(used)
	}
	*all = set
}

// fillStalestGap joins the two neighbours between which readings are least likely to come. It spares the gap that has
// the present, or one reading far in the future could make all those after it seem late.
func (all spans) fillStalestGap(now int64) spans {
	best, least := 0, int64(math.MaxInt64)
	for i := range all[1:] {
		a, b := all[i], all[i+1]
		if used := max(a.used, b.used); used < least && (now < a.First || now >= b.First) {
			best, least = i, used
		}
	}
	all[best] = usedSpan{all[best].union(all[best+1].Span), max(all[best].used, all[best+1].used)}
	return slices.Delete(all, best+1, best+2)
}
