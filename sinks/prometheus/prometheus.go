// Package prometheus is the sink for remote write 1.0, as Prometheus and VictoriaMetrics take it.
package prometheus

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/victoria"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// mostAhead is the limit of a newer Prometheus. An older one takes any time, and then refuses everybody's samples
// that are an hour behind that one.
const mostAhead = 10 * time.Minute

const (
	refusesFuture = "more than ten minutes ahead of the clock of Prometheus; correct the device's clock or the server's"
	refusesOld    = "older than Prometheus takes; set its out_of_order_time_window to cover the longest outage, and replay"
	refusesTwin   = "a second value for one time, and Prometheus never replaces the first"
)

type server struct {
	*web.Hook
	env sink.Env
	// victoria is nil for any other server.
	victoria *victoria.Limits
	request  request
}

func (s *server) Traits() sink.Traits {
	return sink.Traits{
		BatchPoints: 10_000, InOrder: true, KeepsFirst: true, Pace: sink.Pace{Interval: time.Second, EnoughPoints: 5000}, Check: s.check,
	}
}

// beside returns another address of the server.
func (s *server) beside(path string) *url.URL {
	return &url.URL{Scheme: s.URL.Scheme, Host: s.URL.Host, Path: strings.TrimSuffix(strings.TrimSuffix(s.URL.Path, "/"), writePath) + path}
}

func (s *server) Connect(ctx context.Context) error {
	reply, err := s.Reach(ctx)
	if err == nil && !victoria.Sent(reply) && reply.Status >= http.StatusMultipleChoices {
		// A proxy may pass on nothing but requests to the write path.
		reply, err = s.Do(ctx, s.Timeout, http.MethodOptions, s.URL, nil, nil)
	}
	if err != nil {
		return err
	}
	if s.victoria = nil; victoria.Sent(reply) {
		s.victoria, err = victoria.Ask(ctx, s.Client, s.beside("/flags"), s.env)
	}
	return err
}

func (s *server) check(ctx context.Context) (string, error) {
	if err := s.Connect(ctx); err != nil {
		return "", err
	}
	const noSamples = "\x00" // An empty message, in Snappy.
	reply, result := s.post(ctx, []byte(noSamples), false)
	if reply != nil {
		result = s.judge(reply)
	}
	return s.Host + " takes an empty write", result.Err
}

func (s *server) refuses(r *record.Record) string {
	switch {
	case s.victoria != nil:
		return s.victoria.Refuses(r, ownLabels)
	case r.Time > s.Now().Add(mostAhead).UnixNano():
		return refusesFuture
	}
	return ""
}

// Write takes out of a refused request what the server has already, and then what is too old for it. Otherwise the
// drain would need two requests for each such record, and would make dead letters of what was only sent twice.
func (s *server) Write(ctx context.Context, batch *record.Batch) sink.Result {
	q := &s.request
	q.fill(batch, s.refuses)
	result := s.send(ctx, batch.Len() > 1)
	for _, mend := range []func(context.Context) (bool, error){s.removeStored, s.refuseTooOld} {
		if !errors.Is(result.Err, errOld) && !errors.Is(result.Err, errTwin) {
			break
		}
		if changed, err := mend(ctx); err != nil {
			return sink.Result{Err: err}
		} else if changed {
			result = s.send(ctx, batch.Len() > 1)
		}
	}
	if result.Verdict == sink.Written {
		result.Refusals, result.Altered = q.refusals, q.altered
	}
	return result
}

var errOld, errTwin = errors.New(refusesOld), errors.New(refusesTwin)

func (s *server) send(ctx context.Context, divisible bool) sink.Result {
	body, err := s.request.body()
	switch {
	case err != nil:
		return sink.Result{Verdict: sink.Refused, Err: err}
	case body == nil:
		return sink.Result{Verdict: sink.Written}
	}
	reply, result := s.post(ctx, body, divisible)
	if reply == nil {
		return result
	}
	return s.judge(reply)
}

func (s *server) post(ctx context.Context, body []byte, divisible bool) (*web.Reply, sink.Result) {
	header := http.Header{"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"}, "X-Prometheus-Remote-Write-Version": {"0.1.0"}}
	return s.Post(ctx, s.URL, header, body, divisible)
}

func says(reply *web.Reply, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return bytes.Contains(reply.Body, []byte(phrase)) })
}

// isTooOld allows for older servers, which answer 500 for a sample beyond their out-of-order window.
func isTooOld(reply *web.Reply) bool {
	return reply.Status >= http.StatusBadRequest && says(reply, "out of bounds", "too old sample") && !says(reply, "in the future")
}

func (s *server) judge(reply *web.Reply) sink.Result {
	bad := reply.Status == http.StatusBadRequest || reply.Status == http.StatusConflict // Thanos gives the second.
	switch {
	case reply.Status/100 == 2 && len(bytes.TrimSpace(reply.Body)) == 0: // A page would be a proxy's.
		return sink.Result{Verdict: sink.Written}
	case isTooOld(reply) || bad && says(reply, "out of order sample"):
		return sink.Result{Verdict: sink.Refused, Err: errOld}
	case bad && says(reply, "duplicate sample for timestamp"):
		return sink.Result{Verdict: sink.Refused, Err: errTwin}
	case bad:
		return sink.Result{Verdict: sink.Suspect, Err: s.Failure(reply, "").Err}
	}
	return s.Judge(reply, "check url, and start Prometheus with --web.enable-remote-write-receiver")
}
