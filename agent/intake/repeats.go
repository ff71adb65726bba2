package intake

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/wire"
)

const (
	maxSessions = 4096
	// fingerprintBudget is shared by the sessions, but each keeps at least minFingerprints.
	fingerprintBudget = 32 << 10
	minFingerprints   = 32
	// topicBudget covers some 100,000 topics.
	topicBudget = 8 << 20
)

// The kinds of entry in the journal of repeats.
const (
	entrySession  = iota + 1 // Selects the session of the entries that follow.
	entryOpen                // A connection began.
	entryMessage             // Followed by the flags below.
	entryTopic               // In snapshots.
	entryRestored            // In snapshots: a whole session.

	flagAcked    = 1 << 4
	flagDup      = 1 << 5
	flagRetained = 1 << 6
)

// A fingerprint is a packet identifier in the top 16 bits, over a hash of topic and payload.
type fingerprint uint64

const hashMask = 1<<48 - 1

// A session remembers the messages that its sender may deliver again.
type session struct {
	earlier, current []fingerprint // Of earlier connections and of this one, oldest first.
	// unmatched indexes earlier, from the first DUP of a connection on.
	unmatched map[fingerprint]bool
	// reusesIDs says that the sender was seen to give two messages one identifier within its window,
	// so a match proves nothing.
	reusesIDs bool
	window    int
	opened    uint64 // Orders the sessions by their last connection.
}

// lastOnTopic holds the hashes of a topic's last message, and of its last one replayed as retained.
type lastOnTopic struct{ message, retained uint64 }

// repeats recognises redelivered and retained messages that are stored already. In doubt a message is
// new: a duplicate beats a gap.
type repeats struct {
	journal  journal
	sessions map[uint64]*session
	topics   record.Memo[uint64, *lastOnTopic]
	opens    uint64
	selected uint64 // The session of the journal's latest entries.
}

func newRepeats() *repeats {
	r := &repeats{journal: journal{prefix: "repeats/"}, sessions: map[uint64]*session{}}
	r.topics.Budget = topicBudget
	return r
}

// logFor returns the journal's entries, ready for one about the session.
func (r *repeats) logFor(id uint64) []byte {
	if len(r.journal.entries) == 0 || r.selected != id {
		r.selected = id
		return binary.BigEndian.AppendUint64(append(r.journal.entries, entrySession), id)
	}
	return r.journal.entries
}

// open notes a new connection of a session.
func (r *repeats) open(id uint64, resumed bool, window int) {
	r.journal.entries = binary.AppendUvarint(append(r.logFor(id), entryOpen, flagIf(resumed, 1)), uint64(window))
	s := r.session(id)
	s.window = window
	s.retireMatched()
	held := append(s.earlier, s.current...) //nolint:gocritic // The result replaces earlier.
	held = held[max(0, len(held)-r.keep(s)):]
	// Too few messages cannot clear a sender that was seen to reuse identifiers.
	s.reusesIDs = sharesIDs(held) || s.reusesIDs && len(held) < 2*minFingerprints
	s.earlier, s.current = nil, nil
	if resumed {
		s.earlier = held
	}
}

func (r *repeats) session(id uint64) *session {
	s := r.sessions[id]
	if s == nil {
		if len(r.sessions) >= maxSessions {
			// Forgetting many at once keeps the cost per session level.
			maps.DeleteFunc(r.sessions, func(_ uint64, s *session) bool { return s.opened+maxSessions*3/4 < r.opens })
		}
		s = &session{window: defaultWindow}
		r.sessions[id] = s
	}
	r.opens++
	s.opened = r.opens
	return s
}

func (r *repeats) keep(s *session) int {
	return min(s.window, max(minFingerprints, fingerprintBudget/len(r.sessions)))
}

func sharesIDs(prints []fingerprint) bool {
	sorted := slices.Sorted(slices.Values(prints))
	return len(slices.CompactFunc(sorted, func(a, b fingerprint) bool { return a>>48 == b>>48 })) < len(prints)
}

// retireMatched takes out of earlier what has matched, which current holds now.
func (s *session) retireMatched() {
	if s.unmatched != nil {
		s.earlier = slices.DeleteFunc(s.earlier, func(p fingerprint) bool { return !s.unmatched[p] })
		s.unmatched = nil
	}
}

