package format

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

const (
	// maxAdvice bounds each kind of hint of a route. A few examples are enough to act on.
	maxAdvice = 3
	// steadyRecords in a row must be off by the same quarter hours, give or take clockSlack.
	steadyRecords = 3
	clockSlack    = 90 * time.Second
	zoneStep      = 15 * time.Minute
	// widestOffset is that between the two zones that are farthest apart.
	widestOffset = 26 * time.Hour
)

// advice collects signs of a missing setting. Only the builder's goroutine writes, so it reads without the lock.
type advice struct {
	mu            sync.Mutex
	roundedFields []string
	offsets       []clockOffset
	// untimed counts the first records without the route's time_field, until one has had it.
	untimed int
	timed   bool
}

type clockOffset struct {
	series record.Series
	ahead  time.Duration
}

func (a *advice) rounded(field string) {
	if len(a.roundedFields) < maxAdvice && !slices.Contains(a.roundedFields, field) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.roundedFields = append(a.roundedFields, field)
	}
}

func (a *advice) observeTimeField(found bool) {
	if a.timed || !found && a.untimed == steadyRecords {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timed, a.untimed = found, a.untimed+1
}

// observeClock takes how far a time that named no zone is ahead of the receive time.
func (a *advice) observeClock(s *series, ahead time.Duration) {
	nearest := ahead.Round(zoneStep)
	if (ahead-nearest).Abs() > clockSlack || nearest.Abs() > widestOffset {
		nearest = 0
	}
	if quarters := int8(nearest / zoneStep); quarters != s.quarters {
		s.quarters, s.streak = quarters, 0
	}
	s.streak = min(s.streak+1, steadyRecords)

	// A backlog passes through whole quarter hours as it drains, so a hint goes when its offset does.
	i := slices.IndexFunc(a.offsets, func(o clockOffset) bool { return o.series == s.packed })
	stale := i >= 0 && a.offsets[i].ahead != nearest
	fresh := i < 0 && nearest != 0 && s.streak == steadyRecords && len(a.offsets) < maxAdvice
	if !stale && !fresh {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if stale {
		a.offsets = slices.Delete(a.offsets, i, i+1)
	} else {
		a.offsets = append(a.offsets, clockOffset{s.packed, nearest})
	}
}

// Hints returns advice on the route's settings. Any goroutine may call it.
func (b *Builder) Hints() []string {
	b.advice.mu.Lock()
	defer b.advice.mu.Unlock()
	var hints []string
	if !b.advice.timed && b.advice.untimed == steadyRecords {
		hints = append(hints, fmt.Sprintf("no record has had the field %q that time_field names; check its spelling and letter case", b.rules.TimeField))
	}
	for _, o := range b.advice.offsets {
		direction := "ahead of"
		if o.ahead < 0 {
			direction = "behind"
		}
		minutes := int(o.ahead.Abs().Minutes())
		hints = append(hints, fmt.Sprintf("the times of %.200s are steadily %dh%02dm %s the receive time; set timezone to the zone of the device's clock",
			o.series, minutes/60, minutes%60, direction))
	}
	return hints
}

// RoundedFields names a few of the fields that had integers which a float cannot hold. Any goroutine may call it.
func (b *Builder) RoundedFields() []string {
	b.advice.mu.Lock()
	defer b.advice.mu.Unlock()
	return slices.Clone(b.advice.roundedFields)
}
