package opcua

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/input/opcua/client"
)

// overflowBits in a value's status say that the server has dropped the values before it.
const overflowBits = 0x480

var errSkipped = errors.New("the server has skipped a notification")

// receive takes the notifications one at a time, so that they come in order, and the server queues while the spool is slow.
func (s *subscriber) receive(ctx context.Context) error {
	select {
	case <-s.subscribed:
	case <-ctx.Done():
		return ctx.Err()
	}
	var acknowledgements []*ua.SubscriptionAcknowledgement
	for {
		patience := s.Timeout
		s.locked(func() { patience += s.subscriptions[0].keepAlive })
		answer, err := client.CallWithin[*ua.PublishResponse](ctx, s.Session, patience, &ua.PublishRequest{SubscriptionAcknowledgements: acknowledgements})
		if errors.Is(err, client.ErrNoAnswer) {
			return s.silent()
		} else if err != nil {
			return fmt.Errorf("receive values: %w", err)
		}
		if acknowledgements = nil; len(answer.NotificationMessage.NotificationData) > 0 {
			acknowledgements = []*ua.SubscriptionAcknowledgement{{SubscriptionID: answer.SubscriptionID, SequenceNumber: answer.NotificationMessage.SequenceNumber}}
		}
		s.locked(func() {
			began := time.Now()
			err = s.take(answer)
			// A wait for a slow disk is no silence of the server's.
			for _, sub := range s.subscriptions {
				sub.heard = sub.heard.Add(time.Since(began))
			}
		})
		if err == nil {
			err = s.checkSilence(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (s *subscriber) take(answer *ua.PublishResponse) error {
	at := slices.IndexFunc(s.subscriptions, func(sub *subscription) bool { return sub.id == answer.SubscriptionID })
	if at < 0 {
		return nil // It is a first sign of life from one that is being made.
	}
	sub, message := s.subscriptions[at], answer.NotificationMessage
	s.writer.noteClock(answer.ResponseHeader.Timestamp)
	s.followList()
	if len(message.NotificationData) == 0 {
		return nil
	}
	// Only a new subscription tells which nodes the lost notification was about. The number 0 is never used.
	if sub.next != 0 && message.SequenceNumber != sub.next {
		return errSkipped
	}
	sub.next = max(message.SequenceNumber+1, 1)
	published := message.PublishTime
	if published.IsZero() {
		published = time.Now()
	}
	for _, data := range message.NotificationData {
		switch notification := data.Value.(type) {
		case *ua.DataChangeNotification:
			if err := s.takeChanges(sub, notification.MonitoredItems, published); err != nil {
				return err
			}
		case *ua.StatusChangeNotification:
			return fmt.Errorf("the server has ended the subscription: %w", client.Status(notification.Status))
		}
	}
	return nil
}

func (s *subscriber) takeChanges(sub *subscription, changes []*ua.MonitoredItemNotification, published time.Time) error {
	w, nodes, now := s.writer, s.plan.nodes, time.Now()
	changes = slices.DeleteFunc(changes, func(c *ua.MonitoredItemNotification) bool {
		if c.ClientHandle == clockHandle {
			sub.hearClock(now)
		}
		return c.ClientHandle-firstHandle >= uint32(len(nodes))
	})
	for _, c := range changes {
		nodes[c.ClientHandle-firstHandle].arrived++
	}
	for _, c := range changes {
		if err := w.makeRoom(); err != nil {
			return err
		}
		n, v := nodes[c.ClientHandle-firstHandle], c.Value
		// Not every server sets the bits, so a full queue counts too.
		overflowed := v.Status&overflowBits == overflowBits || n.queue > 1 && n.arrived >= n.queue
		if overflowed {
			s.env.Intake.Count(countOverflow)
		}
		sample := w.convert(s.plan, n, v, timeOf(v, published))
		last, resuming := &n.mark.last, n.resuming || overflowed
		n.arrived, n.resuming, n.gone = 0, false, sample.status == ua.StatusBadNodeIDUnknown
		sub.hear(now)
		if !n.found && !n.gone {
			n.found = true
			n.match(w.decoded.Points)
		}
		// A subscription begins with each node's present value, which is stored already unless it has changed.
		if last.count > 0 && last.time == sample.time && last.digest == sample.digest {
			continue
		}
		if n.gone && last.digest == sample.digest {
			continue // Some servers take an item for a node that they lack, and say so anew each time.
		}
		before := *last
		if w.addFresh(sample, ticksOf(now)); resuming && before.count > 0 {
			s.openGap(n, before)
		}
	}
	return w.flush()
}
