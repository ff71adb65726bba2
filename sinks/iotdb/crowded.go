package iotdb

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

// A series has one row for each unit of the server's time. A reading that would overwrite another there
// keeps its time, rounded down, and goes to a series of its own: the same with a tag for the remainder.
const (
	// offsetKey is that tag within a plan. No decoder gives a name that is not UTF-8, and it sorts last.
	offsetKey = "\xff\xffoffset"
	// offsetName is that tag in IoTDB.
	offsetName = "time__offset"
)

// A reading is what a place remembers of a record, for a unit that two batches share.
type reading struct {
	time  int64
	shape *record.Shape
}

func (r reading) within(from, before int64) bool {
	return r.shape != nil && from <= r.time && r.time < before
}

// guessPredecessors is for a fast series that starts at an unknown point, as after a restart or in a resend.
// If its pace leaves room for an earlier reading in the first unit, that is taken to be stored: at worst
// a reading is there twice, where otherwise one would be overwritten.
func (p *plan) guessPredecessors() {
	records, tick := p.batch.Records, int64(p.tick)
	if !slices.ContainsFunc(records, func(r record.Record) bool { return !r.Stamped && r.Time%tick != 0 }) {
		return
	}
	openers := map[*place]*record.Record{}
	for i, home := range p.homes {
		next := &records[i]
		first, seen := openers[home]
		if !seen {
			openers[home] = next
		}
		if first == nil {
			continue
		}
		openers[home] = nil
		known := home.newest.within(math.MinInt64, first.Time) || home.older.within(first.Time-tick, first.Time)
		if pace, offset := next.Time-first.Time, first.Time%tick; !known && 0 < pace && pace < tick && 2*offset >= pace {
			p.guessed[home] = reading{first.Time - offset, next.Shape}
		}
	}
}

// predecessor returns a reading of the same unit that an earlier batch has written.
func (p *plan) predecessor(of *place, start, before int64) (reading, bool) {
	for _, r := range [...]reading{of.newest, of.older, p.guessed[of]} {
		if r.within(start, before) {
			return r, true
		}
	}
	return reading{}, false
}

// setAside moves the sorted entries that would overwrite others, and reports whether there were any.
func (p *plan) setAside() (moved bool) {
	for rest := p.entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].sameRow(&rest[0]) {
			n++
		}
		start := rest[0].time * int64(p.tick)
		if p.batch.Records[rest[n-1].record].Time != start {
			moved = p.setAsideInRow(rest[:n], start) || moved
		}
		rest = rest[n:]
	}
	return moved
}

// setAsideInRow leaves each field's earliest value in the row. The agent gives a stamp between two
// milliseconds only when the whole ones are taken, so such a record moves whatever is in its batch.
func (p *plan) setAsideInRow(row []entry, start int64) (moved bool) {
	first := &p.batch.Records[row[0].record]
	earlier, continues := p.predecessor(row[0].place, start, first.Time)
	if len(row) == 1 && !continues && !first.Stamped {
		return false
	}
	p.taken = reuse(p.taken)
	previous, offset := start-1, int64(0)
	if continues {
		p.take(earlier)
		previous = earlier.time
	}
	for i := range row {
		r := &p.batch.Records[row[i].record]
		// Whole microseconds are enough unless two readings share one, and bound the series at a thousand.
		if r.Time != previous {
			const microsecond = int64(time.Microsecond)
			if offset = r.Time - start; previous < start || offset/microsecond != (previous-start)/microsecond {
				offset -= offset % microsecond
			}
			previous = r.Time
		}
		if r.Stamped && r.Time != start || !p.take(reading{r.Time, r.Shape}) {
			p.move(&row[i], r.Series.Retag(nil, record.Tag{Key: offsetKey, Value: strconv.FormatInt(offset, 10)}))
			moved = true
		}
	}
	return moved
}

// take gives a reading the cells of its fields in the row, unless one belongs to another time.
func (p *plan) take(r reading) bool {
	for _, field := range r.shape.Fields {
		if owner, taken := p.taken[field.Name]; taken && owner != r.time {
			return false
		}
	}
	for _, field := range r.shape.Fields {
		p.taken[field.Name] = r.time
	}
	return true
}

// rememberLast follows a write. A batch that failed comes again, and must then be arranged as before.
func (p *plan) rememberLast() {
	for i := range p.batch.Records {
		if r, home := &p.batch.Records[i], p.homes[i]; home.newest.shape == nil || home.newest.time <= r.Time {
			home.newest = reading{r.Time, r.Shape}
		} else {
			home.older = reading{r.Time, r.Shape}
		}
	}
}
