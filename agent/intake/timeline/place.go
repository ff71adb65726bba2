package timeline

import (
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

const (
	// maxCompared bounds the readings that a record is compared with at one place. A fuller place counts as taken.
	maxCompared = 2048
	// A series that has been silent for this long is slow enough for steps of a millisecond.
	slowAfter = 100 * millisecond
)

// place finds the place of a record, and remembers it.
func (t *Timeline) place(in *incoming, earlier places, m Message) {
	s := in.series
	switch {
	case t.reusePlace(in, earlier), m.Partial && earlier == nil && t.completesOldRow(in):
	case in.distinct && !t.shares(in, millisecond):
		s.heard, s.used = m.Received, t.memory.count
		s.pass(in.time)
		return
	case in.time-s.highest >= millisecond:
		// The usual case: nothing is near.
	case in.message != 0 && t.findResent(in):
		return
	default:
		t.findFree(in, m)
		in.crowding = max(in.crowding, t.crowdingOf(in))
	}
	s.heard = m.Received
	t.memory.add(s, in.reading)
	t.log.reading(in.key, &in.reading, true)
}

// findResent reports whether the record is a reading that has a place already, and gives it that one.
// Each remembered reading is matched once in a message, so equal samples of one message stay apart.
func (t *Timeline) findResent(in *incoming) bool {
	s := in.series
	var same *reading
	for r := range s.under(in.time) {
		if same != nil && r.message != same.message && t.names.overlap(in.fields, r.shape) {
			same = nil // Another message came after it, as with ON, OFF, ON.
		}
		if r.digest != in.digest || t.inMessage(r.used) {
			continue
		}
		if r.message == 0 {
			same = r
			break
		}
		// A message that began with old readings goes on with them, as a sliding window does.
		if same == nil && (r.message == in.message || s.resending) {
			same = r
		}
	}
	if same == nil {
		return false
	}
	s.resending, same.used = true, t.memory.count
	in.place, in.crowding, in.resent = same.place, same.crowding, true
	return true
}

// findFree gives the record the first place, from that of the last reading of its time on, where none of
// its fields has a value.
func (t *Timeline) findFree(in *incoming, m Message) {
	s := in.series
	for r := range s.under(in.time) {
		in.place = r.place
	}
	// Steps of a millisecond may use half of the gap that is expected before the device's next reading.
	room := min(s.gapBefore(in.time), second) / 2
	step := func() {
		moved := in.place - in.time
		switch {
		case in.message == 0 && m.Late:
			in.place, in.crowding = fineStep(in.place), record.SharesMicrosecond
		case moved+millisecond <= room || m.Received-s.heard >= slowAfter && in.place >= s.forgotten:
			in.place = in.time + wholeMillisecond(moved) + millisecond
		default:
			in.place += microsecond
		}
	}
	if beyond := in.time + s.forgottenReach; s.crowded && !in.distinct && in.time <= s.forgotten && in.place <= beyond {
		// The readings at this time are forgotten, so the record goes past every place that they may have taken.
		if in.place = beyond; in.time%second != 0 {
			room = 0
		}
		if step(); in.place%millisecond != 0 {
			in.crowding = max(in.crowding, record.SharesMillisecond)
		}
	}
	for t.taken(in, in.place, in.place+1, nil) {
		step()
	}
}

// taken reports whether one of the record's fields has a value in a span of places, but for readings that are its own.
func (t *Timeline) taken(in *incoming, from, to int64, own func(*reading) bool) bool {
	readings := in.series.readings[in.series.search(from):]
	for i := 0; i < len(readings) && readings[i].place < to; i++ {
		if r := &readings[i]; i == maxCompared || (own == nil || !own(r)) && t.names.overlap(in.fields, r.shape) {
			return true
		}
	}
	return false
}

// shares reports whether one of the record's fields has a value in the same unit of time.
func (t *Timeline) shares(in *incoming, unit int64) bool {
	from := record.Truncate(in.place, time.Duration(unit))
	return t.taken(in, from, from+unit, nil)
}

// crowdingOf tells sinks with a coarser time that the record would meet an earlier one there.
func (t *Timeline) crowdingOf(in *incoming) record.Crowding {
	switch {
	case !t.shares(in, millisecond):
		return record.Alone
	case !t.shares(in, microsecond):
		return record.SharesMillisecond
	}
	return record.SharesMicrosecond
}
