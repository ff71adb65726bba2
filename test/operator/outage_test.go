package operator_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
	"github.com/edgespool/edgespool/test/standin"
)

// startHook returns a webhook's address, and what gives the notices that it has got.
func startHook(t *testing.T) (address string, notices func() string) {
	var (
		mu   sync.Mutex
		text string
	)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Alarms []record.Alarm }
		_ = json.NewDecoder(r.Body).Decode(&body) // A check of the server has none.
		mu.Lock()
		defer mu.Unlock()
		for _, alarm := range body.Alarms {
			text += fmt.Sprintf("%s %s %s\n", alarm.State, alarm.Name, alarm.About())
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hook", func() string {
		mu.Lock()
		defer mu.Unlock()
		return text
	}
}

// A sluice is a proxy that notes the order of the writes, and can hold them up.
type sluice struct {
	url     string
	gate    sync.RWMutex
	arrived atomic.Int32

	mu sync.Mutex
	// fresh has, for each write that got through, whether it had the fresh record.
	fresh []bool
}

func startSluice(t *testing.T, upstream string) *sluice {
	l := new(sluice)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			lines, _ := standin.Body(r) // The database judges what came.
			l.arrived.Add(1)
			l.gate.RLock()
			defer l.gate.RUnlock()
			l.mu.Lock()
			l.fresh = append(l.fresh, strings.Contains(lines, "fresh="))
			l.mu.Unlock()
			r.Header.Del("Content-Encoding")
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(lines)), int64(len(lines))
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	l.url = server.URL
	return l
}

func TestEveryViewAgreesOnAnOutageAndItsEnd(t *testing.T) {
	t.Parallel()
	// With 30 values in each record, this is three times what can be in flight.
	const backlog = 10_000
	db := servers.StartInfluxDB(t, servers.InfluxDBOptions{Databases: []string{"site"}})
	way := startSluice(t, db.Addr)
	hook, notices := startHook(t)
	s := newSite(t)
	s.settings, s.more = ", late_after: 1s", "alerts: {sink_down_after: 1s, clear_after: 0}"
	s.configure(jsonRoute, fmt.Sprintf(`db: {type: influxdb, version: 1, url: %q, database: site}, team: {type: webhook, url: %q, pause: 100ms}`, way.url, hook)).Start(t)
	b := s.browse("http://" + s.admin)
	count := func(field string) (n int64) {
		for _, row := range db.Query(t, "site", "SELECT count("+field+") FROM m") {
			n, _ = row.Values["count"].(int64)
		}
		return n
	}
	// agree requires the same figures from status, the metrics, the probes and the page, all of which are at rest.
	agree := func(health string, level, waiting, delivered, alarms int, spring string, page ...string) {
		t.Helper()
		status := s.WaitStatus(t, "status says "+health, func(status agentproc.Status) bool {
			sink := status.Sinks["db"]
			return status.Health == health && status.Alarms.Count == alarms && sink.Waiting == uint64(waiting) && sink.Late == (waiting > 0) && status.Sinks["team"].Waiting == 0
		})
		if got := status.Sinks["db"].Delivered; got != uint64(delivered) {
			t.Errorf("status has %d delivered, want %d", got, delivered)
		}
		for name, want := range map[string]int{
			"edgespool_health": level, `edgespool_sink_healthy{sink="db"}`: 1 - level, `edgespool_sink_up{sink="db"}`: 1 - level, "edgespool_alarms_raised": alarms,
			`edgespool_sink_backlog_records{sink="db"}`: waiting, `edgespool_sink_delivered_total{sink="db"}`: delivered,
		} {
			if got := s.metric(name); got != float64(want) {
				t.Errorf("%s is %v, want %d", name, got, want)
			}
		}
		s.get("/healthz")
		s.get("/readyz")
		if report := decode[springHealth](t, s.get("/actuator/health")); report.Status != "UP" || report.Components["sinks"].Components["db"].Status != spring {
			t.Errorf("the actuator says %+v", report)
		}
		b.Await("#verdict."+health+", [data-name=db], #alarms", page...)
	}

	s.send(`s/a {"before":1}`)
	agree("ok", 0, 0, 1, 0, "UP", "Every sink is up to date", "Delivered 1 Waiting 0", "No alarm")

	db.Kill()
	values := ""
	for i := range 29 {
		values += fmt.Sprintf(`,"v%d":1`, i)
	}
	s.sendMany(backlog, func(n int) string { return fmt.Sprintf(`s/d%d {"n":%d%s}`, n%20, n, values) })
	until(t, "the alert has come", func() bool { return strings.Contains(notices(), "raised sink_down sink=db") })
	agree("warning", 1, backlog, 1, 1, "DOWN", "Data is safe, but waiting", "db has been down", "Waiting 10,000", "sink_down")
	s.expect(0, "status", "Data is safe, but waiting", "sink db has been down", "down, late", "10,000 (", "warning sink_down")

	// What a shorter cut leaves behind still counts as fresh, and goes in order.
	const outage = 21 * time.Second
	s.WaitStatus(t, "the outage has lasted", func(status agentproc.Status) bool {
		time.Sleep(time.Second / 2)
		return time.Since(status.Sinks["db"].Since) > outage
	})
	func() {
		way.gate.Lock()
		defer way.gate.Unlock()
		before := way.arrived.Load()
		db.Start(t)
		until(t, "the agent has begun on the backlog", func() bool { return way.arrived.Load() > before })
		s.send(`s/a {"fresh":1}`)
	}()
	until(t, "the recovery has been told", func() bool { return strings.Contains(notices(), "cleared sink_down sink=db") })
	agree("ok", 0, 0, backlog+2, 0, "UP", "Every sink is up to date", "Delivered 10,002 Waiting 0", "No alarm")
	if old, fresh := count("n"), count("fresh"); old != backlog || fresh != 1 {
		t.Errorf("the database has %d old records and %d fresh ones", old, fresh)
	}
	way.mu.Lock()
	defer way.mu.Unlock()
	// In the order of arrival it would be among the last four, which are in flight together.
	if at := slices.Index(way.fresh, true); len(way.fresh)-at <= 4 {
		t.Errorf("the fresh record was in write %d of %d", at+1, len(way.fresh))
	}
	if want := "raised sink_down sink=db\ncleared sink_down sink=db\n"; notices() != want {
		t.Errorf("the notices are %q", notices())
	}
}
