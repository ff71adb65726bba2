// Package json decodes plain JSON: an object is a record, and an array has one in each item.
package json

import (
	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/format/jsonscan"
)

// Options are the format's keys.
type Options struct{}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Validate implements format.Options.
func (o *Options) Validate() error { return nil }

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) { return &decoder{}, nil }

type decoder struct{ scanner jsonscan.Scanner }

func (d *decoder) Traits() format.Traits { return format.Traits{Measurement: "json", Anonymous: true} }

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	s := &d.scanner
	s.Reset(m.Payload, b)
	if s.Peek() != jsonscan.Array {
		d.record(b)
		return s.Finish()
	}
	for more := s.Enter(); more; more = s.NextItem() {
		d.record(b)
	}
	return s.Finish()
}

func (d *decoder) record(b *format.Builder) {
	if s := &d.scanner; s.Want(jsonscan.Object, "a record is not a JSON object") {
		s.FlattenMembers()
		s.EndRecord()
	}
}
