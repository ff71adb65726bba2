package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// sockets turns away connections beyond max_clients.
type sockets struct {
	*net.TCPListener
	l    *Listener
	open atomic.Int32
}

// A socket counts towards max_clients until it is closed.
type socket struct {
	*net.TCPConn
	release func()
}

func (s *socket) Close() error {
	s.release()
	return s.TCPConn.Close()
}

// ListenTCP binds the address. Accept fails only once the result is closed.
func (l *Listener) ListenTCP() (net.Listener, error) {
	// Probing a silent peer every 15 s, as Go would, costs a metered link more than the readings do.
	config := net.ListenConfig{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Minute, Interval: 30 * time.Second}}
	bound, err := config.Listen(context.Background(), "tcp", l.Options.Listen)
	if err != nil {
		return nil, err
	}
	return l.Gate.Secure(&sockets{TCPListener: bound.(*net.TCPListener), l: l}), nil
}

func (s *sockets) Accept() (net.Conn, error) {
	for {
		c, err := s.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil: // Out of file handles, most likely.
			s.l.Note("accepts_failed", "cannot accept a connection", "cause", err)
			time.Sleep(100 * time.Millisecond)
		case int(s.open.Add(1)) > s.l.Options.MaxClients:
			s.open.Add(-1)
			s.l.TurnedAway(Peer(c))
			_ = c.Close()
		default:
			return &socket{c, sync.OnceFunc(func() { s.open.Add(-1) })}, nil
		}
	}
}

// TurnedAway notes a client beyond max_clients.
func (l *Listener) TurnedAway(from netip.AddrPort) {
	l.Note("connections_refused", "max_clients are connected, so a client was turned away", "from", from.Addr().Unmap())
}

// Peer returns the far end of a TCP connection.
func Peer(c net.Conn) netip.AddrPort {
	address, _ := c.RemoteAddr().(*net.TCPAddr)
	return address.AddrPort()
}

// Attend makes reads of conn fail when ctx ends, and writes after Farewell. It returns what closes conn.
func Attend(ctx context.Context, conn net.Conn) (hangUp func()) {
	// Closing the TLS layer could wait for the peer.
	socket := conn
	if secured, ok := conn.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	stop := context.AfterFunc(ctx, func() {
		_ = socket.SetReadDeadline(time.Now())
		time.AfterFunc(Farewell, func() { _ = socket.Close() })
	})
	return func() {
		stop()
		_ = socket.Close()
	}
}

// Expect gives the next reads of an attended connection so much time.
func Expect(ctx context.Context, conn net.Conn, patience time.Duration) {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	if ctx.Err() != nil {
		_ = conn.SetReadDeadline(time.Now())
	}
}
