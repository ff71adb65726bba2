// Package timeline gives each reading its one place in its series: the time under which it is stored.
//
// A database keeps one value for each series, field and time. So a reading that is sent again must land
// where it did before, and a different reading must land elsewhere. The rules:
//
//   - A reading keeps the device's time, unless another value of one of its fields is there already.
//     It then goes to the next free place.
//   - Equal content under one time is a resend if its message equals the one before it, or if the series has
//     since moved to a later time. Otherwise it is a new reading.
//   - A reading that its input vouches for (record.Record.Distinct) is not remembered one by one, so a device may send
//     any number of them. Only a moved reading can displace it.
//   - A reading without a time gets the receive time, and these stamps rise within a series.
package timeline

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/record"
)

const (
	microsecond = int64(time.Microsecond)
	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
)

// A Timeline remembers the recent readings of all series. It is for one goroutine at a time.
type Timeline struct {
	stamps stamps
	memory memory
	names  names
	log    encoder

	// records describes those of the last message.
	records []incoming
	// began is memory.count before the last message.
	began uint32
}

// New returns a timeline that remembers at least this many readings, shared fairly among the series.
func New(readings int) *Timeline {
	t := &Timeline{memory: memory{budget: readings, trimAt: readings, series: map[uint64]*series{}}}
	t.stamps.last.Budget = stampBudget
	t.names.byShape.Budget, t.names.byID.Budget = namesBudget, namesBudget
	return t
}

// A Message says how some records came.
type Message struct {
	Received int64
	// Late says that the message was kept as it came, and is decoded only now. Its Received is from Reserve.
	Late bool
	// Places is what AppendPlaces gave when a part of this message was stored.
	Places []byte
	// Partial says that a part was stored. The first version noted no places for it.
	Partial bool
}

// Counts say how many records of a message did not get the time that they came with.
type Counts struct {
	// Moved had the time of another reading. Crowded got a stamp between two milliseconds.
	Moved, Crowded uint64
}

// incoming is a record on its way to its place.
type incoming struct {
	reading
	key    uint64
	series *series // Nil for a stamped record of a series that has no other kind.
	fields *fieldNames
	// claim identifies the series and the time that the record came with.
	claim uint32
	// distinct is record.Record.Distinct.
	distinct bool
	// resent says that it is a reading which had a place already.
	resent bool
}

// Settle fixes the times of one message's records, which are those of the batch from first on.
func (t *Timeline) Settle(batch *record.Batch, first int, m Message) (counts Counts) {
	t.memory.forgetOld(m.Received)
	t.describe(batch, first, m)
	earlier := parsePlaces(m.Places)
	for i := range t.records {
		in, r := &t.records[i], &batch.Records[first+i]
		live := r.Stamped && !m.Late
		switch {
		case live:
			in.time, in.crowding = t.stamps.next(in.key, r.Time)
			if in.crowding != record.Alone {
				counts.Crowded++
			}
		case r.Stamped:
			in.time, in.crowding = lateStamp(m.Received)
		default:
			if in.message = in.series.message | 1; r.Distinct {
				in.distinct, in.crowding = true, r.Crowding
			}
		}
		in.place = in.time
		if in.series != nil {
			t.place(in, earlier, m)
		}
		if in.place != in.time && !r.Stamped {
			counts.Moved++
		}
		// A later step of the clock says nothing about a stamp from before.
		r.Time, r.Crowding, r.Stamped, r.Distinct = in.place, in.crowding, live, false
	}
	for i := range t.records {
		if in := &t.records[i]; in.distinct && in.series.unlogged {
			t.log.forgotten(in.key, in.series)
			in.series.unlogged = false
		}
	}
	return counts
}

// Resent reports whether the last message's record i, counted from its first, is a reading that has come before.
func (t *Timeline) Resent(i int) bool { return i < len(t.records) && t.records[i].resent }

// describe fills t.records, and gives each series a digest of what the message has for it.
func (t *Timeline) describe(batch *record.Batch, first int, m Message) {
	const keep = 1 << 12
	if clear(t.records); cap(t.records) > keep {
		t.records = nil
	}
	t.records, t.began = slices.Grow(t.records[:0], batch.Len()-first), t.memory.count
	t.memory.count++
	t.names.beginMessage(batch.Len() - first)
	allDistinct := true
	for i := first; i < batch.Len(); i++ {
		r := &batch.Records[i]
		in := incoming{key: xxhash.Sum64String(string(r.Series)) & keyMask}
		if in.series = t.memory.series[in.key]; in.series == nil && (!r.Stamped || m.Late) {
			in.series = t.open(in.key)
		}
		if allDistinct = allDistinct && r.Distinct && !r.Stamped; !r.Stamped {
			in.time = r.Time
		}
		in.claim = uint32(mix(in.key, uint64(in.time)))
		t.records = append(t.records, in)
	}
	for i := range t.records {
		in := &t.records[i]
		if in.series == nil && i+1 < len(t.records) {
			in.series = t.memory.series[in.key] // A later record may have opened it.
		}
		s := in.series
		if s == nil || allDistinct && len(s.readings) == 0 {
			continue // There is nothing to compare it with.
		}
		in.fields = t.names.of(batch.Records[first+i].Shape)
		in.shape, in.digest = in.fields.id, in.fields.digest(batch, first+i)
		if t.inMessage(s.used) {
			s.message = uint32(mix(uint64(s.message)<<32|uint64(in.digest), uint64(in.time)))
		} else {
			s.used, s.resending, s.message = t.memory.count, false, in.digest
		}
	}
}

// open starts to remember a series. It begins with the series' last stamp, which a device's own time could collide
// with.
func (t *Timeline) open(key uint64) *series {
	s := t.memory.open(key)
	if stamp, ok := t.stamps.last.Get(key); ok {
		t.memory.add(s, reading{time: *stamp, place: *stamp})
	}
	return s
}

// inMessage reports whether a value of memory.count is from the present message.
func (t *Timeline) inMessage(count uint32) bool {
	return count-t.began-1 < t.memory.count-t.began
}

// Reserve returns a receive time, now or soon after, for a message that is kept to be decoded later. No
// series gets that stamp meanwhile.
func (t *Timeline) Reserve(now int64) int64 { return t.stamps.reserve(now) }

// Resume follows the replay of the journal.
func (t *Timeline) Resume(now int64) { t.stamps.resume(now) }

// Shift follows a step of the clock.
func (t *Timeline) Shift(offset int64) {
	t.stamps.shift(offset)
	t.memory.marked += offset
}
