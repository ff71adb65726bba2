package intake

import "slices"

const (
	// largestStep lets a sender spend a few identifiers on other packets, such as SUBSCRIBE.
	largestStep = 16
)

// A fingerprint is a packet identifier in the top 16 bits, over a hash of topic and payload.
type fingerprint uint64

const hashMask = 1<<48 - 1

func (f fingerprint) id() uint16   { return uint16(f >> 48) }
func (f fingerprint) hash() uint64 { return uint64(f) & hashMask }

// A session recognises the messages that an MQTT sender delivers again.
//
// A connection begins with what the sender still holds, in the old order and marked DUP. But DUP also marks a
// message whose first try never arrived, and devices send equal messages all day. So a fingerprint is proof only
// if the sender cannot have given its identifier to another message. Two kinds of sender can:
//
//   - One that does not count upwards. It is on probation.
//   - One that starts again on each connection, and has not yet been seen to. So a connection that begins at
//     the lowest identifier repeats nothing, unless the session's very first message is still unanswered.
type session struct {
	// recent are the messages that may come again, oldest first.
	recent []fingerprint
	// next is the place in recent of the redelivery that may follow; past the end once a new message has come.
	next int
	// lowest and last are identifiers, and 0 before the first message.
	lowest, last uint16
	// probation is how many more messages must be numbered in order before identifiers are trusted again.
	probation int
	// unanswered says that the acknowledgement of the session's first message may not have reached the sender.
	unanswered bool

	window int
	opened uint64 // Orders the sessions by their last connection.
}

// connect begins a connection.
func (s *session) connect(resumed bool, window int) {
	if !resumed {
		*s = session{opened: s.opened}
	}
	s.next, s.window = 0, window
}

// has reports whether a message is a repeat.
func (s *session) has(mark fingerprint, dup bool) bool {
	switch {
	case !dup || s.probation > 0:
		return false
	case s.next == 0:
		return (mark.id() > s.lowest || s.unanswered) && slices.Contains(s.recent, mark)
	}
	return s.next < len(s.recent) && s.recent[s.next] == mark
}

// seen notes a message and reports whether it is a repeat. The session remembers at least keep messages.
func (s *session) seen(mark fingerprint, dup bool, keep int) bool {
	// The sender has had the acknowledgement of all that its connection does not begin with.
	if s.has(mark, dup) {
		if s.next == 0 {
			s.recent = slices.Delete(s.recent, 0, slices.Index(s.recent, mark))
		}
		s.next++
		return true
	}
	if s.next == 0 {
		s.recent = s.recent[:0]
	}

	s.follow(mark.id())
	if s.unanswered && len(s.recent) > 0 && s.recent[0].hash() == mark.hash() {
		s.unanswered = false // Either of the two could come back under the first one's identifier.
	}
	if len(s.recent) >= 2*keep {
		kept, into := s.recent[len(s.recent)-keep:], s.recent[:0]
		if cap(into) > 4*keep { // More sessions have come to share the budget.
			into = make([]fingerprint, 0, 2*keep)
		}
		into = append(into, kept...)
		s.recent = into
	}
	s.recent = append(s.recent, mark)
	s.next = len(s.recent)
	return false
}

// follow checks the identifier of a new message.
func (s *session) follow(id uint16) {
	switch step := id - s.last; {
	case s.last == 0:
		s.lowest = id
	case step == 0 || step > largestStep:
		// A sender that takes the lowest free identifier counts upwards for a window at most.
		s.probation = max(s.window, defaultWindow)
	case s.probation > 0:
		s.probation--
	}
	s.lowest, s.last = min(s.lowest, id), id
}

// finish notes that the sender has had every acknowledgement.
func (s *session) finish() { s.recent, s.next, s.unanswered = nil, 0, false }
