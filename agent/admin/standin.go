package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"

	"github.com/edgespool/edgespool/agent/clock"
	"github.com/edgespool/edgespool/agent/queue"
	"github.com/edgespool/edgespool/spool"
)

// lockGap is how long the lock is left free between two pages. A starting agent asks for it more often.
const lockGap = 30 * time.Millisecond

// standIn answers one request from the spool of a stopped agent.
func (c *Client) standIn(ctx context.Context, e endpoint, body []byte) (got *reply, err error) {
	time.Sleep(lockGap - time.Since(c.released))
	dir := string(c.Config.Spool.Dir)
	err = asOwner(dir, func() (err error) {
		agent := Agent{Config: c.Config, Version: c.Version, Log: c.Log}
		if e.writes {
			agent.Spool, err = c.OpenSpool(c.Config, c.Log)
		} else if agent.Spool, err = spool.Inspect(dir, int64(c.Config.Spool.MaxSize)); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("there is no spool in %s; the agent makes it when it first runs with this configuration", dir)
		}
		if err != nil {
			return err
		}
		defer func() { err, c.released = errors.Join(err, agent.Spool.Close()), time.Now() }()
		if agent.Clock = clock.Stored(agent.Spool); e.writes {
			agent.Clock = clock.Open(agent.Spool, queue.Data, clock.Host, c.Log)
			defer agent.Clock.Close()
		}
		request, err := http.NewRequestWithContext(ctx, e.method, e.path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		got = &reply{header: http.Header{}}
		newAPI(agent).ServeHTTP(got, request)
		return nil
	})
	return got, err
}
