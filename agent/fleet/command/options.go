// Package command runs the centre's commands at a gateway.
//
// A command is noted on disk before it goes to its device, and one that is noted never goes again. So a
// crash may leave its outcome unknown, which its result then says, but cannot repeat it.
package command

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/input"
)

// Options are the key `commands`.
type Options struct {
	Sink    string            `yaml:"sink" help:"The link or amqp sink through which commands come; needed if there are several."`
	Input   string            `yaml:"input" help:"The mqtt or broker input through which the MQTT devices are reached; needed if there are several."`
	Timeout option.Duration   `yaml:"timeout" help:"How long a device has to answer, up to 1m."`
	Devices map[string]Device `yaml:"devices" help:"The devices that take commands, by their names. No other does."`
}

// A Device says how one is reached, and what may be asked of it.
type Device struct {
	Protocol string `yaml:"protocol" required:"true" enum:"tasmota,sparkplug,template,modbus,opcua" help:"How the device is given commands. template stands for MQTT messages that you describe with the keys below."`
	Input    string `yaml:"input" help:"For modbus and opcua: the input that polls the device; needed if several could."`
	ID       int64  `yaml:"id" help:"The device's DC3 id, under which it can be addressed too."`
	Topic    string `yaml:"topic" help:"For tasmota its Topic, and for sparkplug GROUP/NODE[/DEVICE]; by default its name. For template, the topic of commands."`

	CommandPrefix string `yaml:"command_prefix" help:"For tasmota: its Prefix1, if that is not cmnd."`
	ReplyPrefix   string `yaml:"reply_prefix" help:"For tasmota: its Prefix2, if that is not stat."`

	Payload     string `yaml:"payload" help:"For template: the payload of a write; by default the value alone."`
	ReadPayload string `yaml:"read_payload" help:"For template: the payload of a read. Without one, nothing can be read."`
	ReplyTopic  string `yaml:"reply_topic" help:"For template: the topic on which the device answers."`
	Refusal     string `yaml:"refusal" help:"For template: a text that marks an answer as a refusal."`

	Points map[string]Point  `yaml:"points" help:"The points that can be read, and perhaps written."`
	Custom map[string]Custom `yaml:"custom" help:"Custom commands, by their codes."`
}

// A Point is one entry of Device.Points.
type Point struct {
	Write  bool     `yaml:"write" help:"Whether it can be written."`
	ID     int64    `yaml:"id" help:"The point's DC3 id, under which it can be addressed too."`
	Name   string   `yaml:"name" help:"What the device calls it: a Tasmota command, a Sparkplug metric, or its stored name in a point list; by default its key."`
	Type   string   `yaml:"type" enum:"boolean,int8,int16,int32,int64,uint8,uint16,uint32,uint64,float,double,string" help:"What a written value must be; sparkplug needs it."`
	Min    *float64 `yaml:"min" help:"The least number that can be written; for a polled point, in scaled units."`
	Max    *float64 `yaml:"max" help:"The greatest number that can be written; for a polled point, in scaled units."`
	Values []string `yaml:"values" help:"The only values that can be written."`
}

// A Custom is one entry of Device.Custom.
type Custom struct {
	Name    string `yaml:"name" help:"The Tasmota command, the Sparkplug metric, or the {point} of a template; by default its code."`
	Payload string `yaml:"payload" help:"What is sent. {NAME} stands for a parameter."`
	Type    string `yaml:"type" enum:"boolean,int8,int16,int32,int64,uint8,uint16,uint32,uint64,float,double,string" help:"For sparkplug: the metric's type."`
}

const (
	tasmota   = "tasmota"
	sparkplug = "sparkplug"
	template  = "template"
	modbus    = "modbus"
	opcua     = "opcua"
)

// Polled reports whether the device is reached by an input whose type is its protocol, rather than over MQTT.
func (d *Device) Polled() bool { return d.Protocol == modbus || d.Protocol == opcua }

// DefaultOptions returns the defaults, with which no command runs.
func DefaultOptions() Options { return Options{Timeout: option.Duration(5 * time.Second)} }

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Validate reports what is wrong as option.Faults.
func (o *Options) Validate() error {
	var faults option.Faults
	faults.Refuse(o.Timeout < option.Duration(100*time.Millisecond) || o.Timeout > option.Duration(time.Minute), "timeout", "must be from 100ms to 1m")
	ids := map[int64]bool{}
	for _, name := range sorted(o.Devices) {
		d, key := o.Devices[name], "devices."+name
		faults.Refuse(name == "" || len(name) > fleet.MaxDevice, key, "the name is empty or too long")
		faults.Refuse(d.ID < 0 || d.ID > 0 && ids[d.ID], key+".id", "must be a positive number that no other device has")
		ids[d.ID] = true
		d.validate(name, func(wrong bool, below, cause string) { faults.Refuse(wrong, key+below, cause) })
	}
	return errors.Join(faults...)
}

