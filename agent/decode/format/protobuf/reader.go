package protobuf

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/transcode"
)

// A reader rewrites payloads as JSON. It works on the wire format, because a dynamic message
// allocates for each value, and without a bound.
//
// A field's values may lie anywhere in a message, so the reader first indexes them and then writes field by field.
type reader struct {
	root   *message
	warn   func(key, text string)
	warned bool

	payload []byte
	w       *transcode.Writer
	// Both are stacks, with a part for each message that is being written.
	values []value
	chains []chain
}

// A value is the place of one in the payload, without its tag and length.
type value struct {
	start, end uint32
	next       int32 // The same field's next value, or 0.
}

// A chain has the indexes of a field's first and last values. Index 0 is no value.
type chain struct{ first, last int32 }

func (r *reader) rewrite(payload []byte, w *transcode.Writer, _ *format.Builder) {
	r.payload, r.w = payload, w
	r.values, r.chains = append(r.values[:0], value{}, value{end: uint32(len(payload))}), r.chains[:0]
	r.message(r.root, 1, true)
	if r.payload = nil; cap(r.values) > 16<<10 {
		r.values = nil
	}
}

func (r *reader) bytes(at int32) []byte { return r.payload[r.values[at].start:r.values[at].end] }

func (r *reader) invalid(m protoreflect.FullName, code int) {
	r.w.Fail(transcode.Invalid("protobuf", r.payload, fmt.Errorf("in %s, %w", m, protowire.ParseError(code))))
}

// index adds the values in a part of the payload to the chains of a message's fields, which those of its oneofs follow.
func (r *reader) index(m *message, part value, chains []chain) {
	data, expected, known := r.payload[:part.end], 0, false
	var unknown protowire.Number
	for at := int(part.start); at < len(data); {
		number, wire, length := protowire.ConsumeTag(data[at:])
		if length >= 0 {
			at += length
			length = protowire.ConsumeFieldValue(number, wire, data[at:])
		}
		if length < 0 {
			r.invalid(m.name, length)
			return
		}
		start, end := at, at+length
		at = end

		// Senders write fields in order, which saves looking most of them up.
		i, ok := expected, true
		if i >= len(m.fields) || m.fields[i].number != number {
			i, ok = m.byNumber[number]
		}
		if !ok {
			unknown = number
			continue
		}
		f, c := &m.fields[i], &chains[i]
		expected, known = i+1, true
		switch {
		case wire != f.wire && (wire != protowire.BytesType || !f.packable()):
			r.w.Fail(fmt.Errorf("the payload does not fit the schema: %s is declared %s, but has wire type %d", f.name, f.kind, wire))
			return
		case len(r.values) > format.MaxValues:
			r.w.Fail(format.ErrValues)
			return
		case wire == protowire.BytesType:
			content, _ := protowire.ConsumeBytes(data[start:])
			start = end - len(content)
		case wire == protowire.StartGroupType:
			content, _ := protowire.ConsumeGroup(number, data[start:])
			end = start + len(content)
		}
		if f.oneof > 0 {
			chosen := &chains[len(m.fields)+f.oneof-1].first
			if *chosen > 0 && int(*chosen) != i+1 {
				chains[*chosen-1] = chain{}
			}
			*chosen = int32(i + 1)
		}
		added := int32(len(r.values))
		if r.values = append(r.values, value{start: uint32(start), end: uint32(end)}); c.first == 0 {
			c.first = added
		} else {
			r.values[c.last].next = added
		}
		c.last = added
	}
	switch {
	case unknown == 0:
	case !known && m == r.root:
		// It would give zeros for readings that were never sent.
		r.w.Fail(fmt.Errorf("the payload does not fit the schema: it has the field %d, and none of those of %s", unknown, m.name))
	case !r.warned:
		r.warned = true
		r.warn("protobuf schema", fmt.Sprintf("messages have the field %d, which %s lacks, so its values are not stored; update the schema", unknown, m.name))
	}
}

