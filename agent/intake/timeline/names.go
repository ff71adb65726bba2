package timeline

import (
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/record"
)

// namesBudget holds the names of some sixty records of a thousand fields, or of thousands of small ones.
const namesBudget = 512 << 10

// names tells whether two records have a field in common, without keeping their fields.
type names struct {
	byShape record.Memo[*record.Shape, *fieldNames]
	byID    record.Memo[uint32, *fieldNames]
	// singles are for the present message's records of one field. Their ids say all, and a device that gives
	// each of thousands of values its own time would crowd the others out of the memos.
	singles []single
	// records is the number of the present message's records.
	records int
}

type single struct {
	fieldNames
	hash [1]uint64
}

// beginMessage ends the life of the singles.
func (n *names) beginMessage(records int) {
	const keep = 1 << 12
	if n.singles, n.records = n.singles[:0], records; cap(n.singles) > keep {
		n.singles = nil
	}
}

func singleID(hash uint64) uint32 { return max(uint32(hash)&^1, 2) + 1 }

// fieldNames are the hashes of a record's field names.
type fieldNames struct {
	// id is the same for the same names in any order. It is odd for a single field, and never 0.
	id             uint32
	hashes, sorted []uint64 // sorted is made when it is first needed.
}

func (n *names) of(shape *record.Shape) *fieldNames {
	if len(shape.Fields) == 1 {
		// The records point into the list, so each array that it outgrew would stay in memory.
		n.singles = slices.Grow(n.singles, n.records-len(n.singles))
		n.singles = append(n.singles, single{hash: [1]uint64{xxhash.Sum64String(shape.Fields[0].Name)}})
		s := &n.singles[len(n.singles)-1]
		s.id, s.hashes, s.sorted = singleID(s.hash[0]), s.hash[:], s.hash[:]
		return &s.fieldNames
	}
	f, known := n.byShape.Get(shape)
	if !known {
		f = &fieldNames{hashes: make([]uint64, len(shape.Fields))}
		var sum uint64
		for i, field := range shape.Fields {
			f.hashes[i] = xxhash.Sum64String(field.Name)
			sum += f.hashes[i]
		}
		f.id = max(uint32(sum)&^1, 2)
		if !shape.Rare {
			n.byShape.Put(shape, f, shape.Size()/4+8*len(f.hashes))
		}
	}
	if _, known := n.byID.Get(f.id); !known {
		n.byID.Put(f.id, f, 64+8*len(f.hashes))
	}
	return f
}

// overlap reports whether f may have a name in common with the names of this id. In doubt it has.
func (n *names) overlap(f *fieldNames, id uint32) bool {
	if f.id == id || f.id&id&1 == 1 {
		return f.id == id
	}
	if id&1 == 1 {
		return slices.ContainsFunc(f.hashes, func(hash uint64) bool { return singleID(hash) == id })
	}
	other, known := n.byID.Get(id)
	if !known {
		return true
	}
	if len(other.hashes) > len(f.hashes) {
		f, other = other, f
	}
	if f.sorted == nil {
		f.sorted = slices.Sorted(slices.Values(f.hashes))
	}
	return slices.ContainsFunc(other.hashes, func(hash uint64) bool {
		_, found := slices.BinarySearch(f.sorted, hash)
		return found
	})
}

// digest is a hash of the names and values of record i, whatever their order.
func (f *fieldNames) digest(batch *record.Batch, i int) uint32 {
	var sum uint64
	for j, v := range batch.Values(i) {
		bits := v.Uint()
		switch v.Kind() {
		case record.Float:
			bits = math.Float64bits(v.Float())
		case record.String:
			bits = xxhash.Sum64(batch.Text(v))
		}
		sum += mix(f.hashes[j]+uint64(v.Kind()), bits)
	}
	return uint32(sum ^ sum>>32)
}

// mix is a quick hash of two numbers.
func mix(a, b uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	h := ((b^b>>32)*odd ^ a) * odd
	h = (h ^ h>>32) * odd
	return h ^ h>>32
}
