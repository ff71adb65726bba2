// Package sparkplug tests the built agent with Eclipse Tahu's client as the edge node.
package sparkplug

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/servers"
)

func startAgent(t *testing.T, input string) *agentproc.Agent {
	t.Helper()
	a := agentproc.Start(t, "inputs: {in: {"+input+"}}\n"+`routes: [{topic: "spBv1.0/#", format: sparkplug}]`+"\nsinks: {out: {type: file, dir: out}}\n")
	a.WaitInputsUp(t)
	return a
}

// awaitFields waits until the sink has these fields, each as "device name@millisecond", and no others.
func awaitFields(t *testing.T, a *agentproc.Agent, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	a.WaitStatus(t, "the fields are delivered", func(agentproc.Status) bool {
		paths, _ := filepath.Glob(filepath.Join(a.Dir, "out", "*.jsonl"))
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			for line := range strings.Lines(string(text)) {
				var r struct {
					Tags   map[string]string
					Fields map[string]json.RawMessage
					Time   time.Time
				}
				_ = json.Unmarshal([]byte(line), &r) // The last may be half written.
				for name, value := range r.Fields {
					got[strings.TrimSpace(fmt.Sprintf("%s %s@%d", r.Tags["device"], name, r.Time.UnixMilli()-1700000000000))] = string(value)
				}
			}
		}
		return len(got) >= len(want)
	})
	if !maps.Equal(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func flows(numbers ...int) map[string]string {
	want := map[string]string{}
	for _, n := range numbers {
		want[fmt.Sprint("pump Flow@", n)] = fmt.Sprint(-n)
	}
	return want
}

func awaitDevices(t *testing.T, a *agentproc.Agent, want string) {
	t.Helper()
	var got string
	for deadline := time.Now().Add(agentproc.Patience); got != want; time.Sleep(50 * time.Millisecond) {
		var status struct {
			Devices struct {
				Devices []struct{ Name, Reason string }
			}
		}
		if err := json.Unmarshal([]byte(a.Run(t, "status", "--json")), &status); err != nil || time.Now().After(deadline) {
			t.Fatalf("the devices are %s, want %s: %v", got, want, err)
		}
		got = fmt.Sprint(status.Devices.Devices)
	}
}

func TestEveryTypeThatTahuSendsThroughTheEmbeddedBroker(t *testing.T) {
	t.Parallel()
	address := servers.FreeAddr(t)
	a := startAgent(t, "type: broker, listen: "+address)
	node := devices.StartEdgeNode(t, devices.EdgeNodeOptions{URL: "tcp://" + address})
	node.Await("born")
	node.Do("full", "compressed")
	awaitFields(t, a, map[string]string{
		"Int8@0": "-23", "Int16@0": "-30000", "Int32@0": "-2147483648", "Int64@0": "-9007199254740991",
		"UInt8@0": "250", "UInt16@0": "65535", "UInt32@0": "4294967295", "UInt64@0": "9007199254740991",
		"Float@0": "23.4", "Double@0": "0.1", "Boolean@0": "true", "String@0": `"é"`, "Text@0": `""`,
		"DateTime@0": "1700000000000", "Bytes@0": `"AQI="`, "Stale_quality@0": "500", "Motor/RPM@0": "1450",
		"Set_0_a@0": "-1", "Set_0_b@0": `"x"`, "Set_1_a@0": "2", "Set_1_b@0": `"y"`, "Deflated@1": "1.5", "Zipped@2": "2.5",
	})
	if status := a.Status(t); len(status.Inputs["in"].Events) > 0 || status.Messages.DeadLetters > 0 {
		t.Errorf("a healthy node gave %+v", status)
	}
	awaitDevices(t, a, "[{plant/gw announced} {plant/gw/pump announced}]")
	node.Do(1)
	a.WaitDrained(t, 6)
	var page struct {
		Devices []struct {
			LastHeard time.Time `json:"last_heard"`
		}
	}
	if _ = json.Unmarshal([]byte(a.Run(t, "devices", "--json")), &page); !page.Devices[0].LastHeard.Equal(page.Devices[1].LastHeard) {
		t.Errorf("a device's message did not count for its node: %+v", page)
	}
	node.Die()
	const dead = "[{plant/gw announced_offline} {plant/gw/pump announced_offline}]"
	awaitDevices(t, a, dead)
	a.Stop(t)
	awaitDevices(t, a, dead)
}

func TestALateAgentAsksForARebirthAndItsAliasesSurviveAKill(t *testing.T) {
	t.Parallel()
	m := servers.StartMosquitto(t, servers.MosquittoOptions{})
	node := devices.StartEdgeNode(t, devices.EdgeNodeOptions{URL: m.URL})
	node.Await("born")
	config, err := os.ReadFile("../../configs/sparkplug.yaml")
	if err != nil {
		t.Fatal(err)
	}
	a := agentproc.New(t, agentproc.Options{Config: string(config), Env: []string{"MQTT_URL=" + m.URL}})
	a.Start(t)
	a.WaitInputsUp(t)
	node.Do(1)
	node.Await("born")
	node.Do(2)
	awaitFields(t, a, flows(2))
	if waiting := a.Status(t).DeadLetters.Waiting; waiting != 1 {
		t.Fatalf("%d dead letters", waiting)
	}

	a.Kill()
	awaitDevices(t, a, "[{plant/gw announced} {plant/gw/pump announced}]")
	a.Start(t)
	a.WaitInputsUp(t)
	a.Run(t, "dlq", "replay")
	node.Do(3) // It is held until the birth that comes in answer to it.
	node.Await("born")
	awaitFields(t, a, flows(1, 2, 3))
	if status := a.Status(t); status.Messages.DeadLetters != 1 || status.DeadLetters.Waiting != 0 || status.Inputs["in"].Events["rebirths_requested"] == 0 {
		t.Errorf("got %+v", status)
	}
}

func TestANodeKeepsItsDataWhileItsPrimaryHostIsAway(t *testing.T) {
	t.Parallel()
	m := servers.StartMosquitto(t, servers.MosquittoOptions{})
	node := devices.StartEdgeNode(t, devices.EdgeNodeOptions{URL: m.URL, PrimaryHost: "historian"})
	node.Await("waiting")
	node.Do(1)
	node.Await("kept")
	a := startAgent(t, "type: mqtt, sparkplug_host: historian, url: "+m.URL)
	awaitFields(t, a, flows(1))
	for i, leave := range []func(){a.Kill, func() { a.Stop(t) }} {
		leave()
		node.Await("offline")
		node.Do(i + 2)
		node.Await("kept")
		a.Start(t)
		awaitFields(t, a, flows([]int{1, 2, 3}[:i+2]...))
	}
	if dead := a.Status(t).Messages.DeadLetters; dead > 0 {
		t.Errorf("%d dead letters", dead)
	}
}
