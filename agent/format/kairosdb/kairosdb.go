// Package kairosdb decodes the JSON of KairosDB and of GE's Predix Time Series.
package kairosdb

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/format/jsonscan"
	"github.com/edgespool/edgespool/agent/record"
)

var (
	errNoBody    = errors.New(`the payload is neither an array nor an object with a "body"`)
	errNoName    = errors.New(`a series has no "name"`)
	errNoData    = errors.New(`a series has neither "datapoints" nor "value"`)
	errDatapoint = errors.New("a datapoint is not [time, value] or [time, value, quality]")
)

// Options are the format's keys. It has none.
type Options struct{}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Validate implements format.Options.
func (*Options) Validate() error { return nil }

// Open implements format.Options.
func (*Options) Open(format.Env) (format.Decoder, error) { return &decoder{}, nil }

type decoder struct {
	scanner jsonscan.Scanner
	// Of the series being read.
	name, qualityName []byte
	tags              format.Tags
}

func (*decoder) Traits() format.Traits { return format.Traits{Measurement: "kairosdb"} }

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	s := &d.scanner
	s.Reset(m.Payload, b)
	switch s.Peek() {
	case jsonscan.Array:
		d.readBody(b)
	case jsonscan.Object:
		found := false
		for more := s.Enter(); more; more = s.NextMember() {
			if string(s.Key()) != "body" {
				s.Read()
			} else if found = s.Want(jsonscan.Array, `the "body" is not an array`); found {
				d.readBody(b)
			}
		}
		if !found {
			s.Fail(errNoBody)
		}
	default:
		s.Read()
		s.Fail(errNoBody)
	}
	if cap(d.name)+cap(d.tags) > 64<<10 {
		d.name, d.qualityName, d.tags = nil, nil, nil
	}
	return s.Finish()
}

func (d *decoder) readBody(b *format.Builder) {
	for more := d.scanner.Enter(); more; more = d.scanner.NextItem() {
		d.readSeries(b)
	}
}

// readSeries goes back for the data, since the name and the tags may come after it.
func (d *decoder) readSeries(b *format.Builder) {
	s := &d.scanner
	if !s.Want(jsonscan.Object, "a series is not a JSON object") {
		return
	}
	var attributes, tags, datapoints, timestamp, value jsonscan.Value
	d.name = d.name[:0]
	for more := s.Enter(); more; more = s.NextMember() {
		switch string(s.Key()) {
		case "name":
			if s.Want(jsonscan.String, `a series' "name" is not a string`) {
				d.name = append(d.name[:0], s.Read().Text...)
			}
		case "attributes":
			attributes = s.Read()
		case "tags":
			tags = s.Read()
		case "datapoints":
			datapoints = s.Read()
		case "timestamp":
			timestamp = s.Read()
		case "value":
			value = s.Read()
		default:
			s.Read()
		}
	}
	end := s.Position()
	if len(bytes.TrimSpace(d.name)) == 0 {
		s.Fail(errNoName)
	}
	d.qualityName = append(append(d.qualityName[:0], d.name...), "_quality"...)
	if !attributes.Given() {
		attributes = tags
	}
	d.readTags(attributes)

	switch {
	case datapoints.Given():
		if s.Seek(datapoints.Start); s.Want(jsonscan.Array, `a series' "datapoints" is not an array`) {
			for more := s.Enter(); more; more = s.NextItem() {
				d.readDatapoint(b)
			}
		}
	case value.Kind != jsonscan.Invalid:
		if timestamp.Given() {
			s.Seek(timestamp.Start)
			b.SetTime(s.Epoch())
		}
		s.Seek(value.Start)
		s.Flatten(d.name)
		d.end(b)
	default:
		s.Fail(errNoData)
	}
	s.Seek(end)
}

func (d *decoder) readTags(object jsonscan.Value) {
	s := &d.scanner
	if d.tags = d.tags[:0]; !object.Given() {
		return
	}
	if s.Seek(object.Start); s.Want(jsonscan.Object, "a series' tags are not a JSON object") {
		for more := s.Enter(); more; more = s.NextMember() {
			if key, v := s.Key(), s.Read(); v.Scalar() && len(bytes.TrimSpace(v.Text)) > 0 {
				d.tags = d.tags.With(key, v.Text)
			}
		}
	}
}

func (d *decoder) readDatapoint(b *format.Builder) {
	s := &d.scanner
	if !s.Want(jsonscan.Array, "a datapoint is not an array") || !s.Enter() {
		s.Fail(errDatapoint)
		return
	}
	if b.SetTime(s.Epoch()); !s.NextItem() {
		s.Fail(errDatapoint)
		return
	}
	if s.Flatten(d.name); s.NextItem() {
		if d.readQuality(b); s.NextItem() {
			s.Fail(errDatapoint)
		}
	}
	d.end(b)
}

func (d *decoder) readQuality(b *format.Builder) {
	v := d.scanner.Read()
	if !v.Given() {
		return
	}
	if v.Kind == jsonscan.Number {
		if quality, ok := format.WholeNumber(v.Text); ok {
			b.Value(d.qualityName, record.IntValue(quality))
			return
		}
	}
	d.scanner.Fail(fmt.Errorf("a quality is not a whole number: found %s, %q", v.Kind, format.Excerpt(v.Text)))
}

func (d *decoder) end(b *format.Builder) {
	if !b.Empty() {
		b.AddTags(d.tags)
	}
	d.scanner.EndRecord()
}