// seen notes a message of a session, and reports whether it is a repeat. The salt tells inputs apart.
func (r *repeats) seen(id, salt uint64, m *input.Message) bool {
	topic := (xxhash.Sum64String(m.Topic) ^ salt) & hashMask
	mark := fingerprint(m.ID)<<48 | fingerprint((xxhash.Sum64(m.Payload)^topic)&hashMask)
	flags := flagIf(m.WantsAck, flagAcked) | flagIf(m.Dup, flagDup) | flagIf(m.Retained, flagRetained)
	r.journal.entries = append48(binary.BigEndian.AppendUint64(append(r.logFor(id), entryMessage|flags), uint64(mark)), topic)
	return r.note(id, topic, mark, flags)
}

func (r *repeats) note(id, topic uint64, mark fingerprint, flags byte) (repeat bool) {
	hash := uint64(mark) & hashMask
	last, known := r.topics.Get(topic)
	if !known {
		last = new(lastOnTopic)
		r.topics.Put(topic, last, 16)
	}
	if flags&flagRetained != 0 {
		repeat = hash == last.message || hash == last.retained
		last.retained = hash
	}
	last.message = hash

	if flags&flagAcked == 0 {
		return repeat
	}
	s := r.sessions[id]
	if s == nil {
		s = r.session(id)
	}
	if flags&flagDup == 0 {
		// A sender delivers again before it sends anything new.
		s.earlier, s.unmatched = nil, nil
	} else if s.match(mark) {
		repeat = true
	}
	if keep := r.keep(s); len(s.current) >= 2*keep {
		s.current = append(make([]fingerprint, 0, 2*keep), s.current[len(s.current)-keep:]...)
	}
	s.current = append(s.current, mark)
	return repeat
}

// match reports whether an earlier connection brought this message. Each entry matches once.
func (s *session) match(mark fingerprint) bool {
	if s.unmatched == nil {
		s.unmatched = make(map[fingerprint]bool, len(s.earlier))
		for _, p := range s.earlier {
			s.unmatched[p] = true
		}
	}
	matched := s.unmatched[mark] && !s.reusesIDs
	if matched {
		delete(s.unmatched, mark)
	}
	return matched
}

func (r *repeats) replay(in *wire.Reader) {
	var id uint64
	for len(in.Rest) > 0 {
		switch kind := in.Byte(); kind & 0x0f {
		case entrySession:
			id = in.Uint64()
		case entryOpen:
			r.open(id, in.Byte() == 1, int(in.Uvarint()))
		case entryMessage:
			mark := fingerprint(in.Uint64())
			r.note(id, take48(in), mark, kind)
		case entryTopic:
			r.topics.Put(take48(in), &lastOnTopic{take48(in), take48(in)}, 16)
		case entryRestored:
			s := r.session(in.Uint64())
			s.reusesIDs, s.window, s.earlier, s.current = in.Byte() == 1, int(in.Uvarint()), takePrints(in), takePrints(in)
		default:
			return
		}
	}
}

func (r *repeats) appendSnapshot(dst []byte) []byte {
	for topic, last := range r.topics.All() {
		dst = append48(append48(append48(append(dst, entryTopic), topic), last.message), last.retained)
	}
	for id, s := range r.sessions {
		s.retireMatched()
		dst = append(binary.BigEndian.AppendUint64(append(dst, entryRestored), id), flagIf(s.reusesIDs, 1))
		dst = appendPrints(binary.AppendUvarint(dst, uint64(s.window)), s.earlier)
		dst = appendPrints(dst, s.current[max(0, len(s.current)-r.keep(s)):])
	}
	return dst
}

func appendPrints(dst []byte, prints []fingerprint) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(prints)))
	for _, mark := range prints {
		dst = binary.BigEndian.AppendUint64(dst, uint64(mark))
	}
	return dst
}

func takePrints(in *wire.Reader) []fingerprint {
	prints := make([]fingerprint, in.Count())
	for i := range prints {
		prints[i] = fingerprint(in.Uint64())
	}
	return prints
}

func append48(dst []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(dst, v<<16)[:len(dst)+6]
}

func take48(in *wire.Reader) (v uint64) {
	for _, b := range in.Bytes(6) {
		v = v<<8 | uint64(b)
	}
	return v
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}
