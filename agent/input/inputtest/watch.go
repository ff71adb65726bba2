package inputtest

import (
	"encoding/json"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
)

// A Watcher is a subscriber at QoS 1.
type Watcher struct {
	t        testing.TB
	messages chan paho.Message
}

// Watch subscribes until the test ends.
func Watch(t testing.TB, url, filter string) *Watcher {
	t.Helper()
	w := &Watcher{t, make(chan paho.Message, 1000)}
	Finish(t, Paho(t, url).Subscribe(filter, 1, func(_ paho.Client, m paho.Message) { w.messages <- m }))
	return w
}

// Next waits for a message.
func (w *Watcher) Next() paho.Message {
	w.t.Helper()
	select {
	case m := <-w.messages:
		return m
	case <-time.After(Patience):
		w.t.Fatal("gave up waiting for a message")
		return nil
	}
}

// State waits for the next message, which must be this state of a Sparkplug host, and returns its timestamp.
func (w *Watcher) State(online bool) int64 {
	w.t.Helper()
	var state struct {
		Online    bool
		Timestamp int64
	}
	if m := w.Next(); json.Unmarshal(m.Payload(), &state) != nil || state.Online != online || m.Qos() != 1 {
		w.t.Fatalf("got the state %s at QoS %d, want online: %v", m.Payload(), m.Qos(), online)
	}
	return state.Timestamp
}

// Until skips messages up to this state of a Sparkplug host.
func (w *Watcher) Until(online bool) {
	w.t.Helper()
	state := struct{ Online bool }{!online}
	for state.Online != online {
		_ = json.Unmarshal(w.Next().Payload(), &state)
	}
}
