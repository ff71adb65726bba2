package intake

import (
	"log/slog"
	"strings"

	"github.com/edgespool/edgespool/agent/deadletter"
	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/route"
	"github.com/edgespool/edgespool/spool"
)

// besideLive sets a replayed stamp apart from the whole milliseconds that its series got at the time,
// which nobody remembers.
const besideLive = millisecond / 2

// A Replayer decodes dead messages again for one commit. It shares nothing with a running Intake.
type Replayer struct {
	Router *route.Router
	stamps *stamps
	// received is that of the last message, 0 before the first.
	received int64
}

// NewDetachedRouter returns a router whose decoders see their committed state and cannot change it.
func NewDetachedRouter(store *spool.Spool, routes []route.Options, log *slog.Logger) (*route.Router, error) {
	return route.New(routes, route.Env{Log: log, State: readOnlyState{store, "format/"}, StateDamaged: store.StateDamaged()})
}

// NewReplayer goes on from the last replay's commit.
func NewReplayer(store *spool.Spool, routes []route.Options, log *slog.Logger) (*Replayer, error) {
	router, err := NewDetachedRouter(store, routes, log)
	r := &Replayer{Router: router, stamps: newStamps()}
	r.stamps.journal.prefix = "replay/stamps/"
	r.stamps.journal.load(store, r.stamps)
	return r, err
}

// Decode appends a message's records, with their times fixed for good. If the result has a fault, even
// a partial one, it appends nothing.
func (r *Replayer) Decode(m *deadletter.Message, batch *record.Batch) route.Result {
	mark, first := batch.Mark(), batch.Len()
	result := r.Router.Decode(m.Input, &format.Message{Topic: m.Topic, Payload: m.Payload, Received: m.Received, Precision: m.Precision, Replay: true}, batch)
	if result.Partial != nil || result.Records == 0 {
		batch.Rewind(mark)
		return result
	}
	if r.received == 0 {
		r.stamps.resume(m.Received)
	} else if step := m.Received - r.received; step < -maxLead {
		r.stamps.shift(step) // The clock was set back between the two.
	}
	r.received = m.Received
	for i := first; i < batch.Len(); i++ {
		r.stamps.settle(batch, i, inTurn)
		made := &batch.Records[i]
		if made.Stamped && !m.Partial {
			made.Time += besideLive
		}
		// A later step of the clock says nothing about a time from before.
		made.Stamped = false
	}
	return result
}

// State returns what must be committed with the records.
func (r *Replayer) State() map[string][]byte {
	state := map[string][]byte{}
	r.stamps.flush(state)
	return state
}

// readOnlyState lets decoders see their committed state, and keeps a replay from changing it.
type readOnlyState struct {
	spool  *spool.Spool
	prefix string
}

func (s readOnlyState) Load(key string) []byte { return s.spool.State(s.prefix + key) }

func (readOnlyState) Store(string, []byte) {}

func (s readOnlyState) Keys(prefix string) (keys []string) {
	for _, key := range s.spool.StateKeys(s.prefix + prefix) {
		keys = append(keys, strings.TrimPrefix(key, s.prefix))
	}
	return keys
}
