package intake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/edgespool/edgespool/agent/deadletter"
	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/input"
)

// keptOfOversized is enough of an oversized payload to tell what it was.
const keptOfOversized = 64 << 10

var errStillDead = errors.New("the message could not be decoded when it first came, and is kept as a dead letter")

var errOversized = fmt.Errorf("the message is larger than %d MiB", input.MaxPayload>>20)

// A stream is one connection's messages. The intake's lock guards it.
type stream struct {
	port    *Port
	session uint64 // 0 for none.
	device  string // Until the stream ends, if it has one.
	wake    chan struct{}
	pacer   pacer
	closed  bool
	late    bool           // It carries a held message.
	message format.Message // Here, so that it is not allocated for each call of the router.

	// ids are those not yet handed to Synced: first the synced, then the committing, then the uncommitted.
	ids                             []uint16
	synced, committing, uncommitted int
}

// overruns reports whether a sender has gone past its window, as Mosquitto before 2.0.13 does. Only a window's
// worth of redeliveries is recognised, so the message has to wait.
func (s *stream) overruns(m *input.Message) bool {
	return m.WantsAck && s.session != 0 && s.committing+s.uncommitted >= s.pacer.window
}

func (s *stream) Submit(m *input.Message) (fault, err error) {
	in := s.port.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	for (in.full() || in.held.closing || s.overruns(m)) && in.stalled == nil && !in.closed && !s.closed {
		in.room.Wait()
	}
	if in.closed || s.closed {
		return nil, input.ErrClosed
	}
	if in.full() || s.overruns(m) || m.Urgent && in.stalled != nil {
		if !m.WantsAck {
			s.port.count(lostWhileFull, 1)
		}
		return nil, input.ErrBusy
	}

	g := in.open
	now, steady := in.now()
	first := g.batch.Len()
	s.port.origin.begin(m, now, steady)
	repeats := s.port.books.Repeats
	fault = s.take(m, now)
	if m.Decoded == nil { // The gateway that decoded it answers for its devices' presence.
		s.port.origin.end(m, first)
		if s.port.books.Repeats == repeats {
			s.port.overhear(m, first)
		}
	}
	if errors.Is(fault, format.ErrHeld) {
		fault = nil // The sender has done nothing wrong.
	}

	due := never
	if m.WantsAck {
		if s.uncommitted == 0 {
			g.streams = append(g.streams, s)
		}
		s.ids, s.uncommitted = append(s.ids, m.ID), s.uncommitted+1
		s.pacer.arrived(steady, s.committing+s.uncommitted, s.uncommitted)
		if due = s.pacer.due; m.Urgent {
			g.urgent++
			in.gathering.arrived(steady)
			due, s.pacer.due = in.gathering.until, never
		}
	} else {
		s.port.unanswered++
	}
	if in.full() {
		due = steady
	}
	in.touch(due)
	return fault, nil
}

