package mqtt

import (
	"context"
	"sync"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/mqttclient"
)

// publish sends the outbox's messages until ctx ends. It starts once the subscriptions are in place, so that no reply
// is missed.
func (s *subscriber) publish(ctx context.Context, conn *mqttclient.Conn) {
	var oneAtATime sync.Mutex // The broker's window is for both senders together.
	send := func(publications ...input.Publication) error {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		err := conn.Publish(publications...)
		if err != nil && ctx.Err() == nil {
			s.env.Intake.Count("publishes_failed")
			s.env.Log.Warn("could not publish", "error", err)
		}
		return err
	}
	var tasks sync.WaitGroup
	if s.host != nil {
		tasks.Go(func() { s.host.Announce(ctx, send) })
	}
	s.env.Outbox.Serve(ctx, send)
	tasks.Wait()
}
