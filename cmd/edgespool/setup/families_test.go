package setup

import (
	"slices"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/preset"
	"github.com/edgespool/edgespool/agent/decode/preset/presettest"
)

// propose checks that the routes proposed for the messages give the records that each wants.
func propose(t *testing.T, messages []presettest.Message) (presets []string) {
	t.Helper()
	samples := Samples{}
	for _, m := range messages {
		samples[m.Topic] = append(samples[m.Topic], []byte(m.Payload))
	}
	routes, _ := Propose(samples, catalog)
	presettest.Expect(t, load(t, Plan{Routes: routes, Timezone: "UTC"}).Routes, messages...)
	for _, r := range routes {
		if r.Preset != "" {
			presets = append(presets, r.Preset)
		}
	}
	return presets
}

func TestAMixedBrokerGetsEveryPresetAndLosesNothing(t *testing.T) {
	presets := propose(t, append(presettest.Messages(), []presettest.Message{
		{Topic: "tele/plug/SENSOR", Payload: `{"Power":3}`, Want: "tasmota_sensor,device=plug,message_type=sensor,source=tasmota power=3"},
		// Several devices on one topic.
		{Topic: "hub/all", Payload: `{"id":"a","t":1}`, Want: "hub,device=all,id=a t=1"},
		{Topic: "hub/all", Payload: `{"id":"b","t":2}`, Want: "hub,device=all,id=b t=2"},
		// One field with two types, a topic with two shapes, a picture and a command.
		{Topic: "room/a", Payload: `{"mode":1}`, Want: "room,device=a mode=1"},
		{Topic: "room/b", Payload: `{"mode":"eco"}`, Want: `room/b mode="eco"`},
		{Topic: "room/c", Payload: `{"t":20}`, Want: "room/c t=20"},
		{Topic: "room/c", Payload: "offline", Want: `room/c value_string="offline"`},
		{Topic: "room/camera", Payload: "\xff\xd8\xff"},
		{Topic: "room/set", Payload: `{"mode":2}`},
	}...))
	if !slices.Equal(presets, preset.Names()) {
		t.Errorf("the presets are %v", presets)
	}
}

func TestOneBrokenMessageDoesNotCostItsTopic(t *testing.T) {
	routes, _ := Propose(Samples{"room/a": {[]byte(`{"t":1}`)}, "room/b": {[]byte(`{"t":`)}}, catalog)
	presettest.Expect(t, load(t, Plan{Routes: routes}).Routes, presettest.Message{Topic: "room/b", Payload: `{"t":2}`, Want: "room,device=b t=2"})
}

func TestFamiliesAreRecognisedUnderOtherBaseTopics(t *testing.T) {
	presets := propose(t, []presettest.Message{
		{Topic: "home/zb/bridge/info", Payload: `{"coordinator":{}}`},
		{Topic: "home/zb/lamp", Payload: `{"state":"ON"}`, Want: `zigbee,device=lamp state="ON"`},
		{Topic: "states/sensor/t/state", Payload: "3", Want: "homeassistant,domain=sensor,entity=t value=3"},
		{Topic: "states/sensor/t/last_changed", Payload: "2024-06-10T06:13:20+00:00"},
		{Topic: "plant/kep", Payload: `{"values":[{"id":"a","v":1,"q":true}]}`, Want: "kepware a=1"},
		{Topic: "solar/shed", Payload: `{"watts":5}`, Want: "solar,device=shed watts=5"},
	})
	if !slices.Equal(presets, []string{"homeassistant", "kepware", "zigbee2mqtt"}) {
		t.Errorf("the presets are %v", presets)
	}
}

func TestAQuietShellyWithItsOwnNameGetsThePreset(t *testing.T) {
	routes, unknown := Propose(Samples{"washer/online": {[]byte("true")}}, catalog)
	if len(routes) != 1 || routes[0].Preset != "shelly" || routes[0].Topic != "" || len(unknown) > 0 {
		t.Errorf("the routes are %+v, and %q are left", routes, unknown)
	}
}
