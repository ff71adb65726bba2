package opcua

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/agent/process/points"
)

// The input's counters. Those of gaps count each node.
const (
	countGaps     = "gaps"
	countFilled   = "gaps_filled"
	countUnfilled = "gaps_unfilled"
	countOverflow = "queue_overflows"
	countSilent   = "subscriptions_silent"
	countPauses   = "pauses_while_full"
)

var (
	errFull     = errors.New("the spool takes nothing, so the subscription is paused; what it misses is read from the server's history later, if there is one")
	errNewNodes = errors.New("the point list has changed")
)

// maxValues is how many values the server is asked to put into one answer.
const maxValues = 5000

// A collector is the running input. It makes one session after another.
type collector struct {
	env     input.Env
	options atomic.Pointer[Options]
	// current is nil between sessions.
	current atomic.Pointer[subscriber]
	writer  *writer
	// halvings counts the answers that were too large, as those with long arrays can be.
	halvings atomic.Int32
}

// Run implements input.Input.
func (c *collector) Run(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	c.writer = newWriter(c.env)
	defer c.writer.stream.Close()
	c.env.KeepConnected(ctx, "the server", c.collect)
}

// collect runs sessions until one fails by the server's fault.
func (c *collector) collect(ctx context.Context) error {
	for {
		switch err := c.session(ctx); {
		case errors.Is(c.writer.refused, input.ErrClosed):
			<-ctx.Done() // The input is about to be stopped.
			return err
		case c.writer.refused != nil:
			c.env.Intake.Report(errFull)
			c.env.Note(countPauses, errFull.Error())
			if err := c.writer.catchUp(ctx); err != nil {
				return err
			}
		case !errors.Is(err, errNewNodes):
			if client.TooLarge(err) {
				c.halvings.Add(1)
			}
			return err
		}
	}
}

func (c *collector) valuesPerAnswer() int { return max(maxValues>>c.halvings.Load(), 1) }

func (c *collector) session(ctx context.Context) error {
	options := c.options.Load()
	session, err := options.Server.Connect(ctx, c.env.Name)
	if err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	defer context.AfterFunc(session.Alive(), func() { stop(context.Cause(session.Alive())) })()
	s := &subscriber{
		collector: c, Session: session, plan: newPlan(options), stop: stop,
		subscribed: make(chan struct{}), newGaps: make(chan struct{}, 1), presences: map[*device]input.Stream{},
	}
	s.locked(func() { c.writer.decoded.Points = options.list })
	s.locked(s.resolveListed)
	c.current.Store(s)
	s.checkNodes(c.options.Load())

	// The first part that fails ends them all.
	var parts sync.WaitGroup
	for _, part := range []func(context.Context) error{s.maintain, s.receive, s.fill} {
		parts.Go(func() { stop(part(running)) })
	}
	<-running.Done()
	c.current.Store(nil)
	session.Close()
	parts.Wait()
	for _, presence := range s.presences {
		presence.Close()
	}
	return context.Cause(running)
}

// renew takes the options of a reload. The subscription goes on unless it has other nodes, since a new one leaves a gap.
func (c *collector) renew(o *Options) {
	c.options.Store(o)
	if s := c.current.Load(); s != nil {
		s.checkNodes(o)
	}
}

func (s *subscriber) checkNodes(o *Options) {
	if !s.hasNodesOf(o) {
		s.stop(errNewNodes)
	}
}

func (s *subscriber) hasNodesOf(o *Options) bool {
	return slices.EqualFunc(s.plan.options.listed(), o.listed(), func(a, b *points.Row) bool {
		return a.Device == b.Device && a.Point == b.Point && a.Address == b.Address && a.Every == b.Every
	})
}

// followList takes up the list of a reload, unless that needs a new session.
func (s *subscriber) followList() {
	if o := s.options.Load(); o.list != s.writer.decoded.Points && s.hasNodesOf(o) {
		s.writer.decoded.Points = o.list
		for _, n := range s.plan.nodes {
			n.match(o.list)
		}
	}
}

// pause waits for a while, or until wake has something.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}
