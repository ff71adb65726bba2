package link

import (
	"context"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/edgespool/edgespool/test/servers"
)

const packet, packetHeaders = 1400, 52

// A Thin link has one bandwidth each way for all its connections, as a modem has; toxiproxy gives each its own.
// It starts out cut.
type Thin struct {
	Addr string

	upstream string
	delay    time.Duration
	up, down *rate.Limiter

	mu    sync.Mutex
	sound context.Context
	cut   context.CancelFunc
}

// NewThin returns a link with this delay and bandwidth each way.
func NewThin(t servers.TB, upstream string, delay time.Duration, bytesPerSecond int) *Thin {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("listen: %v", err)
	}
	limiter := func() *rate.Limiter { return rate.NewLimiter(rate.Limit(bytesPerSecond), packet+packetHeaders) }
	l := &Thin{Addr: listener.Addr().String(), upstream: upstream, delay: delay, up: limiter(), down: limiter()}
	l.Restore()
	l.Cut()
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.mu.Lock()
			go l.serve(l.sound, client)
			l.mu.Unlock()
		}
	}()
	return l
}

// Cut breaks every connection, losing what is under way, and those that come later.
func (l *Thin) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
}

// Restore ends a cut.
func (l *Thin) Restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sound, l.cut = context.WithCancel(context.Background())
}

func (l *Thin) serve(sound context.Context, client net.Conn) {
	ctx, end := context.WithCancel(sound)
	defer end()
	defer client.Close()
	select {
	case <-time.After(2 * l.delay): // TCP's handshake.
	case <-ctx.Done():
		return
	}
	server, err := net.Dial("tcp", l.upstream)
	if err != nil {
		return
	}
	defer server.Close()
	go l.carry(ctx, end, client, server, l.up)
	go l.carry(ctx, end, server, client, l.down)
	<-ctx.Done()
}

func (l *Thin) carry(ctx context.Context, end func(), from, to net.Conn, bandwidth *rate.Limiter) {
	type sent struct {
		data    []byte
		arrives time.Time
	}
	underWay := make(chan sent, 1024)
	defer close(underWay)
	go func() {
		defer end()
		for p := range underWay {
			time.Sleep(time.Until(p.arrives))
			_, _ = to.Write(p.data) // The other direction sees the same failure.
		}
	}()
	for {
		data := make([]byte, packet)
		n, err := from.Read(data)
		if err != nil || bandwidth.WaitN(ctx, n+packetHeaders) != nil {
			return
		}
		underWay <- sent{data[:n], time.Now().Add(l.delay)}
	}
}
