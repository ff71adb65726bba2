package fleet

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// A desk has the operator's key, and the folder that a web server or a centre serves.
type desk struct {
	t              *testing.T
	cli            *agentproc.Agent
	dir, publicKey string
	web            *httptest.Server
	// halved names a file whose download breaks off.
	halved atomic.Value
}

func newDesk(t *testing.T) *desk {
	d := &desk{t: t, cli: agentproc.New(t, agentproc.Options{Env: []string{"EDGESPOOL_KEY_PASSWORD="}}), dir: t.TempDir()}
	d.publicKey = regexp.MustCompile(`RW\S+`).FindString(d.cli.Run(t, "key", "--key", "key"))
	d.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, err := os.ReadFile(filepath.Join(d.dir, filepath.Base(r.URL.Path)))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		if w.Header().Set("Content-Length", strconv.Itoa(len(data))); d.halved.Load() == filepath.Base(r.URL.Path) {
			data = data[:len(data)/2]
		}
		_, _ = w.Write(data)
	}))
	t.Cleanup(d.web.Close)
	return d
}

func (d *desk) save(name, text string) {
	d.t.Helper()
	must(d.t, os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600))
}

func (d *desk) read(name string) string {
	d.t.Helper()
	text, err := os.ReadFile(filepath.Join(d.dir, name))
	must(d.t, err)
	return string(text)
}

// sign signs all files, and returns each gateway's id.
func (d *desk) sign() map[string]string {
	d.t.Helper()
	files, _ := filepath.Glob(filepath.Join(d.dir, "*.yaml"))
	ids := map[string]string{}
	for _, match := range regexp.MustCompile(`(\w+)\.yaml is signed as (\w+)`).FindAllStringSubmatch(d.cli.Run(d.t, append([]string{"sign", "--key", "key"}, files...)...), -1) {
		ids[match[1]] = match[2]
	}
	return ids
}

// awaitGood waits until a version is the good one, and the refusal has this text.
func awaitGood(t *testing.T, gateway *agentproc.Agent, id, refused string) {
	t.Helper()
	gateway.WaitStatus(t, "it runs "+id+" with the refusal: "+refused, func(s agentproc.Status) bool {
		return s.Remote.Running == id && !s.Remote.OnTrial && strings.Contains(s.Remote.Refused, refused)
	})
}

// awaitTaken waits until a version that works is the good one. A starved machine can fail its trial, and a reload
// then starts afresh.
func awaitTaken(t *testing.T, gateway *agentproc.Agent, id string) {
	t.Helper()
	gateway.WaitStatus(t, "it has taken "+id, func(s agentproc.Status) bool {
		if strings.HasPrefix(s.Remote.Refused, id+": rolled back") {
			gateway.Run(t, "reload")
		}
		return s.Remote.Running == id && !s.Remote.OnTrial && s.Remote.Refused == ""
	})
}

// A sender posts numbered readings, each until it is acknowledged.
type sender struct {
	acknowledged atomic.Int64
	stop         func()
}

func startSender(t *testing.T, address string) *sender {
	m, stopped := new(sender), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		client := http.Client{Timeout: agentproc.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
		for {
			select {
			case <-stopped:
				return
			case <-time.After(100 * time.Millisecond):
			}
			if reply, err := client.Post("http://"+address+"/meter", "application/json", strings.NewReader(fmt.Sprintf(`{"n":%d}`, m.acknowledged.Load()))); err == nil {
				if _ = reply.Body.Close(); reply.StatusCode < http.StatusMultipleChoices {
					m.acknowledged.Add(1)
				}
			}
		}
	})
	m.stop = sync.OnceFunc(func() { close(stopped); running.Wait() })
	t.Cleanup(m.stop)
	return m
}

func (m *sender) awaitMore(t *testing.T) {
	t.Helper()
	before := m.acknowledged.Load()
	awaitThat(t, "a further reading is acknowledged", func() bool { return m.acknowledged.Load() > before+1 })
}

