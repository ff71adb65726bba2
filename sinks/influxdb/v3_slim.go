//go:build slim

package influxdb

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/edgespool/edgespool/sinks/internal/web"
)

// A v3Writer makes the requests that influxdb3-go would. That library links Arrow and gRPC, 10 MB on ARM.
type v3Writer struct {
	client             *client
	partial, allOrNone *url.URL
}

func newV3Writer(c *client, o *Options) (*v3Writer, error) {
	query := url.Values{"org": {o.Org}, "db": {c.database}, "precision": {"nanosecond"}}
	partial, allOrNone := *c.writeURL, *c.writeURL
	partial.RawQuery = query.Encode()
	query.Set("accept_partial", "false")
	allOrNone.RawQuery = query.Encode()
	return &v3Writer{c, &partial, &allOrNone}, nil
}

func (w *v3Writer) write(ctx context.Context, timeout time.Duration, header http.Header, body body) (*web.Reply, error) {
	target := w.partial
	if body.allOrNothing {
		target = w.allOrNone
	}
	return w.client.post(ctx, timeout, target, header, body)
}

func (w *v3Writer) close() error {
	w.client.CloseIdleConnections()
	return nil
}
