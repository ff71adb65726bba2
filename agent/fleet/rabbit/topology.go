package rabbit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
)

// Exchanges and the centre's queues, before the prefix. Those that start with dc3 are IoT DC3's.
const (
	BlockExchange = "edgespool.e.block"
	ValueExchange = "dc3.e.value"

	BlockQueue     = "edgespool.q.block"
	StateQueue     = "edgespool.q.state"
	ValueQueue     = "dc3.q.value.point"
	DC3StateQueue  = "edgespool.q.dc3_state"
	DC3ReportQueue = "edgespool.q.dc3_report"
	DeadQueue      = "edgespool.q.dead"

	deadExchange      = "edgespool.e.dead"
	deadValueExchange = "dc3.e.point_value_dead"
)

// The content types.
const (
	BlockType = "application/vnd.edgespool.block"
	JSONType  = "application/json"
)

// dc3StateLife is how long DC3 lets a state wait, in milliseconds.
const dc3StateLife = 30_000

type binding struct{ exchange, key string }

func bind(exchange, key string) binding { return binding{exchange, key} }

// DeclareCentre makes what is missing of the exchanges, and of the queues that lead to the centre. All are quorum
// queues: any other is gone while its node is, and would keep a central agent from starting.
func (c *Conn) DeclareCentre() error {
	// A length limit from a policy must hold senders back, not drop the oldest. And RabbitMQ 4 would give up on a
	// message after 20 deliveries, which a central agent with a full spool can cause; 3 refuses its -1 for no limit.
	keeping := amqp.Table{"x-overflow": "reject-publish", "x-delivery-limit": int32(math.MaxInt32)}
	dc3Bindings := func(kinds ...dc3.Kind) (all []binding) {
		for _, kind := range kinds {
			all = append(all, bind(c.dc3Route(string(kind), "*")))
		}
		return all
	}
	everyone := fleet.Gateway{Tenant: "*", Name: "*"}
	// The dead letters' queue comes first, or the first ones would be dropped.
	for _, queue := range []struct {
		name, dead string
		arguments  amqp.Table
		bindings   []binding
	}{
		{DeadQueue, "", keeping, []binding{{deadExchange, "#"}, {deadValueExchange, "#"}}},
		{StateQueue, "", nil, []binding{{BlockExchange, StateKey(everyone)}}},
		{BlockQueue, deadExchange, keeping, []binding{{BlockExchange, BlockKey(everyone)}}},
		{ValueQueue, deadValueExchange, keeping, dc3Bindings(dc3.PointValue)},
		{DC3StateQueue, "", amqp.Table{"x-message-ttl": dc3StateLife}, dc3Bindings(dc3.DriverState, dc3.DeviceState)},
		{DC3ReportQueue, deadExchange, keeping, dc3Bindings(dc3.DriverAlarm, dc3.DeviceAlarm, dc3.PointResult, dc3.CustomResult, dc3.Event)},
	} {
		arguments := amqp.Table{"x-queue-type": "quorum"}
		if maps.Copy(arguments, queue.arguments); queue.dead != "" {
			arguments["x-dead-letter-exchange"] = c.Name(queue.dead)
		}
		if err := c.declare(queue.name, arguments, queue.bindings); err != nil {
			return err
		}
	}
	return c.declareExchanges(c.commandBindings(everyone))
}

func (c *Conn) commandBindings(g fleet.Gateway) []binding {
	return []binding{bind(c.CommandRoute(fleet.Write, g)), bind(c.CommandRoute(fleet.Custom, g))}
}

// DeclareCommands makes a gateway's queue, and returns its name.
func (c *Conn) DeclareCommands(g fleet.Gateway) (queue string, err error) {
	queue = "edgespool.q.command." + g.Tenant + "." + g.Name
	// The priority lets a handover overtake the commands that it makes stale. They have no time to live here,
	// so that a gateway which returns can say that they expired.
	return c.Name(queue), c.declare(queue, amqp.Table{
		"x-queue-type": "classic", "x-max-priority": 1, "x-max-length": 1000, "x-overflow": "reject-publish",
	}, c.commandBindings(g))
}

func (c *Conn) declare(queue string, arguments amqp.Table, bindings []binding) error {
	queue = c.Name(queue)
	_, err := c.Waiting(queue)
	// A queue that exists stays as it is, since the broker refuses to declare it with other arguments.
	missing := IsNotFound(err)
	if err == nil || missing {
		err = c.declareExchanges(bindings)
	}
	if err == nil {
		err = c.withChannel(func(ch *amqp.Channel) (err error) {
			if missing {
				_, err = ch.QueueDeclare(queue, true, false, false, false, arguments)
			}
			for _, b := range bindings {
				err = cmp.Or(err, ch.QueueBind(queue, b.key, c.Name(b.exchange), false, nil))
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("declare the queue %s: %w", queue, err)
	}
	return nil
}

// declareExchanges looks first, so that a gateway needs no right to configure, and so to delete, what all share.
func (c *Conn) declareExchanges(bindings []binding) error {
	for _, b := range bindings {
		err := c.FindExchange(b.exchange)
		if IsNotFound(err) {
			err = c.withChannel(func(ch *amqp.Channel) error {
				return ch.ExchangeDeclare(c.Name(b.exchange), amqp.ExchangeTopic, true, false, false, false, nil)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// FindExchange fails unless an exchange, named without the prefix, exists.
func (c *Conn) FindExchange(exchange string) error {
	return c.withChannel(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(c.Name(exchange), amqp.ExchangeTopic, true, false, false, false, nil)
	})
}

// Waiting counts the messages of a queue, given by its whole name.
func (c *Conn) Waiting(queue string) (messages int, err error) {
	err = c.withChannel(func(ch *amqp.Channel) error {
		found, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		messages = found.Messages
		return err
	})
	return messages, err
}

// IsNotFound reports whether the broker lacks an exchange or a queue.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal != nil && refusal.Code == amqp.NotFound
}
