package listeners_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
)

func TestALineUnderAnotherDevicesNameIsRefusedAlsoOnReplay(t *testing.T) {
	addr := servers.FreeAddr(t)
	agent := agentproc.Start(t, fmt.Sprintf("inputs: {in: {type: tcp, listen: %q, devices: {a: %s, b: other}}}\n", addr, password)+
		"routes: [{topic: devices/+, format: influx}]\nsinks: {out: {type: file, dir: out}}\n")
	d, err := dialTCP(addr, "a", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if err := d.send("meter,device=a power=1"); err != nil {
		t.Fatal(err)
	}
	if err := d.send("meter,device=b power=2"); err == nil || !strings.Contains(err.Error(), "cannot write as another") {
		t.Fatalf("got %v", err)
	}
	agent.Try(t, "dlq", "replay")
	if got := agent.Run(t, "dlq", "list"); !strings.Contains(got, "cannot write as another") {
		t.Errorf("after a replay, the dead letters are %s", got)
	}
}
