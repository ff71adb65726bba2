// Package tasmota decodes the LWT, STATE and SENSOR telemetry of devices that run Tasmota.
package tasmota

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/record"
)

// clockSet is the start of 2016 in nanoseconds. Until NTP answers, a device counts from 1970.
const clockSet = 1451606400e9

const defaultPrefix = "tele"

// Options are the format's keys.
type Options struct {
	Prefix  string            `yaml:"prefix" help:"The level that marks telemetry in a topic: the devices' Prefix3."`
	Aliases map[string]string `yaml:"aliases" help:"Names for devices, by topic or device tag. Each record of such a device gets the field device_alias."`
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{Prefix: defaultPrefix} }

// Validate implements format.Options.
func (o *Options) Validate() error {
	_, err := o.aliasesByTag()
	if strings.ContainsAny(o.Prefix, "+#") || strings.Trim(o.Prefix, "/") != o.Prefix {
		err = errors.Join(err, option.Faultf("prefix", "must be the devices' Prefix3, such as tele, without wildcards or a slash at either end"))
	}
	return err
}

func (o *Options) aliasesByTag() (map[string][]byte, error) {
	var faults option.Faults
	aliases := map[string][]byte{}
	for _, device := range slices.Sorted(maps.Keys(o.Aliases)) {
		tag, alias := string(appendDevice(nil, device)), o.Aliases[device]
		other, taken := aliases[tag]
		faults.Refusef(taken && string(other) != alias, "aliases", "the device %s has two aliases, %q and %q", tag, other, alias)
		faults.Refusef(alias == "", "aliases", "the alias of %q is empty", device)
		aliases[tag] = []byte(alias)
		aliases[device] = aliases[tag] // Its tag, if another device has the usual one.
	}
	return aliases, errors.Join(faults...)
}

// Capabilities implements format.Options.
func (*Options) Capabilities() format.Capabilities { return format.Capabilities{Stateful: true} }

// Open implements format.Options.
func (o *Options) Open(env format.Env) (format.Decoder, error) {
	aliases, err := o.aliasesByTag()
	return &decoder{
		prefix: "/" + cmp.Or(o.Prefix, defaultPrefix) + "/", aliases: aliases, devices: format.Share(env, newDevices),
		offsets: format.Share(env, newOffsets), route: uint32(xxhash.Sum64String(env.Route)),
	}, err
}

type decoder struct {
	prefix  string // Between slashes.
	offsets *offsets
	route   uint32
	aliases map[string][]byte
	scanner jsonscan.Scanner
	devices *devices
	// Of the message: the levels that name its device, and the tag for those.
	levels, device []byte
	// sensor is the bridge and the name of the Zigbee sensor that is being read.
	sensor []byte
}

func (*decoder) Traits() format.Traits {
	return format.Traits{SpellKey: appendKey, DerivedTags: []string{"bridge", "device", "message_type", "source"}, OptionalTags: []string{"bridge"}}
}

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	var kind *messageType
	if d.levels, kind = readTopic(d.levels[:0], m.Topic, d.prefix); kind == nil || format.Blank(m.Payload) {
		return nil
	}
	var usual bool
	if d.device, usual = d.devices.appendTag(d.device[:0], d.levels, m.Replay); !usual {
		b.Note(format.NameClash)
	}
	if m.Origin != nil && kind != lwt {
		m.Origin.Identify(d.device)
	}
	if kind == lwt {
		d.readWill(m, b)
		return d.end(b, kind, d.device)
	}
	return d.readTelemetry(m, b, kind)
}

func (d *decoder) end(b *format.Builder, kind *messageType, device []byte) error {
	if alias, ok := d.aliases[string(device)]; ok && !b.Empty() {
		b.Text([]byte("device_alias"), alias)
	}
	b.Measurement(kind.measurement)
	b.Tag([]byte("device"), device)
	b.AddTags(kind.tags)
	return b.End()
}

func (d *decoder) readWill(m *format.Message, b *format.Builder) {
	state := bytes.TrimSpace(format.TrimText(m.Payload))
	b.Text([]byte("state"), state)
	if online := bytes.EqualFold(state, []byte("online")); online || bytes.EqualFold(state, []byte("offline")) {
		b.Value([]byte("online"), record.BoolValue(online))
		if m.Origin != nil {
			m.Origin.Announce(d.device, online)
		}
	}
}

func (d *decoder) readTelemetry(m *format.Message, b *format.Builder, kind *messageType) error {
	s := &d.scanner
	s.Reset(m.Payload, b)
	if !s.Want(jsonscan.Object, "the payload is not a JSON object") {
		return s.Finish()
	}
	var clock, epoch format.Time
	timed, bridges := false, false
	for more := s.Enter(); more; more = s.NextMember() {
		switch key := s.Key(); string(key) {
		case "Time":
			clock, timed = readTime(s.Read()), true
		case "Epoch":
			epoch, timed = readTime(s.Read()), true
		default:
			if next := s.Peek(); holdsSensors(key, next) || isSensor(key, next) {
				bridges = true
				s.Postpone()
			} else {
				s.Flatten(key)
			}
		}
	}
	if epoch.Valid {
		clock = epoch
	}
	if timed && !clock.Valid && (bridges || !b.Empty()) {
		b.Note(format.TimeReplaced)
	}
	if clock.Local {
		clock.Kind = format.Sending
	}
	if clock.Local && !b.HasZone() {
		offset, known := d.offsets.of(m, d.route, clock.Nanos)
		if m.Arrival.Offset, m.Arrival.HasOffset = offset, known; !known {
			offset = leastOffset(m, clock.Nanos)
		}
		clock.Nanos, clock.Local = clock.Nanos-int64(offset), false
	}
	b.SetTime(clock)
	if err := s.Finish(); err != nil {
		return err
	}
	if err := d.end(b, kind, d.device); err != nil || !bridges {
		return err
	}
	return d.readSensors(m, b, clock)
}

// readTime gives no time for a form that it does not know.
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
	switch {
	case !ok || !t.Valid:
		return format.Time{}
	case t.Nanos < clockSet:
		return format.WrongTime(t.Seconds())
	}
	return t
}
