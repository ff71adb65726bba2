// Package webhook is the sink that posts JSON to any URL: a text for people, and the same for programs.
// Its shapes post the text alone to Telegram, Slack, Teams or ntfy.
package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/notice"
	"github.com/edgespool/edgespool/sinks/internal/web"
	"github.com/edgespool/edgespool/sinks/jsonlines"
)

const (
	signatureHeader = "X-Edgespool-Signature"
	forPrograms     = "json"
)

type webhook struct {
	*web.Hook
	traits  sink.Traits
	writer  *notice.Writer
	secret  string
	encoder jsonlines.Encoder
	// lastSize is that of the body before, and so the best guess for the next.
	lastSize int
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	writer, err := o.Notice.Writer()
	if err != nil {
		return nil, err
	}
	hook, err := o.Hook.Open(env)
	if err != nil {
		return nil, err
	}
	o.Apply(hook)
	secret := strings.TrimSpace(string(o.Secret))
	hook.Hide(secret)
	if service, ok := services[o.Shape]; ok {
		return &chat{Hook: hook, service: service, id: strings.TrimSpace(o.Chat), writer: writer, pause: max(time.Duration(o.Notice.Pause), service.leastPause)}, nil
	}
	pace := sink.Pace{Interval: time.Duration(o.Notice.Pause), Scope: sink.AllButBacklog}
	traits := sink.Traits{BatchPoints: 15_000, InOrder: true, Takes: sink.Alarms, ChangesOnly: !o.Readings, Pace: pace}
	return &webhook{Hook: hook, traits: traits, writer: writer, secret: secret}, nil
}

func (w *webhook) Traits() sink.Traits { return w.traits }

func (w *webhook) Write(ctx context.Context, batch *record.Batch) sink.Result {
	if batch.Len() == 0 {
		return sink.Result{Verdict: sink.Written}
	}
	body, header := w.body(batch), http.Header{}
	if w.secret != "" {
		mac := hmac.New(sha256.New, []byte(w.secret))
		mac.Write(body)
		header.Set(signatureHeader, "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	reply, result := w.Post(ctx, w.URL, header, body, batch.Len() > 1)
	if reply == nil {
		return result
	}
	if reply.Status/100 == 2 {
		return sink.Result{Verdict: sink.Written, Altered: w.encoder.Altered}
	}
	return w.Judge(reply, "check url")
}

// body gets memory of its own, since net/http may read it even after the reply.
func (w *webhook) body(batch *record.Batch) []byte {
	w.encoder.Altered = 0
	head, _ := json.Marshal(map[string]string{"host": w.writer.Host, "text": w.writer.Digest(batch)}) // Strings always encode.
	body := slices.Grow(head[:len(head)-1], w.lastSize+w.lastSize/8)
	for _, key := range []string{"alarms", "records"} {
		body = append(append(append(body, `,"`...), key...), `":[`...)
		for i, r := range batch.Records {
			if isAlarm := r.Series.AlarmState() != ""; isAlarm != (key == "alarms") {
				continue
			}
			if body[len(body)-1] != '[' {
				body = append(body, ',')
			}
			body = w.encoder.AppendAlarmOrRecord(body, batch, i)
		}
		body = append(body, ']')
	}
	w.lastSize = len(body)
	return append(body, '}')
}