func awaitThat(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(agentproc.Patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestAChangeRollsOutToFiveGatewaysAndLosesNothing(t *testing.T) {
	t.Parallel()
	const offline, cutOff, overTheLink = "east", "west", "middle"
	names := []string{"north", "south", offline, cutOff, overTheLink}
	d, centreAddr := newDesk(t), servers.FreeAddr(t)
	centre := agentproc.Start(t, fmt.Sprintf(`inputs: {sites: {type: link, listen: %q, configs: %q, gateways: {%s: token}}}
sinks: {out: {type: file, dir: out, format: influx}}`, centreAddr, d.dir, strings.Join(names, ": token, ")))
	// The change renames the sink, moves it to another address, and renames a point.
	release := func(sink, address, point string) map[string]string {
		d.save("points.csv", "point,name\r\nn,"+point+"\r\n"+strings.Repeat(",\r\n", 20_000))
		d.save("routes.yaml", "routes: [{topic: meter, format: json, points: points.csv}]")
		d.save("base.yaml", "include: routes.yaml\nsinks:\n  "+sink+": {type: link, url: 'http://${SITE_"+address+"}', gateway: '${SITE_NAME}', token: '${SITE_TOKEN}', report_every: 1s, linger: 0s}")
		for _, name := range names {
			d.save(name+".yaml", "gateway: "+name+"\ninclude: base.yaml\n")
		}
		d.save(overTheLink+".yaml", "include: routes.yaml\n")
		return d.sign()
	}

	uplink, webUplink, firewalled := link.New(t, centreAddr), link.New(t, d.web.Listener.Addr().String()), link.New(t, centreAddr)
	firewalled.Cut()
	gateways, senders := map[string]*agentproc.Agent{}, map[string]*sender{}
	for _, name := range names {
		address, first, second, source, trial, sinks := servers.FreeAddr(t), centreAddr, centreAddr, "url: "+d.web.URL+"/"+name+".yaml", "5s", ""
		switch name {
		case offline:
			first, second, source = uplink.Addr, uplink.Addr, "url: http://"+webUplink.Addr+"/"+name+".yaml"
		case cutOff:
			second, trial = firewalled.Addr, "2s"
		case overTheLink:
			source, sinks = "sink: centre", fmt.Sprintf("sinks: {centre: {type: link, url: 'http://%s', gateway: %s, token: token, report_every: 1s, linger: 0s}}", centreAddr, name)
		}
		gateways[name] = agentproc.New(t, agentproc.Options{
			Config: fmt.Sprintf("remote: {%s, public_key: %s, every: 500ms, trial: %s, secrets: SITE_*}\ninputs: {in: {type: http, listen: %q}}\n%s", source, d.publicKey, trial, address, sinks),
			Env:    []string{"SITE_FIRST=" + first, "SITE_SECOND=" + second, "SITE_NAME=" + name, "SITE_TOKEN=token"},
		})
		gateways[name].Launch(t)
		senders[name] = startSender(t, address)
	}
	for _, name := range names {
		must(t, gateways[name].AwaitStarted())
		gateways[name].WaitStatus(t, "it has asked in vain", func(s agentproc.Status) bool { return s.Remote.Error != "" && s.Health == "critical" })
		if n := senders[name].acknowledged.Load(); n > 0 {
			t.Fatalf("%s has acknowledged %d readings without a route", name, n)
		}
	}

	old := release("centre", "FIRST", "before")
	for _, name := range names {
		awaitTaken(t, gateways[name], old[name])
		gateways[name].WaitStatus(t, "it delivers", func(s agentproc.Status) bool { return s.Sinks["centre"].Delivered > 0 })
	}
	uplink.Cut()
	webUplink.Cut()
	gateways[offline].Kill()
	gateways[offline].Start(t)
	senders[offline].awaitMore(t)

	want := release("hub", "SECOND", "after")
	for _, name := range []string{"north", "south", overTheLink} {
		awaitTaken(t, gateways[name], want[name])
	}
	refused := want[cutOff]
	want[cutOff] = old[cutOff]
	awaitGood(t, gateways[cutOff], old[cutOff], "the sink hub within 2s")
	uplink.Restore(t)
	webUplink.Restore(t)
	awaitTaken(t, gateways[offline], want[offline])

	for _, name := range names {
		senders[name].awaitMore(t)
		senders[name].stop()
	}
	for _, name := range names {
		gateways[name].WaitStatus(t, "nothing waits under the sink's other name", func(s agentproc.Status) bool { return len(s.Sinks) == 1 })
		row := name + " " + want[name] + ` of \S+Z ` + map[bool]string{true: refused + ": rolled back", false: "(,|$)"}[name == cutOff]
		awaitThat(t, "the centre lists "+row, func() bool {
			return regexp.MustCompile(row).MatchString(listed(t, centre, "gateways", "gateway", "config", "refused")())
		})
		awaitThat(t, "the centre has every reading of "+name, func() bool {
			files, _ := filepath.Glob(filepath.Join(centre.Dir, "out", "*"))
			stored, renamed := map[string]bool{}, false
			for _, file := range files {
				text, err := os.ReadFile(file)
				must(t, err)
				for _, match := range regexp.MustCompile(`edgespool_gateway=`+name+`\S* (before|after)=(\d+)`).FindAllStringSubmatch(string(text), -1) {
					stored[match[2]], renamed = true, renamed || match[1] == "after"
				}
			}
			for n := range senders[name].acknowledged.Load() {
				if !stored[fmt.Sprint(n)] {
					return false
				}
			}
			return renamed || name == cutOff
		})
	}
}

func TestAGatewayRefusesWhatItMustAndAlwaysStartsAgain(t *testing.T) {
	t.Parallel()
	d, address := newDesk(t), servers.FreeAddr(t)
	local := func(trial string) string {
		return fmt.Sprintf("remote: {url: %s/north.yaml, public_key: %s, every: 100ms, trial: %s, folders: out}", d.web.URL, d.publicKey, trial)
	}
	release := func(topic, sink string) string {
		d.save("north.yaml", fmt.Sprintf("inputs: {in: {type: http, listen: %q}}\nroutes: [{topic: %s, format: json}]\nsinks: {%s: {type: file, dir: out/%[3]s}}", address, topic, sink))
		return d.sign()["north"]
	}
	gateway := agentproc.New(t, agentproc.Options{Config: local("2s")})
	shows := func(want string, args ...string) {
		t.Helper()
		if result := gateway.Try(t, args...); !regexp.MustCompile(want).MatchString(result.Stdout + result.Stderr) {
			t.Errorf("%s prints:\n%s%s\nwant: %s", args, result.Stdout, result.Stderr, want)
		}
	}
	if printed := gateway.Run(t, "check"); !strings.Contains(printed, "has yet to bring inputs, routes and sinks") {
		t.Errorf("check prints:\n%s", printed)
	}
	id := release("first", "out")
	gateway.Start(t)
	awaitTaken(t, gateway, id)
	firstFile, firstSignature := d.read("north.yaml"), d.read("north.yaml.minisig")

	d.halved.Store("north.yaml")
	second := release("second", "out")
	awaitGood(t, gateway, id, "the download is incomplete")
	d.save("north.yaml", strings.Replace(d.read("north.yaml"), "second", "forged", 1))
	d.halved.Store("")
	awaitGood(t, gateway, id, second+": north.yaml does not match its signature")
	id = release("third", "out")
	awaitTaken(t, gateway, id)
	d.save("north.yaml", firstFile)
	d.save("north.yaml.minisig", firstSignature)
	awaitGood(t, gateway, id, "it is older")

	gateway.Stop(t)
	shows(`remote +north.yaml +`+id+`(?s:.*)route +third`, "check")
	shows(`it is older(?s:.*)Configuration: `+id, "status")
	shows(`OK +remote +the configuration in use is `+id+`(?s:.*)WARNING +remote +refused`, "doctor")

	// With its port taken it cannot start as it was, but still runs, and recovers by itself.
	taken, err := net.Listen("tcp", address)
	must(t, err)
	gateway.Start(t)
	shows(`cannot be used: input in`, "status")
	must(t, taken.Close())
	awaitGood(t, gateway, id, "it is older")

	// A reload that would take from the centre's part what it needs is refused.
	gateway.Configure(t, strings.Replace(local("1h"), "folders: out", "folders: other", 1))
	shows(`the old configuration runs on: north.yaml:3: sinks.out.dir`, "reload")
	gateway.Configure(t, local("1h"))
	gateway.Run(t, "reload")

	// The sink that a trial removes still gets what comes meanwhile.
	release("meter", "other")
	gateway.WaitStatus(t, "it is on trial", func(s agentproc.Status) bool { return s.Remote.OnTrial })
	sender := startSender(t, address)
	sender.awaitMore(t)
	sender.stop()
	readings := uint64(sender.acknowledged.Load())
	gateway.WaitStatus(t, "the readings wait for out", func(s agentproc.Status) bool { return s.Sinks["out"].Waiting >= readings })
	for crashes := 0; !strings.Contains(gateway.Status(t).Remote.Refused, "crashed or was restarted"); crashes++ {
		if crashes > 10 {
			t.Fatalf("it is never rolled back%s", gateway.LogTail())
		}
		gateway.WaitStatus(t, "it is on trial", func(s agentproc.Status) bool { return s.Remote.OnTrial })
		gateway.Kill()
		gateway.Start(t)
	}
	awaitGood(t, gateway, id, "crashed or was restarted 3 times")
	gateway.WaitStatus(t, "out has them", func(s agentproc.Status) bool { return s.Sinks["out"].Delivered >= readings })
}

func TestACentreBehindRabbitMQShowsEachGatewaysConfiguration(t *testing.T) {
	t.Parallel()
	p, d := newPlant(t), newDesk(t)
	centre := p.centre("", "", "")
	d.save("north.yaml", "rules: {hot: {field: t, max: 40}}")
	id := d.sign()["north"]
	p.gateway("north", "", fmt.Sprintf("remote: {url: %s/north.yaml, public_key: %s, every: 200ms, trial: 2s}", d.web.URL, d.publicKey))
	shows := func(pattern string) {
		t.Helper()
		awaitThat(t, "the centre shows "+pattern, func() bool {
			_, answer := centre.try("/api/gateways", adminToken, "{}")
			return regexp.MustCompile(pattern).MatchString(answer)
		})
	}
	shows(`"config": *"` + id + ` of \S+Z", *"refused": *""`)
	d.save("north.yaml", "gateway: south")
	refused := d.sign()["north"]
	centre.await(`{"of": "gateways"}`, "refused", refused+": north.yaml: it is for the gateway south, and this is north")
	shows(`"config": *"` + id + ` of \S+Z", *"refused": *"` + refused)
}
