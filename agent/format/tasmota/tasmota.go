// Package tasmota decodes the LWT, STATE and SENSOR telemetry of devices that run Tasmota.
package tasmota

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/format/jsonscan"
	"github.com/edgespool/edgespool/agent/option"
	"github.com/edgespool/edgespool/agent/record"
)

// clockSet is the start of 2016 in nanoseconds. Until NTP answers, a device counts from 1970.
const clockSet = 1451606400e9

// Options are the format's keys.
type Options struct {
	Aliases map[string]string `yaml:"aliases" help:"Names for devices, by topic or device tag. Each record of such a device gets the field device_alias."`
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Validate implements format.Options.
func (o *Options) Validate() error {
	_, err := o.aliasesByTag()
	return err
}

func (o *Options) aliasesByTag() (map[string][]byte, error) {
	var faults []error
	aliases := map[string][]byte{}
	for _, device := range slices.Sorted(maps.Keys(o.Aliases)) {
		tag, alias := string(appendDevice(nil, device)), o.Aliases[device]
		if other, taken := aliases[tag]; taken && string(other) != alias {
			faults = append(faults, option.Faultf("aliases", "the device %s has two aliases, %q and %q", tag, other, alias))
		} else if alias == "" {
			faults = append(faults, option.Faultf("aliases", "the alias of %q is empty", device))
		}
		aliases[tag] = []byte(alias)
	}
	return aliases, errors.Join(faults...)
}

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) {
	aliases, err := o.aliasesByTag()
	return &decoder{aliases: aliases, scanner: jsonscan.Scanner{NonFinite: true}}, err
}

type decoder struct {
	aliases map[string][]byte
	scanner jsonscan.Scanner
	device  []byte
}

func (*decoder) Traits() format.Traits { return format.Traits{SpellKey: appendKey} }

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	var kind *messageType
	if d.device, kind = readTopic(d.device[:0], m.Topic); kind == nil {
		return nil
	}
	if m.Origin != nil && kind != lwt {
		m.Origin.Identify(d.device)
	}
	if kind == lwt {
		d.readWill(m, b)
	} else if err := d.readTelemetry(m.Payload, b); err != nil {
		return err
	}
	if alias, ok := d.aliases[string(d.device)]; ok && !b.Empty() {
		b.Text([]byte("device_alias"), alias)
	}
	b.Measurement(kind.measurement)
	b.Tag([]byte("device"), d.device)
	b.Tag([]byte("message_type"), kind.tag)
	b.Tag([]byte("source"), []byte("tasmota"))
	return b.End()
}

func (d *decoder) readWill(m *format.Message, b *format.Builder) {
	state := bytes.TrimSpace(format.TrimText(m.Payload))
	if len(state) == 0 {
		return
	}
	b.Text([]byte("state"), state)
	if online := bytes.EqualFold(state, []byte("online")); online || bytes.EqualFold(state, []byte("offline")) {
		b.Value([]byte("online"), record.BoolValue(online))
		if m.Origin != nil {
			m.Origin.Announce(d.device, online)
		}
	}
}

func (d *decoder) readTelemetry(payload []byte, b *format.Builder) error {
	s := &d.scanner
	s.Reset(payload, b)
	if !s.Want(jsonscan.Object, "the payload is not a JSON object") {
		return s.Finish()
	}
	var clock, epoch format.Time
	timed := false
	for more := s.Enter(); more; more = s.NextMember() {
		switch key := s.Key(); string(key) {
		case "Time":
			clock, timed = readTime(s.Read()), true
		case "Epoch":
			epoch, timed = readTime(s.Read()), true
		default:
			s.Flatten(key)
		}
	}
	if epoch.Valid {
		clock = epoch
	}
	if timed && !clock.Valid && !b.Empty() {
		b.Note(format.TimeReplaced)
	}
	b.SetTime(clock)
	return s.Finish()
}

// readTime gives no time for a form that it does not know, or a clock that was not set.
func readTime(v jsonscan.Value) format.Time {
	var t format.Time
	var ok bool
	switch v.Kind {
	case jsonscan.Number:
		var err error
		t, err = format.Epoch(v.Text, format.Seconds)
		ok = err == nil
	case jsonscan.String:
		t, ok = format.ParseISO(v.Text)
	}
	if !ok || t.Nanos < clockSet {
		return format.Time{}
	}
	return t
}

// Made implements format.Recognizer.
func (*decoder) Made(series record.Series) bool {
	_, ok := series.Tag("message_type")
	_, sourced := series.Tag("source")
	return ok && sourced
}
