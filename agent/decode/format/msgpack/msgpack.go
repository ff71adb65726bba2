// Package msgpack decodes MessagePack as the JSON that it stands for.
package msgpack

import (
	"errors"
	"fmt"
	"io"

	"github.com/tinylib/msgp/msgp"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/json"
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
	return transcode.NewDecoder("msgpack", &o.Options, rewrite), nil
}

const name = "MessagePack"

func rewrite(payload []byte, w *transcode.Writer, _ *format.Builder) {
	w.Items(name, payload, func(data []byte) []byte {
		rest, err := item(data, w)
		if errors.Is(err, msgp.ErrShortBytes) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			w.Fail(transcode.Invalid(name, payload, err))
		}
		return rest
	})
}

// item writes the first value of data. After an error, what it has written does not matter.
func item(data []byte, w *transcode.Writer) ([]byte, error) {
	switch msgp.NextType(data) {
	case msgp.MapType:
		return members(data, w)
	case msgp.ArrayType:
		count, rest, err := msgp.ReadArrayHeaderBytes(data)
		for w.Open('['); count > 0 && err == nil && w.OK(); count-- {
			rest, err = item(rest, w)
		}
		w.Close(']')
		return rest, err
	case msgp.StrType:
		text, rest, err := msgp.ReadStringZC(data)
		w.Text(text)
		return rest, err
	case msgp.BinType:
		content, rest, err := msgp.ReadBytesZC(data)
		w.Bytes(content)
		return rest, err
	case msgp.IntType:
		i, rest, err := msgp.ReadInt64Bytes(data)
		w.Int(i)
		return rest, err
	case msgp.UintType:
		u, rest, err := msgp.ReadUint64Bytes(data)
		w.Uint(u)
		return rest, err
	case msgp.Float32Type:
		f, rest, err := msgp.ReadFloat32Bytes(data)
		w.ShortFloat(f)
		return rest, err
	case msgp.Float64Type:
		f, rest, err := msgp.ReadFloat64Bytes(data)
		w.Float(f, 64)
		return rest, err
	case msgp.BoolType:
		b, rest, err := msgp.ReadBoolBytes(data)
		w.Bool(b)
		return rest, err
	case msgp.NilType:
		w.Null()
		return data[1:], nil
	case msgp.InvalidType:
		if len(data) == 0 {
			return nil, io.ErrUnexpectedEOF
		}
		return nil, fmt.Errorf("no value starts with the byte %#x", data[0])
	}
	return extension(data, w)
}

func members(data []byte, w *transcode.Writer) ([]byte, error) {
	count, rest, err := msgp.ReadMapHeaderBytes(data)
	for w.Open('{'); count > 0 && err == nil && w.OK(); count-- {
		mark := w.Mark()
		if rest, err = key(rest, w); err == nil {
			w.AsKey(mark)
			rest, err = item(rest, w)
		}
	}
	w.Close('}')
	return rest, err
}

// key takes binary data as text, which is how some encoders write every string.
func key(data []byte, w *transcode.Writer) ([]byte, error) {
	if msgp.NextType(data) != msgp.BinType {
		return item(data, w)
	}
	text, rest, err := msgp.ReadBytesZC(data)
	w.Text(text)
	return rest, err
}

// extension writes a timestamp as a time, and any other as its bytes, since only its sender knows what they mean.
func extension(data []byte, w *transcode.Writer) ([]byte, error) {
	rest, err := msgp.Skip(data)
	if err != nil {
		return nil, err
	}
	// The type follows the first byte and, in the three forms that have one, a length of 1, 2 or 4 bytes.
	const ext8, ext32 = 0xc7, 0xc9
	typeAt := 1
	if data[0] <= ext32 {
		typeAt += 1 << (data[0] - ext8)
	}
	if int8(data[typeAt]) != msgp.MsgTimeExtension {
		w.Bytes(data[typeAt+1 : len(data)-len(rest)])
		return rest, nil
	}
	t, _, err := msgp.ReadTimeUTCBytes(data)
	w.Time(t.Unix(), int64(t.Nanosecond()))
	return rest, err
}
