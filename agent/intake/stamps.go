package intake

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/wire"
)

const (
	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
	// maxLead is how far stamps may run ahead of the clock in whole milliseconds.
	maxLead = second
	// seriesBudget covers the last 30,000 series or more. Only those heard from lately can collide.
	seriesBudget = 8 << 20
	// maxSlotFields bounds what a device with a frozen clock and ever new names can pile up.
	maxSlotFields = 1 << 16
)

// The kinds of entry in the journal of stamps.
const (
	entryLatest = iota + 1
	entrySlot
)

// stamps keeps the readings of a series from overwriting each other in a database.
type stamps struct {
	journal journal
	series  record.Memo[uint64, *seriesTimes]
	names   record.Memo[*record.Shape, []uint64]
	prints  []uint64
	// behind has the series as they were before held messages were overtaken.
	behind record.Memo[uint64, *seriesTimes]
	// latest is the highest stamp given. After a restart it stands in, as floor, for each series' own.
	latest, floor, logged int64
}

type seriesTimes struct {
	stamp int64 // The last one that the agent gave.
	// The device's last whole-second time, and the time that its latest record was stored under.
	second, slot int64
	// fields are those stored at slot: a hash of the name in the upper half, of the value in the lower.
	// Only their digest survives a restart.
	fields []uint64
	digest uint64
}

func newStamps() *stamps {
	s := &stamps{journal: journal{prefix: "stamps/"}}
	s.series.Budget, s.names.Budget = seriesBudget, 1<<20
	return s
}

// resume takes up the stamps of the last run, unless the clock has gone back since.
func (s *stamps) resume(now int64) {
	if s.latest > now+2*maxLead {
		s.latest = 0
	}
	s.floor = s.latest
}

// shift follows a step of the clock.
func (s *stamps) shift(offset int64) {
	s.latest, s.floor = s.latest+offset, s.floor+offset
	for _, times := range s.series.All() {
		times.stamp += offset
	}
}

// A turn is a message's place among those of its sender.
type turn uint8

const (
	inTurn turn = iota
	// ahead of held messages, or overtaken as one of them.
	ahead
	overtaken
)

// settle fixes the time of record i, and returns the event to count if it had to deviate.
func (s *stamps) settle(batch *record.Batch, i int, turn turn) (event string) {
	r := &batch.Records[i]
	if !r.Stamped && r.Time%second != 0 {
		return ""
	}
	key := xxhash.Sum64String(string(r.Series))
	times, known := s.series.Get(key)
	if !known {
		times = &seriesTimes{second: math.MinInt64, slot: math.MinInt64}
	}
	if turn != inTurn && !r.Stamped {
		// Going back to an earlier second would forget which milliseconds of either are taken.
		switch before, forked := s.behind.Get(key); {
		case turn == overtaken && forked && r.Time < times.second:
			return s.place(batch, i, before)
		case turn == ahead && !forked && r.Time != times.second:
			s.behind.Budget = seriesBudget / 4
			s.behind.Put(key, &seriesTimes{second: times.second, slot: times.slot, digest: times.digest}, 64+8*cap(times.fields))
		}
	}
	room := cap(times.fields)
	if r.Stamped {
		event = s.stamp(r, times)
	} else {
		event = s.place(batch, i, times)
		s.journal.entries = appendSlot(s.journal.entries, key, times)
	}
	if !known || cap(times.fields) != room {
		s.series.Put(key, times, 64+8*cap(times.fields))
	}
	return event
}

// stamp gives whole milliseconds that rise strictly.
func (s *stamps) stamp(r *record.Record, times *seriesTimes) (event string) {
	now, last := r.Time, max(times.stamp, s.floor)
	r.Time = max(now, last+millisecond)
	if r.Time -= r.Time % millisecond; r.Time > now+maxLead {
		r.Time, event = last+int64(time.Microsecond), "stamps_crowded"
	}
	times.stamp, s.latest = r.Time, max(s.latest, r.Time)
	return event
}

