package format

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/record"
)

// Timing has the rules for a time that a record does not state whole.
type Timing struct {
	// DateField goes before the time field, with a space between them.
	DateField string
	// OffsetField counts OffsetUnits from the record's time.
	OffsetField string
	OffsetUnit  time.Duration
	// Interval lies between the samples of a list, as many times as IntervalField says if that is set.
	Interval      time.Duration
	IntervalField string
	// TimeOfLast says that a list's time is that of its last sample, and not of its first.
	TimeOfLast bool
}

// The values besides the time field that make up a time.
const (
	datePart = iota
	offsetPart
	intervalPart
	timeParts
)

// timePart returns which of them a field is, or -1.
func (t *Timing) timePart(name string) int {
	if name == "" {
		return -1
	}
	return slices.Index([]string{t.DateField, t.OffsetField, t.IntervalField}, name)
}

// longestShift keeps every sum of times from overflowing unnoticed.
const longestShift = 50 * 365 * 24 * float64(time.Hour)

var errShifted = errors.New("the offset or interval gives a sample an impossible time; check their units")

// timeText returns the record's time as it was sent, with the date before it.
func (b *Builder) timeText(p *plan) []byte {
	if p.parts[datePart] == nil {
		return b.asText(p.time)
	}
	b.dated = append(b.dated[:0], b.asText(p.parts[datePart])...)
	if p.time != nil {
		b.dated = append(append(b.dated, ' '), b.asText(p.time)...)
	}
	return b.dated
}

// duration reads a value that counts units.
func (b *Builder) duration(s *slot, unit time.Duration, key string) (int64, error) {
	var count float64
	if s.from != record.String && s.from != record.Bool {
		count = number.AsFloat(b.cells[s.cell].value)
	} else {
		digits, _ := number.Unpadded(b.asText(s))
		var ok bool
		if count, ok = floatOf(digits); !ok {
			return 0, fmt.Errorf("the value of %s is not a number: %q", key, Excerpt(b.asText(s)))
		}
	}
	if count *= float64(cmp.Or(unit, time.Second)); math.Abs(count) > longestShift {
		return 0, errShifted
	}
	return int64(math.Round(count)), nil
}

// shiftTime adds the record's offset to its time, and counts it as a sample.
func (b *Builder) shiftTime(r *record.Record, p *plan) error {
	fromArrival := r.Stamped
	if s := p.parts[offsetPart]; s != nil {
		offset, err := b.duration(s, b.rules.OffsetUnit, "time_offset_field")
		if err != nil {
			return err
		}
		if r.Time, r.Stamped = r.Time+offset, false; r.Time <= 0 || offset > 0 && r.Time > b.message.latestCredible() {
			return errShifted
		}
	}
	if b.samples == nil {
		return nil
	}
	step := int64(b.rules.Interval)
	if b.rules.IntervalField != "" {
		step = 0
	}
	if s := p.parts[intervalPart]; s != nil {
		var err error
		if step, err = b.duration(s, b.rules.Interval, "interval_field"); err != nil {
			return err
		}
	}
	// Nothing is measured after it has arrived.
	last := fromArrival && step > 0 || !fromArrival && b.rules.TimeOfLast
	return b.samples.add(run{series: r.Series, start: r.Time, step: step, endsAtStart: last}, b.outcome.Records)
}

// samples numbers the records of a message that are to be an interval apart.
type samples struct {
	runs   []run
	latest map[record.Series]int // In runs.
	list   int                   // Where the runs of the present list begin.
	places []place               // One for each record.
}

// A run is the samples of one list that have the same series and time.
type run struct {
	series      record.Series
	start, step int64
	count       int32
	endsAtStart bool
}

type place struct{ run, index int32 }

// StartList says that the records that follow are a list of their own, which the route's interval counts from the start.
// A sample without a reading keeps its place if the decoder calls End for it.
func (b *Builder) StartList() {
	if b.samples != nil {
		b.samples.list = len(b.samples.runs)
	}
}

// add counts a sample, which is to be the message's record of this index if it has a field.
func (s *samples) add(next run, index int) error {
	i, known := len(s.runs)-1, true
	if i < 0 || s.runs[i].series != next.series {
		i, known = s.latest[next.series]
	}
	if !known || i < s.list || s.runs[i].start != next.start || s.runs[i].step != next.step {
		if len(s.runs) == MaxRecords {
			return errRecords
		}
		i, s.latest[next.series], s.runs = len(s.runs), len(s.runs), append(s.runs, next)
	}
	r := &s.runs[i]
	if r.count > 0 && r.step == 0 {
		return errors.New("the samples have no interval: the value of interval_field is absent or 0")
	}
	s.places = append(s.places[:index], place{int32(i), r.count})
	r.count++
	return nil
}

// spread moves the message's records to their times, now that the length of each run is known.
func (s *samples) spread(records []record.Record) error {
	for i := range records {
		r, at := &records[i], s.places[i]
		run := &s.runs[at.run]
		if run.endsAtStart {
			at.index -= run.count - 1
		}
		r.Time, r.Stamped = r.Time+int64(at.index)*run.step, r.Stamped && run.count == 1
		if math.Abs(float64(at.index)*float64(run.step)) > longestShift || at.index != 0 && (r.Time <= 0 || r.Time > LatestTime) {
			return errShifted
		}
	}
	return nil
}

func (s *samples) reset() {
	if cap(s.runs) > 256 || cap(s.places) > 16<<10 {
		*s = samples{latest: map[record.Series]int{}}
	}
	clear(s.latest)
	clear(s.runs)
	s.runs, s.places, s.list = s.runs[:0], s.places[:0], 0
}