// message writes the message at a value. If merge is set, the field's later values are further parts of it.
func (r *reader) message(m *message, at int32, merge bool) {
	values, base, count := len(r.values), len(r.chains), len(m.fields)+m.oneofs
	r.chains = slices.Grow(r.chains, count)[:base+count]
	chains := r.chains[base:]
	clear(chains)
	for ; at != 0 && r.w.OK(); at = r.values[at].next {
		if r.index(m, r.values[at], chains); !merge {
			break
		}
	}
	if r.w.OK() {
		r.write(m, chains)
	}
	r.values, r.chains = r.values[:values], r.chains[:base]
}

func (r *reader) write(m *message, chains []chain) {
	w := r.w
	switch mark := w.Mark(); m.form {
	case asObject:
		w.Open('{')
		for i := 0; i < len(m.fields) && w.OK(); i++ {
			if f := &m.fields[i]; chains[i].first != 0 || f.implicit && !f.repeated {
				w.Key(f.key)
				r.field(f, chains[i])
			}
		}
		w.Close('}')
	case asContent:
		for i := range m.fields {
			if f := &m.fields[i]; chains[i].first != 0 || f.implicit {
				r.field(f, chains[i])
				return
			}
		}
		w.Null()
	case asMember:
		r.field(&m.fields[0], chains[0])
		w.AsKey(mark)
		r.field(&m.fields[1], chains[1])
	case asTime, asSeconds:
		seconds, _ := protowire.ConsumeVarint(r.bytes(chains[0].last))
		nanos, _ := protowire.ConsumeVarint(r.bytes(chains[1].last))
		switch {
		case m.form == asSeconds:
			w.Float((float64(int64(seconds))*1e9+float64(int32(nanos)))/1e9, 64)
		case seconds == 0 && nanos == 0:
			w.Null() // It was never set.
		default:
			w.Time(int64(seconds), int64(int32(nanos)))
		}
	}
}

func (r *reader) field(f *field, c chain) {
	switch {
	case !f.repeated && f.message != nil:
		r.message(f.message, c.first, true)
		return
	case !f.repeated:
		r.scalar(f, r.bytes(c.last))
		return
	}
	brackets := "[]"
	if f.message != nil && f.message.form == asMember {
		brackets = "{}"
	}
	r.w.Open(brackets[0])
	for at := c.first; at != 0 && r.w.OK(); at = r.values[at].next {
		switch data := r.bytes(at); {
		case f.message != nil:
			r.message(f.message, at, false)
		case f.packable():
			for len(data) > 0 && r.w.OK() {
				if length := r.scalar(f, data); length < 0 {
					r.invalid(f.name, length)
				} else {
					data = data[length:]
				}
			}
		default:
			r.scalar(f, data)
		}
	}
	r.w.Close(brackets[1])
}

// scalar writes the value at the start of data, or zero if data is empty. It returns a number's length, or protowire's code of an error.
func (r *reader) scalar(f *field, data []byte) (length int) {
	var bits uint64
	switch f.wire {
	case protowire.VarintType:
		bits, length = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		bits, length = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var short uint32
		short, length = protowire.ConsumeFixed32(data)
		bits = uint64(short)
	}
	switch w := r.w; f.kind {
	case protoreflect.FloatKind:
		w.Float(float64(math.Float32frombits(uint32(bits))), 32)
	case protoreflect.DoubleKind:
		w.Float(math.Float64frombits(bits), 64)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		w.Int(int64(int32(bits)))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		w.Int(int64(bits))
	case protoreflect.Sint32Kind:
		w.Int(protowire.DecodeZigZag(bits & math.MaxUint32))
	case protoreflect.Sint64Kind:
		w.Int(protowire.DecodeZigZag(bits))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		w.Uint(bits & math.MaxUint32)
	case protoreflect.BoolKind:
		w.Bool(bits != 0)
	case protoreflect.StringKind:
		w.Text(data)
	case protoreflect.BytesKind:
		w.Bytes(data)
	case protoreflect.EnumKind:
		if name, ok := f.names[int32(bits)]; ok {
			w.String(name)
		} else if f.names != nil {
			w.String(strconv.Itoa(int(int32(bits)))) // As text, so that the field keeps its type.
		} else {
			w.Null()
		}
	default:
		w.Uint(bits)
	}
	return length
}
