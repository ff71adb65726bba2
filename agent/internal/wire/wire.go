// Package wire has the encoding and compression helpers for the agent's stored formats.
package wire

import "encoding/binary"

// AppendText appends text after its length.
func AppendText[T ~string | ~[]byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// AppendQuoted appends UTF-8 text as a JSON string. It stops escaping once dst is longer than limit, so the caller
// has to refuse a result of that length.
func AppendQuoted[T string | []byte](dst []byte, text T, limit int) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		if c := text[i]; (c < ' ' || c == '"' || c == '\\') && len(dst) <= limit {
			dst, start = append(append(dst, text[start:i]...), '\\'), i+1
			if c < ' ' {
				dst = append(dst, 'u', '0', '0', digits[c>>4], digits[c&15])
			} else {
				dst = append(dst, c)
			}
		}
	}
	return append(append(dst, text[start:]...), '"')
}

// AppendUint48 appends the low six bytes of v, big-endian.
func AppendUint48(dst []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, uint16(v>>32)), uint32(v))
}

// FlagIf returns flag if set is true, and otherwise 0.
func FlagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// A Reader takes values off the front of Rest. After a fault it gives zeros and stays Broken, so that
// callers check once.
type Reader struct {
	Rest   []byte
	Broken bool
}

// Check marks the reader as Broken unless ok, and returns ok.
func (r *Reader) Check(ok bool) bool {
	if !ok {
		r.Rest, r.Broken = nil, true
	}
	return ok
}

// Consumed reports whether everything was read without a fault.
func (r *Reader) Consumed() bool { return !r.Broken && len(r.Rest) == 0 }

// Bytes takes n bytes.
func (r *Reader) Bytes(n uint64) []byte {
	if !r.Check(n <= uint64(len(r.Rest))) {
		return nil
	}
	taken := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return taken
}

// Text undoes AppendText.
func (r *Reader) Text() []byte { return r.Bytes(r.Uvarint()) }

// Byte takes one byte.
func (r *Reader) Byte() byte {
	if taken := r.Bytes(1); taken != nil {
		return taken[0]
	}
	return 0
}

// Uint32 takes four big-endian bytes.
func (r *Reader) Uint32() uint32 { return uint32(r.bigEndian(4)) }

// Uint48 undoes AppendUint48.
func (r *Reader) Uint48() uint64 { return r.bigEndian(6) }

// Uint64 takes eight big-endian bytes.
func (r *Reader) Uint64() uint64 { return r.bigEndian(8) }

func (r *Reader) bigEndian(n uint64) (v uint64) {
	for _, b := range r.Bytes(n) {
		v = v<<8 | uint64(b)
	}
	return v
}

// Uvarint undoes binary.AppendUvarint.
func (r *Reader) Uvarint() uint64 {
	if len(r.Rest) > 0 && r.Rest[0] < 0x80 {
		v := r.Rest[0]
		r.Rest = r.Rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.Rest)
	if !r.Check(n > 0) {
		return 0
	}
	r.Rest = r.Rest[n:]
	return v
}

// Varint undoes binary.AppendVarint.
func (r *Reader) Varint() int64 {
	u := r.Uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

// Count takes the length of a list whose items are at least a byte each.
func (r *Reader) Count() int {
	n := r.Uvarint()
	if !r.Check(n <= uint64(len(r.Rest))) {
		return 0
	}
	return int(n)
}

// Index checks an index into a table of the given length, and returns 0 for a wrong one.
func (r *Reader) Index(index int64, length int) int32 {
	if !r.Check(index >= 0 && index < int64(length)) {
		return 0
	}
	return int32(index)
}
