// Package rabbit is what the amqp input and the amqp sink share: the keys that name a broker, connections
// that a context can end, confirmed publishing, and the topology.
package rabbit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/config/option"
)

const (
	// heartbeat is rare enough for a metered link. A dead link is noticed after one and a half intervals.
	heartbeat = 60 * time.Second
	// Timeout bounds a connection's set-up, and each exchange that carries next to no data.
	Timeout = 30 * time.Second
	// closeTimeout is how long a broker gets to confirm the end of a connection.
	closeTimeout = 300 * time.Millisecond
)

// Options are the keys that name a broker.
type Options struct {
	URL      option.Secret `yaml:"url" required:"true" help:"amqp://HOST:5672/VHOST, or amqps:// for TLS."`
	Username string        `yaml:"username" help:"Login, in place of the URL's."`
	Password option.Secret `yaml:"password" help:"Password, in place of the URL's."`
	TLS      option.TLS    `yaml:"tls" help:"Certificates, for amqps."`
	Prefix   string        `yaml:"prefix" help:"Text before the name of every exchange and queue, so that fleets can share a virtual host."`
}

// Validate names what is wrong with the keys.
func (o *Options) Validate() error {
	_, _, err := o.parse()
	if len(o.Prefix) > 64 || strings.ContainsAny(o.Prefix, "*# ") {
		err = errors.Join(err, option.Faultf("prefix", "has up to 64 bytes, without *, # or spaces"))
	}
	return err
}

func (o *Options) parse() (uri amqp.URI, secure *tls.Config, err error) {
	// The library's errors quote the URL, and so its password.
	if uri, err = amqp.ParseURI(string(o.URL)); err != nil || strings.ContainsAny(string(o.URL), "?#") || strings.Contains(uri.Vhost, "@") {
		return uri, nil, option.Faultf("url", "write amqp://HOST:PORT/VHOST or amqps://..., without parameters; a password with special characters goes under password")
	}
	uri.Username, uri.Password = cmp.Or(o.Username, uri.Username), cmp.Or(string(o.Password), uri.Password)
	switch {
	case uri.Scheme == "amqps":
		secure, err = o.TLS.Client()
	case o.TLS != option.TLS{}:
		err = option.UnusedTLS("amqps://")
	}
	return uri, secure, err
}

// A Dialer makes sockets, as sink.Env.Dial does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// A Conn is one connection. The library's calls take no context, so a context ends them by cutting the socket.
type Conn struct {
	*amqp.Connection
	prefix string
	// alive ends with the cause of the connection's end.
	alive context.Context
	cut   context.CancelCauseFunc
}

// Dial connects and logs in, under a name that the broker shows. The connection outlives ctx.
func (o *Options) Dial(ctx context.Context, dial Dialer, name string) (*Conn, error) {
	uri, secure, err := o.parse()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	socket, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, cmp.Or(option.Unreachable(address, err), err)
	}
	c := &Conn{prefix: o.Prefix}
	c.alive, c.cut = context.WithCancelCause(context.Background())
	context.AfterFunc(c.alive, func() { _ = socket.Close() })
	defer c.Within(ctx)()

	stream := socket
	if secure != nil {
		stream, err = option.Handshake(ctx, socket, secure, uri.Host)
	}
	if err == nil {
		c.Connection, err = amqp.Open(&wire{Conn: stream, socket: socket}, amqp.Config{
			SASL: []amqp.Authentication{uri.PlainAuth()}, Vhost: uri.Vhost, Heartbeat: heartbeat, FrameSize: 128 << 10, Locale: "en_US",
			Properties: amqp.Table{"product": "edgespool", "connection_name": name},
		})
		switch {
		case errors.Is(err, amqp.ErrCredentials) || errors.Is(err, amqp.ErrVhost):
			// The library says this of any connection that ends at that step.
			err = fmt.Errorf("%w, or else the link broke during the login", err)
		case err != nil && secure != nil:
			// In TLS 1.3 a server refuses a client's certificate only after the handshake, and the library may lose its words.
			err = fmt.Errorf("%w; the broker may demand a client certificate that it trusts, under tls.cert and tls.key", err)
		}
	}
	if err != nil {
		c.cut(err)
		return nil, fmt.Errorf("connect to %s: %w", address, context.Cause(c.alive))
	}
	go c.watch(c.NotifyClose(make(chan *amqp.Error, 1)), c.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c, nil
}

// A wire reports a failed write as a failed read, so that the library's reader is the one to end the connection. After
// a failed write another goroutine would, and the reader panics if it is handing over a notice of an alarm just then.
type wire struct {
	net.Conn
	// socket is beneath any TLS, so that closing never waits.
	socket  net.Conn
	failure atomic.Pointer[error]
}

func (w *wire) Write(p []byte) (int, error) {
	if _, err := w.Conn.Write(p); err != nil {
		w.failure.CompareAndSwap(nil, new(err))
		_ = w.socket.Close()
	}
	return len(p), nil
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if failure := w.failure.Load(); err != nil && failure != nil {
		err = *failure
	}
	return n, err
}

// watch turns a broker's alarm into an error, as it would otherwise stall a publisher without a word.
func (c *Conn) watch(closed <-chan *amqp.Error, blocked <-chan amqp.Blocking) {
	for {
		select {
		case err := <-closed:
			c.cut(fmt.Errorf("the connection has ended: %w", cmp.Or(err, amqp.ErrClosed)))
			return
		case alarm := <-blocked:
			if alarm.Active {
				c.cut(fmt.Errorf("the broker takes no messages at present: %s", alarm.Reason))
			}
		}
	}
}

// Within cuts the connection if ctx ends before release is called.
func (c *Conn) Within(ctx context.Context) (release func() bool) {
	return context.AfterFunc(ctx, func() { c.cut(context.Cause(ctx)) })
}

// Ended is closed once the connection is.
func (c *Conn) Ended() <-chan struct{} { return c.alive.Done() }

// Explain returns why the connection has ended, or else err.
func (c *Conn) Explain(err error) error { return cmp.Or(context.Cause(c.alive), err) }

// Close ends the connection in order, without waiting long for an answer.
func (c *Conn) Close() {
	defer time.AfterFunc(closeTimeout, func() { c.cut(amqp.ErrClosed) }).Stop()
	_ = c.Connection.Close() // The broker treats a cut in the same way.
	c.cut(amqp.ErrClosed)
}

// Name gives an exchange or a queue its prefix.
func (c *Conn) Name(name string) string { return c.prefix + name }

// withChannel lends use a channel of its own, as any refusal closes one.
func (c *Conn) withChannel(use func(*amqp.Channel) error) error {
	ch, err := c.Channel()
	if err != nil {
		return c.Explain(err)
	}
	defer func() { _ = ch.Close() }()
	return use(ch)
}
