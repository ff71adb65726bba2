package rabbit

import (
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet"
)

// The exchanges and the centre's queues, before the prefix. Those that start with dc3 are IoT DC3's.
const (
	BlockExchange  = "edgespool.e.block"
	ValueExchange  = "dc3.e.value"
	PointExchange  = "dc3.e.point_command"
	CustomExchange = "dc3.e.command"

	BlockQueue = "edgespool.q.block"
	StateQueue = "edgespool.q.state"
	ValueQueue = "dc3.q.value.point"
	DeadQueue  = "edgespool.q.dead"

	deadExchange      = "edgespool.e.dead"
	deadValueExchange = "dc3.e.point_value_dead"
)

// BlockType is the content type of a block of records.
const BlockType = "application/vnd.edgespool.block"

// BlockKey is the routing key of a gateway's records. The centre takes the sender from the key, because
// that is what RabbitMQ's topic permissions can hold a user to.
func BlockKey(g fleet.Gateway) string { return "edgespool.r.block." + g.Tenant + "." + g.Name }

// StateKey is that of its reports, which have a queue of their own so that no backlog delays them.
func StateKey(g fleet.Gateway) string { return "edgespool.r.state." + g.Tenant + "." + g.Name }

// SenderOf undoes BlockKey and StateKey.
func SenderOf(key string) (fleet.Gateway, error) {
	words := strings.Split(key, ".")
	if len(words) != 5 || !fleet.IsName(words[3]) || !fleet.IsName(words[4]) {
		return fleet.Gateway{}, fmt.Errorf("the routing key does not end in a tenant and a gateway: %q", key)
	}
	return fleet.Gateway{Tenant: words[3], Name: words[4]}, nil
}

// ValueKey is the routing key of a tenant's point values.
func ValueKey(tenant string) string { return "dc3.r.value.point." + service(tenant) }

func service(tenant string) string { return tenant + "/edgespool" }

// CommandRoute returns the exchange and the routing key of a command.
func (c *Conn) CommandRoute(kind string, to fleet.Gateway) (exchange, key string) {
	exchange, key = PointExchange, "dc3.r.point_command."
	if kind == fleet.Custom {
		exchange, key = CustomExchange, "dc3.r.command."
	}
	return exchange, c.prefix + key + service(to.Tenant) + "." + to.Name
}

type binding struct{ exchange, key string }

// DeclareCentre makes what is missing of the exchanges and queues that carry records.
func (c *Conn) DeclareCentre() error {
	quorum := func(dead string) amqp.Table {
		return amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": c.Name(dead)}
	}
	everyone := fleet.Gateway{Tenant: "*", Name: "*"}
	// The dead letters' queue comes first, or the first ones would be dropped.
	for _, queue := range []struct {
		name      string
		arguments amqp.Table
		bindings  []binding
	}{
		{DeadQueue, amqp.Table{"x-queue-type": "quorum"}, []binding{{deadExchange, "#"}, {deadValueExchange, "#"}}},
		{StateQueue, amqp.Table{"x-queue-type": "classic"}, []binding{{BlockExchange, StateKey(everyone)}}},
		{BlockQueue, quorum(deadExchange), []binding{{BlockExchange, BlockKey(everyone)}}},
		{ValueQueue, quorum(deadValueExchange), []binding{{ValueExchange, "dc3.r.value.point.*"}}},
	} {
		if err := c.declare(queue.name, queue.arguments, queue.bindings...); err != nil {
			return err
		}
	}
	return nil
}

// DeclareCommands makes a gateway's queue, and returns its name.
func (c *Conn) DeclareCommands(g fleet.Gateway) (queue string, err error) {
	var point, custom binding
	point.exchange, point.key = c.CommandRoute(fleet.Write, g)
	custom.exchange, custom.key = c.CommandRoute(fleet.Custom, g)
	queue = "edgespool.q.command." + g.Tenant + "." + g.Name
	// The priority lets a handover overtake the commands that it makes stale. They have no time to live here,
	// so that a gateway which returns can say that they expired.
	return c.Name(queue), c.declare(queue, amqp.Table{
		"x-queue-type": "classic", "x-max-priority": 1, "x-max-length": 1000, "x-overflow": "reject-publish",
	}, point, custom)
}

// declare leaves a queue that exists as it is, since the broker refuses to declare it with other arguments.
func (c *Conn) declare(queue string, arguments amqp.Table, bindings ...binding) error {
	queue = c.Name(queue)
	err := c.WithChannel(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	missing := IsNotFound(err)
	if err == nil || missing {
		err = c.WithChannel(func(ch *amqp.Channel) (err error) {
			if missing {
				_, err = ch.QueueDeclare(queue, true, false, false, false, arguments)
			}
			for _, b := range bindings {
				if err == nil {
					err = ch.ExchangeDeclare(c.Name(b.exchange), amqp.ExchangeTopic, true, false, false, false, nil)
				}
				if err == nil {
					err = ch.QueueBind(queue, b.key, c.Name(b.exchange), false, nil)
				}
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("declare the queue %s: %w", queue, err)
	}
	return nil
}

// IsNotFound reports whether the broker lacks an exchange or a queue.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal != nil && refusal.Code == amqp.NotFound
}
