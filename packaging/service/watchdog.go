package service

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// stuckAfter is the unit's WatchdogSec. A worn memory card can stall for tens of seconds.
const stuckAfter = 2 * time.Minute

// NotifySystemd says that the agent is ready, and then feeds systemd's watchdog for as long as live
// returns. Outside a systemd unit it does nothing. It returns at once.
func NotifySystemd(ctx context.Context, live func()) {
	// systemd itself deals with a notice that does not arrive.
	notify := func(state string) { _, _ = daemon.SdNotify(false, state) }
	notify(daemon.SdNotifyReady)
	context.AfterFunc(ctx, func() { notify(daemon.SdNotifyStopping) })
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		go repeat(ctx, limit/4, func() {
			live()
			notify(daemon.SdNotifyWatchdog)
		})
	}
}

// CrashIfStuck stands in for the watchdog that other managers lack: they restart only a process that has ended.
func CrashIfStuck(ctx context.Context, live func()) {
	go watch(ctx, live, func() {
		debug.SetTraceback("all")
		panic("the agent has been stuck for " + stuckAfter.String())
	})
}

func watch(ctx context.Context, live, stuck func()) {
	repeat(ctx, stuckAfter/4, func() {
		defer time.AfterFunc(stuckAfter, stuck).Stop()
		live()
	})
}

func repeat(ctx context.Context, every time.Duration, action func()) {
	for {
		select {
		case <-time.After(every):
			action()
		case <-ctx.Done():
			return
		}
	}
}
