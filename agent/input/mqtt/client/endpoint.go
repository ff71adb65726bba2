package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/coder/websocket"
)

// ErrUnreachable marks a failure to open a TCP connection.
var ErrUnreachable = errors.New("the broker is unreachable")

type transport struct {
	port           string
	tls, webSocket bool
}

func transportOf(scheme string) (transport, bool) {
	switch scheme {
	case "tcp", "mqtt":
		return transport{port: "1883"}, true
	case "ssl", "tls", "mqtts", "tcps", "mqtt+ssl":
		return transport{port: "8883", tls: true}, true
	case "ws":
		return transport{port: "80", webSocket: true}, true
	case "wss":
		return transport{port: "443", tls: true, webSocket: true}, true
	}
	return transport{}, false
}

// An endpoint is a broker's URL, taken apart.
type endpoint struct {
	transport
	url *url.URL
}

// parseEndpoint quotes nothing in its errors, since any part of a mistyped URL may be the password.
func parseEndpoint(text string) (endpoint, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "tcp://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return endpoint{}, errors.New("want a URL such as tcp://HOST:1883; a password with special characters belongs under the key password")
	}
	t, ok := transportOf(u.Scheme)
	if !ok {
		return endpoint{}, errors.New("the scheme must be tcp, mqtt, ssl, tls, mqtts, ws or wss")
	}
	t.port = cmp.Or(u.Port(), t.port)
	if port, err := strconv.ParseUint(t.port, 10, 16); err != nil || port == 0 {
		return endpoint{}, errors.New("the port must be from 1 to 65535")
	}
	if !t.webSocket && (strings.Trim(u.Path, "/") != "" || u.RawQuery != "") {
		return endpoint{}, errors.New("only a ws or wss URL has a path or a query; topics belong in the routes")
	}
	return endpoint{t, u}, nil
}

func (e endpoint) address() string {
	return net.JoinHostPort(strings.ToLower(e.url.Hostname()), e.port)
}

func (e endpoint) dial(ctx context.Context) (*net.TCPConn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", e.address())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return socket.(*net.TCPConn), nil
}

// layer puts TLS and WebSocket on a socket, as the scheme asks.
func (e endpoint) layer(ctx context.Context, stream net.Conn, config *tls.Config) (net.Conn, error) {
	if e.tls {
		secured := tls.Client(stream, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		stream = secured
	}
	if !e.webSocket {
		return stream, nil
	}
	target := url.URL{Scheme: "ws", Host: e.url.Host, Path: cmp.Or(e.url.Path, "/mqtt"), RawPath: e.url.RawPath, RawQuery: e.url.RawQuery}
	ws, _, err := websocket.Dial(ctx, target.String(), &websocket.DialOptions{ //nolint:bodyclose // Dial owns the body.
		Subprotocols: []string{"mqtt"},
		HTTPClient: &http.Client{
			Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return stream, nil }},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	})
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // The query may hold a token.
	}
	if err != nil {
		return nil, fmt.Errorf("WebSocket handshake: %w", err)
	}
	return webSocket{websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws}, nil
}

// A webSocket closes without the closing handshake, which can take seconds.
type webSocket struct {
	net.Conn
	ws *websocket.Conn
}

func (w webSocket) Close() error {
	defer w.Conn.Close() // Stops its timers.
	return w.ws.CloseNow()
}
