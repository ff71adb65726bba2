package selfcheck

import (
	"fmt"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/process/presence"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status/warning"
	"github.com/edgespool/edgespool/spool"
)

// Facts are the agent at one moment, with the configuration that it has then.
type Facts struct {
	Options Options
	Inputs  map[string]Input
	Sinks   map[string]drain.Status
	Spool   spool.Stats
	Devices Devices
	// TimeLeft estimates when the spool is full, if its backlog grows.
	TimeLeft func() (left time.Duration, growing bool)
	// Stepped is clock.Clock.Stepped.
	Stepped time.Duration
	// Warnings are those that stand, each with the name of its part.
	Warnings []warning.Warning
	// Gateways is nil while a centre cannot tell. GatewaySink names the sink that stores their reports.
	Gateways    *fleet.Summary
	GatewaySink string
	// Certificates are the files in use, and those of servers whose renewal is late.
	Certificates []option.Certificate
}

// An Input is the health of one input.
type Input struct {
	Problem error
	// Reports counts the problems that it has reported since it was last well.
	Reports int
	// Lost is intake.Port.Lost.
	Lost uint64
	// FromGateways says that the reports of gateways come through it.
	FromGateways bool
}

// Devices are a presence.Table.
type Devices interface {
	List(presence.Query) presence.Page
	Device(name string) (presence.Device, bool)
}

const (
	// failedReconnects is how many reports must follow the first, which tells of the lost connection.
	failedReconnects = 3
	// noRetryGrace is the extra time for a problem that does not cause reconnects, such as a refused subscription.
	noRetryGrace = 2 * time.Minute
)

func (w *Watcher) checkInputs(f *Facts) {
	for _, name := range sortedKeys(f.Inputs) {
		in, k, after := f.Inputs[name], key{inputDown, "input", name}, time.Duration(w.options.InputDownAfter)
		if in.Problem == nil {
			w.clearAfter(k, "it takes messages again")
			continue
		}
		if in.Reports <= failedReconnects {
			after += noRetryGrace
		}
		w.raiseAfter(k, after, record.Critical, in.Problem.Error)
	}
}

func (w *Watcher) checkSinks(f *Facts) {
	for _, name := range sortedKeys(f.Sinks) {
		switch status, k := f.Sinks[name], (key{sinkDown, "sink", name}); status.State {
		case drain.Up:
			w.clearAfter(k, "it takes records again")
		case drain.Starting:
			w.keep(k)
		default:
			w.raiseAfter(k, time.Duration(w.options.SinkDownAfter), record.Warning, func() string {
				return fmt.Sprintf("it was found %s, with %d records waiting: %s", status.State, drain.BooksOf(&f.Spool)[name].Waiting, status.LastError)
			})
		}
	}
}

const (
	// devicesEvery is the number of rounds between two checks of all devices.
	devicesEvery = 5
	// maxSilent is how many silent devices get an alert of their own. Beyond that, one further alert gives the total.
	maxSilent = 1000
	// reconnectGrace is the time that devices get to report after the agent could not hear them.
	reconnectGrace = 15 * time.Minute
)

func (w *Watcher) checkDevices(f *Facts) {
	for name := range f.Inputs {
		if w.isRaised(key{inputDown, "input", name}) || w.isRaised(key{name: spoolFull}) {
			w.unreachable[name] = w.now
		}
	}
	due, standing, many := w.round%devicesEvery == 0 && !w.options.mutes(deviceSilent), 0, key{name: deviceSilent}
	for k, s := range w.states {
		if k.name != deviceSilent || s.raisedAs == nil {
			continue
		}
		if w.keep(k); !due || k == many {
			continue
		}
		// After a crash a silent device may not be marked as silent yet, so clear its alert only if it was heard since.
		if d, listed := f.Devices.Device(k.value); !listed {
			w.toggle(k, s, "", "it has been forgotten, without being heard")
		} else if !d.Silent && d.LastHeard.After(s.raisedAs.Since) {
			w.toggle(k, s, "", "it is heard again")
		} else {
			standing++
		}
	}
	if !due {
		return
	}
	page, unnamed := f.Devices.List(presence.Query{State: "silent"}), 0
	for _, d := range page.Devices {
		k := key{deviceSilent, "device", d.Name}
		switch {
		case w.isRaised(k) || f.Inputs[d.Input].Problem != nil || w.now.Sub(w.unreachable[d.Input]) < reconnectGrace:
		case standing == maxSilent:
			unnamed++
		default:
			s := w.state(k)
			s.changingSince, standing = d.LastHeard, standing+1
			w.toggle(k, s, record.Warning, "nothing had been heard for "+roughly(w.now.Sub(d.LastHeard)))
		}
	}
	if unnamed > 0 {
		w.raiseAfter(many, 0, record.Warning, func() string { return fmt.Sprintf("%d devices had fallen silent, too many to name each", page.Silent) })
	} else if w.isRaised(many) && page.Silent < maxSilent*9/10 {
		w.toggle(many, w.states[many], "", fmt.Sprintf("%d devices were still silent", page.Silent))
	}
}
