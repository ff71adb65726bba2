package listener

import (
	"context"
	"net"
	"time"

	"github.com/edgespool/edgespool/agent/input/accept"
)

// ListenTCP binds the address. Accept fails only once the result is closed.
func (l *Listener) ListenTCP() (net.Listener, error) {
	bound, err := (&accept.Limit{Env: l.Env, MaxClients: l.Options.MaxClients}).Listen(l.Options.Listen)
	if err != nil {
		return nil, err
	}
	return l.Gate.Secure(bound), nil
}

// Attend makes reads of conn fail when ctx ends, and writes after Farewell. It returns what closes conn.
func Attend(ctx context.Context, conn net.Conn) (hangUp func()) {
	socket := accept.SocketOf(conn)
	stop := context.AfterFunc(ctx, func() {
		_ = socket.SetReadDeadline(time.Now())
		time.AfterFunc(accept.Farewell, func() { _ = socket.Close() })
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
