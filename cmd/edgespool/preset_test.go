package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/preset"
	"github.com/edgespool/edgespool/agent/decode/preset/presettest"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/record"
)

const besideRoutes = "inputs: {in: {type: broker}}\nsinks: {out: {type: file, dir: out}}\n"

func routesOf(t *testing.T, section string) []route.Options {
	t.Helper()
	c, err := config.Parse(besideRoutes+section, "f.yaml", catalog())
	if err != nil {
		t.Fatal(err)
	}
	if len(c.Warnings) > 0 {
		t.Errorf("%.100s: %v", section, c.Warnings)
	}
	if err := validateBySchema(t, besideRoutes+section); err != nil && !strings.Contains(section, "<<") {
		t.Error(err)
	}
	return c.Routes
}

func TestEachPresetAndItsPrintedCopyDecodeTheirFamily(t *testing.T) {
	_, list, _ := call("", "preset")
	for _, name := range preset.Names() {
		t.Run(name, func(t *testing.T) {
			messages := slices.DeleteFunc(presettest.Messages(), func(m presettest.Message) bool { return m.Preset != name })
			_, printed, _ := call("", "preset", name)
			if len(messages) == 0 || !strings.Contains(list, "\n"+name+" ") || !strings.Contains(printed, "\n# Source: ") {
				t.Fatal("a preset needs messages, a line in the list and a source")
			}
			presettest.Expect(t, routesOf(t, "routes: [{preset: "+name+"}]"), messages...)
			presettest.Expect(t, routesOf(t, printed), messages...)

			moved := slices.Clone(messages)
			base := preset.Get(name)
			base.Base = strings.TrimSuffix(base.Base, "/{router}")
			for i := range moved {
				if moved[i].Want != "" || strings.HasPrefix(moved[i].Topic, base.Base) {
					moved[i].Topic = base.Rebase(moved[i].Topic, "site/a")
				}
			}
			topic := "site/a" + strings.TrimPrefix(preset.Get(name).Base, base.Base)
			presettest.Expect(t, routesOf(t, "routes: [{preset: "+name+`, topic: "`+topic+`", timezone: UTC, inputs: in}]`), moved...)
		})
	}
}

func TestPresetsShareABrokerInAnyOrder(t *testing.T) {
	names := preset.Names()
	for range 2 {
		routes := routesOf(t, "routes: [{preset: "+strings.Join(names, "}, {preset: ")+"}]")
		presettest.Expect(t, routes, presettest.Messages()...)
		slices.Reverse(names)

		router, _ := route.New(routes, route.Env{})
		r := formattest.Route{Router: router}
		topics, kinds := map[string]string{}, map[string]record.Kind{}
		for _, m := range presettest.Messages() {
			r.Message.Topic = m.Topic
			r.Send([]byte(m.Payload))
			for _, rec := range r.Batch.Records {
				for _, field := range rec.Shape.Fields {
					place, column := string(rec.Series)+" "+field.Name, rec.Series.Measurement()+" "+field.Name
					if other, known := topics[place]; known && other != m.Topic {
						t.Errorf("%s and %s share %q", other, m.Topic, place)
					}
					if kind, known := kinds[column]; known && kind != field.Kind {
						t.Errorf("%s has two types", column)
					}
					topics[place], kinds[column] = m.Topic, field.Kind
				}
			}
		}
	}
}

func TestKeysBesideAPresetChangeItsRoutes(t *testing.T) {
	for routes, m := range map[string]presettest.Message{
		`{preset: zigbee2mqtt, topic: "z2m/#", drop: lq, tags: {site: n}, measurement: z}`: {
			Topic: "z2m/a", Payload: `{"t":1,"lq":9,"last_seen":5}`, Want: "z,device=a,site=n t=1",
		},
		`{preset: zigbee2mqtt, topic: "{site}/zb"}`:                  {Topic: "north/zb/a", Payload: `{"t":1}`, Want: "zigbee,device=a,site=north t=1"},
		`{preset: zigbee2mqtt, topic: "+/zb"}`:                       {Topic: "north/zb/a", Payload: `{"t":1}`, Want: "zigbee,device=a,topic=north/zb/a t=1"},
		`{preset: zigbee2mqtt}, {preset: zigbee2mqtt, topic: other}`: {Topic: "other/a", Payload: `{"t":1}`, Want: "zigbee,device=a,topic=other/a t=1"},
		`{preset: zigbee2mqtt}, {preset: zigbee2mqtt, topic: later}`: {Topic: "zigbee2mqtt/a", Payload: `{"t":1}`, Want: "zigbee,device=a t=1"},
		`{topic: zigbee2mqtt/a, format: json, measurement: zigbee, tags: {device: a}, scale: {t: 2}}, {preset: zigbee2mqtt}`: {
			Topic: "zigbee2mqtt/a", Payload: `{"t":1}`, Want: "zigbee,device=a t=2",
		},
		`{preset: esphome}, {preset: homeassistant, topic: ha}`: {Topic: "ha/sensor/t/state", Payload: "1", Want: "homeassistant,domain=sensor,entity=t value=1"},
		`{preset: shelly}, {topic: "nas/status/{port}", format: value}`: {
			Topic: "nas/status/eth0:1", Payload: "1", Want: "value,port=eth0:1 value=1",
		},
		`{preset: shelly, scale: {apower: 0.001}, rename: {apower: kw}}`: {
			Topic: "shellies/a/relay/0/power", Payload: "1500", Want: "shelly,channel=0,component=relay,device=a kw=1.5",
		},
		`{preset: kepware, topic: "kep/#"}`: {Topic: "kep/a", Payload: `{"values":[{"id":"x","v":1}]}`, Want: "kepware,topic=kep/a x=1"},
	} {
		presettest.Expect(t, routesOf(t, "routes: ["+routes+"]"), m)
	}
}

