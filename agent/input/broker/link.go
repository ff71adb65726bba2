package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/budget"
)

const (
	// smallPacket is the most that a client may send before it has logged in, or without reserving memory.
	smallPacket = 16 << 10
	// maxPacket leaves room for a topic beside the largest payload.
	maxPacket = input.MaxPayload + 64<<10

	loginTime  = 10 * time.Second
	writeTime  = 30 * time.Second
	lingerTime = 2 * time.Second
	// largePacketTime keeps a slow sender from holding the shared memory for ever.
	largePacketTime = 2 * time.Minute
)

var errTooLarge = errors.New("packet too large")

// A link is the net.Conn that mochi sees. It keeps a large packet back until it is whole, because mochi
// allocates whatever a header claims, and it owns the deadlines.
type link struct {
	net.Conn
	socket *accept.Socket
	// alive ends when the link is closed.
	alive  context.Context
	cancel context.CancelFunc
	memory *budget.Claim
	// stalled says that it was closed to free that memory.
	stalled atomic.Bool

	// These belong to the reading goroutine.
	framer     framer
	loginBy    time.Time // Zero once logged in.
	maxSilence time.Duration
	// large is what mochi has yet to read of a large packet, from the last byte of its header.
	large    net.Buffers
	lastByte byte
	// woken says that the connection has been read since its last message was taken.
	woken bool

	writing sync.Mutex
}

func newLink(socket *accept.Socket, stream net.Conn, pool *budget.Pool) *link {
	l := &link{Conn: stream, socket: socket, loginBy: time.Now().Add(loginTime)}
	l.alive, l.cancel = context.WithCancel(context.Background())
	l.memory = pool.NewClaim(func() {
		l.stalled.Store(true)
		_ = l.Close()
	})
	return l
}

// Read is called when every whole packet so far has been dealt with.
func (l *link) Read(b []byte) (int, error) {
	if len(l.large) > 0 {
		if err := l.gather(); err != nil {
			return 0, err
		}
		n, _ := l.large.Read(b) // Its end is not that of the stream.
		return n, nil
	}
	l.large = nil
	l.memory.Release()
	n, err := l.receive(b[:min(len(b), smallPacket)], l.loginBy) // So only the last packet of a read can be large.
	size := l.framer.scan(b[:n])
	switch {
	case size <= smallPacket:
		return n, err
	case size > maxPacket || !l.loginBy.IsZero():
		return 0, fmt.Errorf("%w: %d bytes", errTooLarge, size)
	}
	// The packets before it need not wait for it.
	before := n - (size - l.framer.left) - 1
	if l.large = (net.Buffers{bytes.Clone(b[before:n])}); before == 0 {
		return l.Read(b)
	}
	return before, nil
}

// gather reads the rest of a large packet, and takes memory only as it arrives.
func (l *link) gather() error {
	if l.framer.left == 0 {
		return nil
	}
	defer l.memory.Complete()
	for finishBy := time.Now().Add(largePacketTime); l.framer.left > 0; {
		size := min(l.framer.left, smallPacket)
		if len(l.large) > 1 {
			if err := l.memory.Grow(l.alive, size, time.Until(finishBy)); err != nil {
				return err
			}
		}
		part := make([]byte, size)
		for rest := part; len(rest) > 0; {
			n, err := l.receive(rest, finishBy)
			l.memory.Received(n)
			if rest = rest[n:]; err != nil && len(rest) > 0 {
				return err
			}
		}
		l.large, l.framer.left = append(l.large, part), l.framer.left-size
	}
	return nil
}

// receive waits until the deadline, if there is one, and no longer than the client's keep-alive allows.
func (l *link) receive(b []byte, deadline time.Time) (int, error) {
	if l.maxSilence > 0 {
		if silent := time.Now().Add(l.maxSilence); deadline.IsZero() || silent.Before(deadline) {
			deadline = silent
		}
	}
	_ = l.SetReadDeadline(deadline)
	n, err := l.Conn.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err // The WebSocket library returns the bytes of a broken frame still masked.
	}
	if n > 0 {
		l.lastByte, l.woken = b[n-1], true
	}
	return n, err
}

// SetDeadline ignores mochi, which calls it for every packet.
func (l *link) SetDeadline(time.Time) error { return nil }

func (l *link) Write(b []byte) (int, error) {
	return len(b), l.writeAll(b)
}

// writeAll writes the parts with nothing between them. A failure closes the link.
func (l *link) writeAll(parts ...[]byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.SetWriteDeadline(time.Now().Add(writeTime))
	// Over WebSocket, a deadline that passes just as the next write begins would fail that write.
	defer func() { _ = l.SetWriteDeadline(time.Time{}) }()
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if _, err := l.Conn.Write(part); err != nil {
			_ = l.Close()
			return err
		}
	}
	return nil
}

// closeAfter sends a last packet, and gives the peer a moment to read it: closing with its packets unread would reset
// the connection.
func (l *link) closeAfter(packet []byte) {
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.Conn.SetDeadline(time.Now().Add(lingerTime))
	if _, err := l.Conn.Write(packet); err == nil {
		_, _ = io.Copy(io.Discard, l.Conn)
	}
	_ = l.Close()
}

// Close never waits for the peer.
func (l *link) Close() error {
	l.cancel()
	return l.socket.Close()
}

// A framer follows the packet boundaries in a stream.
type framer struct {
	// headerBytes have been seen of the current fixed header, which so far gives length.
	headerBytes, length int
	// left is how much of the current body is still to come.
	left int
}

// scan takes the next bytes and returns the largest body length that they announce.
func (f *framer) scan(b []byte) (largest int) {
	for len(b) > 0 {
		if f.left > 0 {
			n := min(f.left, len(b))
			f.left, b = f.left-n, b[n:]
			continue
		}
		next := b[0]
		b = b[1:]
		if f.headerBytes++; f.headerBytes == 1 {
			continue
		}
		if f.headerBytes > 5 {
			return maxPacket + 1
		}
		f.length |= int(next&0x7f) << (7 * (f.headerBytes - 2))
		if next < 0x80 {
			largest = max(largest, f.length)
			*f = framer{left: f.length}
		}
	}
	return largest
}
