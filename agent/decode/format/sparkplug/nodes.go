package sparkplug

import (
	"bytes"
	"container/list"
	"encoding/binary"
	"log/slog"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	sessionPrefix = "sparkplug/session/"
	tablePrefix   = "sparkplug/birth/"
	damageKey     = "sparkplug/damage"
	// overhead is charged for each node and table, so that their number is bounded too.
	overhead = 256
	// trackerBudget holds some thirty thousand nodes.
	trackerBudget = 4 << 20
)

// nodes is all that is known of edge nodes, within a bounded room.
type nodes struct {
	store      format.Store
	log        *slog.Logger
	room, used int
	byName     map[string]*node
	heard      list.List // Of *node, the longest silent first.
	// trackers have a budget of their own, so that senders of data without births cannot push out anyone's tables.
	trackers record.Memo[string, *tracker]
}

// A node is an edge node of which a birth has been seen.
type node struct {
	name  string
	place *list.Element
	session
	// suspectSince is when the tables were last downgraded, or when this run began.
	suspectSince time.Time
	// tables are by the name of the node or device. A node's birth withdraws them all. Those that were suspect, or of
	// the same session, then stay in former, to be compared with their device's next birth.
	tables, former map[string]*table
	// confirmed are suspect tables that were right after all, as the bdSeq of the node's death has shown. They serve
	// the held messages that were received up to confirmedUntil, even after the next birth.
	confirmed      map[string]*table
	confirmedUntil int64
}

// A session is one connection of a node to its broker.
type session struct {
	// since is a receive time: every message after it belongs to the session.
	since int64
	bdSeq optional
	// born says that the node's own birth was seen, and dead that its death was.
	born, dead bool
	// status applies to the tables from before since.
	status tableStatus
	// gapOnly says that a gap or a restart is the only reason for the status.
	gapOnly bool
}

func loadNodes(env format.Env) *nodes {
	ns := &nodes{store: env.State, log: env.Log, byName: map[string]*node{}}
	ns.trackers.Budget = trackerBudget
	for _, key := range ns.store.Keys(sessionPrefix) {
		r := wire.Reader{Rest: ns.store.Load(key)}
		since, bdSeq, flags := r.Varint(), r.Uvarint(), r.Byte()
		ns.add(strings.TrimPrefix(key, sessionPrefix)).session = session{
			since, optional{bdSeq, flags&1 != 0}, flags&2 != 0, flags&4 != 0, tableStatus(flags >> 3 & 3), flags&32 != 0,
		}
	}
	for _, key := range ns.store.Keys(tablePrefix) {
		name := strings.TrimPrefix(key, tablePrefix)
		levels := strings.SplitN(name, "/", 3)
		r := wire.Reader{Rest: ns.store.Load(key)}
		t := &table{since: r.Varint()}
		t.declarations = r.Rest
		ns.add(strings.Join(levels[:min(2, len(levels))], "/")).tables[name] = t
		ns.used += t.size(name)
	}
	ns.invalidateAfterDamage(env.StateDamaged)
	return ns
}

func (t *table) size(name string) int { return len(name) + len(t.declarations) + overhead }

// add returns the node of this name, which it makes if need be.
func (ns *nodes) add(name string) *node {
	n := ns.byName[name]
	if n == nil {
		n = &node{name: name, suspectSince: time.Now(), tables: map[string]*table{}}
		n.place, ns.byName[name] = ns.heard.PushBack(n), n
		ns.used += len(name) + overhead
	}
	return n
}

// table returns the table for a message, or nil. If its aliases may not be used, it still gives the types of named
// metrics, which beats a guess.
func (ns *nodes) table(a *address, m *format.Message) (t *table, useAliases bool) {
	n := ns.byName[string(a.nodeName)]
	if n == nil || a.verb == birth {
		return nil, false
	}
	if t := n.confirmed[string(a.name)]; t != nil && m.Held && t.since < m.Received && m.Received <= n.confirmedUntil {
		return t, true
	}
	t = n.tables[string(a.name)]
	if t == nil || (m.Replay || m.Held) && m.Received <= t.since {
		return nil, false
	}
	now := m.Received
	if m.Held {
		now = ns.newest(a)
	}
	return t, n.aliasesApply(t, m, now)
}

func (ns *nodes) setSession(n *node, s session) {
	if n.session == s {
		return
	}
	n.session = s
	flags := wire.FlagIf(s.bdSeq.known, 1) | wire.FlagIf(s.born, 2) | wire.FlagIf(s.dead, 4) | byte(s.status)<<3 | wire.FlagIf(s.gapOnly, 32)
	ns.store.Store(sessionPrefix+n.name, append(binary.AppendUvarint(binary.AppendVarint(nil, s.since), s.bdSeq.number), flags))
}

// withdraw takes all of a node's tables out of use. If its session continues, they all become its former ones.
func (ns *nodes) withdraw(n *node, continues bool) {
	for name, t := range n.tables {
		ns.store.Store(tablePrefix+name, nil)
		if n.inQuestion(t) {
			t.status = n.status
		}
		if !continues && t.status != suspect {
			ns.take(n.tables, name)
		}
	}
	ns.release(n.former)
	n.tables, n.former = map[string]*table{}, n.tables
}

func (ns *nodes) release(tables map[string]*table) {
	for name := range tables {
		ns.take(tables, name)
	}
}

// take removes a table, and returns it or nil.
func (ns *nodes) take(tables map[string]*table, name string) *table {
	t := tables[name]
	if t != nil {
		ns.used -= t.size(name)
		delete(tables, name)
	}
	return t
}

// undeclare removes the table of a node or device, and returns the last that it had in this session.
func (ns *nodes) undeclare(n *node, name string) *table {
	if t := ns.take(n.tables, name); t != nil {
		ns.store.Store(tablePrefix+name, nil)
		return t
	}
	return ns.take(n.former, name)
}

// declare keeps the table of a birth that was received at now. No message was missed after lastGap. It returns how many
// nodes or births found no room.
func (ns *nodes) declare(n *node, name string, declarations []byte, lastGap, now int64) (forgotten int) {
	t := &table{since: max(n.since, lastGap), declarations: bytes.Clone(declarations)}
	switch earlier := ns.undeclare(n, name); {
	case earlier == nil:
	case (n.inQuestion(earlier) || earlier.status != valid) && !bytes.Equal(t.declarations, earlier.declarations):
		t.changed = t.contradicts(earlier)
	case n.inQuestion(earlier):
	case t.contradicts(earlier):
		t.since = max(n.since, now)
	default:
		t.since = earlier.since
	}
	fits := func() bool { return ns.used+t.size(name) <= ns.room }
	for t.size(name) <= ns.room/2 && !fits() && ns.heard.Front() != n.place {
		oldest := ns.heard.Front().Value.(*node)
		ns.log.Warn("max_births is used up, so the births of the longest silent node are forgotten", "node", oldest.name)
		ns.forget(oldest)
		forgotten++
	}
	if !fits() {
		ns.log.Warn("a birth does not fit into max_births, so its aliases stay unknown", "sender", name)
		if len(n.tables) == 0 {
			ns.forget(n)
		}
		return forgotten + 1
	}
	n.tables[name] = t
	ns.used += t.size(name)
	ns.store.Store(tablePrefix+name, append(binary.AppendVarint(nil, t.since), declarations...))
	return forgotten
}

func (ns *nodes) forget(n *node) {
	ns.withdraw(n, false)
	ns.release(n.former)
	ns.store.Store(sessionPrefix+n.name, nil)
	ns.heard.Remove(n.place)
	delete(ns.byName, n.name)
	ns.used -= len(n.name) + overhead
}
