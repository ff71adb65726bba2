package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

// HookOptions are the keys of every sink that posts to one URL, which is itself a secret.
type HookOptions struct {
	URL     option.Secret   `yaml:"url" required:"true" help:"The whole address to post to, with any token in it."`
	TLS     option.TLS      `yaml:"tls" help:"Certificates for an https URL."`
	Timeout option.Duration `yaml:"timeout" help:"How long one request may take."`
}

// DefaultHookOptions lack only the URL.
func DefaultHookOptions() HookOptions { return HookOptions{Timeout: option.Duration(30 * time.Second)} }

// Validate never repeats the URL.
func (o *HookOptions) Validate() error {
	_, urlFault := o.parse()
	_, tlsFault := o.TLS.Client()
	return errors.Join(urlFault, tlsFault, option.CheckTimeout(o.Timeout))
}

func (o *HookOptions) parse() (*url.URL, error) {
	u, err := ParseURL(string(o.URL), "https://HOST/PATH or http://HOST/PATH", o.TLS)
	if err == nil && strings.ContainsAny(trimmed(o.URL), " #") {
		return nil, option.Faultf("url", "must hold neither a space nor a #; write them as %%20 and %%23")
	}
	return u, err
}

// A Hook posts to one URL.
type Hook struct {
	*Client
	URL  *url.URL
	link Link
}

// Open makes a hook from options that are valid.
func (o *HookOptions) Open(env sink.Env) (*Hook, error) {
	u, err := o.parse()
	if err != nil {
		return nil, err
	}
	h := &Hook{URL: u, link: Link{Timeout: time.Duration(o.Timeout)}}
	if h.Client, err = NewClient(u.Host, o.TLS, h.link.Timeout, env); err != nil {
		return nil, err
	}
	// An error page may repeat the path and the query, decoded or not. Shorter parts are ordinary words.
	const shortestToken = 8
	h.Hide(u.Path, u.EscapedPath())
	for part := range strings.FieldsFuncSeq(u.RequestURI(), func(r rune) bool { return strings.ContainsRune("/?&", r) }) {
		if _, value, named := strings.Cut(part, "="); named && strings.Contains(u.RawQuery, part) {
			part = value
		} else if len(part) < shortestToken {
			continue
		}
		asPath, _ := url.PathUnescape(part)
		asQuery, _ := url.QueryUnescape(part)
		h.Hide(part, asPath, asQuery)
	}
	return h, nil
}

// Hide adds to the secrets. Blanking a very short text would garble every message, and so reveal it.
func (h *Hook) Hide(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) > 3 {
			h.Secrets = append(h.Secrets, secret)
		}
	}
	// One secret may be a part of another.
	slices.SortFunc(h.Secrets, func(a, b string) int { return len(b) - len(a) })
}

// Reach asks for the host's front page, since some hooks fire on any request to their own URL.
func (h *Hook) Reach(ctx context.Context) (*Reply, error) {
	reply, err := h.Client.Reach(ctx, http.MethodHead, &url.URL{Scheme: h.URL.Scheme, Host: h.URL.Host, Path: "/"}, h.URL)
	if err == nil {
		h.link.Reconnected()
	}
	return reply, err
}

// Connect implements that method of sink.Sink.
func (h *Hook) Connect(ctx context.Context) error {
	_, err := h.Reach(ctx)
	return err
}

// JSON encodes a message of strings, numbers, lists and maps, which cannot fail.
func JSON(message any) []byte {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // It would make some bytes six times as long.
	_ = encoder.Encode(message)
	return body.Bytes()
}

// Post sends JSON, unless header names another type, to u, which is URL with whatever a signature adds.
// Its results are those of Link.Send.
func (h *Hook) Post(ctx context.Context, u *url.URL, header http.Header, body []byte, divisible bool) (*Reply, sink.Result) {
	header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), "application/json; charset=utf-8"))
	return h.link.Send(ctx, h.Client, Load{Bytes: len(body), Divisible: divisible}, func(timeout time.Duration) (*Reply, error) {
		return h.Do(ctx, timeout, http.MethodPost, u, header, body)
	})
}

// Failure returns the Retry result for a reply that confirms nothing. remedy is used unless the status has one of its
// own.
func (h *Hook) Failure(r *Reply, remedy string) sink.Result {
	text := h.Quote(r.Status, string(r.Body))
	if own := h.Remedy(r); own != "" {
		remedy = own
	}
	if remedy != "" {
		text += "; " + remedy
	}
	return sink.Result{Err: errors.New(text), After: r.RetryAfter()}
}

// Judge is Failure for a body of records, which the status may blame. notFound is the remedy for a wrong path.
func (h *Hook) Judge(r *Reply, notFound string) sink.Result {
	result := h.Failure(r, "")
	switch r.Status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		result.Verdict = sink.Suspect
	case http.StatusRequestEntityTooLarge:
		result.Verdict = sink.TooLarge
	case http.StatusUnauthorized, http.StatusForbidden:
		result = h.Failure(r, "check url and the credentials")
	case http.StatusOK, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone:
		result = h.Failure(r, notFound)
	}
	return result
}

// Close implements that method of sink.Sink.
func (h *Hook) Close() error {
	h.CloseIdleConnections()
	return nil
}
