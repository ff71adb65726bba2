package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet/link"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// A denial is a refused login. It stands for a growing while, as each handshake costs the site kilobytes.
type denial struct {
	err          error
	since, until time.Time
}

func (d *denial) note(err error) {
	const longest = 5 * time.Minute
	if d.err == nil {
		d.since = time.Now()
	}
	d.err, d.until = err, time.Now().Add(min(time.Since(d.since)/8, longest))
}

// dial logs in. The connection outlives ctx.
func (u *uplink) dial(ctx context.Context) (*conn, error) {
	if time.Now().Before(u.denial.until) {
		return nil, u.denial.err
	}
	timeout := time.Duration(u.options.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
	defer cancel()
	open, cut := context.WithCancelCause(context.Background())
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: u.tls, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			socket, err := u.env.Dial(ctx, network, address)
			if err == nil {
				// Unlike the layers on it, the socket closes without waiting for the peer.
				context.AfterFunc(open, func() { _ = socket.Close() })
			}
			return socket, err
		},
	}
	login := http.Request{Header: http.Header{"User-Agent": {"edgespool"}}}
	login.SetBasicAuth(u.options.Gateway, string(u.options.Token))
	ws, response, err := websocket.Dial(ctx, u.target.String(), &websocket.DialOptions{ //nolint:bodyclose // Dial owns the body.
		Subprotocols: []string{link.Version}, HTTPHeader: login.Header,
		HTTPClient: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	})
	if response != nil {
		web.ReportServer(ctx, response)
	}
	if err == nil && ws.Subprotocol() != link.Version {
		cut(nil)
		_ = ws.CloseNow()
		return nil, fmt.Errorf("%s does not speak %s; check that url leads to a centre's link input", u.target.Host, link.Version)
	}
	if err != nil {
		cut(nil)
		return nil, u.explain(cmp.Or(context.Cause(ctx), err), response, login.Header.Get("Authorization"))
	}
	centre := response.Header.Get(link.CentreHeader)
	if u.centre != "" && (centre != u.centre || response.Header.Get(link.NewHeader) != "") {
		u.epoch.Add(1)
	}
	u.centre, u.denial = centre, denial{}
	return newConn(open, cut, ws, u), nil
}

// explain words a failed login without its secrets, which a server may echo.
func (u *uplink) explain(err error, response *http.Response, authorization string) error {
	host := u.target.Host
	client := web.Client{Host: host, Secrets: []string{authorization[len("Basic "):]}}
	if u.options.Token != "" {
		client.Secrets = append(client.Secrets, string(u.options.Token))
	}
	if response == nil || response.StatusCode == http.StatusSwitchingProtocols {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		if text := client.Redact(err.Error()); text != err.Error() {
			err = errors.New(text)
		}
		return cmp.Or(option.Unreachable(host, err), fmt.Errorf("cannot reach %s: %w", host, err))
	}
	body, _ := io.ReadAll(response.Body) // The library has read its beginning into memory.
	text := client.Quote(response.StatusCode, string(body))
	if remedy := client.Remedy(&web.Reply{Status: response.StatusCode, Header: response.Header}); remedy != "" {
		text += "; " + remedy
	} else if response.StatusCode < http.StatusMultipleChoices {
		text += "; check that url leads to a centre's link input"
	}
	if err = errors.New(text); response.StatusCode < http.StatusInternalServerError {
		u.denial.note(err)
	}
	return err
}
