// Package cbor decodes CBOR (RFC 8949) as the JSON that it stands for.
//
// The library checks each payload: its syntax, its nesting and the lengths that it claims. The walk over
// the checked bytes is ours, because the library decodes only into Go values, with allocations for each.
package cbor

import (
	"encoding/base64"
	"errors"
	"math"

	"github.com/fxamacker/cbor/v2"
	"github.com/x448/float16"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/decode/format/transcode"
)

// Options are the format's keys, which are those of json.
type Options struct {
	json.Options `yaml:",inline"`
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) {
	return transcode.NewDecoder("cbor", &o.Options, func(payload []byte, w *transcode.Writer, _ *format.Builder) {
		Rewrite(payload, w, nil)
	}), nil
}

// The major types.
const (
	unsigned = iota
	negative
	byteString
	textString
	array
	mapOfPairs
	tagged
	simple
)

// What the low bits of an item's first byte can say.
const (
	isFalse    = 20
	isTrue     = 21
	oneByte    = 24
	twoBytes   = 25
	fourBytes  = 26
	eightBytes = 27
	indefinite = 31
)

// breakCode ends an item of indefinite length.
const breakCode = 0xff

// These options are within the library's ranges, so there is no error.
var checker, _ = cbor.DecOptions{MaxNestedLevels: jsonscan.MaxDepth, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()

// Rewrite writes a payload as JSON. Byte strings are written in the encoding, or in hexadecimal if that is nil.
func Rewrite(payload []byte, w *transcode.Writer, encoding *base64.Encoding) {
	w.Items("CBOR", payload, func(data []byte) []byte {
		if w.Fail(check(payload, data)); !w.OK() {
			return nil
		}
		r := reader{data: data, w: w, encoding: encoding}
		r.item()
		return r.data
	})
}

// check checks the first item of data, which is the rest of the payload.
func check(payload, data []byte) error {
	err := checker.Wellformed(data)
	if _, more := errors.AsType[*cbor.ExtraneousDataError](err); err == nil || more {
		return nil
	}
	if _, deep := errors.AsType[*cbor.MaxNestedLevelError](err); deep {
		return transcode.ErrTooDeep
	}
	return transcode.Invalid("CBOR", payload, err)
}

// A reader consumes CBOR that is well-formed.
type reader struct {
	data     []byte
	w        *transcode.Writer
	encoding *base64.Encoding
}

// A head starts each item. Its argument is a value, a length or a tag.
type head struct {
	major, info byte
	argument    uint64
}

func (r *reader) head() head {
	first := r.data[0]
	h, size := head{major: first >> 5, info: first & 31}, 0
	if h.info < oneByte {
		h.argument = uint64(h.info)
	} else if h.info != indefinite {
		size = 1 << (h.info - oneByte)
	}
	for _, c := range r.data[1 : 1+size] {
		h.argument = h.argument<<8 | uint64(c)
	}
	r.data = r.data[1+size:]
	return h
}

// more reports whether a container has another item after so many.
func (r *reader) more(h head, done uint64) bool {
	switch {
	case !r.w.OK():
		return false
	case h.info != indefinite:
		return done < h.argument
	case r.data[0] == breakCode:
		r.data = r.data[1:]
		return false
	}
	return true
}

// content consumes the bytes of a string, which may come in chunks.
func (r *reader) content(h head) (content []byte) {
	if h.info != indefinite {
		content, r.data = r.data[:h.argument], r.data[h.argument:]
		return content
	}
	for r.more(h, 0) {
		content = append(content, r.content(r.head())...)
	}
	return content
}

func (r *reader) item() {
	w := r.w
	switch h := r.head(); h.major {
	case unsigned:
		w.Uint(h.argument)
	case negative:
		if h.argument <= math.MaxInt64 {
			w.Int(^int64(h.argument))
		} else {
			w.Number(r.integer(h).Append(nil, 10))
		}
	case byteString:
		if r.encoding != nil {
			w.String(r.encoding.EncodeToString(r.content(h)))
		} else {
			w.Bytes(r.content(h))
		}
	case textString:
		w.Text(r.content(h))
	case array:
		w.Open('[')
		for i := uint64(0); r.more(h, i); i++ {
			r.item()
		}
		w.Close(']')
	case mapOfPairs:
		w.Open('{')
		for i := uint64(0); r.more(h, i); i++ {
			mark := w.Mark()
			r.item()
			if w.AsKey(mark); w.OK() {
				r.item()
			}
		}
		w.Close('}')
	case tagged:
		r.tagged(h.argument)
	case simple:
		switch h.info {
		case isFalse, isTrue:
			w.Bool(h.info == isTrue)
		case twoBytes, fourBytes, eightBytes:
			r.float(h.argument, 1<<(h.info-oneByte))
		default:
			w.Null()
		}
	}
}

// float writes a float of so many bytes.
func (r *reader) float(bits uint64, size int) {
	switch size {
	case 2:
		r.w.Float(float64(float16.Frombits(uint16(bits)).Float32()), 64)
	case 4:
		r.w.ShortFloat(math.Float32frombits(uint32(bits)))
	default:
		r.w.Float(math.Float64frombits(bits), 64)
	}
}
