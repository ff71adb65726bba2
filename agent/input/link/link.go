// Package link is the centre's input for gateways that connect to it straight, each over one WebSocket.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/edgespool/edgespool/agent/fleet/link"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/budget"
)

const (
	// loginTime bounds a handshake, and the wait for a gateway to take a message.
	loginTime = 30 * time.Second
	// perGateway leaves room for `doctor`, and for a connection whose loss the centre has not noticed yet.
	perGateway = 3
	// maxDecoders bounds the frames that are in memory as records.
	maxDecoders = 4
)

type server struct {
	env     input.Env
	sockets net.Listener
	memory  *budget.Pool
	keys    atomic.Pointer[keys]
	// decoded lends the batches that frames are decoded into. A channel serves those who wait in their order, and each
	// gateway waits with one frame, so a backlog gets no more turns than live data.
	decoded chan *input.Decoded
	serving sync.WaitGroup

	mu sync.Mutex
	// conns has each gateway's connections, the oldest first.
	conns map[string][]*conn
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) {
	s := &server{env: env, memory: env.Pool(), conns: map[string][]*conn{}, decoded: make(chan *input.Decoded, min(runtime.GOMAXPROCS(0), maxDecoders))}
	for range cap(s.decoded) {
		s.decoded <- &input.Decoded{Forwarded: true}
	}
	err := s.renew(o)
	if err != nil {
		return nil, err
	}
	if s.sockets, err = (&accept.Limit{Env: env, MaxClients: o.MaxClients}).Listen(o.Listen); err != nil {
		return nil, err
	}
	if s.keys.Load().tls != nil {
		// This configuration has the keys of the session tickets, so they outlast a reload.
		s.sockets = tls.NewListener(s.sockets, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.keys.Load().tls, nil }})
	}
	return s, nil
}

// renew takes new options, and cuts off the gateways whose logins they revoke.
func (s *server) renew(o *Options) error {
	k, err := newKeys(o)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys.Store(k)
	s.env.Warn(foreignSiteWarning, "")
	for _, conns := range s.conns {
		for _, c := range conns {
			if !k.allows(c.login) {
				c.cut(errRevoked)
			}
		}
	}
	return nil
}

var (
	errRevoked  = errors.New("its login was revoked")
	errReplaced = errors.New("newer connections have its name")
)

// Run implements input.Input.
func (s *server) Run(ctx context.Context) {
	s.env.Listening(s.sockets.Addr())
	web := &http.Server{ReadTimeout: loginTime, WriteTimeout: 2 * loginTime, MaxHeaderBytes: 8 << 10}
	web.SetKeepAlivesEnabled(false) // A stranger shall not hold one of max_clients.
	accept.HTTP(ctx, s.env, s.sockets, web, func(w http.ResponseWriter, r *http.Request) { s.handle(ctx, w, r) })
	s.serving.Wait()
}

func (s *server) handle(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	switch upgrades := r.Header.Get("Upgrade") != ""; {
	case ctx.Err() != nil:
		http.Error(w, "the centre is stopping", http.StatusServiceUnavailable)
		return
	case !upgrades && r.URL.Path == "/healthz":
		return
	case !upgrades:
		http.Error(w, "this is edgespool's link input, which takes WebSocket connections; a proxy has to pass on the header Upgrade", http.StatusUpgradeRequired)
		return
	}
	l, err := s.keys.Load().admit(ctx, r)
	status := http.StatusUnauthorized
	if err == nil {
		err, status = checkVersion(r), http.StatusBadRequest
	} else if !errors.Is(err, errDenied) {
		status = http.StatusServiceUnavailable
	}
	if err != nil {
		name := "not listed" // What stands in its place may be a token.
		if s.keys.Load().admits(l.gateway) {
			name = l.gateway
		}
		s.env.Note("logins_refused", "refused a gateway", "gateway", name, "from", accept.Peer(accept.Conn(r)).Addr().Unmap(), "error", err)
		http.Error(w, err.Error(), status)
		return
	}

	header := w.Header()
	if header.Set(link.CentreHeader, s.env.Roster.ID()); !s.env.Roster.Knows(l.gateway) {
		header.Set(link.NewHeader, "1")
	}
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{link.Version}})
	if err != nil {
		s.env.Note("protocol_errors", "refused a gateway", "gateway", l.gateway, "error", err)
		return
	}
	c := s.newConn(ctx, l, accept.Conn(r), ws)
	// A goroutine of its own leaves the request, and the stack that a handshake grew, behind.
	s.serving.Go(func() {
		defer s.enter(c)()
		c.serve()
	})
}

func checkVersion(r *http.Request) error {
	offered := strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ",")
	for version := range strings.SplitSeq(offered, ",") {
		if strings.TrimSpace(version) == link.Version {
			return nil
		}
	}
	return fmt.Errorf("the centre speaks %s, and the gateway %.60q; upgrade the older of them", link.Version, offered)
}

// enter lists a connection until leave is called.
func (s *server) enter(c *conn) (leave func()) {
	name := c.login.gateway
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[name] = append(s.conns[name], c)
	if conns := s.conns[name]; len(conns) > perGateway {
		conns[len(conns)-1-perGateway].cut(errReplaced)
	}
	if !s.keys.Load().allows(c.login) { // A reload has come during the login.
		c.cut(errRevoked)
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.conns[name] = slices.DeleteFunc(s.conns[name], func(other *conn) bool { return other == c }); len(s.conns[name]) == 0 {
			delete(s.conns, name)
		}
	}
}
