//go:build dist && linux

package dist

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/test/servers"
)

const (
	repository = "../.."
	password   = "p$ss' #1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// try returns standard output, or an error with all that was printed.
func try(cmd *exec.Cmd) (string, error) {
	var out, log bytes.Buffer
	// A service that the command has started may keep the pipes open.
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &log, time.Second
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return out.String(), fmt.Errorf("%v: %w\n%s%s", cmd.Args, err, &out, &log)
	}
	return out.String(), nil
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := try(cmd)
	must(t, err)
	return strings.TrimSpace(out)
}

func await(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(300 * time.Millisecond)
	}
}

// launch starts a process that ends with the test, and returns a function that ends it sooner.
func launch(t *testing.T, cmd *exec.Cmd, signal os.Signal) (end func()) {
	t.Helper()
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, time.Second
	exited, err := servers.StartChild(cmd)
	must(t, err)
	end = func() {
		_ = cmd.Process.Signal(signal)
		<-exited
	}
	t.Cleanup(func() {
		if end(); t.Failed() {
			t.Logf("%v:\n%s", cmd.Args, &log)
		}
	})
	return end
}

// clone checks the present commit out into a folder.
func clone(t *testing.T, dir string) {
	t.Helper()
	run(t, exec.Command("git", "clone", "--quiet", repository, dir))
}

// artifact returns the one file in dist/ that matches.
func artifact(t *testing.T, pattern string) string {
	t.Helper()
	dir, err := filepath.Abs(filepath.Join(repository, "dist"))
	must(t, err)
	found, _ := filepath.Glob(filepath.Join(dir, pattern))
	if len(found) != 1 {
		t.Fatalf("dist/ has %d files like %s; run make dist", len(found), pattern)
	}
	return found[0]
}

// unpack returns the program in an archive.
func unpack(t *testing.T, pattern string) string {
	t.Helper()
	archive, dir := artifact(t, pattern), t.TempDir()
	if name, zipped := strings.CutSuffix(filepath.Base(archive), ".zip"); zipped {
		run(t, exec.Command("unzip", "-q", archive, "-d", dir))
		return filepath.Join(dir, name, "edgespool.exe")
	}
	run(t, exec.Command("tar", "-xf", archive, "-C", dir, "--strip-components=1"))
	return filepath.Join(dir, "edgespool")
}

// An edgespool prepares a command line of the program under test.
type edgespool func(args ...string) *exec.Cmd

func (e edgespool) await(t *testing.T, what string, done func(status.Status) bool) {
	t.Helper()
	await(t, what, func() error {
		// Without a running agent, status would take the spool's lock.
		if _, err := try(e("health")); err != nil {
			return err
		}
		var got status.Status
		out, err := try(e("status", "--json"))
		if err == nil && (json.Unmarshal([]byte(out), &got) != nil || !done(got)) {
			err = fmt.Errorf("the status is %s", out)
		}
		return err
	})
}

// A site has a broker, a device that numbers its readings, and a database that is down until deliver.
type site struct {
	broker *servers.Mosquitto
	db     *servers.InfluxDB
	device paho.Client
	sent   int
}

func newSite(t *testing.T) *site {
	s := &site{
		broker: servers.StartMosquitto(t, servers.MosquittoOptions{Config: []string{"max_queued_messages 0"}}),
		db:     servers.StartInfluxDB(t, servers.InfluxDBOptions{Databases: []string{"site"}, Username: "agent", Password: password}),
	}
	s.db.Stop(t)
	s.device = paho.NewClient(paho.NewClientOptions().AddBroker(s.broker.URL))
	token := s.device.Connect()
	token.Wait()
	must(t, token.Error())
	t.Cleanup(func() { s.device.Disconnect(0) })
	return s
}

// configure does a first run, in which init has to find the route.
func (s *site) configure(t *testing.T, e edgespool, flags ...string) {
	t.Helper()
	s.device.Publish("meters/a", 1, true, `{"n":0}`).Wait()
	cmd := e(append([]string{"init", "--broker", s.broker.URL, "--listen", "3s", "--sink", "influxdb1", "--url", s.db.URL, "--database", "site", "--username", "agent"}, flags...)...)
	cmd.Env = append(cmd.Environ(), "INFLUX_PASSWORD="+password)
	run(t, cmd)
	s.device.Publish("meters/a", 1, true, "").Wait()
}

func (s *site) publish(count int) {
	for range count {
		s.sent++
		s.device.Publish("meters/a", 1, false, fmt.Sprintf(`{"n":%d}`, s.sent)).Wait()
	}
}

// collect builds up a backlog, with a crash in the midst of the traffic.
func (s *site) collect(t *testing.T, e edgespool, crash func()) {
	t.Helper()
	e.await(t, "the subscription", func(got status.Status) bool { return got.Inputs["main"].State == "up" })
	s.publish(500)
	s.awaitTaken(t, e)
	published := make(chan struct{})
	go func() {
		defer close(published)
		s.publish(2000)
	}()
	time.Sleep(50 * time.Millisecond)
	crash()
	<-published
	s.awaitTaken(t, e)
}

func (s *site) awaitTaken(t *testing.T, e edgespool) {
	t.Helper()
	e.await(t, "every message", func(got status.Status) bool { return got.Messages.Decoded >= uint64(s.sent) })
}

// deliver brings the database up for long enough to get the backlog, and requires each reading exactly once.
func (s *site) deliver(t *testing.T, e edgespool) {
	t.Helper()
	s.db.Start(t)
	e.await(t, "the backlog to drain", func(got status.Status) bool { return got.Sinks["main"].Waiting == 0 })
	rows, seen := s.db.Query(t, "site", "SELECT n FROM meters"), map[string]bool{}
	for _, row := range rows {
		seen[fmt.Sprint(row.Values["n"])] = true
	}
	if len(rows) != s.sent || len(seen) != s.sent {
		t.Fatalf("%d readings were sent, and the database has %d rows with %d of them", s.sent, len(rows), len(seen))
	}
	s.db.Stop(t)
}
