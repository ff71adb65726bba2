package broker

import (
	"container/list"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	maxSessionExpiry = 7 * 24 * time.Hour

	maxFilterLength = 1024
	// filterMemory bounds mochi's tree of subscriptions, in which a level costs about levelMemory.
	filterMemory = 32 << 20
	levelMemory  = 600
)

// sessionID keeps users' sessions apart, since anyone can give any client id. Being a digest, it also lets no
// client choose a name that the intake would take for another's.
func sessionID(user, clientID string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%s", user, clientID))
	return "\x00" + string(sum[:]) // No client id holds a zero byte.
}

// A session is what the broker keeps for one client id of one user.
type session struct {
	id, clientID string
	// user is empty for an anonymous client.
	user       string
	lastRights atomic.Pointer[rights]
	outbox     outbox
	// unreleased has the hashes of the QoS 2 messages that await their PUBREL, by packet id. Until then the
	// publisher may not use that id for another. It belongs to the connection.
	unreleased map[uint16]uint64

	// The lock of sessions guards the rest.
	client  *mochi.Client
	filters map[string]bool
	conn    *conn    // Nil while the client is away.
	absence *absence // Nil while it is not.
}

type absence struct {
	place             *list.Element
	will              *packets.Packet
	expiry, willDelay *time.Timer
}

type sessions struct {
	broker *broker
	// queued is the memory that all outboxes hold.
	queued atomic.Int64

	mu          sync.RWMutex
	byID        map[string]*session
	absent      list.List // Of *session, longest away first.
	filterBytes int
	// wills are due, and are published when the lock is released.
	wills []dueWill
}

type dueWill struct {
	packet *packets.Packet
	from   *session
}

func newSessions(b *broker) *sessions { return &sessions{broker: b, byID: map[string]*session{}} }

func (t *sessions) unlock() {
	wills := t.wills
	t.wills = nil
	t.mu.Unlock()
	for _, will := range wills {
		t.broker.publishWill(will.packet, will.from)
	}
}

func (t *sessions) find(id string) *session {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

// attach gives c its session. An earlier connection with the same id has ended by then, will included.
func (t *sessions) attach(c *conn) {
	id := c.client.ID
	t.mu.Lock()
	defer t.unlock()
	s := t.byID[id]
	for ; s != nil && s.conn != nil; s = t.byID[id] {
		old := s.conn
		t.unlock()
		t.broker.env.Note("sessions_taken_over", "a client connected again, or two share one id", "client", c.id, "from", c.from(), "before", old.from())
		// The old connection is often dead, and a write to it may hang.
		forceClose := time.AfterFunc(100*time.Millisecond, func() { _ = old.Close() })
		old.sendDisconnect(packets.ErrSessionTakenOver)
		forceClose.Stop()
		_ = old.Close()
		<-old.gone
		t.mu.Lock()
	}
	if s != nil && c.client.Properties.Clean {
		t.end(s)
		s = nil
	}
	if s == nil {
		s = &session{id: id, clientID: c.id, user: c.user, unreleased: map[uint16]uint64{}, filters: map[string]bool{}, outbox: outbox{total: &t.queued}}
		t.byID[id] = s
	}
	t.endAbsence(s)
	s.client, s.conn, c.session = c.client, c, s
}

// detach starts the absence of c's client.
func (t *sessions) detach(c *conn) {
	s := c.session
	s.outbox.disconnect()
	t.mu.Lock()
	defer t.unlock()
	away := &absence{place: t.absent.PushBack(s)}
	s.conn, s.absence = nil, away
	if c.running.Err() == nil { // A device is not offline because the agent stops.
		away.will = c.will
	}
	expiry := sessionExpiry(c.client)
	if expiry == 0 {
		t.end(s)
		return
	}
	after := func(d time.Duration, act func(*session)) *time.Timer {
		return time.AfterFunc(d, func() {
			t.mu.Lock()
			defer t.unlock()
			if s.absence == away {
				act(s)
			}
		})
	}
	away.expiry = after(expiry, t.end)
	if away.will != nil && away.will.Properties.WillDelayInterval > 0 {
		away.willDelay = after(time.Duration(away.will.Properties.WillDelayInterval)*time.Second, t.releaseWill)
	} else {
		t.releaseWill(s)
	}
	if t.absent.Len() > t.broker.options.MaxClients {
		oldest := t.absent.Front().Value.(*session)
		t.broker.env.Note("sessions_evicted", "more than max_clients are away, so the oldest session was dropped", "client", oldest.clientID)
		t.end(oldest)
	}
}

func sessionExpiry(cl *mochi.Client) time.Duration {
	switch p := &cl.Properties; {
	case p.ProtocolVersion == 5:
		return min(time.Duration(p.Props.SessionExpiryInterval)*time.Second, maxSessionExpiry)
	case p.Clean:
		return 0
	}
	return maxSessionExpiry
}

func (t *sessions) releaseWill(s *session) {
	if will := s.absence.will; will != nil {
		t.wills, s.absence.will = append(t.wills, dueWill{will, s}), nil
	}
}

func (t *sessions) endAbsence(s *session) {
	if s.absence == nil {
		return
	}
	for _, timer := range []*time.Timer{s.absence.expiry, s.absence.willDelay} {
		if timer != nil {
			timer.Stop()
		}
	}
	t.absent.Remove(s.absence.place)
	s.absence = nil
}

// end forgets the session of an absent client, here and in mochi.
func (t *sessions) end(s *session) {
	t.releaseWill(s)
	t.endAbsence(s)
	s.outbox.discard()
	for f := range s.filters {
		t.filterBytes -= filterCost(f)
	}
	t.broker.server.UnsubscribeClient(s.client)
	t.broker.server.Clients.Delete(s.id)
	delete(t.byID, s.id)
}

// stop cancels the timers, once every connection has ended.
func (t *sessions) stop() {
	t.mu.Lock()
	defer t.unlock()
	for _, s := range t.byID {
		t.endAbsence(s)
	}
}

// addFilter is not ok if there is no room for the subscription.
func (t *sessions) addFilter(s *session, f string) (isNew, ok bool) {
	t.mu.Lock()
	defer t.unlock()
	if s.filters[f] {
		return false, true
	}
	if len(f) > maxFilterLength || t.filterBytes+filterCost(f) > filterMemory {
		return false, false
	}
	s.filters[f] = true
	t.filterBytes += filterCost(f)
	return true, true
}

func (t *sessions) removeFilter(s *session, f string) {
	t.mu.Lock()
	defer t.unlock()
	if s.filters[f] {
		delete(s.filters, f)
		t.filterBytes -= filterCost(f)
	}
}

func filterCost(f string) int {
	levels := strings.Count(f, "/") + 1
	if missesParent(f) {
		levels *= 2
	}
	return len(f) + levels*levelMemory
}
