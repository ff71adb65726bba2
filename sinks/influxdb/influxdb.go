// Package influxdb is the sink for InfluxDB 1.x, 2.x and 3.
//
// Records count as written only after a 204, or after InfluxDB 3's complete list of refused lines. A record is refused
// only if the reply is known to be about the records.
package influxdb

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/web"
	"github.com/edgespool/edgespool/sinks/lineproto"
)

type database struct {
	version int
	narrow  bool
	env     sink.Env
	client  *client
	packer  packer
	link    web.Link
	// widestStored is the width of the widest record above usualColumns that InfluxDB 3 has stored.
	widestStored atomic.Int32
	// lookalike is set by Connect if the server is another product that speaks InfluxDB's protocol.
	lookalike lookalike
}

// maxRounds bounds the requests of one write. What was learnt stays, so lines that need more pass at a later attempt.
const maxRounds = 8

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	client, err := newClient(o, env)
	if err != nil {
		return nil, err
	}
	d := &database{version: o.Version, narrow: o.Layout == "narrow", env: env, client: client}
	d.link.Timeout = time.Duration(o.Timeout)
	d.packer.compress, d.packer.env = o.Compression == "gzip", env
	d.packer.encoder.Dialect = lineproto.Dialect{Narrow: d.narrow, SignedOnly: o.Version == 1, SharedColumns: o.Version == 3}
	return d, nil
}

func (d *database) Traits() sink.Traits {
	// In a small request, the headers and the first mention of each name outweigh the values.
	pace := sink.Pace{Interval: time.Second, Scope: sink.LiveData, EnoughPoints: 4000}
	if d.version == 3 {
		// It answers once a second, so what is in flight is what drains in a second.
		return sink.Traits{InFlight: web.MaxInFlight, BatchPoints: 50_000, Pace: pace, Check: d.check}
	}
	return sink.Traits{InFlight: 4, BatchPoints: 25_000, Pace: pace, Check: d.check}
}

func (d *database) Connect(ctx context.Context) error {
	// Core's own endpoint tells more of a refusal, and a proxy may have hidden it only for a while.
	d.client.hosted.Store(false)
	pong, err := d.client.Reach(ctx, http.MethodGet, d.client.url("ping", nil), d.client.writeURL)
	if err != nil {
		return err
	}
	d.link.Reconnected()
	d.lookalike, err = d.identify(ctx, pong)
	return err
}

func (d *database) Write(ctx context.Context, batch *record.Batch) sink.Result {
	if batch.Len() == 0 {
		return sink.Result{Verdict: sink.Written}
	}
	if d.lookalike != nil {
		if refusals := d.lookalike(batch); len(refusals) > 0 {
			return sink.Result{Verdict: sink.Refused, Err: errors.New(refusals[0].Reason), Refusals: refusals}
		}
	}
	lines := lines{batch: batch, only: groupBySeries(batch), byField: d.narrow}
	if d.version == 3 {
		return d.writeV3(ctx, lines)
	}
	for round := 1; ; round++ {
		result, respelled := d.writeLines(ctx, lines)
		if !respelled || round == maxRounds {
			return result
		}
	}
}

// writeLines writes to InfluxDB 1 or 2. Its results are those of interpretMessage.
func (d *database) writeLines(ctx context.Context, lines lines) (_ sink.Result, respelled bool) {
	body := d.packer.pack(lines)
	reply, result := d.send(ctx, lines, body)
	if reply != nil && d.version == 1 && reply.Status == http.StatusNotFound && strings.HasPrefix(reply.message, databaseMissing) {
		if err := d.client.createDatabase(ctx); err != nil {
			return sink.Result{Err: fmt.Errorf("%w, and creating it failed: %w", result.Err, err)}, false
		}
		d.env.Log.Info("created the database", "database", d.client.database)
		reply, result = d.send(ctx, lines, body)
	}
	if reply != nil && reply.mayBlameRecords() {
		return d.interpretMessage(lines, reply.message, result)
	}
	return result, false
}

// send makes one request, and judges it as far as its status allows. The reply is nil if none came.
func (d *database) send(ctx context.Context, lines lines, body body) (*reply, sink.Result) {
	load := web.Load{Bytes: len(body.bytes), Divisible: lines.batch.Len() > 1}
	answer, result := d.link.Send(ctx, d.client.Client, load, func(timeout time.Duration) (*web.Reply, error) {
		return d.client.write(ctx, body, timeout)
	})
	if answer == nil {
		return nil, result
	}
	reply := parseReply(answer)
	if reply.Status == http.StatusNoContent {
		return reply, sink.Result{Verdict: sink.Written, Altered: body.altered}
	}
	return reply, sink.Result{Verdict: reply.verdict(), Err: d.client.explain(reply), After: reply.RetryAfter()}
}

func (d *database) Close() error { return d.client.close() }
