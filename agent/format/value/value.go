// Package value decodes a payload that is one bare value.
package value

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/record"
)

var errNotUTF8 = errors.New("the payload is not UTF-8 text")

// Options are the format's keys. It has none.
type Options struct{}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Validate implements format.Options.
func (*Options) Validate() error { return nil }

// Open implements format.Options.
func (*Options) Open(format.Env) (format.Decoder, error) { return decoder{}, nil }

type decoder struct{}

func (decoder) Traits() format.Traits { return format.Traits{Measurement: "value", Anonymous: true} }

func (decoder) Decode(m *format.Message, b *format.Builder) error {
	key, text := []byte("value"), bytes.TrimSpace(format.TrimText(m.Payload))
	switch truth, isBool := format.ParseBool(text); {
	case format.IsNumber(text):
		b.Number(key, text)
	case isBool:
		b.Value(key, record.BoolValue(truth))
	case len(text) == 0 || bytes.EqualFold(text, []byte("null")):
	case format.NonFiniteLength(text) == len(text):
		b.Omit(key)
	case !utf8.Valid(text):
		return errNotUTF8
	default:
		b.Text(key, text)
	}
	return b.End()
}
