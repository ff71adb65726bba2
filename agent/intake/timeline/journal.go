package timeline

import (
	"encoding/binary"

	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
)

// The kinds of entry in the journal. agent/FORMAT.md gives the bytes.
const (
	entryLatest = iota + 1
	entrySecond // Only in spools of the first version.
	entrySeries
	entryReading = 0x80
)

// The flags of an entryReading.
const (
	otherSeries = 1 << iota
	otherShape
	fineTime
	moved
	open
	sharedMessage
	isNew
)

// An encoder writes entries. A reading leaves out what it has in common with the one before it.
type encoder struct {
	entries []byte
	key     uint64
	shape   uint32
	time    int64
}

func (e *encoder) reading(key uint64, r *reading, fresh bool) {
	at, flags, step := len(e.entries), byte(entryReading), r.time-e.time
	dst := e.entries
	dst = append(dst, 0)
	if key != e.key {
		dst, flags = wire.AppendUint48(dst, key), flags|otherSeries
	}
	if r.shape != e.shape {
		dst, flags = binary.BigEndian.AppendUint32(dst, r.shape), flags|otherShape
	}
	if step%millisecond == 0 {
		step /= millisecond
	} else {
		flags |= fineTime
	}
	dst = binary.BigEndian.AppendUint32(binary.AppendVarint(dst, step), r.digest)
	if r.place != r.time || r.crowding != record.Alone {
		dst, flags = append(binary.AppendVarint(dst, r.place-r.time), byte(r.crowding)), flags|moved
	}
	if r.message != 0 {
		if flags |= open; r.message != r.digest|1 {
			dst, flags = binary.BigEndian.AppendUint32(dst, r.message), flags|sharedMessage
		}
	}
	if dst[at] = flags; fresh {
		dst[at] |= isNew
	}
	e.entries, e.key, e.shape, e.time = dst, key, r.shape, r.time
}

func (e *encoder) forgotten(key uint64, s *series) {
	e.entries = append(wire.AppendUint48(append(e.entries, entrySeries), key), wire.FlagIf(s.crowded, 1))
	e.entries = binary.AppendVarint(binary.AppendVarint(e.entries, s.forgotten), s.forgottenReach)
}

func (e *encoder) readBack(flags byte, in *wire.Reader) reading {
	if flags&otherSeries != 0 {
		e.key = in.Uint48()
	}
	if flags&otherShape != 0 {
		e.shape = in.Uint32()
	}
	if step := in.Varint(); flags&fineTime != 0 {
		e.time += step
	} else {
		e.time += step * millisecond
	}
	r := reading{time: e.time, place: e.time, shape: e.shape, digest: in.Uint32()}
	if flags&moved != 0 {
		r.place, r.crowding = r.time+in.Varint(), record.Crowding(in.Byte())
	}
	if flags&sharedMessage != 0 {
		r.message = in.Uint32()
	} else if flags&open != 0 {
		r.message = r.digest | 1
	}
	return r
}

// AppendChanges appends the entries for what has happened since the last call. They must be replayed as one value.
func (t *Timeline) AppendChanges(dst []byte) []byte {
	if s := &t.stamps; s.latest != s.logged {
		dst, s.logged = binary.AppendVarint(append(dst, entryLatest), s.latest), s.latest
	}
	dst = append(dst, t.log.entries...)
	const keep = 512 << 10 // One huge message must not leave its memory behind.
	if t.log = (encoder{entries: t.log.entries[:0]}); cap(t.log.entries) > keep {
		t.log.entries = nil
	}
	return dst
}

// AppendSnapshot appends entries that rebuild the timeline from nothing.
func (t *Timeline) AppendSnapshot(dst []byte) []byte {
	e := encoder{entries: binary.AppendVarint(append(dst, entryLatest), t.stamps.latest)}
	for key, s := range t.memory.series {
		for i := range s.readings {
			e.reading(key, &s.readings[i], false)
		}
		if s.forgotten != never {
			e.forgotten(key, s)
		}
	}
	return e.entries
}

// Replay applies what one call of AppendChanges or AppendSnapshot gave.
func (t *Timeline) Replay(in *wire.Reader) {
	m := &t.memory
	var e encoder
	for len(in.Rest) > 0 {
		switch kind := in.Byte(); {
		case kind&entryReading != 0:
			r := e.readBack(kind, in)
			if in.Broken {
				return
			}
			s := m.open(e.key)
			if s.used = m.count; kind&isNew != 0 {
				m.add(s, r)
			} else {
				m.restore(s, r)
			}
		case kind == entryLatest:
			t.stamps.latest = in.Varint()
		case kind == entrySeries:
			s := m.open(in.Uint48())
			s.crowded, s.forgotten, s.forgottenReach = in.Byte() == 1, max(s.forgotten, in.Varint()), max(s.forgottenReach, in.Varint())
			s.used = m.count
			s.highest = max(s.highest, s.forgotten)
		case kind == entrySecond:
			// Its digest is of another kind, so the reading counts as different from all others.
			key, at, reach, _ := in.Uint64()&keyMask, in.Varint()*second, in.Varint()*millisecond, in.Uint48()
			m.add(m.open(key), reading{time: at, place: at + reach})
		default:
			return
		}
	}
}
