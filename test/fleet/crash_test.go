package fleet

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgespool/edgespool/test/servers"
)

// A meter sends the numbers from 1 on, each until its gateway has acknowledged it.
type meter struct {
	name         string
	acknowledged atomic.Int64
}

func (m *meter) run(gateway *node, start int64, stopping *atomic.Bool) {
	for n := int64(1); gateway.t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
		if status, _ := gateway.try("/m/"+m.name, "", fmt.Sprintf(`{"n": %d, "twice": %d, "ts": %d}`, n, 2*n, start+n)); status != http.StatusOK {
			continue
		}
		if n = m.acknowledged.Add(1) + 1; stopping.Load() {
			return
		}
	}
}

// It is not parallel, since it kills the servers that all tests share.
func TestEveryAcknowledgedValueOutlivesEveryCrash(t *testing.T) {
	p := newPlant(t)
	var (
		centres  = []*node{p.centre("", "", ""), p.centre("", "", "")}
		gateways []*node
		meters   []*meter
		sending  sync.WaitGroup
		stopping atomic.Bool
		start    = time.Now().Add(-time.Hour).UnixMilli()
	)
	for i := range 3 {
		gateway := p.gateway(fmt.Sprint("g", i), "", "")
		gateways = append(gateways, gateway)
		for j := range 2 {
			m := &meter{name: fmt.Sprintf("d%d%d", i, j)}
			meters = append(meters, m)
			sending.Go(func() { m.run(gateway, start, &stopping) })
		}
	}
	t.Cleanup(sending.Wait)
	// progress lets each kill strike while values flow all the way.
	progress := func() {
		t.Helper()
		p.await("SELECT count(*) > 0 FROM history", "t")
		p.await("SELECT count(*) > "+p.sql("SELECT count(*) FROM history")+" FROM history", "t")
	}
	type victim interface {
		Kill()
		Start(servers.TB)
	}
	for _, v := range []victim{gateways[0], centres[0], servers.SharedPostgres(t), gateways[1], centres[1], gateways[2], p.broker} {
		progress()
		v.Kill()
		v.Start(t)
	}
	// Both at once, with what they took from the broker's backlog still in their spools.
	progress()
	for _, c := range centres {
		c.Kill()
	}
	for _, c := range centres {
		c.Start(t)
	}
	stopping.Store(true)
	sending.Wait()

	var history, latest []string
	for _, m := range meters {
		n := m.acknowledged.Load()
		history = append(history, fmt.Sprintf("%s n %d %[2]d t; %[1]s twice %[2]d %[2]d t", m.name, n))
		latest = append(latest, fmt.Sprintf("%s n %d; %[1]s twice %[3]d", m.name, n, 2*n))
	}
	t.Log(latest)
	p.await(fmt.Sprintf(`SELECT device, point, count(*), count(DISTINCT number), bool_and(number = (extract(epoch FROM time) * 1000 - %d) * (1 + (point = 'twice')::int))
		FROM history JOIN points ON id = point_id GROUP BY 1, 2 ORDER BY 1, 2`, start), strings.Join(history, "; "))
	p.expect("SELECT device, point, number FROM latest JOIN points ON id = point_id ORDER BY 1, 2", strings.Join(latest, "; "))
	for _, n := range append(gateways, centres...) {
		if s := n.Status(t); s.DeadLetters.Waiting > 0 || s.Messages.Received != s.Messages.Decoded {
			t.Errorf("the books are %+v, with %d dead letters", s.Messages, s.DeadLetters.Waiting)
		}
	}
}
