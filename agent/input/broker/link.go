package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
)

const (
	// smallPacket is the most that a client may send before it has logged in, or without reserving memory.
	smallPacket = 16 << 10
	// maxPacket leaves room for a topic beside the largest payload.
	maxPacket = input.MaxPayload + 64<<10

	loginTime = 10 * time.Second
	writeTime = 30 * time.Second
	// largePacketTime keeps a slow sender from holding the shared memory for ever.
	largePacketTime = 2 * time.Minute
)

var errTooLarge = errors.New("packet too large")

// A link is the net.Conn that mochi sees. It watches the packet lengths go by, because mochi allocates
// whatever they claim, and it owns the deadlines.
type link struct {
	net.Conn
	socket *accept.Socket
	// alive ends when the link is closed.
	alive  context.Context
	cancel context.CancelFunc
	memory *semaphore.Weighted

	// These belong to the reading goroutine.
	framer   framer
	loginBy  time.Time // Zero once logged in.
	patience time.Duration
	reserved int
	finishBy time.Time // Of the packet that the memory is reserved for.
	lastByte byte

	writing sync.Mutex
}

func newLink(socket *accept.Socket, stream net.Conn, memory *semaphore.Weighted) *link {
	l := &link{Conn: stream, socket: socket, memory: memory, loginBy: time.Now().Add(loginTime)}
	l.alive, l.cancel = context.WithCancel(context.Background())
	return l
}

// Read is called when every whole packet so far has been dealt with.
func (l *link) Read(b []byte) (int, error) {
	if l.framer.left == 0 {
		l.release()
	}
	deadline := l.loginBy
	if l.patience > 0 {
		deadline = time.Now().Add(l.patience)
	}
	if l.reserved > 0 {
		// Stopping at the packet's end means that a link never waits for memory while it holds some.
		b = b[:min(len(b), l.framer.left)]
		if deadline.IsZero() || l.finishBy.Before(deadline) {
			deadline = l.finishBy
		}
	} else {
		b = b[:min(len(b), smallPacket)] // So only the last packet of a read can be large.
	}
	_ = l.SetReadDeadline(deadline)
	n, err := l.Conn.Read(b)
	if n == 0 {
		return 0, err
	}
	l.lastByte = b[n-1]
	if size := l.framer.scan(b[:n]); size > smallPacket {
		if err := l.reserve(size); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (l *link) reserve(size int) error {
	if size > maxPacket || !l.loginBy.IsZero() {
		return fmt.Errorf("%w: %d bytes", errTooLarge, size)
	}
	if err := l.memory.Acquire(l.alive, int64(size)); err != nil {
		return err
	}
	l.reserved, l.finishBy = size, time.Now().Add(largePacketTime)
	return nil
}

func (l *link) release() {
	if l.reserved > 0 {
		l.memory.Release(int64(l.reserved))
		l.reserved = 0
	}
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
