package listeners_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
)

const fleetSize = 1000

func startListener(t testing.TB, kind, keys string, devices int) (agent *agentproc.Agent, addr string) {
	var accounts []string
	for i := range devices {
		accounts = append(accounts, fmt.Sprintf("      d%d: %s\n", i, password))
	}
	addr = servers.FreeAddr(t)
	return agentproc.Start(t, fmt.Sprintf("inputs:\n  in:\n    type: %s\n    listen: %s\n    %s\n    devices:\n%s"+
		"routes: [{topic: 'devices/{device}', format: json}]\nsinks: {out: {type: file, dir: out, format: influx}}\n",
		kind, addr, keys, strings.Join(accounts, ""))), addr
}

// runFleet connects every device, has all send together for some rounds, and returns the agent's peak memory.
func runFleet(t testing.TB, kind string, secured bool, rounds int) (mib float64) {
	var keys string
	var secure *tls.Config
	if certs := servers.NewCerts(t); secured {
		keys, secure = fmt.Sprintf("tls: {cert: %q, key: %q}", certs.ServerCertFile, certs.ServerKeyFile), certs.ClientTLS()
		// The race detector makes a client's own checks the slowest part.
		secure.InsecureSkipVerify = true
		if kind == "coap" {
			keys = "psk: true"
		}
	}
	agent, addr := startListener(t, kind, keys, fleetSize)
	defer agent.Kill()
	fleet := make([]device, fleetSize)
	together := func(do func(i int) error) {
		var all errgroup.Group
		for i := range fleet {
			all.Go(func() error { return do(i) })
		}
		if err := all.Wait(); err != nil {
			t.Fatal(err, agent.LogTail())
		}
	}
	together(func(i int) (err error) {
		if fleet[i], err = dialers[kind](addr, fmt.Sprint("d", i), secure); err == nil {
			err = fleet[i].send(reading(i))
		}
		return err
	})
	defer together(func(i int) error { _ = fleet[i].Close(); return nil }) //nolint:unparam // The agent may have hung up first.
	for round := range rounds {
		together(func(i int) error { return fleet[i].send(reading(i + round)) })
	}
	if got, want := agent.WaitDrained(t, fleetSize*(rounds+1)).Messages.Decoded, fleetSize*(rounds+1); int(got) != want {
		t.Errorf("%d messages were stored, want %d", got, want)
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.Process().Pid))
	kib, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kib / 1024
}

func reading(seed int) string {
	var fields []string
	for i := range 14 {
		fields = append(fields, fmt.Sprintf(`"value_%d":%d.%d`, i, 20+i, (seed+i)%10))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func TestAThousandDevicesFitIn96MiB(t *testing.T) {
	for kind := range dialers {
		t.Run(kind, func(t *testing.T) {
			// BenchmarkFleet has all eight ways. Here one pays for a thousand TLS handshakes.
			if peak := runFleet(t, kind, kind == "websocket", 1); peak > 96 {
				t.Errorf("the peak is %.0f MiB", peak)
			}
		})
	}
}

func BenchmarkFleet(b *testing.B) {
	for _, kind := range slices.Sorted(maps.Keys(dialers)) {
		for _, secured := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/tls=%t", kind, secured), func(b *testing.B) {
				for b.Loop() {
					b.ReportMetric(runFleet(b, kind, secured, 30), "peak-MiB")
				}
			})
		}
	}
}

func TestACoAPRetransmissionAfterACrashIsARepeat(t *testing.T) {
	agent, addr := startListener(t, "coap", "", 1)
	conn, err := net.Dial("udp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	send := func(id uint16, path, payload string) {
		if err := confirm(conn, coapPost(id, path, payload)); err != nil {
			t.Fatal(err)
		}
	}
	send(1, "auth", `{"device_id":"d0","password":"`+password+`"}`)
	send(2, "data", `{"a":1}`)
	agent.Kill()
	agent.Start(t)
	send(2, "data", `{"a":1}`)
	send(3, "data", `{"a":1}`)
	if got := agent.Status(t).Messages; got.Decoded != 2 || got.Repeats == 0 {
		t.Errorf("got %+v, want two messages and a repeat", got)
	}
}
