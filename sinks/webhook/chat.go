package webhook

import (
	"context"
	"net/http"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/notice"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// A chat posts digests to a service for people.
type chat struct {
	*web.Hook
	service service
	id      string
	writer  *notice.Writer
	pause   time.Duration
}

func (c *chat) Traits() sink.Traits { return notice.Traits(c.pause) }

// Write never blames a record: a digest is plain text of bounded size, so only the set-up can be at fault.
func (c *chat) Write(ctx context.Context, batch *record.Batch) sink.Result {
	text := c.writer.Digest(batch)
	if text == "" {
		return sink.Result{Verdict: sink.Written}
	}
	header := http.Header{}
	reply, result := c.Post(ctx, c.URL, header, c.service.body(text, c.id, header), false)
	if reply == nil {
		return result
	}
	sent, wait := c.service.read(reply)
	if sent {
		return sink.Result{Verdict: sink.Written}
	}
	remedy := c.service.remedy
	if reply.Status == http.StatusTooManyRequests || reply.Status >= 500 {
		remedy = ""
	}
	result = c.Failure(reply, remedy)
	// A refused message may count against the limit too.
	result.After = max(result.After, wait, c.pause)
	return result
}
