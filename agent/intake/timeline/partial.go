package timeline

import (
	"encoding/binary"

	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
)

// places has, by incoming.claim, where the records of a partly decoded message were stored, in their order.
// Once the message decodes whole, its records go there again and complete those rows.
type places map[uint32][]reading

// AppendPlaces appends where the records of the last call of Settle went.
func (t *Timeline) AppendPlaces(dst []byte) []byte {
	var previous int64
	for i := range t.records {
		in := &t.records[i]
		dst = binary.BigEndian.AppendUint64(dst, uint64(in.claim)<<32|uint64(in.digest))
		dst = append(binary.AppendVarint(dst, in.place-previous), byte(in.crowding))
		previous = in.place
	}
	return dst
}

func parsePlaces(stored []byte) places {
	if len(stored) == 0 {
		return nil
	}
	all, place := places{}, int64(0)
	for in := (wire.Reader{Rest: stored}); len(in.Rest) > 0; {
		hashes := in.Uint64()
		place += in.Varint()
		if crowding := record.Crowding(in.Byte()); !in.Broken {
			claim := uint32(hashes >> 32)
			all[claim] = append(all[claim], reading{place: place, digest: uint32(hashes), crowding: crowding})
		}
	}
	return all
}

// reusePlace puts a record where its decoded part was stored, unless one of its other fields has another value there.
func (t *Timeline) reusePlace(in *incoming, earlier places) bool {
	parts := earlier[in.claim]
	if len(parts) == 0 {
		return false
	}
	part := parts[0]
	earlier[in.claim] = parts[1:]
	if t.taken(in, part.place, part.place+1, func(r *reading) bool {
		return !t.inMessage(r.used) && (r.digest == part.digest || r.digest == in.digest)
	}) {
		return false
	}
	if in.place, in.crowding = part.place, part.crowding; in.message == 0 {
		in.time = in.place
	}
	return true
}

// completesOldRow reports whether the first version stored a part of this record under its own time. That is certain
// only if no reading of that time had to move. In doubt the record gets a row of its own, which costs no reading.
func (t *Timeline) completesOldRow(in *incoming) (found bool) {
	for r := range in.series.under(in.time) {
		if r.place != r.time {
			return false
		}
		found = true
	}
	// The readings of the first version have no shape.
	return found && in.message != 0 && !t.taken(in, in.time, in.time+1, func(r *reading) bool { return r.shape == 0 })
}
