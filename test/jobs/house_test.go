package jobs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/servers"
)

// A house has the servers and the page of that job.
type house struct {
	*folder
	db      *remoteDB
	broker  *servers.Mosquitto
	devices *devices.Client
}

func newHouse(t *testing.T, env ...string) *house {
	t.Helper()
	broker := servers.StartMosquitto(t, servers.MosquittoOptions{Config: []string{"max_queued_messages 1000000", "queue_qos0_messages true"}})
	db := startRemoteDB(t)
	p := readPage(t, "jobs/house.md", db.with(localBroker(broker.Addr)...)...)
	requireShort(p)
	return &house{p.newFolder("Configuration", env...), db, broker, devices.Connect(t, broker.URL)}
}

func (h *house) retain(topic, payload string) {
	h.page.Helper()
	h.do(step{command: fmt.Sprintf("mosquitto_pub %s -q 1 -r -t '%s' -m '%s'", flags("-h", "-p", h.broker.Addr), topic, payload)})
}

// awaitAll waits until the database has exactly these rows, in any order. A time that is left out is one since the start.
func (h *house) awaitAll(start time.Time, want ...string) {
	h.page.Helper()
	slices.Sort(want)
	h.eventually(func() error {
		var got []string
		for _, measurement := range []string{"shelly", "tasmota_lwt", "tasmota_sensor", "tasmota_zigbee", "zigbee"} {
			rows, err := h.db.all("house", measurement)()
			if err != nil {
				return err
			}
			for _, row := range rows {
				text := measurement
				for _, name := range slices.Sorted(maps.Keys(row.Values)) {
					if name != "message_type" && name != "source" {
						text += fmt.Sprintf(" %s=%#v", name, row.Values[name])
					}
				}
				if at := time.Unix(0, row.Time).UTC(); at.Before(start) || at.After(time.Now().Add(time.Minute)) {
					text += " @" + at.Format(time.RFC3339Nano)
				}
				got = append(got, text)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the database has:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		return nil
	})
}

func TestAHouseWithTasmotaShellyAndZigbee2MQTT(t *testing.T) {
	t.Parallel()
	start, h := time.Now().Add(-time.Minute), newHouse(t)
	h.follow("Configuration")
	h.follow("Send and see")
	h.WaitDrained(t, 3)
	h.db.uplink.Cut()
	h.follow("In an outage")

	h.retain("tele/kettle/LWT", "Online")
	h.retain("zigbee2mqtt/bridge/state", `{"state":"online"}`)
	h.retain("zigbee2mqtt/EG/Gäste Bad/Klima/availability", `{"state":"offline"}`)
	// The device's clock is two hours ahead of UTC, and does not say so.
	local := time.Now().UTC().Add(2 * time.Hour).Format("2006-01-02T15:04:05")
	messages := [][2]string{
		{"tele/oven/SENSOR", `{"Time":"` + local + `","ENERGY":{"Power":0.5},"AM2301":{"Temperature":null}}`},
		{"tele/lamp/SENSOR", `{"Time":"1970-01-01T00:00:09","ENERGY":{"Power":7}}`},
		{"tele/bridge/SENSOR", `{"ZbReceived":{"0x2916":{"Device":"0x2916","Temperature":21,"Endpoint":1}}}`},
		{"cmnd/kettle/POWER", "ON"},
		{"stat/kettle/RESULT", `{"POWER":"ON"}`},
		{"shellies/fridge/relay/0/power", "61.5"},
		{"shellies/fridge/relay/0/command", "off"},
		{"shellies/fridge/relay/0", "off"},
		{"home/blind/events/rpc", `{"params":{"ts":1718006400.25,"cover:0":{"state":"open"},"input:0":{"state":false}}}`},
		{"hub/events/rpc", `{"params":{"ts":1718006400,"text:200":{"value":"eco"},"bthomesensor:200":{"value":21}}}`},
		{"zigbee2mqtt/plug/set", `{"state":"ON"}`},
		{"zigbee2mqtt/plug", `{"power":3,"power_outage_memory":true,"energy":null}`},
		{"zigbee2mqtt/socket", `{"power":3.5,"power_outage_memory":"off"}`},
	}
	for _, m := range messages {
		h.devices.Publish(m[0], m[1])
	}
	h.WaitStatus(t, "it has them all", func(s agentproc.Status) bool { return int(s.Messages.Received) >= 7+len(messages) })
	h.Kill()
	h.devices.Publish("washer/events/rpc", `{"params":{"ts":1718006460,"switch:0":{"apower":1999.5}}}`)
	h.start()
	h.awaitWaiting("db")
	h.db.uplink.Restore(t)
	rows := []string{
		`tasmota_sensor device="kettle" energy_power=1850 @2024-06-10T08:00:00Z`,
		`tasmota_sensor device="oven" energy_power=0.5`,
		`tasmota_sensor device="lamp" edgespool_device_time=9 energy_power=7`,
		`tasmota_zigbee bridge="bridge" device="0x2916" temperature=21`,
		`tasmota_lwt device="kettle" online=true state="Online"`,
		`shelly apower=2000 component="switch:0" device="washer" @2024-06-10T08:00:00Z`,
		`shelly apower=1999.5 component="switch:0" device="washer" @2024-06-10T08:01:00Z`,
		`shelly apower=61.5 channel="0" component="relay" device="fridge"`,
		`shelly apower=61.5 channel="0" component="relay" device="fridge"`,
		`shelly channel="0" component="relay" device="fridge" output=false`,
		`shelly component="cover:0" device="home/blind" state_string="open" @2024-06-10T08:00:00.25Z`,
		`shelly component="input:0" device="home/blind" state=false @2024-06-10T08:00:00.25Z`,
		`shelly component="text:200" device="hub" value_string="eco" @2024-06-10T08:00:00Z`,
		`shelly component="bthomesensor:200" device="hub" value=21 @2024-06-10T08:00:00Z`,
		`zigbee contact=true device="Küche/Fenster"`,
		`zigbee device="EG/Gäste Bad/Klima" online=false`,
		`zigbee device="plug" power=3 power_outage_memory_bool=true`,
		`zigbee device="socket" power=3.5 power_outage_memory_string="off"`,
	}
	h.awaitAll(start, rows...)
	h.do(step{"edgespool devices --state offline", "EG/Gäste Bad/Klima home offline ..."})
	h.do(step{"edgespool query latest --device plug --point power", "TIME DEVICE MEASUREMENT TAGS POINT VALUE\n... plug zigbee {...} power 3"})
	h.do(step{"edgespool devices", "bridge/0x2916 home online ..."})
	h.do(step{"edgespool query latest --device bridge/0x2916", "... bridge/0x2916 tasmota_zigbee {...} temperature 21"})
	h.do(step{"edgespool dlq list", "There are no dead letters."})
	if status := h.Run(t, "status"); strings.Contains(status, "another type") {
		t.Errorf("devices disagree on a type:\n%s", status)
	}
}

func TestAddingARouteLeavesTheOlderSeriesWhole(t *testing.T) {
	t.Parallel()
	const rooms, sheds = `  - {topic: "room/{device}", format: json}` + "\n", `  - {topic: "shed/{device}", format: json}` + "\n"
	listen := servers.FreeAddr(t)
	f := (&page{T: t}).emptyFolder()
	configure := func(routes string) {
		f.Configure(t, "inputs: {in: {type: broker, listen: '"+listen+"'}}\nsinks: {out: {type: file, dir: out}}\nroutes:\n"+routes)
	}
	configure(rooms)
	f.start()
	sensors := devices.Connect(t, "tcp://"+listen)
	sensors.Publish("room/a", `{"t":1}`)

	configure(rooms + sheds)
	f.do(step{"edgespool check", "route room/{device} json\nroute shed/{device} json, with the tag topic, since room/{device} could give the same series"})
	if printed, err := f.shell("edgespool reload"); err != nil || strings.Contains(printed, "warning") {
		t.Fatalf("the reload gives %v:\n%s", err, printed)
	}
	sensors.Publish("room/a", `{"t":2}`)
	sensors.Publish("shed/a", `{"t":3}`)
	f.do(step{"cat out/*.jsonl", `...{"device":"a"},"fields":{"t":1.0}...
...{"device":"a"},"fields":{"t":2.0}...
...{"device":"a","topic":"shed/a"},"fields":{"t":3.0}...`})

	configure(sheds + rooms)
	f.do(step{"edgespool reload", `warning: route shed/{device}: its records no longer have the tag topic, ...set topic_tag: true...
warning: route room/{device}: its records now have the tag topic, ...set topic_tag: false...`})
}

func TestALostDayIsSentAgain(t *testing.T) {
	t.Parallel()
	h, recovery := newHouse(t, "TZ=Europe/Berlin"), readPage(t, "recovery.md")
	resend := recovery.steps("Send a lost span again")[0]
	// The other parts of both pages have tests of their own.
	for _, b := range slices.Concat(h.page.blocks, recovery.blocks) {
		b.used = true
	}
	h.start()

	// The page's day is one of Berlin, and so begins at 23:00 UTC.
	begin := time.Date(2026, 3, 3, 23, 0, 0, 0, time.UTC)
	end := begin.Add(24 * time.Hour)
	var others, kettle, washer []string
	for hour := -12; hour < 36; hour++ {
		at := begin.Add(time.Duration(hour) * time.Hour)
		h.devices.Publish("tele/kettle/SENSOR", fmt.Sprintf(`{"Time":%d,"ENERGY":{"Power":%d}}`, at.Unix(), hour))
		h.devices.Publish("washer/events/rpc", fmt.Sprintf(`{"params":{"ts":%d,"switch:0":{"apower":%d.5}}}`, at.Unix(), hour))
		ofKettle := fmt.Sprintf(`tasmota_sensor device="kettle" energy_power=%d @%s`, hour, at.Format(time.RFC3339))
		ofWasher := fmt.Sprintf(`shelly apower=%d.5 component="switch:0" device="washer" @%s`, hour, at.Format(time.RFC3339))
		if hour < 0 || hour >= 24 {
			others = append(others, ofKettle, ofWasher)
		} else {
			kettle, washer = append(kettle, ofKettle), append(washer, ofWasher)
		}
	}
	now, all := time.Now(), slices.Concat(others, kettle, washer)
	h.WaitDrained(t, len(all))
	h.awaitAll(now, all...)
	influx := func(statement string) {
		t.Helper()
		h.do(step{command: fmt.Sprintf("influx %s -database house -execute %q", flags("-host", "-port", h.db.Addr), statement)})
	}
	influx(fmt.Sprintf("DELETE WHERE time >= %d AND time < %d", begin.UnixNano(), end.UnixNano()))
	h.awaitAll(now, others...)

	h.do(step{command: "edgespool spool resend db --since 4.3.2026 --until '2026-03-04 23:00 UTC' --device kettle"})
	h.awaitAll(now, slices.Concat(others, kettle)...)
	h.do(step{"edgespool status", `- sink db, the readings of device "kettle" ...: ended at ..., 24 records sent`})

	// The link dies with the resend on it, and then the gateway.
	h.db.uplink.StallRequests()
	h.do(resend)
	h.eventually(func() error {
		if h.db.uplink.Held() == 0 {
			return errors.New("the resend has not reached the link")
		}
		return nil
	})
	h.db.uplink.Cut()
	h.db.uplink.Resume()
	h.powerCut()
	h.db.uplink.Restore(t)
	h.awaitAll(now, all...)
	h.do(step{"edgespool status", "- sink db, the readings from ...: ended at ..."})

	// A database that is gone altogether is made again, also by a resend that was asked for while the agent was stopped.
	h.Stop(t)
	influx("DROP DATABASE house")
	h.do(step{command: "edgespool spool resend db --from 2026-03-01"})
	h.start()
	h.awaitAll(now, all...)
}
