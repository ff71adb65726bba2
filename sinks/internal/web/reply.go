package web

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A Reply is a response with its body read.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// RetryAfter returns how long the server asked to be left alone, an hour at most.
func (r *Reply) RetryAfter() time.Duration {
	const longest = time.Hour
	value := strings.TrimSpace(r.Header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(longest/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(r.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), longest)
}

// Remedy gives advice for the statuses that mean the same from every server, and "" for the others.
func (c *Client) Remedy(r *Reply) (remedy string) {
	switch {
	case r.Status/100 == 3:
		remedy = "redirects are not followed; check url"
		if to, err := url.Parse(r.Header.Get("Location")); err == nil && to.Host != "" {
			remedy += ", which leads to " + c.Redact(to.Scheme+"://"+to.Host)
		}
	case r.Status == http.StatusProxyAuthRequired:
		remedy = "check the account in HTTP_PROXY or HTTPS_PROXY"
	}
	return remedy
}

// Quote gives a status and the server's message as one short line without secrets.
func (c *Client) Quote(status int, message string) string {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", c.Host, status, http.StatusText(status)))
	if message = c.Redact(message); message != "" {
		text += ": " + message
	}
	return text
}

// Redact makes one short line without secrets of a server's text.
func (c *Client) Redact(text string) string {
	for _, secret := range c.Secrets {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	// A parse error gives its cause after the line that it repeats.
	const half = 200
	if len(text) > 2*half {
		text = text[:half] + "…" + text[len(text)-half:]
	}
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r <= ' ' }), " ")
}