func TestAFaultBesideAPresetIsReportedOnceWhereItStands(t *testing.T) {
	for item, want := range map[string]string{
		"{preset: shely}":                              `routes[1].preset: unknown preset "shely"; did you mean "shelly"?`,
		"{preset: shelly, mesurement: m}":              `routes[1].mesurement: unknown key; did you mean "measurement"?`,
		"{preset: shelly, timezone: Mars}":             "routes[1].timezone: ",
		"{preset: shelly, inputs: other}":              "routes[1].inputs: unknown input",
		`{preset: zigbee2mqtt, topic: "z2m/{device}"}`: "routes[1].topic: beside a preset, give only the base topic",
		"{preset: victron, keep_alive: {topic: R/+}}":  "routes[1].keep_alive.topic: a topic to publish to has no wildcards",
	} {
		_, err := config.Parse(besideRoutes+"routes:\n- {preset: ttn}\n- "+item, "f.yaml", catalog())
		if err == nil || !strings.HasPrefix(err.Error(), "f.yaml:5: "+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s gives %v", item, err)
		}
	}
}

func TestTheShortFormOfRoutesNamesPresets(t *testing.T) {
	routes, err := config.ParseRoutes("shelly, z2m=zigbee2mqtt, a/#=json")
	if err != nil || routes[0].Preset != "shelly" || routes[1].Preset != "zigbee2mqtt" || routes[1].Topic != "z2m" || routes[2].Format != "json" {
		t.Errorf("got %+v and %v", routes, err)
	}
}

// devicesHeard is a format.Origin that notes the devices which routes name.
type devicesHeard struct {
	format.Origin
	names []string
}

func (d *devicesHeard) Identify(device []byte) { d.names = append(d.names, string(device)) }

func (d *devicesHeard) Announce(device []byte, online bool) {
	d.names = append(d.names, fmt.Sprint(string(device), " ", online))
}

func TestAvailabilitySaysWhetherADeviceIsOnline(t *testing.T) {
	router, _ := route.New(routesOf(t, "routes: [{preset: zigbee2mqtt}, {preset: shelly}]"), route.Env{})
	heard, r := &devicesHeard{}, formattest.Route{Router: router}
	for _, m := range [][2]string{
		{"zigbee2mqtt/a/b/availability", `{"state":"offline"}`}, {"zigbee2mqtt/a/b", `{"online":true}`}, {"shellies/c/online", "true"},
		{"zigbee2mqtt/removed", ""}, {"zigbee2mqtt/removed/availability", ""},
	} {
		r.Message = format.Message{Topic: m[0], Origin: heard}
		r.Send([]byte(m[1]))
	}
	if !slices.Equal(heard.names, []string{"a/b false", "a/b", "c true"}) {
		t.Errorf("got %q", heard.names)
	}
}

func TestPresetsNameWholeDevicesAndGiveNoHints(t *testing.T) {
	router, _ := route.New(routesOf(t, "routes: [{preset: victron}, {preset: rtl_433}]"), route.Env{})
	heard, r := &devicesHeard{}, formattest.Route{Router: router}
	r.Message = format.Message{Topic: "N/a/battery/512/Dc/0/Voltage", Origin: heard}
	r.Send([]byte(`{"value":52}`))
	r.Message = format.Message{Topic: "rtl_433/attic/events"}
	for range 5 {
		r.Send([]byte(`{"model":"Nexus-TH","id":1,"humidity":40}`))
	}
	if !slices.Equal(heard.names, []string{"a/battery/512"}) || len(router.Hints()) > 0 {
		t.Errorf("the devices are %q, and the hints %q", heard.names, router.Hints())
	}
}
