//go:build !slim

package influxdb

import (
	"context"
	"net/http"
	"time"

	"github.com/InfluxCommunity/influxdb3-go/v2/influxdb3"

	"github.com/edgespool/edgespool/sinks/internal/web"
)

// A v3Writer has InfluxDB 3's own library build the requests.
type v3Writer struct {
	client  *client
	library *influxdb3.Client
}

func newV3Writer(c *client, o *Options) (*v3Writer, error) {
	library, err := influxdb3.New(influxdb3.ClientConfig{
		Host: c.base.String(), Database: c.database, Organization: o.Org, HTTPClient: c.HTTP,
		Token: "set by RoundTrip", // The library demands one even for a server without accounts.
		// Its own gzip stays off, as that makes a compressor for each request.
		WriteOptions: &influxdb3.WriteOptions{Precision: influxdb3.Nanosecond},
	})
	return &v3Writer{c, library}, err
}

func (w *v3Writer) write(ctx context.Context, timeout time.Duration, header http.Header, body body) (*web.Reply, error) {
	return w.client.Exchange(ctx, timeout, header, func(ctx context.Context) error {
		return w.library.Write(ctx, body.bytes, influxdb3.WithAcceptPartial(!body.allOrNothing))
	})
}

func (w *v3Writer) close() error { return w.library.Close() }
