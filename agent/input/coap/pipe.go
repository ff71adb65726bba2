package coap

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/pion/transport/v5/deadline"
)

// A pipe is one DTLS session's share of the socket, as a net.PacketConn.
type pipe struct {
	server  *server
	address netip.AddrPort
	began   time.Time
	// heard is guarded by the lock of the sessions.
	heard    time.Time
	deadline *deadline.Deadline
	inbox    chan []byte
	ended    chan struct{}
	// end makes reads fail, and leaves writes to the last answers.
	end func()

	mu     sync.Mutex
	closed bool
}

func newPipe(s *server, address netip.AddrPort) *pipe {
	p := &pipe{server: s, address: address, began: time.Now(), deadline: deadline.New(), inbox: make(chan []byte, 32), ended: make(chan struct{})}
	p.end = sync.OnceFunc(func() { close(p.ended) })
	return p
}

func (p *pipe) deliver(datagram []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard = time.Now()
	switch {
	case p.closed:
	case len(p.inbox) < cap(p.inbox) && p.server.hold(datagram):
		p.inbox <- bytes.Clone(datagram)
	default:
		p.server.dropped(p.address)
	}
}

func (p *pipe) ReadFrom(buffer []byte) (int, net.Addr, error) {
	select {
	case datagram := <-p.inbox:
		p.server.release(datagram)
		return copy(buffer, datagram), net.UDPAddrFromAddrPort(p.address), nil
	case <-p.deadline.Done():
		return 0, nil, os.ErrDeadlineExceeded
	case <-p.ended:
		return 0, nil, net.ErrClosed
	}
}

func (p *pipe) WriteTo(datagram []byte, _ net.Addr) (int, error) {
	return p.server.socket.WriteToUDPAddrPort(datagram, p.address)
}

func (p *pipe) Close() error {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for {
		select {
		case datagram := <-p.inbox:
			p.server.release(datagram)
		default:
			return nil
		}
	}
}

func (p *pipe) LocalAddr() net.Addr              { return p.server.socket.LocalAddr() }
func (p *pipe) SetDeadline(t time.Time) error    { return p.SetReadDeadline(t) }
func (p *pipe) SetWriteDeadline(time.Time) error { return nil }

func (p *pipe) SetReadDeadline(t time.Time) error {
	p.deadline.Set(t)
	return nil
}
