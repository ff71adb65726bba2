package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// maxBlockBody bounds what a block from outside can make us allocate. The largest message stays far below it.
const maxBlockBody = 128 << 20

var errMalformed = errors.New("the block's tables and values do not agree")

var inflater = sync.OnceValue(func() *zstd.Decoder {
	// The options are constants, so they cannot be refused.
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxMemory(maxBlockBody))
	return decoder
})

// A Decoder reads block payloads. The zero value is ready, for one goroutine at a time.
type Decoder struct {
	columns
	interned Shapes
	sections [sectionCount]section
	body     []byte

	series       []Series
	fields, list []Field
	shapeList    []*Shape
}

// Append adds a payload's records to b, numbering them from first. After an error b is as it was.
func (d *Decoder) Append(b *Batch, payload []byte, first uint64) error {
	if len(payload) == 0 || payload[0] != blockVersion {
		return fmt.Errorf("the block is not of version %d", blockVersion)
	}
	var err error
	if d.body, err = inflater().DecodeAll(payload[1:], d.body[:0]); err != nil {
		return fmt.Errorf("inflate block: %w", err)
	}
	mark := b.Mark()
	if !d.decode(b, first) {
		b.Rewind(mark)
		err = errMalformed
	}
	if len(d.body) > 2<<20 {
		*d = Decoder{} // Give back what one outsized record took.
	}
	return err
}

func (d *Decoder) decode(b *Batch, first uint64) bool {
	body := section{rest: d.body}
	for i := range d.sections {
		d.sections[i] = section{rest: body.bytes(body.uvarint())}
	}
	start := b.Len()
	if !body.consumed() || !d.takeTables() || !d.takeRecords(b, first) {
		return false
	}
	d.takeTimes(b.Records[start:])
	d.each(b.Records[start:], len(d.series), func(field int32, cells []int32) {
		switch kind := d.kinds[field]; kind {
		case Float:
			d.takeFloats(b.values, field, cells)
		case String:
			d.takeStrings(b, cells)
		default:
			d.takeNumbers(b.values, field, cells, kind, 0)
		}
	})
	for i := range d.sections {
		if !d.sections[i].consumed() {
			return false
		}
	}
	return true
}

func (d *Decoder) takeTables() bool {
	d.reset()
	d.series, d.fields, d.shapeList = d.series[:0], d.fields[:0], d.shapeList[:0]
	in := &d.sections[sectionTables]
	all := string(in.rest) // One allocation for every name in the block.
	text := func() string {
		n := len(in.bytes(in.uvarint()))
		end := len(all) - len(in.rest)
		return all[end-n : end]
	}
	for range in.count() {
		series := Series(text())
		in.check(series.wellFormed())
		d.series = append(d.series, series)
	}
	for range in.count() {
		kind := Kind(in.below(int64(in.byte()), int(kindCount)))
		d.kinds, d.fields = append(d.kinds, kind), append(d.fields, Field{Name: text(), Kind: kind})
	}
	for range in.count() {
		start, field := len(d.shapeFields), int32(-1)
		d.list = d.list[:0]
		for range in.count() {
			if field = in.below(int64(field)+1+in.varint(), len(d.fields)); in.broken {
				return false
			}
			d.shapeFields, d.list = append(d.shapeFields, field), append(d.list, d.fields[field])
		}
		if len(d.list) == 0 {
			return false
		}
		d.shapes, d.shapeList = append(d.shapes, d.shapeFields[start:]), append(d.shapeList, d.interned.Intern(d.list))
	}
	return in.consumed()
}

func (d *Decoder) takeRecords(b *Batch, number uint64) bool {
	in := &d.sections[sectionRecords]
	series, points := int32(-1), 0
	for ; len(in.rest) > 0; number++ {
		series = in.below(int64(series)+1+in.varint(), len(d.series))
		shapeAndFlag := in.uvarint()
		shape := in.below(int64(shapeAndFlag>>1), len(d.shapes))
		if in.broken {
			return false
		}
		// Every value takes at least a byte, so this keeps memory in proportion to the body.
		if points += len(d.shapes[shape]); points > len(d.body) {
			return false
		}
		d.seriesOf, d.shapeOf = append(d.seriesOf, series), append(d.shapeOf, shape)
		b.Append(Record{Series: d.series[series], Shape: d.shapeList[shape], Number: number, Stamped: shapeAndFlag&1 == 1})
	}
	return true
}

func (d *Decoder) takeTimes(records []Record) {
	in := &d.sections[sectionTimes]
	unit := timeUnits[in.below(int64(in.byte()), len(timeUnits))]
	d.clock.reset(len(d.series))
	for i, series := range d.seriesOf {
		t := d.clock.guess(series) + in.varint()
		d.clock.learn(series, t)
		records[i].Time = t * unit
	}
}

func (d *Decoder) takeFloats(values []Value, field int32, cells []int32) {
	scales := &d.sections[sectionScales]
	scale := scales.byte()
	if scale != binaryScale {
		d.takeNumbers(values, field, cells, Float, uint8(scales.below(int64(scale), maxScale+1)))
		return
	}
	in, last := &d.sections[sectionBinary], d.base(field, scale)
	for _, cell := range cells {
		if word := in.bytes(8); word != nil {
			last ^= binary.BigEndian.Uint64(word)
		}
		in.check(math.Abs(math.Float64frombits(last)) <= math.MaxFloat64)
		values[cell] = Value{bits: last, scale: scale}
	}
	d.previous[field] = Value{bits: last, scale: scale}
}

func (d *Decoder) takeNumbers(values []Value, field int32, cells []int32, kind Kind, scale uint8) {
	in, last := &d.sections[sectionFirsts], d.base(field, scale)
	for _, cell := range cells {
		last += uint64(in.varint())
		values[cell] = Value{bits: last, kind: kind, scale: scale}
		in = &d.sections[sectionDeltas]
	}
	d.previous[field] = Value{bits: last, scale: scale}
}

func (d *Decoder) takeStrings(b *Batch, cells []int32) {
	in, last := &d.sections[sectionText], Value{kind: String}
	for _, cell := range cells {
		if n := in.uvarint(); n > 0 {
			last = b.StringValue(in.bytes(n - 1))
		}
		b.values[cell] = last
	}
}

// A section reads one part of a block's body. After a fault it gives zeros and stays broken, so that
// callers check once.
type section struct {
	rest   []byte
	broken bool
}

func (s *section) check(ok bool) bool {
	if !ok {
		s.rest, s.broken = nil, true
	}
	return ok
}

func (s *section) consumed() bool { return !s.broken && len(s.rest) == 0 }

func (s *section) bytes(n uint64) []byte {
	if !s.check(n <= uint64(len(s.rest))) {
		return nil
	}
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *section) byte() byte {
	if taken := s.bytes(1); taken != nil {
		return taken[0]
	}
	return 0
}

func (s *section) uvarint() uint64 {
	if len(s.rest) > 0 && s.rest[0] < 0x80 {
		v := s.rest[0]
		s.rest = s.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(s.rest)
	if !s.check(n > 0) {
		return 0
	}
	s.rest = s.rest[n:]
	return v
}

func (s *section) varint() int64 {
	u := s.uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

// count reads the length of a list whose items take at least a byte each.
func (s *section) count() int {
	n := s.uvarint()
	if !s.check(n <= uint64(len(s.rest))) {
		return 0
	}
	return int(n)
}

// below checks an index into a table of the given length.
func (s *section) below(index int64, length int) int32 {
	if !s.check(index >= 0 && index < int64(length)) {
		return 0
	}
	return int32(index)
}