// take adds a message to the open group, and to exactly one column of the books.
func (s *stream) take(m *input.Message, now int64) (fault error) {
	port, in := s.port, s.port.intake
	books, g := port.books, in.open
	books.Received++
	port.dirty = true
	if s.session != 0 && in.repeats.seen(s.session, port.salt, m) {
		books.Repeats++
		return nil
	}
	if m.Key != "" {
		mark := keyMark(port.salt, m)
		if in.keys.seen(mark, now, m.KeyLife) {
			books.Repeats++
			return nil
		}
		// The retry of a dead letter must hear no again. A second letter would be replayed as a second row.
		if in.keys.seen(^mark, now, m.KeyLife) {
			books.Repeats++
			return errStillDead
		}
		defer func() {
			if errors.Is(fault, input.ErrUnrouted) {
				return
			}
			if fault != nil && !errors.Is(fault, format.ErrHeld) {
				mark = ^mark
			}
			in.keys.note(mark, now)
		}()
	}
	if len(m.Payload) > input.MaxPayload {
		books.DeadLetters++
		s.bury(m, m.Payload[:keptOfOversized], now, errOversized, false)
		return errOversized
	}

	if m.Decoded != nil {
		return s.adopt(m, now)
	}

	if !s.late && in.held.has(port.name, m.Topic) && in.router.Queues(port.name, m.Topic) {
		books.DeadLetters++
		s.bury(m, m.Payload, now, errBehindHeld, false)
		return errBehindHeld
	}

	first := g.batch.Len()
	s.message = format.Message{Topic: m.Topic, Payload: m.Payload, Received: now, Precision: m.Precision, Held: s.late}
	if !s.late {
		s.message.Origin = &port.origin
	}
	result := in.router.Decode(port.name, &s.message, &g.batch)
	s.message = format.Message{}
	switch {
	case s.late && errors.Is(result.Err, format.ErrHeld):
		books.Received-- // Its letter stays where it is.
		return result.Err
	case result.Err != nil:
		books.DeadLetters++
		s.bury(m, m.Payload, now, result.Err, false)
		return result.Err
	case result.Records > 0:
		books.Decoded++
	case result.Partial != nil:
		books.DeadLetters++
	default:
		books.Ignored++
	}
	if !result.Routed {
		port.count("unrouted", 1)
		if m.NeedsRoute {
			return input.ErrUnrouted
		}
	}
	if result.Partial != nil {
		s.bury(m, m.Payload, now, result.Partial, result.Records > 0)
	}
	for note, n := range result.Notes {
		if n > 0 {
			port.count(format.Note(note).String(), uint64(n))
		}
	}

	if first == 0 {
		g.oldest = now
	}
	g.newest = now
	for i := first; i < g.batch.Len(); i++ {
		books.Records++
		books.Points += uint64(len(g.batch.Records[i].Shape.Fields))
		if event := in.stamps.settle(&g.batch, i); event != "" {
			port.count(event, 1)
		}
	}
	in.judge(first)
	return nil
}

func (s *stream) bury(m *input.Message, payload []byte, now int64, reason error, partial bool) {
	port := s.port
	if partial {
		port.count("partly_decoded", 1)
	}
	port.intake.open.letters.Add(&deadletter.Message{
		Input: port.name, Topic: m.Topic, Payload: payload, Size: len(m.Payload), Received: now, Reason: reason.Error(), Partial: partial,
		Precision: m.Precision,
	})
	if errors.Is(reason, format.ErrHeld) {
		port.intake.hold(port.name, m.Topic)
		port.count("held", 1)
		return
	}
	port.intake.log.Warn("message kept as a dead letter", "input", port.name, "topic", m.Topic, "reason", reason)
}

func (s *stream) release(now time.Duration) {
	s.pacer.acked(now, s.committing+s.uncommitted, s.uncommitted)
	s.synced, s.committing = s.synced+s.committing, 0
	s.signal()
}

func (s *stream) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) Synced(ctx context.Context, dst []uint16) ([]uint16, error) {
	for {
		ended := ctx.Err()
		before := len(dst)
		var closed bool
		if dst, closed = s.collect(dst); len(dst) > before {
			return dst, nil
		}
		if closed {
			return dst, input.ErrClosed
		}
		if ended != nil {
			return dst, ended
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
		}
	}
}

func (s *stream) collect(dst []uint16) (ids []uint16, closed bool) {
	in := s.port.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	dst = append(dst, s.ids[:s.synced]...)
	s.ids, s.synced = s.ids[:copy(s.ids, s.ids[s.synced:])], 0
	return dst, s.closed
}

func (s *stream) Close() {
	in := s.port.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	s.end()
}

func (s *stream) end() {
	if s.device != "" && !s.port.intake.closed { // A device is not offline because the agent stops.
		s.port.intake.devices.Disconnect(s.port.contact(), s.device)
	}
	s.closed, s.device = true, ""
	if s.port.sessions[s.session] == s {
		delete(s.port.sessions, s.session)
	}
	s.signal()
	s.port.intake.room.Broadcast()
}
