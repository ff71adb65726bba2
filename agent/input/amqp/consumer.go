package amqp

import (
	"context"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/input"
)

// redeliveryLife is how long the id of a routed message is remembered, to recognise a redelivery.
const redeliveryLife = 7 * 24 * time.Hour

// A consumer takes one queue on a channel of its own, so that one acknowledgement can cover many messages.
type consumer struct {
	queue  string
	window int
	// decode is nil where routes apply.
	decode decodeFunc

	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
	ahead      *readAhead
}

// A receipt is a message that waits for its commit.
type receipt struct {
	tag     uint64
	invalid bool
}

func (c *consumer) subscribe(conn *rabbit.Conn) (err error) {
	if c.channel, err = conn.Channel(); err != nil {
		return err
	}
	if err = c.channel.Qos(c.window, 0, false); err == nil {
		c.deliveries, err = c.channel.Consume(c.queue, "", false, false, false, false, nil)
	}
	return err
}

// run submits messages until taking ends, and acknowledges them until acknowledging ends.
func (c *consumer) run(taking, acknowledging context.Context, intake input.Intake, fail func(error)) {
	stream := intake.Open(input.StreamOptions{Window: c.window, Resumed: true})
	defer stream.Close()
	receipts, settled := make(chan receipt, c.window), make(chan struct{})
	go func() {
		defer close(settled)
		fail(c.settle(acknowledging, stream, receipts))
	}()
	fail(c.take(taking, intake, stream, receipts))
	close(receipts)
	<-settled
}

func (c *consumer) take(ctx context.Context, intake input.Intake, stream input.Stream, receipts chan<- receipt) error {
	decoded := input.Decoded{Forwarded: true}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case d, open := <-c.deliveries:
			if !open {
				return fmt.Errorf("the broker has stopped delivering from %s", c.queue)
			}
			c.ahead.begin()
			m := input.Message{Topic: strings.ReplaceAll(d.RoutingKey, ".", "/"), Payload: d.Body, WantsAck: true}
			if c.decode == nil {
				// Only what the broker delivers again is a repeat, since a sender may give all its messages one id.
				if m.Key, m.KeyLife = d.MessageId, -1; d.Redelivered {
					m.KeyLife = redeliveryLife
				}
			} else if len(d.Body) <= input.MaxForwarded {
				m.Decoded, decoded.Fault = &decoded, c.decode(&d, &decoded.Records)
			}
			fault, err := input.SubmitWhenReady(ctx, intake, stream, &m)
			decoded.Records.Reset()
			if c.ahead.end(d.Body); err != nil {
				return err
			}
			select {
			case receipts <- receipt{d.DeliveryTag, fault != nil && c.decode != nil}:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// settle acknowledges the messages that are on disk. It rejects an invalid one, which sends it to the broker's
// dead-letter exchange: we keep a dead letter too, but only the broker's copy can be delivered again to a newer agent.
func (c *consumer) settle(ctx context.Context, stream input.Stream, receipts <-chan receipt) (err error) {
	var (
		ids    []uint16
		synced int
		owed   uint64
	)
	for r := range receipts {
		if synced == 0 {
			if ids, err = stream.Synced(ctx, ids[:0]); err != nil {
				return err
			}
			synced = len(ids)
		}
		if r.invalid {
			err = c.channel.Reject(r.tag, false)
		} else {
			owed = r.tag
		}
		if synced--; synced == 0 && owed != 0 && err == nil {
			err, owed = c.channel.Ack(owed, true), 0
		}
		if err != nil {
			return err
		}
	}
	return nil
}
