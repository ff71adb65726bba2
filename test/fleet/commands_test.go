package fleet

import (
	"fmt"
	"testing"

	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/servers"
)

func TestAGatewayReportsWhileAnOldConnectionHoldsItsCommands(t *testing.T) {
	t.Parallel()
	p, addr := newPlant(t), servers.FreeAddr(t)
	// The gateway is behind the second input.
	centre := p.start("", fmt.Sprintf("inputs: {a: {%selsewhere.}, b: {%[1]s}}\nsinks: {db: {type: postgres, url: %q, schema: %s}}", p.brokerKeys(), p.url, p.schema))
	centre.WaitInputsUp(t)
	old, queue := openChannel(t, p.broker), p.name("edgespool.q.command.default.north")
	_, err := old.QueueDeclare(queue, true, false, false, false, nil)
	must(t, err)
	_, err = old.Consume(queue, "", false, true, false, false, nil)
	must(t, err)
	p.start("", fmt.Sprintf(`inputs: {local: {type: broker, listen: %q}}
routes: [{topic: "tele/#", format: tasmota}]
sinks: {centre: {%s, gateway: north}}
commands: {timeout: 1m, devices: {plug: {protocol: tasmota, points: {power: {name: Power}}}}}`, addr, p.brokerKeys()))
	devices.Connect(t, "tcp://"+addr).PlayPlug("plug")
	p.await("SELECT gateway FROM gateways", "north")
	centre.Run(t, "assign", "plug", "north")
	must(t, old.Close())
	centre.send(0, "SUCCESS OFF", "read", "plug", "power")
}

func TestACommandRunsOnceAndOnlyAtItsOwner(t *testing.T) {
	t.Parallel()
	p, mosquitto := newPlant(t), servers.StartMosquitto(t, servers.MosquittoOptions{})
	centre, heard := p.centre("", "", ""), devices.Connect(t, mosquitto.URL).PlayPlug("plug")
	config := func(name, points string) string {
		return fmt.Sprintf(`inputs: {local: {type: mqtt, url: %q}}
routes: [{topic: "tele/#", format: tasmota}]
sinks: {centre: {%s, gateway: %s, report_every: 1s}}
commands: {timeout: 1m, devices: {plug: {protocol: tasmota, points: {%s}, custom: {blink: {name: Blink, payload: "{times}"}}}}}`,
			mosquitto.URL, p.brokerKeys(), name, points)
	}
	const writable = "power: {name: Power, write: true}"
	north, south := p.start("", config("north", "power: {name: Power}")), p.start("", config("south", writable))
	submit := func(id, value, life string) {
		t.Helper()
		centre.post("/api/send", adminToken, fmt.Sprintf(`{"id": %q, "type": "write", "device": "plug", "point": "power", "value": %q, "expires_in": %q}`, id, value, life))
	}
	outcome := func(id, want string) {
		t.Helper()
		centre.await(fmt.Sprintf(`{"of": "commands", "id": %q}`, id), "gateway status code", want)
	}
	// A gateway reports once it takes commands.
	p.await("SELECT count(*) FROM gateways", "2")
	north.WaitInputsUp(t)
	south.WaitInputsUp(t)

	centre.send(2, "has no owner", "read", "plug", "power")
	centre.Run(t, "assign", "plug", "nowhere")
	centre.send(1, "has never connected with a commands section", "read", "plug", "power")
	centre.Run(t, "assign", "plug", "north")
	centre.send(0, "SUCCESS OFF", "read", "plug", "power")
	centre.send(1, "NOT_ALLOWED", "write", "plug", "power", "TOGGLE", "--id", "refused")
	north.Configure(t, config("north", writable))
	north.Run(t, "reload")
	centre.send(1, "NOT_ALLOWED", "write", "plug", "power", "TOGGLE", "--id", "refused")
	centre.send(0, "SUCCESS ON", "write", "plug", "power", "ON", "--id", "first")
	centre.send(1, "CUSTOM_FAILED", "custom", "plug", "blink", "--param", "times=3")

	centre.send(0, "SUCCESS ON", "write", "plug", "power", "ON", "--id", "first")
	p.await("SELECT count(*) > 0 FROM events WHERE name = 'first' AND state = 'DUPLICATE'", "t")
	centre.send(2, "another command has the id", "write", "plug", "power", "OFF", "--id", "first")

	// The gateway dies with a write under way, and gets the same write again.
	submit("crash", "hang", "10m")
	eventually(t, "the device", "Power= Power=ON Blink=3 Power=hang", heard)
	north.Kill()
	submit("crash", "hang", "10m")
	submit("late", "OFF", "1ms")
	submit("stale", "OFF", "10m")
	outcome("late", "north UNANSWERED null")
	outcome("stale", "north PENDING null")
	centre.post("/api/assign", adminToken, `{"device": "plug", "gateway": "south"}`)
	north.Start(t)
	outcome("crash", "north FAILED INTERRUPTED")
	outcome("late", "north EXPIRED EXPIRED")
	outcome("stale", "north FAILED STALE_OWNER")

	submit("moved", "TOGGLE", "10m")
	outcome("moved", "south SUCCESS ")
	outcome("first", "north SUCCESS ")
	centre.await(`{"of": "owners"}`, "device gateway token", "plug south 3")
	expect(t, "all that the device heard", heard(), "Power= Power=ON Blink=3 Power=hang Power=TOGGLE")
	p.expect("SELECT count(*) FROM commands", "8")
}
