package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/mqtt/ack"
	"github.com/edgespool/edgespool/agent/input/mqtt/primary"
	"github.com/edgespool/edgespool/agent/internal/loop"
	"github.com/edgespool/edgespool/agent/mqttclient"
)

const (
	// A restarted Mosquitto queues only 1,000 messages for us, so the first tries are quick, and those
	// that cost no more than a SYN stay frequent.
	firstRetry   = 25 * time.Millisecond
	cheapRetry   = 2 * time.Second
	slowestRetry = 30 * time.Second
	// steadyAfter is how long a connection must last for the next retries to be quick again. Two
	// clients with one id would otherwise throw each other out at full speed.
	steadyAfter = 5 * time.Second
	// disconnectTimeout is the time for the last acknowledgements and DISCONNECT.
	disconnectTimeout = 700 * time.Millisecond
)

var errRedeliver = errors.New("reconnecting for the messages that the spool could not take")

// A subscriber is a running mqtt input.
type subscriber struct {
	env           input.Env
	dialer        *mqttclient.Dialer
	renewed       atomic.Pointer[mqttclient.Dialer] // Replaces dialer before the next connection.
	session       string
	subscriptions *subscriptions
	host          *primary.Host // Usually nil.
}

// Run implements input.Input.
func (s *subscriber) Run(ctx context.Context) {
	s.env.Intake.Report(fmt.Errorf("connecting to %s", s.dialer.Broker.Address))
	retries := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstRetry), backoff.WithMaxInterval(slowestRetry),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))
	failing := false
	for {
		if renewed := s.renewed.Swap(nil); renewed != nil {
			s.dialer = renewed
		}
		if s.host != nil {
			s.dialer.Will = s.host.NewWill()
		}
		conn, err := s.dialer.Dial(ctx)
		if err == nil {
			connected := time.Now()
			err, failing = s.serve(ctx, conn), false
			if time.Since(connected) >= steadyAfter {
				retries.Reset()
			}
		}
		if ctx.Err() != nil {
			return
		}
		wait, unreachable := retries.NextBackOff(), option.Unreachable(s.dialer.Broker.Address, err)
		if unreachable != nil || errors.Is(err, errRedeliver) {
			wait = min(wait, cheapRetry)
		}
		if !errors.Is(err, errRedeliver) {
			s.env.Intake.Report(cmp.Or(unreachable, fmt.Errorf("not connected to %s: %w", s.dialer.Broker.Address, err)))
			if conn != nil {
				s.env.Intake.Count("connections_lost")
			}
			if !failing {
				s.env.Log.Warn("the broker cannot be used; trying again", "error", cmp.Or(unreachable, err))
			}
			failing = conn == nil
		}
		if !loop.Sleep(ctx, wait) {
			return
		}
	}
}

// serve runs one connection to its end. Its stream and its acknowledgements end with it, so none can
// reach a later connection, where the same packet id may mean another message.
func (s *subscriber) serve(ctx context.Context, conn *mqttclient.Conn) error {
	s.env.Log.Info("connected", "protocol", conn.Protocol, "client_id", s.dialer.ClientID, "resumed", conn.Resumed)
	s.subscriptions.connected(conn.Resumed, conn.SubscriptionIDs)
	s.env.Warn("session_expiry", expiryWarning(conn.Terms))
	flagsRetained := s.subscriptions.saved.FlagsRetained
	stream := s.env.Intake.Open(input.StreamOptions{Session: s.session, Resumed: conn.Resumed, Window: conn.Window, RoundTrip: conn.RoundTrip})
	ctx, leave := context.WithCancelCause(ctx)
	ended := make(chan struct{})

	var tasks sync.WaitGroup
	startPublishing := sync.OnceFunc(func() { tasks.Go(func() { s.publish(ctx, conn) }) })
	tasks.Go(func() { s.subscriptions.maintain(ctx, conn, startPublishing) })
	tasks.Go(func() {
		// MQTT does not confirm an acknowledgement, but the answer to a ping sent after it shows that it arrived.
		confirm := sync.OnceFunc(func() { conn.Ping(func() { stream.Answered(false) }) })
		ack.Relay(ctx, stream, func(ids []uint16) error {
			defer confirm()
			return conn.Acknowledge(ids)
		})
		if s.host != nil {
			conn.Disconnect(s.host.Offline())
		} else {
			conn.Disconnect()
		}
	})
	tasks.Go(func() {
		<-ctx.Done()
		select {
		case <-ended:
		case <-time.After(disconnectTimeout):
			conn.Close()
		}
	})

	// Once one message is left with the broker, so are all later ones: acknowledgements go in order.
	leaving := false
	err := conn.Serve(func(p *mqttclient.Publish) bool {
		if p.WantsAck && leaving {
			return false
		}
		s.subscriptions.discardCopy(p)
		p.Transient = p.Transient && flagsRetained
		_, err := stream.Submit(&p.Message)
		busy := errors.Is(err, input.ErrBusy)
		s.host.Observe(&p.Message, busy)
		if err == nil || !p.WantsAck {
			return true
		}
		if busy {
			tasks.Go(func() {
				if s.env.Intake.Ready(ctx) == nil {
					leave(errRedeliver)
				}
			})
		}
		leaving = true
		return false
	})
	leave(err)
	close(ended)
	stream.Close()
	tasks.Wait()
	return context.Cause(ctx)
}

// expiryWarning is empty unless the broker has cut the session short. One that keeps none is reported as a problem.
func expiryWarning(t mqttclient.Terms) string {
	if t.NoSession || t.GrantedExpiry >= t.AskedExpiry {
		return ""
	}
	return fmt.Sprintf("the broker keeps the session for %v, not the %v asked for, so a longer break loses messages; raise the broker's limit, or lower session_expiry",
		option.Duration(t.GrantedExpiry), option.Duration(t.AskedExpiry))
}
