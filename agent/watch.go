package agent

import (
	"context"
	"sync"

	"github.com/edgespool/edgespool/agent/alarm/selfcheck"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/fleet/centre"
	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/agent/status/warning"
)

// publish shows the API and the alerts the inputs and sinks that run now.
func (a *agent) publish(cfg *config.Config) {
	view := *a.view.Load()
	view.Config, view.Sinks, view.InputWarnings = cfg, map[string]status.Sink{}, map[string]*warning.Set{}
	view.Servers = map[string]*option.Peer{}
	for name, in := range a.inputs {
		view.InputWarnings[name], view.Servers["input "+name] = in.warnings, in.server
	}
	for _, s := range a.sinks {
		view.Sinks[s.Name] = status.Sink{Drain: s.drain, Link: s.link, Warnings: &s.warnings}
		view.Servers["sink "+s.Name] = &s.server
	}
	a.view.Store(&view)
}

// startAdmin serves the API, and takes the samples of the status, for the view that is published now.
func (a *agent) startAdmin() {
	a.startWatching()
	a.listeners = a.admin.Start(*a.served)
}

func (a *agent) stopAdmin() {
	a.listeners.Stop()
	a.stopWatching()
}

func (a *agent) startWatching() {
	view := a.view.Load()
	ctx, stop := context.WithCancel(a.running)
	var watching sync.WaitGroup
	watching.Go(func() { view.Watch(ctx) })
	a.served, a.stopWatching = view, func() {
		stop()
		watching.Wait()
	}
}

// checkAlarms raises the alarms that no message brings: the agent's own, and those whose hold time is up.
func (a *agent) checkAlarms() {
	selfcheck.New(a.spool, a.clock.BeforeAlarms, a.Log).Run(a.running, func() selfcheck.Facts {
		a := a.view.Load()
		a.Intake.Tick()
		f := selfcheck.Facts{Options: a.Config.Alerts, Inputs: map[string]selfcheck.Input{}, Sinks: map[string]drain.Status{}, Spool: a.Spool.Stats()}
		for _, declared := range a.Config.Inputs {
			port := a.Intake.Port(declared.Name)
			fromGateways := declared.Traits().Dispatcher != nil || declared.Traits().Admits != nil
			f.Inputs[declared.Name] = selfcheck.Input{Problem: port.Problem(), Reports: port.Reports(), Lost: port.Lost(), FromGateways: fromGateways}
		}
		for name, s := range a.Sinks {
			f.Sinks[name] = s.Drain.Status()
		}
		f.Devices, f.TimeLeft, f.Stepped = a.Intake.Presence(), a.TimeUntilFull, a.Clock.Stepped()
		f.Warnings, f.Gateways, f.GatewaySink = a.StandingWarnings(), a.GatewaySummary(), centre.Sink(a.Config)
		f.Certificates = a.Config.Certificates()
		for _, server := range a.Servers {
			if c := server.Expiring(); c != nil {
				f.Certificates = append(f.Certificates, *c)
			}
		}
		return f
	})
}