// place moves a record to the next free millisecond if it would overwrite a value from the same second.
func (s *stamps) place(batch *record.Batch, i int, times *seriesTimes) (event string) {
	r := &batch.Records[i]
	digest := s.fingerprint(batch, i)
	sameSecond := r.Time == times.second
	// A thousand records in one second spill into the next.
	spilled := r.Time > times.second && r.Time <= times.slot
	times.second = r.Time
	switch {
	case !sameSecond && !spilled:
		times.slot, times.fields = r.Time, append(times.fields[:0], s.prints...)
	case sameSecond && (digest == times.digest || times.absorb(s.prints)):
	default:
		times.slot, times.fields = times.slot+millisecond, append(times.fields[:0], s.prints...)
	}
	times.digest = digest
	if r.Time == times.slot {
		return ""
	}
	r.Time = times.slot
	return "same_second_moved"
}

// absorb adds fields to the slot if none of them changes a value there.
func (t *seriesTimes) absorb(prints []uint64) bool {
	if len(t.fields) == 0 || len(t.fields)+len(prints) > maxSlotFields {
		return false
	}
	// Most often it is the same layout again, and that needs no index.
	for i, mark := range prints[:min(len(prints), len(t.fields))] {
		if mark != t.fields[i] && mark>>32 == t.fields[i]>>32 {
			return false
		}
	}
	added := make(map[uint64]uint64, len(prints))
	for _, mark := range prints {
		added[mark>>32] = mark
	}
	for _, held := range t.fields {
		if mark, shared := added[held>>32]; shared && mark != held {
			return false
		}
		delete(added, held>>32)
	}
	for _, mark := range added {
		t.fields = append(t.fields, mark)
	}
	return true
}

// fingerprint fills s.prints with the fields of record i and returns their digest.
func (s *stamps) fingerprint(batch *record.Batch, i int) (digest uint64) {
	const mix = 0x9e3779b97f4a7c15
	names := s.nameHashes(batch.Records[i].Shape)
	s.prints = s.prints[:0]
	for j, v := range batch.Values(i) {
		var bits uint64
		switch v.Kind() {
		case record.Float:
			bits = math.Float64bits(v.Float())
		case record.String:
			bits = xxhash.Sum64(batch.Text(v))
		default:
			bits = v.Uint()
		}
		bits = (bits ^ bits>>31) * mix
		mark := names[j] | (bits^bits>>29)*mix>>32
		s.prints = append(s.prints, mark)
		digest = (digest ^ digest>>29 ^ mark) * mix
	}
	return digest >> 16
}

func (s *stamps) nameHashes(shape *record.Shape) []uint64 {
	names, ok := s.names.Get(shape)
	if !ok {
		names = make([]uint64, len(shape.Fields))
		for i, field := range shape.Fields {
			names[i] = xxhash.Sum64String(field.Name) << 32
		}
		if !shape.Rare {
			s.names.Put(shape, names, shape.Size()+8*len(names))
		}
	}
	return names
}

// flush moves what has changed into a commit's state.
func (s *stamps) flush(state map[string][]byte) {
	if s.latest != s.logged {
		s.journal.entries, s.logged = binary.AppendVarint(append(s.journal.entries, entryLatest), s.latest), s.latest
	}
	s.journal.flush(state, s)
}

func appendSlot(dst []byte, key uint64, times *seriesTimes) []byte {
	dst = binary.AppendVarint(binary.BigEndian.AppendUint64(append(dst, entrySlot), key), times.second/second)
	return append48(binary.AppendVarint(dst, (times.slot-times.second)/millisecond), times.digest)
}

func (s *stamps) replay(in *wire.Reader) {
	for len(in.Rest) > 0 {
		switch in.Byte() {
		case entryLatest:
			s.latest = in.Varint()
		case entrySlot:
			key, at := in.Uint64(), in.Varint()*second
			s.series.Put(key, &seriesTimes{second: at, slot: at + in.Varint()*millisecond, digest: take48(in)}, 64)
		default:
			return
		}
	}
}

func (s *stamps) appendSnapshot(dst []byte) []byte {
	dst = binary.AppendVarint(append(dst, entryLatest), s.latest)
	for key, times := range s.series.All() {
		if times.second != math.MinInt64 {
			dst = appendSlot(dst, key, times)
		}
	}
	return dst
}
