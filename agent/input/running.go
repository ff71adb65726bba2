package input

import (
	"context"
	"errors"
	"net"

	"github.com/edgespool/edgespool/agent/fleet"
)

// Listening tells the log and status that a listener is up.
func (e Env) Listening(address net.Addr) {
	e.Log.Info("listening", "address", address.String())
	e.Intake.Report(nil)
}

// KeepConnected runs one session after another until ctx ends, and reports why each has ended.
// peer is what the log calls the other side, such as "the broker".
func (e Env) KeepConnected(ctx context.Context, peer string, session func(context.Context) error) {
	if ctx.Err() != nil {
		return
	}
	e.Intake.Report(errors.New("not connected yet"))
	fleet.Reconnect(ctx, func() error { return session(ctx) }, func(err error, news bool) {
		if e.Intake.Report(err); news {
			e.Log.Warn(peer+" cannot be used; trying again", "error", err)
		}
	})
}

// SubmitWhenReady is Stream.Submit for an input that can hold its sender back. It waits while the spool takes nothing.
func SubmitWhenReady(ctx context.Context, intake Intake, stream Stream, m *Message) (fault, err error) {
	for {
		if fault, err = stream.Submit(m); !errors.Is(err, ErrBusy) {
			return fault, err
		}
		if err = intake.Ready(ctx); err != nil {
			return nil, err
		}
	}
}
