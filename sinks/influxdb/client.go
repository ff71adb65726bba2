package influxdb

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/InfluxCommunity/influxdb3-go/v2/influxdb3"

	"github.com/edgespool/edgespool/agent/sink"
)

// A client makes the requests of every version. It is its own http.RoundTripper, so that requests which
// influxdb3-go builds get the same credentials, and their replies the same reading, as ours.
type client struct {
	base, writeURL *url.URL
	database       string
	authorization  string
	secrets        []string
	timeout        time.Duration

	transport *http.Transport
	http      *http.Client
	v3        *influxdb3.Client
}

func newClient(o *Options, env sink.Env) (*client, error) {
	base, err := o.baseURL()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := o.TLS.Client()
	if err != nil {
		return nil, err
	}
	tlsConfig.ClientSessionCache = tls.NewLRUClientSessionCache(2)
	c := &client{base: base, database: o.database(), timeout: time.Duration(o.Timeout)}
	c.authorize(o)
	c.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		// A dial outlives the request that began it, so it needs a limit of its own.
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, c.timeout)
			defer cancel()
			return env.Dial(ctx, network, address)
		},
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    c.timeout,
		MaxIdleConnsPerHost:    maxInFlight,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
	}
	// After a redirect a POST becomes a GET, and a login page would pass for success.
	c.http = &http.Client{Transport: c, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

	switch o.Version {
	case 1:
		query := url.Values{"db": {c.database}, "precision": {"n"}}
		if o.RetentionPolicy != "" {
			query.Set("rp", o.RetentionPolicy)
		}
		c.writeURL = c.url("write", query)
	case 2:
		c.writeURL = c.url("api/v2/write", url.Values{"org": {o.Org}, "bucket": {c.database}, "precision": {"ns"}})
	default:
		c.writeURL = c.url("api/v3/write_lp", nil)
		c.v3, err = influxdb3.New(influxdb3.ClientConfig{
			Host: base.String(), Database: c.database, Organization: o.Org, HTTPClient: c.http,
			Token: "set by RoundTrip", // The library demands one even for a server without accounts.
			// Its own gzip stays off, as that makes a compressor for each request.
			WriteOptions: &influxdb3.WriteOptions{Precision: influxdb3.Nanosecond},
		})
	}
	return c, err
}

func (c *client) authorize(o *Options) {
	switch token := o.token(); {
	case token != "" && o.Version == 3:
		c.authorization, c.secrets = "Bearer "+token, []string{token}
	case token != "":
		c.authorization, c.secrets = "Token "+token, []string{token}
	case o.Username != "":
		basic := base64.StdEncoding.EncodeToString([]byte(o.Username + ":" + string(o.Password)))
		c.authorization, c.secrets = "Basic "+basic, []string{basic, cmp.Or(string(o.Password), basic)}
	}
}

func (c *client) url(path string, query url.Values) *url.URL {
	u := c.base.JoinPath(path)
	u.RawQuery = query.Encode()
	return u
}

func (c *client) write(ctx context.Context, body body, timeout time.Duration) (*reply, error) {
	return c.exchange(ctx, timeout, body.gzipped, func(ctx context.Context) error {
		if c.v3 != nil {
			return c.v3.Write(ctx, body.bytes, influxdb3.WithAcceptPartial(!body.allOrNothing))
		}
		return c.request(ctx, http.MethodPost, c.writeURL, "text/plain; charset=utf-8", body.bytes)
	})
}

// reach takes any reply as a sign of life: a proxy may refuse everything but writes.
func (c *client) reach(ctx context.Context) error {
	// Whatever called for a new start may have broken the idle connections unnoticed.
	c.transport.CloseIdleConnections()
	ask := func(method string, u *url.URL) error {
		_, err := c.exchange(ctx, c.timeout, false, func(ctx context.Context) error { return c.request(ctx, method, u, "", nil) })
		return err
	}
	err := ask(http.MethodGet, c.url("ping", nil))
	if errors.As(err, new(brokenError)) && ctx.Err() == nil {
		// Some proxies hang up on a path that they do not allow.
		err = ask(http.MethodOptions, c.writeURL)
	}
	return err
}

func (c *client) createDatabase(ctx context.Context) error {
	name := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(c.database)
	form := url.Values{"q": {`CREATE DATABASE "` + name + `"`}}.Encode()
	reply, err := c.exchange(ctx, c.timeout, false, func(ctx context.Context) error {
		return c.request(ctx, http.MethodPost, c.url("query", nil), "application/x-www-form-urlencoded", []byte(form))
	})
	if err == nil && (reply.status != http.StatusOK || strings.Contains(reply.message, `"error"`)) {
		err = fmt.Errorf("%s; create it as an administrator", c.quote(reply))
	}
	return err
}

func (c *client) request(ctx context.Context, method string, u *url.URL, contentType string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// A call travels in a request's context, between exchange and RoundTrip.
type call struct {
	gzipped   bool
	connected atomic.Bool
	reply     *reply
	err       error
}

type callKey struct{}

// A brokenError ended a request that had a connection.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

var errTimeout = errors.New("timed out")

// exchange runs a function that makes one request, and returns that request's reply whatever its status.
func (c *client) exchange(ctx context.Context, timeout time.Duration, gzipped bool, request func(context.Context) error) (*reply, error) {
	call := &call{gzipped: gzipped}
	ctx, cancel := context.WithTimeoutCause(context.WithValue(ctx, callKey{}, call), timeout, errTimeout)
	defer cancel()
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { call.connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { call.connected.Store(true) },
	}))
	if call.reply != nil {
		return call.reply, nil
	}
	if err = cmp.Or(call.err, err); errors.Is(context.Cause(ctx), errTimeout) {
		err = fmt.Errorf("%w after %v", errTimeout, timeout)
	}
	if call.connected.Load() {
		return nil, brokenError{fmt.Errorf("no answer from %s: %w", c.base.Host, err)}
	}
	return nil, fmt.Errorf("cannot reach %s: %w", c.base.Host, err)
}

// RoundTrip implements http.RoundTripper.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	call := req.Context().Value(callKey{}).(*call)
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "edgespool")
	if req.Header.Del("Authorization"); c.authorization != "" {
		req.Header.Set("Authorization", c.authorization)
	}
	if call.gzipped {
		req.Header.Set("Content-Encoding", "gzip")
	}
	// Without being sent, this lets net/http repeat a request that met a connection closed while idle.
	req.Header["Idempotency-Key"] = nil

	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		call.err = err
		return nil, err
	}
	// The status stands even if the text is cut short; a list of lines then shows as incomplete.
	text, _ := io.ReadAll(io.LimitReader(resp.Body, largestReply))
	_ = resp.Body.Close()
	call.reply, resp.Body = parseReply(resp.StatusCode, resp.Header, text), http.NoBody
	return resp, nil
}

// CloseIdleConnections is what http.Client looks for in its transport.
func (c *client) CloseIdleConnections() { c.transport.CloseIdleConnections() }

func (c *client) close() error {
	if c.v3 != nil {
		return c.v3.Close()
	}
	c.CloseIdleConnections()
	return nil
}
