package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/edgespool/edgespool/agent/input/access"
)

// A listener turns away connections beyond max_clients.
type listener struct {
	*net.TCPListener
	broker *broker
}

// A socket is a connection that counts towards max_clients until it is closed.
type socket struct {
	*net.TCPConn
	release func()
}

func (s *socket) Close() error {
	s.release()
	return s.TCPConn.Close()
}

func (b *broker) listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; if another broker runs there, use an mqtt input or another port", err)
	}
	return b.gate.Secure(listener{l.(*net.TCPListener), b}), nil
}

// Accept fails only when the listener is closed.
func (l listener) Accept() (net.Conn, error) {
	b := l.broker
	for {
		c, err := l.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil: // Out of file handles, most likely.
			b.events.note("accepts_failed", "cannot accept a connection", "cause", err)
			time.Sleep(100 * time.Millisecond)
		case int(b.sockets.Add(1)) > b.options.MaxClients:
			b.sockets.Add(-1)
			b.events.note("connections_refused", "max_clients are connected, so a client was turned away", "from", c.RemoteAddr().String())
			_ = c.Close()
		default:
			return &socket{c, sync.OnceFunc(func() { b.sockets.Add(-1) })}, nil
		}
	}
}

func socketOf(accepted net.Conn) *socket {
	if secured, ok := accepted.(*tls.Conn); ok {
		accepted = secured.NetConn()
	}
	return accepted.(*socket)
}

// accept returns once ctx and every connection have ended.
func (b *broker) accept(ctx context.Context) {
	context.AfterFunc(ctx, func() { _ = b.plain.Close() })
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		stream, err := b.plain.Accept()
		if err != nil {
			return
		}
		clients.Go(func() { b.serve(ctx, socketOf(stream), stream) })
	}
}

type socketKey struct{}

// acceptWebSockets is accept for the WebSocket listener. It takes any path.
func (b *broker) acceptWebSockets(ctx context.Context) {
	// Each handler holds a read lock, so that taking the write lock waits for them all.
	var clients sync.RWMutex
	server := &http.Server{
		ReadHeaderTimeout: loginTime,
		MaxHeaderBytes:    smallPacket,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, socketKey{}, socketOf(c))
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			clients.RLock()
			defer clients.RUnlock()
			if ctx.Err() == nil {
				b.upgrade(ctx, w, r)
			}
		}),
	}
	server.SetKeepAlivesEnabled(false)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_ = server.Serve(b.web)
	clients.Lock()
	defer clients.Unlock()
}

func (b *broker) upgrade(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	// Any web page that is open on this machine can reach a loopback port.
	if origin := r.Header.Get("Origin"); origin != "" && !b.gate.Keys().Explicit() {
		if page, err := url.Parse(origin); err != nil || !access.IsLoopback(page.Hostname()) {
			http.Error(w, "pages from other hosts need users or allow_anonymous", http.StatusForbidden)
			return
		}
	}
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt", "mqttv3.1"}, InsecureSkipVerify: true})
	if err != nil {
		return
	}
	stream := websocket.NetConn(context.Background(), ws, websocket.MessageBinary)
	b.serve(ctx, r.Context().Value(socketKey{}).(*socket), stream)
}
