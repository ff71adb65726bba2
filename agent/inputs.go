package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/budget"
	"github.com/edgespool/edgespool/agent/status/warning"
)

// inputMemory is one for the process, as the memory is.
var inputMemory = budget.NewPool(input.SharedMemory)

type runningInput struct {
	declared config.Input
	opened   input.Input
	warnings *warning.Set
	server   *option.Peer
	stop     func()
}

// openInputs opens those that are not running. After an error none of them is open.
func (a *agent) openInputs(cfg *config.Config) (all []*runningInput, err error) {
	for _, declared := range cfg.Inputs {
		if a.inputs[declared.Name] != nil {
			continue
		}
		port, warnings := a.intake.Port(declared.Name), new(warning.Set)
		opened, err := declared.Options.Open(input.Env{
			Name: declared.Name, Log: a.Log.With("input", declared.Name), AgentID: a.spool.ID(),
			Filters: cfg.Filters(declared.Name), Intake: port, Outbox: port.Outbox(), Memory: inputMemory, Warnings: warnings,
			Roster: a.roster,
		})
		if err != nil {
			discardInputs(all)
			return nil, fmt.Errorf("input %s: %w", declared.Name, err)
		}
		all = append(all, &runningInput{declared: declared, opened: opened, warnings: warnings, server: new(option.Peer)})
	}
	return all, nil
}

// discardInputs releases the addresses of inputs that were never started.
func discardInputs(opened []*runningInput) {
	ended, end := context.WithCancel(context.Background())
	end()
	for _, in := range opened {
		in.opened.Run(ended)
	}
}

func (a *agent) startInputs(opened []*runningInput) {
	for _, in := range opened {
		ctx, stop := context.WithCancel(in.server.Observe(a.serving))
		stopped := make(chan struct{})
		a.parts.Go(func() {
			defer close(stopped)
			in.opened.Run(ctx)
		})
		name := in.declared.Name
		a.parts.Go(func() { in.server.Watch(ctx, "input "+name, func(ctx context.Context) { a.checkInput(ctx, name) }) })
		a.commanders.Store(in.declared.Name, in.opened)
		in.stop = func() {
			a.commanders.Delete(in.declared.Name)
			patience, cancel := context.WithTimeout(a.running, stopParts)
			defer cancel()
			// What the input has taken is answered first, or its senders would send it again.
			defer a.intake.Port(in.declared.Name).Pause(patience)()
			stop()
			<-stopped
		}
		a.inputs[in.declared.Name] = in
	}
}

// checkInput connects to the input's server as `doctor` does, with the credentials that are in use by now.
func (a *agent) checkInput(ctx context.Context, name string) {
	cfg := a.view.Load().Config
	for _, declared := range cfg.Inputs {
		if check := declared.Traits().Check; declared.Name == name && check != nil {
			_, _ = check(ctx, cfg.Filters(name)) // The input reports failures.
		}
	}
}

// commander returns the running input of this name if it takes commands itself, or else nil.
func (a *agent) commander(name string) input.Commander {
	running, _ := a.commanders.Load(name)
	commander, _ := running.(input.Commander)
	return commander
}

// canFollow reports whether the input can take on these settings while it runs.
func (in *runningInput) canFollow(next config.Input) bool {
	return next.Name == in.declared.Name && in.declared.Traits().Renew != nil && option.SameButSecrets(next.Options, in.declared.Options)
}

// stopOutdatedInputs stops those that cannot follow the configuration while they run.
func (a *agent) stopOutdatedInputs(cfg *config.Config) {
	for name, in := range a.inputs {
		if !slices.ContainsFunc(cfg.Inputs, in.canFollow) {
			in.stop()
			delete(a.inputs, name)
		}
	}
}

// renewInputs gives the new secrets and filters to the inputs that stopOutdatedInputs has left running.
func (a *agent) renewInputs(cfg *config.Config) error {
	for _, declared := range cfg.Inputs {
		if in := a.inputs[declared.Name]; in != nil {
			if err := declared.Traits().Renew(in.opened, cfg.Filters(declared.Name)); err != nil {
				return fmt.Errorf("input %s: %w", declared.Name, err)
			}
		}
	}
	return nil
}
