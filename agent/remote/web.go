package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/remote/signed"
)

// A download may be as slow as the uplink is, but not silent for longer than stallTime, nor take more than longestFetch.
const stallTime, longestFetch = time.Minute, 2 * time.Hour

// Web fetches from a web server. It implements fleet.Files, for one goroutine.
type Web struct {
	remote *config.Remote
	// transport is nil until the first request.
	transport *http.Transport
	// signature is the last one, if the server gave it an etag.
	signature []byte
	etag      string
}

// NewWeb takes settings that have a Source.
func NewWeb(r *config.Remote) *Web { return &Web{remote: r} }

// Close ends the idle connection. w may be nil.
func (w *Web) Close() {
	if w != nil && w.transport != nil {
		w.transport.CloseIdleConnections()
	}
}

func (w *Web) open() error {
	secure, err := w.remote.TLS.Client()
	if err != nil {
		return err
	}
	secure.ClientSessionCache = tls.NewLRUClientSessionCache(2)
	// Go's default adds a post-quantum key share, which costs over 2 kB in every handshake, resumed or not.
	secure.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384}
	w.transport = &http.Transport{
		// The connection is kept for the next poll, without TCP's probes, which would cost more than the polls.
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: stallTime, KeepAlive: -1}).DialContext,
		TLSClientConfig: secure, TLSHandshakeTimeout: stallTime, MaxIdleConns: 2, MaxResponseHeaderBytes: 64 << 10,
	}
	return nil
}

// Fetch implements fleet.Files. Its errors have nothing of the URL but the host, and nothing that the server has written.
func (w *Web) Fetch(ctx context.Context, name string, limit int) ([]byte, error) {
	if w.transport == nil {
		if err := w.open(); err != nil {
			return nil, err
		}
	}
	var reused atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { reused.Store(info.Reused) }})
	data, answered, err := w.get(traced, name, limit)
	if err != nil && !answered && reused.Load() && ctx.Err() == nil {
		// A router may have forgotten the idle connection.
		w.Close()
		data, _, err = w.get(ctx, name, limit)
	}
	if err == nil {
		return data, nil
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	host := w.remote.Source.Host
	return nil, cmp.Or(option.Unreachable(host, err), fmt.Errorf("cannot fetch %s from %s: %w", name, host, err))
}

func (w *Web) get(ctx context.Context, name string, limit int) (data []byte, answered bool, err error) {
	ctx, stop := context.WithTimeout(ctx, longestFetch)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTime, func() { cancel(fmt.Errorf("no answer for %v", stallTime)) })
	defer stall.Stop()

	target := *w.remote.Source
	target.Path, target.RawPath = path.Join(path.Dir(target.Path), name), ""
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, false, err
	}
	request.Header = http.Header{"User-Agent": {"edgespool"}, "Cache-Control": {"no-cache"}}
	if w.remote.Token != "" {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(w.remote.Token)))
	}
	// Last-Modified is not used: it counts in seconds, and goes back when a file is restored.
	isSignature := name == w.remote.Name+signed.Suffix
	asksIfChanged := isSignature && w.etag != ""
	if asksIfChanged {
		request.Header.Set("If-None-Match", w.etag)
	}
	response, err := (&http.Client{Transport: w.transport, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, false, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	if response.TLS != nil {
		option.PeerOf(ctx).SawTLS(*response.TLS)
	}
	switch status := response.StatusCode; {
	case status == http.StatusNotModified && asksIfChanged:
		return w.signature, true, nil
	case status != http.StatusOK:
		return nil, true, fmt.Errorf("the server answers %d %s", status, http.StatusText(status))
	}
	data, err = io.ReadAll(io.LimitReader(progress{response.Body, stall}, int64(limit)+1))
	switch {
	case err != nil:
		return nil, true, fmt.Errorf("the download is incomplete: %w", cmp.Or(context.Cause(ctx), err))
	case len(data) > limit:
		return nil, true, fmt.Errorf("it is larger than %v", option.Size(limit))
	case isSignature:
		w.signature, w.etag = data, response.Header.Get("Etag")
	}
	return data, true, nil
}

// checkRedirect keeps the URL's query and the login from going anywhere else, or without TLS.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	next.Header.Del("Referer")
	if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		next.Header.Del("Authorization")
	}
	if len(earlier) >= 5 {
		return errors.New("too many redirects")
	}
	return nil
}

// progress puts off a timer for as long as bytes come.
type progress struct {
	io.Reader
	stall *time.Timer
}

func (p progress) Read(buffer []byte) (int, error) {
	p.stall.Reset(stallTime)
	return p.Reader.Read(buffer)
}
