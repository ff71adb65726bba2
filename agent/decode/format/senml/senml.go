// Package senml decodes Sensor Measurement Lists (RFC 8428) in JSON and in CBOR.
package senml

import (
	"bytes"
	"encoding/base64"
	"fmt"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/cbor"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/decode/format/transcode"
	"github.com/edgespool/edgespool/agent/record"
)

// Options are the format's keys.
type Options struct {
	format.BaseOptions
	UnitFields bool `yaml:"unit_fields" help:"Store each value's unit as the text field NAME_unit."`
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) { return &decoder{Options: *o}, nil }

// maxName bounds a name or a unit, since a base is spelled out again for each entry.
const maxName = 512

type decoder struct {
	Options
	scanner jsonscan.Scanner
	writer  transcode.Writer

	base  base
	entry entry

	// Entries that follow each other share a record while they have its device and time.
	device []byte
	time   format.Time

	name, field []byte // Scratch.
}

func (d *decoder) Traits() format.Traits {
	return format.Traits{Measurement: "senml", Anonymous: true, PayloadTags: []string{record.DeviceTag}, JSON: d.asJSON}
}

// asJSON tells the two encodings apart by the first byte: no JSON starts like an array, a map or a tag of CBOR.
func (d *decoder) asJSON(payload []byte) ([]byte, error) {
	if len(payload) == 0 || payload[0] < 0x80 || payload[0] >= 0xe0 {
		return payload, nil
	}
	cbor.Rewrite(payload, &d.writer, base64.RawURLEncoding)
	text, _, err := d.writer.Finish()
	return text, err
}

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	text, err := d.asJSON(m.Payload)
	if err != nil || format.Blank(text) {
		return err
	}
	s := &d.scanner
	s.Reset(text, b)
	if s.Want(jsonscan.Array, "a SenML pack is not an array") {
		for more := s.Enter(); more; more = s.NextItem() {
			if d.readEntry(); !s.Failed() {
				d.add(m, b)
			}
		}
		d.endRecord(b)
	}
	// The numbers are parts of the payload, which must not be kept.
	d.base, d.entry = base{name: d.base.name[:0], unit: d.base.unit[:0]}, entry{name: d.entry.name[:0], unit: d.entry.unit[:0]}
	return s.Finish()
}

func (d *decoder) endRecord(b *format.Builder) {
	b.Tag([]byte(record.DeviceTag), d.device)
	b.SetTime(d.time)
	d.scanner.EndRecord()
}

// add resolves the entry that has been read.
func (d *decoder) add(m *format.Message, b *format.Builder) {
	e, s := &d.entry, &d.scanner
	summed := e.sum != nil
	if !e.valued && !summed && len(e.name) == 0 {
		return // It only sets bases.
	}
	unit := e.unit
	if len(unit) == 0 {
		unit = d.base.unit
	}
	device, field := d.deviceAndField(unit)
	if time := resolveTime(d.base.time, e.time, m.Received); time != d.time || !bytes.Equal(device, d.device) {
		d.endRecord(b)
		d.device, d.time = append(d.device[:0], device...), time
	}

	switch {
	case e.number != nil || !e.valued && !summed && d.base.value != nil:
		addSum(b, field, d.base.value, e.number)
	case e.valued:
		end := s.Position()
		s.Seek(e.place)
		s.Flatten(field)
		s.Seek(end)
	case !summed && d.base.sum == nil:
		b.LeaveOut(fmt.Errorf("a SenML record has neither a value nor a sum: %q", format.Excerpt(field)))
		return
	}
	if summed || d.base.sum != nil && (e.number != nil || !e.valued) {
		addSum(b, d.suffixed(field, "_sum"), d.base.sum, e.sum)
	}
	if d.UnitFields && len(unit) > 0 {
		b.Text(d.suffixed(field, "_unit"), unit)
	}
	s.Fail(b.Err())
}

func (d *decoder) suffixed(field []byte, suffix string) []byte {
	d.field = append(append(d.field[:0], field...), suffix...)
	return d.field
}

var (
	deviceURN = []byte("urn:dev:")
	soleField = []byte("value")
)

// deviceAndField takes the base name as the device and the name as the field, so that columns do not grow with the
// number of devices. A device's URN (RFC 9039) shows where it ends, however the sender has divided it.
func (d *decoder) deviceAndField(unit []byte) (device, field []byte) {
	device, field = d.base.name, d.entry.name
	if bytes.HasPrefix(device, deviceURN) || len(device) == 0 && bytes.HasPrefix(field, deviceURN) {
		d.name = append(append(d.name[:0], device...), field...)
		end := len(deviceURN) + bytes.IndexByte(d.name[len(deviceURN):], ':') + 1
		if length := bytes.IndexAny(d.name[end:], ":/"); length >= 0 {
			device, field = d.name[:end+length], d.name[end+length+1:]
		} else if len(device) <= end {
			device, field = d.name, nil
		}
	}
	if last := len(device) - 1; last > 0 && (device[last] == ':' || device[last] == '/') {
		device = device[:last]
	}
	switch {
	case len(field) > 0:
		return device, field
	case len(unit) > 0:
		return device, unit // The RFC's examples tell the values of one name apart by nothing else.
	}
	return device, soleField
}
