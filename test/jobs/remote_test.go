package jobs

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

func TestGatewaysConfiguredFromOneDesk(t *testing.T) {
	t.Parallel()
	certs, centreAddr, gatewayAddr := servers.NewCerts(t), servers.FreeAddr(t), servers.FreeAddr(t)
	uplink := link.New(t, centreAddr)
	_, port, _ := net.SplitHostPort(uplink.Addr)
	p := readPage(t, "jobs/remote.md", "centre.example:8443", "localhost:"+port, `":8443"`, centreAddr, `":1883"`, gatewayAddr,
		"-h north.example", flags("-h", "-p", gatewayAddr), "every: 5m", "every: 200ms", "trial: 10m", "trial: 2s", "gateway: north, ", "gateway: north, report_every: 1s, ")
	centre, gateway := p.emptyFolder(), p.newFolder("The gateway")
	centre.saveCopy("centre.crt", certs.ServerCertFile)
	centre.saveCopy("centre.key", certs.ServerKeyFile)
	gateway.saveCopy("centre.crt", certs.CAFile)

	centre.follow("A key")
	printed, err := centre.shell("edgespool key")
	must(t, err)
	publicKey := regexp.MustCompile(`RW\S{54}`)
	centre.Configure(t, p.text("The centre", "yaml"))
	centre.follow("The centre")
	local := publicKey.ReplaceAllLiteralString(p.text("The gateway", "yaml"), publicKey.FindString(printed))
	gateway.Configure(t, local)
	gateway.follow("The gateway")
	for _, b := range p.under("Sign the configuration", "yaml") {
		centre.save(filepath.FromSlash(strings.Fields(b.text)[1]), b.text)
	}
	centre.follow("Sign the configuration")
	centre.follow("Send and see")

	// A starved machine can fail so short a trial, and a reload then starts afresh.
	awaitGood := func(other string) string {
		t.Helper()
		return gateway.WaitStatus(t, "a version other than "+other+" is good", func(s agentproc.Status) bool {
			if strings.Contains(s.Remote.Refused, "rolled back") {
				gateway.Run(t, "reload")
			}
			return s.Remote.Running != "" && s.Remote.Running != other && !s.Remote.OnTrial
		}).Remote.Running
	}
	setTrial := func(trial string) {
		t.Helper()
		gateway.Configure(t, strings.Replace(local, "trial: 2s", "trial: "+trial, 1))
		gateway.Run(t, "reload")
	}
	send := func(clock, watts string) {
		t.Helper()
		devices.Connect(t, "tcp://plug:plug-password@"+gatewayAddr).Publish("tele/heater/SENSOR", `{"Time":"2024-06-10T`+clock+`Z","ENERGY":{"Power":`+watts+`}}`)
	}
	first := awaitGood("")

	// The change is signed while the gateway is offline and has a power cut.
	uplink.Cut()
	send("06:05:00", "1100")
	gateway.awaitWaiting("centre")
	centre.save(filepath.Join("configs", "points.csv"), p.text("A change", "csv"))
	centre.follow("A change")
	gateway.powerCut()
	send("06:10:00", "1200")

	// The uplink fails again during the trial, and the power too. The trial is long, so that both surely fall into it.
	setTrial("1h")
	uplink.Restore(t)
	gateway.WaitStatus(t, "the change is on trial", func(s agentproc.Status) bool { return s.Remote.OnTrial })
	uplink.Cut()
	send("06:15:00", "1300")
	gateway.powerCut()
	send("06:20:00", "1400")
	uplink.Restore(t)
	setTrial("2s")
	second := awaitGood(first)
	send("06:25:00", "1500")
	centre.do(step{"edgespool query gateways", "north true ... " + second + " of ...Z"})
	reading := regexp.MustCompile(`"(energy_power|kw)":([\d.]+).*T(06:\d\d)`)
	want := []string{"energy_power 1100.0 06:05", "energy_power 1200.0 06:10", "energy_power 1980.5 06:00", "kw 1.3 06:15", "kw 1.4 06:20", "kw 1.5 06:25"}
	allArrived := func() error { return sameReadings(reading, filepath.Join(centre.Dir, "out"), want...) }
	centre.eventually(allArrived)

	// What a version has failed to decode still arrives, once the operator has signed the old text again.
	setTrial("1h")
	centre.do(step{"cp configs/base.yaml good.yaml && sed -i 's/format: tasmota/format: edgebox/' configs/base.yaml && edgespool sign configs/*.yaml", ""})
	gateway.WaitStatus(t, "the wrong format is on trial", func(s agentproc.Status) bool { return s.Remote.OnTrial })
	send("06:30:00", "1600")
	gateway.WaitStatus(t, "the reading is a dead letter", func(s agentproc.Status) bool { return s.DeadLetters.Waiting == 1 })
	wrong := gateway.Status(t).Remote.Running
	centre.do(step{"cp good.yaml configs/base.yaml && echo '# Mended.' >> configs/base.yaml && edgespool sign configs/*.yaml", ""})
	gateway.WaitStatus(t, "the old text is on trial", func(s agentproc.Status) bool { return s.Remote.Running != wrong })
	setTrial("2s")
	second = awaitGood(second)
	want = append(want, "kw 1.6 06:30")
	centre.eventually(allArrived)

	centre.follow("A mistake")
	gateway.do(step{"edgespool doctor", "OK remote north.yaml is offered with the valid signature ..."})
	gateway.WaitStatus(t, "the last good version runs on", func(s agentproc.Status) bool {
		return s.Inputs["plugs"].State == "up" && s.Remote.Running == second && s.Remote.Refused != ""
	})
}

// sameReadings compares the groups of a pattern in a sink's files with want. After a kill, a file may have a reading twice.
func sameReadings(pattern *regexp.Regexp, dir string, want ...string) error {
	files, _ := filepath.Glob(filepath.Join(dir, "*")) // The pattern is valid.
	var got []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for _, match := range pattern.FindAllStringSubmatch(string(text), -1) {
			got = append(got, strings.Join(match[1:], " "))
		}
	}
	if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
		return fmt.Errorf("the files have %q, want %q", got, want)
	}
	return nil
}
