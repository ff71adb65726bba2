// Package influxdb is the sink for InfluxDB 1.x, 2.x and 3.
//
// Only a 204, or InfluxDB 3's complete list of refused lines, confirms anything. Only a reply that is
// known to be about records blames one.
package influxdb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/lineproto"
)

type database struct {
	version int
	log     *slog.Logger
	client  *client
	packer  packer
	link    link
	// widestTaken is the width of the widest record above usualColumns that InfluxDB 3 has stored.
	widestTaken atomic.Int32
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	client, err := newClient(o, env)
	if err != nil {
		return nil, err
	}
	d := &database{version: o.Version, log: env.Log, client: client}
	d.link.timeout = time.Duration(o.Timeout)
	d.packer.compress = o.Compression == "gzip"
	d.packer.encoder.Dialect = lineproto.Dialect{Narrow: o.Layout == "narrow", SignedOnly: o.Version == 1, SharedColumns: o.Version == 3}
	return d, nil
}

const maxInFlight = 8

func (d *database) Traits() sink.Traits {
	if d.version == 3 {
		// It answers once a second, so what is in flight is what drains in a second.
		return sink.Traits{InFlight: maxInFlight, BatchPoints: 50_000}
	}
	return sink.Traits{InFlight: 4, BatchPoints: 25_000}
}

func (d *database) Connect(ctx context.Context) error {
	err := d.client.reach(ctx)
	if err == nil {
		d.link.reconnected()
	}
	return err
}

func (d *database) Write(ctx context.Context, batch *record.Batch) sink.Result {
	if batch.Len() == 0 {
		return sink.Result{Verdict: sink.Written}
	}
	lines := lines{batch: batch, byField: d.packer.encoder.Dialect.Narrow}
	if d.version == 3 {
		return d.writeListing(ctx, lines)
	}
	body := d.packer.pack(lines)
	reply, result := d.send(ctx, lines, body)
	if reply != nil && d.version == 1 && reply.status == http.StatusNotFound && strings.HasPrefix(reply.message, databaseMissing) {
		if err := d.client.createDatabase(ctx); err != nil {
			return sink.Result{Err: fmt.Errorf("%w, and creating it failed: %w", result.Err, err)}
		}
		d.log.Info("created the database", "database", d.client.database)
		reply, result = d.send(ctx, lines, body)
	}
	if reply != nil && reply.mayBlameRecords() {
		return d.judgeMessage(lines, reply.message, result)
	}
	return result
}

// send makes one request, and judges it as far as its status allows. The reply is nil if none came.
func (d *database) send(ctx context.Context, lines lines, body body) (*reply, sink.Result) {
	load := load{bytes: len(body.bytes), divisible: lines.batch.Len() > 1}
	start := time.Now()
	reply, err := d.client.write(ctx, body, d.link.patience(load))
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, sink.Result{Err: err}
	case err != nil && errors.As(err, new(brokenError)):
		return nil, d.link.failed(load, err, errors.Is(err, errTimeout))
	case err != nil:
		return nil, sink.Result{Err: err}
	case reply.status == http.StatusRequestTimeout:
		return reply, d.link.failed(load, d.client.explain(reply), true)
	}
	d.link.carried(load, time.Since(start))
	if reply.status == http.StatusNoContent {
		return reply, sink.Result{Verdict: sink.Written, Altered: body.altered}
	}
	return reply, sink.Result{Verdict: reply.verdict(), Err: d.client.explain(reply), After: reply.retryAfter(time.Now())}
}

func (d *database) Close() error { return d.client.close() }
