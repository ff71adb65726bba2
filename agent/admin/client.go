package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/spool"
)

const (
	// callTimeout covers an agent's start or stop.
	callTimeout  = 10 * time.Second
	retryEvery   = 25 * time.Millisecond
	helloTimeout = 2 * time.Second
)

// A Client reaches the agent of a configuration or, while none runs, answers from its spool. It is for one goroutine.
type Client struct {
	Config  *config.Config
	Version string
	Log     *slog.Logger
	// OpenSpool opens a stopped agent's spool for writing.
	OpenSpool func(*config.Config, *slog.Logger) (*spool.Spool, error)

	agent    control   // Set while it answers.
	released time.Time // When we last gave up the spool's lock.
}

type reply struct {
	code int
	bytes.Buffer
}

// Call performs the operation.
func (o Operation[Q, A]) Call(ctx context.Context, c *Client, request Q) (answer A, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	retry := backoff.NewExponentialBackOff(backoff.WithInitialInterval(retryEvery), backoff.WithMaxInterval(4*retryEvery), backoff.WithMaxElapsedTime(callTimeout))
	locally := func(a *api) (err error) {
		answer, err = o.run(ctx, a, request)
		return err
	}
	got, err := backoff.RetryWithData(func() (*reply, error) { return c.attempt(ctx, o.endpoint, body, locally) }, backoff.WithContext(retry, ctx))
	if got == nil {
		return answer, err
	}
	if got.code == http.StatusOK {
		err = json.Unmarshal(got.Bytes(), &answer)
		return answer, err
	}
	failure := errorAnswer{Error: fmt.Sprintf("the running agent does not know this request (HTTP %d); restart it if it is of another version", got.code)}
	_ = json.Unmarshal(got.Bytes(), &failure) // Or else the text above stands.
	if got.code == http.StatusBadRequest {
		return answer, fleet.Misuse(failure.Error)
	}
	return answer, errors.New(failure.Error)
}

// attempt gives no reply if no agent runs, and locally has answered from the spool.
func (c *Client) attempt(ctx context.Context, e endpoint, body []byte, locally func(*api) error) (*reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dir := string(c.Config.Spool.Dir)
	if c.agent == (control{}) {
		err := c.answerFromSpool(e, locally)
		if !errors.Is(err, spool.ErrLocked) {
			return nil, backoff.Permanent(explainPermission(err))
		}
		if c.agent, err = readControl(dir); err != nil {
			return nil, backoff.Permanent(explainPermission(err))
		}
		greeting, cancel := context.WithTimeout(ctx, helloTimeout)
		defer cancel()
		if _, err := c.send(greeting, endpoint{method: http.MethodGet, path: pathHello}, nil); err != nil {
			return nil, fmt.Errorf("a process holds the spool in %s but does not answer: an agent that is still starting or "+
				"cannot write to that folder, or another command (%w)", dir, err)
		}
	}
	if e.long {
		return c.send(ctx, e, body)
	}
	// A page that has begun is waited for, so that an interrupted job can say what it did.
	return c.send(context.WithoutCancel(ctx), e, body)
}

func explainPermission(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this command as the agent's user or as an administrator", err)
	}
	return err
}

// send forgets the agent if that fails, so that the next attempt looks for it anew.
func (c *Client) send(ctx context.Context, e endpoint, body []byte) (*reply, error) {
	agent := c.agent
	c.agent = control{}
	if agent.Address == "" {
		return nil, errors.New("it has given no address")
	}
	request, err := http.NewRequestWithContext(ctx, e.method, "http://localhost"+e.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+agent.Token)
	response, err := agent.transport().RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.Header.Get(proofHeader) != agent.Proof {
		return nil, errors.New("another program has the address that the last agent gave")
	}
	got := &reply{code: response.StatusCode}
	if _, err := io.Copy(got, response.Body); err != nil {
		return nil, err
	}
	c.agent = agent
	return got, nil
}

// Health fails unless the agent is running and not stuck, and gives its status without devices, alarms and hints.
// Unlike an Operation it never opens the spool, and so cannot get in the way of an agent that is starting.
func Health(ctx context.Context, cfg *config.Config) (s status.Status, err error) {
	agent, err := readControl(string(cfg.Spool.Dir))
	if err != nil {
		return s, explainPermission(err)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c := &Client{agent: agent}
	got, err := c.send(ctx, endpoint{method: http.MethodGet, path: pathPing}, nil)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return s, fmt.Errorf("the agent has not answered for %v", callTimeout)
	case err != nil:
		return s, fmt.Errorf("no agent is running on the spool %s", cfg.Spool.Dir)
	}
	if json.Unmarshal(got.Bytes(), &s) != nil {
		s.Summary = "Its health is unknown, as it is of another version"
	}
	return s, nil
}
