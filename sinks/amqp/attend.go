package amqp

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// commandWindow is how many commands may wait at the gateway for their devices.
	commandWindow = 64
	// reportWindow is how many states may await their confirms.
	reportWindow = 64
	// retryPause spaces the tries to take commands.
	retryPause = 5 * time.Second
	// farewell is the time for the last report.
	farewell = 500 * time.Millisecond
)

func (u *uplink) ReportEvery() time.Duration { return time.Duration(u.options.ReportEvery) }

func (u *uplink) RepeatsDevices() bool { return u.speaksDC3() }

// Attend implements fleet.Uplink.
func (u *uplink) Attend(ctx context.Context, a fleet.Attendant) {
	rabbit.Keep(ctx, func() error { return u.attend(ctx, a) }, func(err error, news bool) {
		if news {
			u.env.Log.Warn("the connection for reports and commands has failed; trying again", "error", advise(err))
		}
	})
}

func (u *uplink) attend(ctx context.Context, a fleet.Attendant) error {
	conn, err := u.dial(ctx, "reports and commands")
	if err != nil {
		return err
	}
	defer conn.Close()
	lingering, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewell, end) })()
	defer conn.Within(lingering)()

	var (
		commands <-chan amqp.Delivery
		retry    <-chan time.Time
	)
	// Reports go on without commands. After a cut, the broker keeps those for the old connection until that times out.
	subscribe := func() {
		var err error
		if commands, err = u.takeCommands(conn); err != nil {
			u.env.Log.Warn("the gateway cannot take commands; trying again", "error", conn.Explain(err))
			retry = time.After(retryPause)
		}
	}
	if a.Command != nil {
		subscribe()
	}
	publisher, err := conn.NewPublisher(reportWindow)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(u.ReportEvery())
	defer ticker.Stop()
	for err = u.report(conn, publisher, a.State()); err == nil; {
		select {
		case <-ticker.C:
			err = u.report(conn, publisher, a.State())
		case <-retry:
			subscribe()
		case d, open := <-commands:
			if !open {
				return conn.Explain(errors.New("the broker has ended the delivery of commands"))
			}
			a.Command(d.Body, func(fate fleet.Fate) {
				// If the connection has gone, the command comes again and is known for a duplicate.
				if fate == fleet.Taken {
					_ = d.Ack(false)
				} else {
					_ = d.Reject(fate == fleet.Again)
				}
			})
		case <-conn.Ended():
			return conn.Explain(nil)
		case <-ctx.Done():
			return u.report(conn, publisher, a.State())
		}
	}
	return err
}

func (u *uplink) takeCommands(conn *rabbit.Conn) (<-chan amqp.Delivery, error) {
	queue, err := conn.DeclareCommands(u.Gateway())
	if err != nil {
		return nil, err
	}
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Qos(commandWindow, 0, false)
	}
	if err != nil {
		return nil, err
	}
	// Exclusive, since a second gateway of this name would not know what this one has run.
	commands, err := ch.Consume(queue, "", false, true, false, false, nil)
	if err != nil {
		return nil, fmt.Errorf("take commands, which only one gateway of this name can: %w", err)
	}
	return commands, nil
}

// report sends a state that expires when the next is due, as an old one would pass for a sign of life.
func (u *uplink) report(conn *rabbit.Conn, publisher *rabbit.Publisher, state *record.Batch) (err error) {
	if state == nil {
		return nil
	}
	m := amqp.Publishing{Expiration: strconv.FormatInt(u.ReportEvery().Milliseconds(), 10)}
	if u.speaksDC3() {
		for i := 0; i < state.Len() && err == nil; i++ {
			err = u.publishReport(conn, publisher, state, i, m)
		}
	} else {
		m.ContentType, m.Body = rabbit.BlockType, new(record.Encoder).Append(nil, state, 0, state.Len())
		err = publisher.Publish(rabbit.BlockExchange, rabbit.StateKey(u.Gateway()), m)
	}
	if err != nil {
		return err
	}
	return publisher.Confirm()
}
