package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/servers"
)

func TestCommandsReachATahuNodeAndADeviceWithTopicsOfItsOwn(t *testing.T) {
	t.Parallel()
	p, addr := newPlant(t), servers.FreeAddr(t)
	centre := p.centre("", "", "")
	p.start("", fmt.Sprintf(`inputs: {local: {type: broker, listen: %q}}
routes: [{topic: "spBv1.0/#", format: sparkplug}]
sinks: {centre: {%s, gateway: north}}
commands:
  timeout: 1m
  devices:
    plant/gw: {protocol: sparkplug, points: {mode: {name: Mode, write: true, type: string}}}
    plant/gw/press:
      protocol: sparkplug
      points:
        speed: {name: Motor/Speed, write: true, type: float}
        offset: {name: Offset, write: true, type: int8}
        count: {name: Count, write: true, type: int64}
        running: {name: Running, write: true, type: boolean}
      custom: {stop: {name: Running, type: boolean, payload: "false"}}
    valve:
      protocol: template
      topic: "valves/{device}/set"
      payload: '{"id": "{id}", "{point}": {value}}'
      read_payload: '{"id": "{id}"}'
      reply_topic: "valves/{device}/done"
      refusal: '"error"'
      points: {position: {write: true, min: 0, max: 100}}`, addr, p.brokerKeys()))

	tahu := devices.StartPress(t, "tcp://"+addr)
	tahu.Await("born")
	devices.Connect(t, "tcp://"+addr).PlayValve("valve")
	p.await("SELECT count(*) FROM gateways", "1")
	for _, device := range []string{"plant/gw", "plant/gw/press", "valve"} {
		centre.post("/api/assign", adminToken, fmt.Sprintf(`{"device": %q, "gateway": "north"}`, device))
	}

	for _, c := range []struct{ command, heard, answer string }{
		{"read plant/gw/press speed", "born", "12.5"},
		{"write plant/gw/press speed 0.1", "Motor/Speed Float 0.10000000149011612", "0.1"},
		{"write plant/gw/press offset -- -2", "Offset Int8 -2", "-2"},
		{"write plant/gw/press count -- -5000000000", "Count Int64 -5000000000", "-5000000000"},
		{"write plant/gw/press running on", "Running Boolean true", "true"},
		{"custom plant/gw/press stop", "Running Boolean false", "false"},
		{"write plant/gw mode été", "Mode String été", "été"},
	} {
		centre.send(0, "SUCCESS "+c.answer+"\n", strings.Fields(c.command)...)
		tahu.Await(c.heard)
	}
	centre.await(`{"of": "latest", "device": "plant/gw/press", "point": "Offset"}`, "value token", "-2 1")

	centre.send(0, `SUCCESS {"at": 42.5,`, "write", "valve", "position", "42.5")
	centre.send(0, `SUCCESS {"at": 0,`, "read", "valve", "position")
	centre.send(1, "WRITE_FAILED", "write", "valve", "position", "13")
	centre.send(1, "BAD_VALUE", "write", "valve", "position", "101")
}
