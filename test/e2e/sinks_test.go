package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/simulate"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/link"
)

// silentServer takes connections and never answers.
func silentServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestStopsWithinFiveSecondsWhileSinksHang(t *testing.T) {
	t.Parallel()
	broker, db := startBroker(t), startInfluxDB(t)
	way := link.New(t, db.Addr)
	agent := startAgent(t, config(broker.Addr, countersRoute,
		fmt.Sprintf(`db: %s, history: {type: iotdb, url: "iotdb://%s"}`, influxSink(way.Addr), silentServer(t))))
	delivered := func(n uint64) {
		agent.WaitStatus(t, "InfluxDB has all", func(s agentproc.Status) bool { return s.Sinks["db"].Delivered == n })
	}
	publish(t, broker.Addr, counter(0))
	delivered(1)
	way.StallRequests()
	publishAt(t, broker.Addr, 0, 999, func(n int) simulate.Message { return counter(1 + n) })
	eventually(t, agent, func() error {
		if way.Held() == 0 {
			return errors.New("no write is hanging")
		}
		return nil
	})

	took := agent.Stop(t)
	t.Logf("the stop took %v", took)
	if took > 5*time.Second {
		t.Errorf("that is over five seconds%s", agent.LogTail())
	}
	way.Restore(t)
	agent.Start(t)
	delivered(1000)
	requireCounters(t, db, 0, 1000)
}

func TestDeadSinkDoesNotHoldUpTheOther(t *testing.T) {
	t.Parallel()
	const count = 5000
	broker, live, dead := startBroker(t), startInfluxDB(t), startInfluxDB(t)
	way := link.New(t, dead.Addr)
	way.StallRequests()
	// The dead sink's first request outlasts the test, so nothing can pass between its tries.
	patient := strings.Replace(influxSink(way.Addr), "{", "{timeout: 1h, ", 1)
	agent := startAgent(t, config(broker.Addr, countersRoute, "live: "+influxSink(live.Addr)+", dead: "+patient))
	publishAt(t, broker.Addr, 0, count, counter)
	status := agent.WaitStatus(t, "the live sink has all", func(s agentproc.Status) bool { return s.Sinks["live"].Delivered == count })
	requireCounters(t, live, 0, count)
	if got := status.Sinks["dead"].Waiting; got != count {
		t.Errorf("%d records wait for the dead sink, want %d", got, count)
	}

	way.Restore(t)
	agent.WaitDrained(t, count)
	requireCounters(t, dead, 0, count)
}

func TestTypeConflictCostsOneFieldUntilItIsReplayed(t *testing.T) {
	t.Parallel()
	const count = 300
	broker, db := startBroker(t), startInfluxDB(t)
	db.Write(t, database, "counter,device=old level=1i 1500000000000000000")
	sinks := "db: " + influxSink(db.Addr)
	agent := startAgent(t, config(broker.Addr, countersRoute, sinks))
	want := map[any]any{}
	publishAt(t, broker.Addr, 0, count, func(n int) simulate.Message {
		m := counter(n)
		if n%3 == 0 {
			m.Payload, want[float64(n)] = fmt.Appendf(nil, `{"n":%d,"level":%d}`, n, 2*n), int64(2*n)
		}
		return m
	})
	if status := agent.WaitDrained(t, count); status.DeadLetters.Waiting != count/3 {
		t.Fatalf("want %d dead letters in %+v", count/3, status)
	}
	requireCounters(t, db, 0, count)
	if list := agent.Run(t, "dlq", "list"); !strings.Contains(list, "level") || !strings.Contains(list, "integer") {
		t.Errorf("the list names neither the field nor the type that it needs:\n%s", list)
	}

	agent.Stop(t)
	agent.Configure(t, config(broker.Addr, strings.Replace(countersRoute, "format:", "types: {level: integer}, format:", 1), sinks))
	agent.Start(t)
	agent.Run(t, "dlq", "replay")
	agent.Run(t, "dlq", "replay")
	if got := agent.WaitDrained(t, count).DeadLetters; got.Waiting != 0 || got.Replayed != count/3 {
		t.Errorf("after the replay the dead letters are %+v", got)
	}
	got := map[any]any{}
	for _, row := range db.Query(t, database, "SELECT n, level FROM counter WHERE device != 'old' AND level >= 0") {
		got[row.Values["n"]] = row.Values["level"]
	}
	if !maps.Equal(got, want) {
		t.Errorf("the levels by message are %v, want %v", got, want)
	}
	requireCounters(t, db, 0, count)
}
