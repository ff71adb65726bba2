package broker

import (
	"testing"

	"github.com/edgespool/edgespool/agent/input"
	it "github.com/edgespool/edgespool/agent/input/inputtest"
)

func TestTheAgentsOwnMessagesReachSubscribersButNotTheSpool(t *testing.T) {
	s := newSite(t)
	watcher := it.Watch(t, s.url(), "out/#")
	if err := s.running.Outbox.Send(t.Context(), input.Publication{Topic: "out/x", Payload: []byte("1"), AtLeastOnce: true, Retain: true}); err != nil {
		t.Fatal(err)
	}
	for _, w := range []*it.Watcher{watcher, it.Watch(t, s.url(), "out/#")} {
		if m := w.Next(); string(m.Payload()) != "1" || m.Qos() != 1 {
			t.Errorf("got %s at QoS %d", m.Payload(), m.Qos())
		}
	}
	if taken := s.in.Messages(); len(taken) > 0 {
		t.Errorf("the intake got %v", taken)
	}
}

func TestAPrimaryHostIsOfflineWhileTheSpoolIsFull(t *testing.T) {
	s := newSite(t, func(o *Options) { o.Host.ID = "scada" })
	watcher := it.Watch(t, s.url(), "spBv1.0/STATE/scada")
	watcher.State(true)
	s.in.SetBusy(true)
	send(s.device("d"), 0, 0, "spBv1.0/g/NDATA/n", "x")
	watcher.Until(false)
	s.in.SetBusy(false)
	watcher.State(true)
}
