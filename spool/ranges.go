package spool

import (
	"slices"
	"sort"
)

// A Range is the record numbers from First up to, but not including, End.
type Range struct {
	First uint64 `json:"first"`
	End   uint64 `json:"end"`
}

// Count returns how many numbers r has.
func (r Range) Count() uint64 { return max(r.End, r.First) - r.First }

func (r Range) intersect(other Range) Range {
	return Range{max(r.First, other.First), min(r.End, other.End)}
}

// Ranges are a set of numbers: ascending ranges that neither touch nor are empty. The zero value is empty.
type Ranges []Range

// overlapping returns the bounds of the ranges that overlap r, as rs[from:to].
func (rs Ranges) overlapping(r Range) (from, to int) {
	from = sort.Search(len(rs), func(i int) bool { return rs[i].End > r.First })
	if r.Count() == 0 {
		return from, from
	}
	return from, from + sort.Search(len(rs)-from, func(i int) bool { return rs[from+i].First >= r.End })
}

// Add puts r into the set.
func (rs *Ranges) Add(r Range) {
	if r.Count() == 0 {
		return
	}
	set := *rs
	if last := len(set) - 1; last >= 0 && set[last].End == r.First {
		set[last].End = r.End
		return
	}
	from := sort.Search(len(set), func(i int) bool { return set[i].End >= r.First })
	to := sort.Search(len(set), func(i int) bool { return set[i].First > r.End })
	if from < to {
		r = Range{min(r.First, set[from].First), max(r.End, set[to-1].End)}
	}
	*rs = slices.Replace(set, from, to, r)
}

// AddNumber puts one number into the set.
func (rs *Ranges) AddNumber(number uint64) { rs.Add(Range{number, number + 1}) }

// AddAll puts the numbers of other into the set.
func (rs *Ranges) AddAll(other Ranges) {
	for _, r := range other {
		rs.Add(r)
	}
}

// Remove takes r out of the set, and returns how many of its numbers were in it.
func (rs *Ranges) Remove(r Range) uint64 {
	set := *rs
	from, to := set.overlapping(r)
	if from == to {
		return 0
	}
	rest := slices.DeleteFunc(Ranges{{set[from].First, r.First}, {r.End, set[to-1].End}}, func(r Range) bool { return r.Count() == 0 })
	removed := set[from:to].Count() - rest.Count()
	*rs = slices.Replace(set, from, to, rest...)
	return removed
}

// Without returns the numbers that are not in other.
func (rs Ranges) Without(other Ranges) Ranges {
	var rest Ranges
	for _, r := range rs {
		from, to := other.overlapping(r)
		for _, hole := range other[from:to] {
			rest.Add(Range{r.First, hole.First})
			r.First = hole.End
		}
		rest.Add(r)
	}
	return rest
}

// Shared returns the numbers that are also in other.
func (rs Ranges) Shared(other Ranges) Ranges { return rs.Without(rs.Without(other)) }

// Intersect returns the numbers that are also in r.
func (rs Ranges) Intersect(r Range) Ranges {
	from, to := rs.overlapping(r)
	var shared Ranges
	for _, part := range rs[from:to] {
		shared = append(shared, part.intersect(r))
	}
	return shared
}

// Overlaps reports whether any number of r is in the set.
func (rs Ranges) Overlaps(r Range) bool {
	from, to := rs.overlapping(r)
	return from < to
}

// Contains reports whether a number is in the set.
func (rs Ranges) Contains(number uint64) bool { return rs.Overlaps(Range{number, number + 1}) }

// Count returns how many numbers the set has.
func (rs Ranges) Count() (n uint64) {
	for _, r := range rs {
		n += r.Count()
	}
	return n
}

// Clone returns a set that shares no memory with this one.
func (rs Ranges) Clone() Ranges { return slices.Clone(rs) }
