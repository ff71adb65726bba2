// Package amqp is the centre's input: it takes what gateways have published to RabbitMQ.
package amqp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/record"
)

// grace is the time for the last acknowledgements.
const grace = 600 * time.Millisecond

// Options are the keys of an amqp input.
type Options struct {
	Broker rabbit.Options `yaml:",inline"`
	Queues []string       `yaml:"queues" help:"Further queues, which must exist. Routes decode their messages; the topic is the routing key with / for each dot."`
}

// NewOptions returns the defaults.
func NewOptions() input.Options { return &Options{} }

// Validate implements input.Options.
func (o *Options) Validate() error {
	faults := option.Faults{o.Broker.Validate()}
	faults.Refuse(slices.ContainsFunc(o.Queues, func(name string) bool { return name == "" || len(name) > 255 }), "queues", "a queue's name has 1 to 255 bytes")
	return errors.Join(faults...)
}

// Traits implements input.Options.
func (o *Options) Traits() input.Traits {
	return input.Traits{NoRoutes: len(o.Queues) == 0, Check: o.check, Dispatcher: o}
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) { return &subscriber{o, env}, nil }

func (o *Options) dialect() rabbit.Dialect { return dc3.Dialect{Prefix: o.Broker.Prefix} }

func (o *Options) dial(ctx context.Context, ahead *readAhead, purpose string) (*rabbit.Conn, error) {
	return o.Broker.Dial(ctx, ahead.dial, "centre "+purpose)
}

func (o *Options) check(ctx context.Context, _ []string) (string, error) {
	conn, err := o.dial(ctx, newReadAhead(), "check")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer conn.Within(ctx)()
	for _, queue := range o.Queues {
		if _, err := conn.Waiting(queue); err != nil {
			return "", err
		}
	}
	blocks, err := conn.Waiting(conn.Name(rabbit.BlockQueue))
	if rabbit.IsNotFound(err) {
		return "logged in; the agent declares the queues when it runs", nil
	}
	return fmt.Sprintf("logged in; blocks waiting: %d", blocks), err
}

// Dispatch implements fleet.Dispatcher.
func (o *Options) Dispatch(ctx context.Context, c *fleet.Command) error {
	conn, err := o.dial(ctx, newReadAhead(), "command")
	if err != nil {
		return fmt.Errorf("%w: %w", fleet.ErrNotSent, err)
	}
	defer conn.Close()
	defer conn.Within(ctx)()
	publisher, err := conn.NewPublisher(1)
	if err != nil {
		return fmt.Errorf("%w: %w", fleet.ErrNotSent, err)
	}
	route, body := o.dialect().EncodeCommand(c)
	m := amqp.Publishing{ContentType: rabbit.JSONType, DeliveryMode: amqp.Persistent, Body: body}
	if c.Type == fleet.Handover {
		m.Priority = 1
	}
	if err = publisher.Publish(route, m); err == nil {
		err = publisher.Confirm()
	}
	if errors.Is(err, rabbit.ErrUnroutable) {
		return fmt.Errorf("%w: %w", fleet.ErrNotSent, fleet.ErrTakesNoCommands)
	}
	return err
}

type subscriber struct {
	options *Options
	env     input.Env
}

func (s *subscriber) Run(ctx context.Context) {
	s.env.KeepConnected(ctx, "the broker", s.session)
}

func (s *subscriber) session(ctx context.Context) error {
	ahead := newReadAhead()
	conn, err := s.options.dial(ctx, ahead, s.env.Name)
	if err != nil {
		return err
	}
	defer conn.Close()
	consumers, err := s.subscribe(ctx, conn)
	if err != nil {
		return conn.Explain(err)
	}
	s.env.Intake.Report(nil)
	s.env.Log.Info("consuming")

	// The first consumer that fails ends them all.
	taking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	acknowledging, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(taking, func() { time.AfterFunc(grace, end) })()
	defer conn.Within(acknowledging)()
	var running sync.WaitGroup
	for _, c := range consumers {
		c.ahead = ahead
		running.Go(func() { c.run(taking, acknowledging, s.env.Intake, stop) })
	}
	running.Wait()
	return conn.Explain(context.Cause(taking))
}

func (s *subscriber) subscribe(ctx context.Context, conn *rabbit.Conn) ([]*consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, rabbit.Timeout)
	defer cancel()
	defer conn.Within(ctx)()
	dialect := s.options.dialect()
	queues := append(rabbit.BlockQueues(), dialect.Queues()...)
	if err := conn.DeclareCentre(queues, dialect); err != nil {
		return nil, err
	}
	var consumers []*consumer
	for _, queue := range queues {
		consumers = append(consumers, &consumer{queue: conn.Name(queue.Name), window: queue.Window, decode: decoderOf(queue)})
	}
	for _, queue := range s.options.Queues {
		consumers = append(consumers, &consumer{queue: queue, window: 256})
	}
	for _, c := range consumers {
		if err := c.subscribe(conn); err != nil {
			return nil, fmt.Errorf("consume from %s: %w", c.queue, err)
		}
	}
	return consumers, nil
}

// A decodeFunc fills an empty batch with the records of a message.
type decodeFunc func(*amqp.Delivery, *record.Batch) error

func decoderOf(queue rabbit.Queue) decodeFunc {
	return func(m *amqp.Delivery, batch *record.Batch) error {
		err := queue.Decode(m, batch)
		if queue.States {
			fleet.DateStates(batch)
		}
		return err
	}
}
