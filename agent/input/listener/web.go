package listener

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/access"
)

// maxHeader comes to 12 KiB with the slack that net/http adds.
const maxHeader = 8 << 10

// WebOptions are the keys of the inputs that speak HTTP, inline.
type WebOptions struct {
	Options `yaml:",inline"`
	Origins []string `yaml:"origins" help:"Origins of the web pages that may write without a password, such as https://panel.example."`
}

// Validate implements input.Options.
func (o *WebOptions) Validate() error {
	faults := option.Faults{o.Options.Validate()}
	for _, origin := range o.Origins {
		page, err := url.Parse(origin)
		faults.Refusef(err != nil || !strings.Contains(origin, "://") || len(page.Path) > 1, "origins", "want SCHEME://HOST or SCHEME://HOST:PORT, got %q", origin)
	}
	return errors.Join(faults...)
}

// A Web is a Listener that speaks HTTP.
type Web struct {
	*Listener
	origins []string
	sockets net.Listener
}

// OpenWeb binds the address.
func OpenWeb(o *WebOptions, env input.Env) (*Web, error) {
	l, err := New(&o.Options, env)
	if err != nil {
		return nil, err
	}
	sockets, err := l.ListenTCP()
	return &Web{l, o.Origins, sockets}, err
}

// Serve returns once ctx and every call of handle have ended. idle limits the time between a connection's requests.
// handle gets ctx because a request's own context ends as soon as its sender stops writing.
func (w *Web) Serve(ctx context.Context, idle time.Duration, handle func(context.Context, http.ResponseWriter, *http.Request)) {
	server := &http.Server{
		ReadTimeout: w.Timeout, IdleTimeout: idle, MaxHeaderBytes: maxHeader,
		// It runs from the header, so it covers the login, the body, the sync and the answer.
		WriteTimeout: 4 * w.Timeout,
	}
	w.Listening(w.sockets.Addr())
	accept.HTTP(ctx, w.Env, w.sockets, server, func(out http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			w.Refuse(out, r, ErrBusy)
			return
		}
		handle(ctx, out, r)
	})
}

// Admit logs in the sender of a request.
func (w *Web) Admit(ctx context.Context, r *http.Request) (Sender, *Refusal) {
	sender, refusal := w.Login(ctx, accept.Peer(accept.Conn(r)), credentialsOf(r))
	if refusal != nil {
		return Sender{}, refusal
	}
	return sender, w.CheckOrigin(r, sender)
}

// DeviceHeader returns the id that a request gives. Proxies drop the spelling with an underscore.
func DeviceHeader(r *http.Request) string {
	return cmp.Or(r.Header.Get("Device_id"), r.Header.Get("Device-Id"))
}

func credentialsOf(r *http.Request) Credentials {
	c := Credentials{Device: DeviceHeader(r)}
	if r.URL.RawQuery != "" {
		query := r.URL.Query()
		c.Device, c.User, c.Password = cmp.Or(c.Device, query.Get("device_id")), query.Get("u"), query.Get("p")
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if user, password, ok := r.BasicAuth(); ok {
		c.User, c.Password = user, password
	} else if strings.EqualFold(scheme, "Token") || strings.EqualFold(scheme, "Bearer") {
		if user, password, ok := strings.Cut(token, ":"); ok {
			c.User, c.Password = user, password
		} else {
			c.Password = token
		}
	}
	return c
}

// CheckOrigin keeps out web pages that know no password: any page in a browser can reach the ports of
// that machine and its network.
func (w *Web) CheckOrigin(r *http.Request, s Sender) *Refusal {
	origin := r.Header.Get("Origin")
	if origin == "" || s.Account != "" || isOwnAddress(origin, r.Host) || w.ListsOrigin(origin) {
		return nil
	}
	return forbidden("a web page needs a password, or its origin %.100q under origins", origin)
}

// ListsOrigin says whether the configuration names a page's origin.
func (w *Web) ListsOrigin(origin string) bool {
	return slices.ContainsFunc(w.origins, func(listed string) bool {
		return strings.EqualFold(listed, origin) || strings.EqualFold(listed, origin+"/")
	})
}

// isOwnAddress recognises the origin that client libraries make up from the URL. No page has it, as we
// serve none. A host name proves nothing: its owner can point it here after serving a page.
func isOwnAddress(origin, host string) bool {
	page, err := url.Parse(origin)
	if err != nil || page.Host != host || page.Port() == "" {
		return false
	}
	_, err = netip.ParseAddr(page.Hostname())
	return err == nil || access.IsLoopback(page.Hostname())
}

// Refuse answers with the reason under each key in which some client looks for it.
func (w *Web) Refuse(out http.ResponseWriter, r *http.Request, refusal *Refusal) {
	w.Refused(accept.Peer(accept.Conn(r)), refusal)
	header := out.Header()
	// The body may be unread, and a stranger shall not hold one of max_clients.
	header.Set("Connection", "close")
	if refusal.Temporary() {
		header.Set("Retry-After", strconv.Itoa(RetryAfter))
	}
	if refusal.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", `Basic realm="edgespool"`)
	}
	Reply(out, refusal.Status, map[string]string{
		"message": refusal.Text, "error": refusal.Text, "code": strings.ToLower(http.StatusText(refusal.Status)),
	})
}

// Reply sends a JSON object.
func Reply(out http.ResponseWriter, status int, object map[string]string) {
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	_ = json.NewEncoder(out).Encode(object)
}
