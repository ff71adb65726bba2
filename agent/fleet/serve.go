package fleet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

const (
	// subscribePause spaces the tries to take commands.
	subscribePause = 5 * time.Second
	// lastReportTime is how long a session stays open for the last report.
	lastReportTime = 500 * time.Millisecond
)

// Handlers are what a gateway supplies to Serve.
type Handlers struct {
	// State returns the gateway's present state, which does not go through the spool. It is called once more
	// after the context has ended, and may then return nil.
	State func() *record.Batch
	// Command, unless nil, takes each valid command in the order of arrival, and must not wait for a device.
	// It calls settle once, from any goroutine.
	Command func(c *Command, settle func(Disposition))
}

// Serve reports a gateway's state to the centre and takes its commands, over any carrier, until ctx ends.
func Serve(ctx context.Context, uplink Uplink, a Handlers, log *slog.Logger) {
	Reconnect(ctx, func() error { return a.runSession(ctx, uplink, log) }, func(err error, news bool) {
		if news {
			log.Warn("the connection for reports and commands has failed; trying again", "error", err)
		}
	})
}

func (a Handlers) runSession(ctx context.Context, uplink Uplink, log *slog.Logger) error {
	open, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastReportTime, cut) })()
	session, err := uplink.OpenSession(open)
	if err != nil {
		return err
	}
	defer session.Close()

	var (
		commands <-chan Delivery
		retry    <-chan time.Time
	)
	// Reports go on without commands, which the carrier may keep for a lost connection until that times out.
	subscribe := func() {
		var err error
		if commands, err = session.Commands(); err != nil {
			log.Warn("the gateway cannot take commands; trying again", "error", err)
			retry = time.After(subscribePause)
		}
	}
	report := func() error {
		if state := a.State(); state != nil {
			return session.Report(state)
		}
		return nil
	}
	if a.Command != nil {
		subscribe()
	}
	ticker := time.NewTicker(uplink.ReportEvery())
	defer ticker.Stop()
	for err = report(); err == nil; {
		select {
		case <-ticker.C:
			err = report()
		case <-retry:
			subscribe()
		case d, ok := <-commands:
			if !ok {
				return cmp.Or(session.Err(), errors.New("the delivery of commands has ended"))
			}
			a.take(d, log)
		case <-session.Ended():
			return session.Err()
		case <-ctx.Done():
			return report()
		}
	}
	return err
}

func (a Handlers) take(d Delivery, log *slog.Logger) {
	if d.Err == nil {
		d.Err = d.Command.Validate()
	}
	if d.Err != nil {
		log.Warn("dropping a message that is no command", "error", d.Err)
		d.Settle(Reject)
		return
	}
	a.Command(d.Command, d.Settle)
}
