// Package robot is a sink that posts digests to a chat program's group robot. Such robots want a signature
// over the present time, and report failures in the body of an HTTP 200.
package robot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/notice"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// Options are the keys of every robot.
type Options struct {
	Hook   web.HookOptions `yaml:",inline"`
	Secret option.Secret   `yaml:"secret" help:"The key for signing, if the robot's security settings ask for a signature."`
	Notice notice.Options  `yaml:",inline"`
}

// DefaultOptions lack only the URL. Their pause lets a few gateways share one robot.
func DefaultOptions() Options {
	return Options{Hook: web.DefaultHookOptions(), Notice: notice.DefaultOptions(10 * time.Second)}
}

// Check is Validate for a robot that takes so many messages a minute.
func (o *Options) Check(perMinute int) error {
	_, err := o.Notice.Writer()
	if least := option.Duration(time.Minute) / option.Duration(perMinute); o.Notice.Pause < least {
		err = errors.Join(err, option.Faultf("pause", "must be at least %v, since the robot takes only %d messages a minute", least, perMinute))
	}
	return errors.Join(o.Hook.Validate(), err)
}

// A Dialect is what differs between chat programs.
type Dialect interface {
	// Request returns the message to be sent as JSON, and adds to the query. An empty secret means no signature.
	Request(text, secret string, now time.Time, query url.Values) (message any)
	// Code reads the code of a reply's body, where 0 means sent.
	Code(body []byte) (code int, ok bool)
	// Explain explains a code other than 0, and the body that it came in.
	Explain(code int, body []byte) Failure
}

// A Failure is what a code means.
type Failure struct {
	Remedy string
	After  time.Duration
	// TextRefused says that the robot will not send these words.
	TextRefused bool
}

type robot struct {
	*web.Hook
	dialect Dialect
	writer  *notice.Writer
	secret  string
	pause   time.Duration
	// textRefused says that the next message must do without the words of devices. Searching for the record at
	// fault would take more messages than a robot allows.
	textRefused bool
}

// Open makes the sink from options that are valid.
func Open(o *Options, dialect Dialect, env sink.Env) (sink.Sink, error) {
	writer, err := o.Notice.Writer()
	if err != nil {
		return nil, err
	}
	hook, err := o.Hook.Open(env)
	if err != nil {
		return nil, err
	}
	r := &robot{Hook: hook, dialect: dialect, writer: writer, secret: strings.TrimSpace(string(o.Secret)), pause: time.Duration(o.Notice.Pause)}
	r.Hide(r.secret)
	return r, nil
}

func (r *robot) Traits() sink.Traits { return notice.Traits(r.pause) }

func (r *robot) Write(ctx context.Context, batch *record.Batch) sink.Result {
	text := r.writer.Digest(batch)
	if text == "" {
		return sink.Result{Verdict: sink.Written}
	}
	altered := 0
	if r.textRefused {
		text, altered = r.writer.Tally(batch), batch.Len()
	}
	target, query := *r.URL, r.URL.Query()
	// A signature is valid for only an hour of the server's clock.
	body := web.JSON(r.dialect.Request(text, r.secret, r.Now(), query))
	target.RawQuery = query.Encode()

	// The body counts as indivisible, since half the records would make a digest of the same length.
	reply, result := r.Post(ctx, &target, http.Header{}, body, false)
	if reply == nil {
		return result
	}
	// A signature stands in for the secret for an hour, and an error page may repeat it.
	if sign := query.Get("sign"); sign != "" {
		reply.Body = []byte(strings.NewReplacer(sign, "[secret]", url.QueryEscape(sign), "[secret]").Replace(string(reply.Body)))
	}
	switch code, ok := r.dialect.Code(reply.Body); {
	case ok && code != 0:
		failure := r.dialect.Explain(code, reply.Body)
		result = r.Failure(reply, failure.Remedy)
		result.After, r.textRefused = max(result.After, failure.After), r.textRefused || failure.TextRefused
		result.Err = fmt.Errorf("the robot did not send the message: %w", result.Err)
	case reply.Status == http.StatusOK && ok:
		r.textRefused = false
		return sink.Result{Verdict: sink.Written, Altered: altered}
	case reply.Status == http.StatusOK || reply.Status == http.StatusNotFound:
		result = r.Failure(reply, "that is not a robot's answer; check url")
	default:
		result = r.Failure(reply, "")
	}
	// A refused message may count against the limit too.
	result.After = max(result.After, r.pause)
	return result
}
