package accept

import (
	"context"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/edgespool/edgespool/agent/input"
)

type connKey struct{}

// Conn returns the connection that a request came over.
func Conn(r *http.Request) net.Conn { return r.Context().Value(connKey{}).(net.Conn) }

// HTTP runs server, and returns once ctx and every call of handle have ended. A call may still begin after
// ctx has ended, and must then return at once.
func HTTP(ctx context.Context, env input.Env, from net.Listener, server *http.Server, handle http.HandlerFunc) {
	// Each handler holds a read lock, so that taking the write lock waits for them all.
	var handlers sync.RWMutex
	server.ErrorLog = log.New(serverLog(env), "", 0)
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers.RLock()
		defer handlers.RUnlock()
		handle(w, r)
	})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(from) })
	<-ctx.Done()
	stopping, cancel := context.WithTimeout(context.Background(), StopTimeout)
	defer cancel()
	_ = server.Shutdown(stopping)
	_ = server.Close()
	serving.Wait()
	handlers.Lock()
	defer handlers.Unlock()
}

// serverLog takes what net/http has to say, which is mostly of failed handshakes.
type serverLog input.Env

func (l serverLog) Write(line []byte) (int, error) {
	HandshakeFailed(input.Env(l), "error", strings.TrimSpace(string(line)))
	return len(line), nil
}
