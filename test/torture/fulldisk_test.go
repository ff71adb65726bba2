//go:build linux

package torture

import (
	"strings"
	"testing"
	"time"
)

// Another program takes all the room, and whatever the spool frees. The backlog has refused fields in every batch,
// whose dead letters find no room either.
func TestFullDiskStillDrains(t *testing.T) {
	t.Parallel()
	const backlog = 10_000
	r := newRun(t, setup{senders: senders{toEmbeddedBroker}, stores: stores{influxDB}, rate: 10_000, offline: true})
	if r.volume == nil {
		return
	}
	r.await("there is a backlog", func() bool { return r.ledger.count(acknowledged) >= backlog })
	r.volume.fill(t)
	r.awaitUnhealthy()
	r.kill()
	must(t, r.agent.AwaitStarted())
	logged := len(r.agent.Log())

	r.offline[0].Restore(t)
	r.await("the backlog is in the database", func() bool {
		time.Sleep(500 * time.Millisecond)
		r.volume.fill(t)
		return len(r.sinks["influxdb"].rows()) >= backlog*99/100
	})
	if lines := strings.Count(r.agent.Log()[logged:], "\n"); lines > 200 {
		t.Errorf("the agent logged %d lines", lines)
	}
	r.volume.free(t)
	r.finish()
}
