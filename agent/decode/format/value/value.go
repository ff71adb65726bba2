// Package value decodes a payload that is one bare value.
package value

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

var errNotUTF8 = errors.New("the payload is not UTF-8 text")

// Options are the format's keys. It has none.
type Options struct{ format.BaseOptions }

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Open implements format.Options.
func (*Options) Open(format.Env) (format.Decoder, error) { return decoder{}, nil }

type decoder struct{}

func (decoder) Traits() format.Traits {
	return format.Traits{Measurement: "value", Anonymous: true, SoleField: field}
}

// Each type has a field of its own, since a database fixes a field's type by the first value of any device.
const field = format.ValueField

var numberKey, textKey, boolKey = []byte(field), []byte(field + format.TextSuffix), []byte(field + format.BoolSuffix)

func keyOf(b *format.Builder, text, own []byte) []byte {
	if b.Converts(numberKey, text) {
		return numberKey
	}
	return own
}

func (decoder) Decode(m *format.Message, b *format.Builder) error {
	text := b.Respell(numberKey, bytes.TrimSpace(format.TrimText(m.Payload)))
	if b.ExactNumber(numberKey, text) {
		return b.End()
	}
	switch truth, isBool := convert.ParseBool(text); {
	case isBool && (string(text) == "true" || string(text) == "false" || !b.DeclaresText(numberKey)):
		b.Value(keyOf(b, text, boolKey), record.BoolValue(truth))
	case len(text) == 0 || bytes.EqualFold(text, []byte("null")):
	case number.NonFiniteLength(text) == len(text) && !b.DeclaresText(numberKey):
		b.Omit(numberKey)
	case !utf8.Valid(text):
		return errNotUTF8
	default:
		b.Text(keyOf(b, text, textKey), text)
	}
	return b.End()
}