func (d *Device) validate(name string, refuse func(wrong bool, key, cause string)) {
	refuse(len(d.Points)+len(d.Custom) == 0, "", "list its points or custom commands")
	if d.Protocol == template {
		refuse(d.Topic == "" || d.ReplyTopic == "", "", "a template needs topic and reply_topic, since success means that the device answered")
		refuse(lacks(d.Topic+d.ReplyTopic, "device", "point"), "", "topic and reply_topic can have {device} and {point}, and nothing that a command brings")
		refuse(lacks(d.Payload, "device", "point", "id", "value"), ".payload", "can have {device}, {point}, {id} and {value}")
		refuse(lacks(d.ReadPayload, "device", "point", "id"), ".read_payload", "can have {device}, {point} and {id}")
	} else {
		refuse(d.Payload+d.ReadPayload+d.ReplyTopic+d.Refusal != "", "", "payload, read_payload, reply_topic and refusal are only for the protocol template")
	}
	refuse(d.Protocol != tasmota && d.CommandPrefix+d.ReplyPrefix != "", "", "command_prefix and reply_prefix are only for the protocol tasmota")
	refuse(d.Polled() && (d.Topic != "" || len(d.Custom) > 0), "", "a polled device has points, but no topic or custom commands")
	refuse(!d.Polled() && d.Input != "", ".input", "is only for the protocols modbus and opcua; commands.input names the input of the others")
	command, reply := d.prefixes()
	refuse(command == reply, ".reply_prefix", "must differ from command_prefix, or the agent would take its own command for the answer")
	if levels := strings.Split(cmp.Or(d.Topic, name), "/"); d.Protocol == sparkplug && (len(levels) < 2 || len(levels) > 3 || slices.Contains(levels, "")) {
		refuse(true, "", "a Sparkplug device's name or topic is GROUP/NODE or GROUP/NODE/DEVICE")
		return
	}
	reachable := func(key, wireName string) {
		if d.Polled() {
			return
		}
		to, replies := d.topics(name, wireName)
		refuse(!input.ValidTopic(to) || !input.ValidTopic(strings.TrimSuffix(replies, "/+")) && d.Protocol != sparkplug, key, "its topics must have no wildcards or control characters")
		refuse(to == replies, key, "the agent would take its own command for the answer; reply_topic must differ from topic")
	}
	ids := map[int64]bool{}
	for _, point := range sorted(d.Points) {
		p, key := d.Points[point], ".points."+point
		refuse(p.ID < 0 || p.ID > 0 && ids[p.ID], key+".id", "must be a positive number that no other point has")
		ids[p.ID] = true
		refuse(d.Protocol == sparkplug && p.Write && p.Type == "", key, "writing a Sparkplug metric needs its type")
		refuse(p.Min != nil && p.Max != nil && *p.Min > *p.Max, key+".min", "is above max")
		reachable(key, cmp.Or(p.Name, point))
	}
	for _, code := range sorted(d.Custom) {
		c, key := d.Custom[code], ".custom."+code
		refuse((d.Protocol == sparkplug) != (c.Type != ""), key, "a custom command has a type if, and only if, its protocol is sparkplug")
		reachable(key, cmp.Or(c.Name, code))
	}
}

func (d *Device) prefixes() (command, reply string) {
	return cmp.Or(d.CommandPrefix, "cmnd"), cmp.Or(d.ReplyPrefix, "stat")
}

// topics returns where a command goes, and the filter of its answers. Sparkplug's come by its route.
func (d *Device) topics(name, wireName string) (to, replies string) {
	address := cmp.Or(d.Topic, name)
	switch d.Protocol {
	case modbus, opcua:
		return "", ""
	case tasmota:
		command, reply := d.prefixes()
		return command + "/" + address + "/" + wireName, reply + "/" + address + "/+"
	case sparkplug:
		return sparkplugTopic(address, "CMD"), ""
	}
	names := strings.NewReplacer("{device}", name, "{point}", wireName)
	return names.Replace(d.Topic), names.Replace(d.ReplyTopic)
}

// ReplyFilters lists the topics on which devices answer.
func (o *Options) ReplyFilters() []string {
	filters := map[string]bool{}
	for name, d := range o.Devices {
		add := func(wireName string) {
			if _, replies := d.topics(name, wireName); replies != "" {
				filters[replies] = true
			}
		}
		for point, p := range d.Points {
			add(cmp.Or(p.Name, point))
		}
		for code, c := range d.Custom {
			add(cmp.Or(c.Name, code))
		}
	}
	return sorted(filters)
}

// find looks up an entry by its name, or else by the id that the name spells.
func find[V any](entries map[string]V, name string, id func(V) int64) (key string, entry V, ok bool) {
	if entry, ok = entries[name]; ok {
		return name, entry, true
	}
	for key, entry := range entries {
		if id(entry) > 0 && strconv.FormatInt(id(entry), 10) == name {
			return key, entry, true
		}
	}
	return "", entry, false
}
