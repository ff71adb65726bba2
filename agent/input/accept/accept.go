// Package accept takes the TCP connections of every input that listens.
package accept

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/input"
)

// StopTimeout is how long the last answers may take when the agent stops.
const StopTimeout = 500 * time.Millisecond

// A Limit turns away connections beyond max_clients, at all of an input's addresses together.
type Limit struct {
	Env        input.Env
	MaxClients int
	open       atomic.Int32
}

// Listen binds an address. Accept fails only once the result is closed.
func (l *Limit) Listen(address string) (net.Listener, error) {
	// Probing a silent peer every 15 s, as Go would, costs a metered link more than the readings do.
	config := net.ListenConfig{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Minute, Interval: 30 * time.Second}}
	bound, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	return limited{bound.(*net.TCPListener), l}, nil
}

type limited struct {
	*net.TCPListener
	*Limit
}

func (l limited) Accept() (net.Conn, error) {
	for {
		c, err := l.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil: // Out of file handles, most likely.
			l.Env.Note("accepts_failed", "cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		case int(l.open.Add(1)) > l.MaxClients:
			l.open.Add(-1)
			TurnedAway(l.Env, Peer(c))
			_ = c.Close()
		default:
			return &Socket{c, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
	}
}

// TurnedAway notes a client beyond max_clients.
func TurnedAway(env input.Env, from netip.AddrPort) {
	env.Note("connections_refused", "max_clients are connected, so a client was turned away", "from", from.Addr().Unmap())
}

// A Socket counts towards max_clients until it is closed. Unlike a layer of TLS on it, it closes without
// waiting for the peer.
type Socket struct {
	*net.TCPConn
	release func()
}

// Close implements net.Conn.
func (s *Socket) Close() error {
	s.release()
	return s.TCPConn.Close()
}

// SocketOf returns what lies beneath an accepted connection.
func SocketOf(accepted net.Conn) *Socket {
	if secured, ok := accepted.(*tls.Conn); ok {
		accepted = secured.NetConn()
	}
	return accepted.(*Socket)
}

// Peer returns the far end of a TCP connection.
func Peer(c net.Conn) netip.AddrPort {
	address, _ := c.RemoteAddr().(*net.TCPAddr)
	return address.AddrPort()
}

// Each serves every connection on a goroutine of its own, and returns once ctx and they all have ended.
func Each(ctx context.Context, from net.Listener, serve func(net.Conn)) {
	context.AfterFunc(ctx, func() { _ = from.Close() })
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		conn, err := from.Accept()
		if err != nil {
			return
		}
		clients.Go(func() { serve(conn) })
	}
}

// Handshake completes TLS, if conn has it, and notes a failure.
func Handshake(ctx context.Context, env input.Env, conn net.Conn, timeout time.Duration) (ok bool) {
	secured, ok := conn.(*tls.Conn)
	if !ok {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := secured.HandshakeContext(ctx)
	if err != nil {
		HandshakeFailed(env, "from", Peer(conn).Addr().Unmap(), "error", err)
	}
	return err == nil
}

// HandshakeFailed notes a failure of TLS or DTLS.
func HandshakeFailed(env input.Env, details ...any) {
	env.Note("handshakes_failed", "a connection failed", details...)
}
