package listeners_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
)

func TestAnswersFollowAReloadOfTheRoutes(t *testing.T) {
	addrs := map[string]string{}
	for kind := range dialers {
		addrs[kind] = servers.FreeAddr(t)
	}
	config := func(routed, coapPassword string) string {
		text := "inputs:\n"
		for kind, addr := range addrs {
			secret := password
			if kind == "coap" {
				secret = coapPassword
			}
			text += fmt.Sprintf("  %s: {type: %[1]s, listen: %q, devices: {old: %s, new: %[3]s}}\n", kind, addr, secret)
		}
		return text + "routes: [{topic: devices/" + routed + ", format: json}]\nsinks: {out: {type: file, dir: out}}\n"
	}
	agent := agentproc.Start(t, config("old", password))
	connect := func(id string) map[string]device {
		all := map[string]device{}
		for kind, dial := range dialers {
			d, err := dial(addrs[kind], id, nil)
			if err == nil {
				t.Cleanup(func() { _ = d.Close() })
				err = d.send(`{"a":1}`)
			}
			if err != nil {
				t.Fatalf("%s as %s: %v", kind, id, err)
			}
			all[kind] = d
		}
		return all
	}
	before := connect("old")
	agent.Configure(t, config("new", password))
	agent.Run(t, "reload")
	for kind, d := range before {
		if d.send(`{"a":2}`) == nil {
			t.Errorf("%s said yes to a message that no route takes", kind)
		}
	}
	after := connect("new")

	// Plain UDP has no connection that could end, so a login lasts only as long as its password.
	agent.Configure(t, config("new", "another"))
	agent.Run(t, "reload")
	if err := after["coap"].send(`{"a":3}`); err == nil || !strings.Contains(err.Error(), "Unauthorized") {
		t.Errorf("got %v under the old password", err)
	}
}
