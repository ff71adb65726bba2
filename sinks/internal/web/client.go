// Package web is the HTTP plumbing that sinks share: the agent's dialer, proxies, deadlines, and errors
// that hold no secret.
package web

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

const (
	// MaxInFlight is how many connections a Client keeps.
	MaxInFlight = 8
	// LargestReply is how much of a body is read. It holds InfluxDB 3's list of some five thousand refused lines.
	LargestReply = 1 << 20
)

// A Client talks to one host. It is the http.RoundTripper of its own HTTP, so that requests which a
// library builds get the same headers, and their replies the same reading, as ours.
type Client struct {
	Host    string
	Timeout time.Duration
	// Header goes with every request. An Authorization that a library sets is removed.
	Header http.Header
	// Secrets are blanked in every error.
	Secrets []string
	// HTTP works only within Exchange.
	HTTP *http.Client

	transport *http.Transport
	// clock is nil until the server has given a date.
	clock atomic.Pointer[clock]
}

// ParseURL reads the key url of a web server, beside its key tls.
func ParseURL(text, example string, certificates option.TLS) (*url.URL, error) {
	u, err := option.ParseURL(text, example, "http", "https")
	if err == nil && u.Scheme == "http" && certificates != (option.TLS{}) {
		return nil, option.UnusedTLS("https://")
	}
	return u, err
}

// NewClient makes a client that connects through the agent, and the proxy that the environment names.
func NewClient(host string, certificates option.TLS, timeout time.Duration, env sink.Env) (*Client, error) {
	tlsConfig, err := certificates.Client()
	if err != nil {
		return nil, err
	}
	tlsConfig.ClientSessionCache = tls.NewLRUClientSessionCache(2)
	c := &Client{Host: host, Timeout: timeout, Header: http.Header{"User-Agent": {"edgespool"}}}
	c.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		// A dial outlives the request that began it, so it needs a limit of its own.
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return env.Dial(ctx, network, address)
		},
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    timeout,
		MaxIdleConnsPerHost:    MaxInFlight,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
	}
	// After a redirect a POST becomes a GET, and a login page would pass for success.
	c.HTTP = &http.Client{Transport: c, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c, nil
}

// Do makes one request, and returns its reply whatever the status.
func (c *Client) Do(ctx context.Context, timeout time.Duration, method string, u *url.URL, header http.Header, body []byte) (*Reply, error) {
	return c.Exchange(ctx, timeout, header, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
		if err != nil {
			return err
		}
		resp, err := c.HTTP.Do(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
}

// Reach requests a harmless URL and takes any reply as a sign of life, since a proxy may refuse everything but writes
// to target.
func (c *Client) Reach(ctx context.Context, method string, harmless, target *url.URL) (*Reply, error) {
	// The failure that led to this reconnect may have broken the idle connections too.
	c.CloseIdleConnections()
	reply, err := c.Do(ctx, c.Timeout, method, harmless, nil, nil)
	if IsBroken(err) && ctx.Err() == nil {
		// Some proxies hang up on a path that they do not allow.
		return c.Do(ctx, c.Timeout, http.MethodOptions, target, nil, nil)
	}
	return reply, err
}

// A call travels in a request's context, between Exchange and RoundTrip.
type call struct {
	header    http.Header
	connected atomic.Bool
	reply     *Reply
	err       error
}

type callKey struct{}

type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

// IsBroken reports whether err ended a request that had a connection.
func IsBroken(err error) bool { return errors.As(err, new(brokenError)) }

// ErrTimeout marks a request that ran out of time.
var ErrTimeout = errors.New("timed out")

// Exchange is Do for a function that makes its one request through HTTP.
func (c *Client) Exchange(ctx context.Context, timeout time.Duration, header http.Header, request func(context.Context) error) (*Reply, error) {
	call := &call{header: header}
	ctx, cancel := context.WithTimeoutCause(context.WithValue(ctx, callKey{}, call), timeout, ErrTimeout)
	defer cancel()
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { call.connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { call.connected.Store(true) },
	}))
	if call.reply != nil {
		return call.reply, nil
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // The URL may hold a token.
	}
	if err = cmp.Or(call.err, err); errors.Is(context.Cause(ctx), ErrTimeout) {
		err = fmt.Errorf("%w after %v", ErrTimeout, timeout)
	} else if text := fmt.Sprint(err); c.Redact(text) != text {
		// What is no HTTP server may echo the request, which net/http then quotes.
		err = errors.New(c.Redact(text))
	}
	if call.connected.Load() {
		return nil, brokenError{fmt.Errorf("no answer from %s: %w", c.Host, err)}
	}
	return nil, cmp.Or(option.Unreachable(c.Host, err), fmt.Errorf("cannot reach %s: %w", c.Host, err))
}

// RoundTrip implements http.RoundTripper.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	call := req.Context().Value(callKey{}).(*call)
	req = req.Clone(req.Context())
	req.Header.Del("Authorization")
	maps.Copy(req.Header, call.header)
	maps.Copy(req.Header, c.Header)
	if own := call.header["Authorization"]; own != nil {
		req.Header["Authorization"] = own
	}
	// This nil header is not sent, but it lets net/http retry a request on a connection that was closed while idle.
	req.Header["Idempotency-Key"] = nil

	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		call.err = err
		return nil, err
	}
	ReportServer(req.Context(), resp)
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		c.clock.Store(&clock{date, time.Now()})
	}
	// The status stands even if the text is cut short.
	text, _ := io.ReadAll(io.LimitReader(resp.Body, LargestReply))
	_ = resp.Body.Close()
	call.reply, resp.Body = &Reply{Status: resp.StatusCode, Header: resp.Header, Body: text}, http.NoBody
	return resp, nil
}

// A clock is the date of a reply, and when that came.
type clock struct{ shown, received time.Time }

// Now returns the server's present time, since a gateway's own clock may be years off or make steps.
func (c *Client) Now() time.Time {
	if last := c.clock.Load(); last != nil {
		return last.shown.Add(time.Since(last.received))
	}
	return time.Now()
}

// ReportServer notes the server's certificate and clock, if ctx has an option.Peer.
func ReportServer(ctx context.Context, resp *http.Response) {
	peer := option.PeerOf(ctx)
	if peer == nil {
		return
	}
	if resp.TLS != nil {
		peer.SawTLS(*resp.TLS)
	}
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		peer.SawClock(date)
	}
}

// CloseIdleConnections is what http.Client looks for in its transport.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }
