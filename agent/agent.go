// Package agent wires inputs, intake, spool and drains into a running agent.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/clock"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/intake"
	"github.com/edgespool/edgespool/agent/queue"
	"github.com/edgespool/edgespool/agent/route"
)

const (
	// A stop takes five seconds at most: stopParts for inputs and sinks, the rest for the spool.
	stopParts, stopAll = 3 * time.Second, 4500 * time.Millisecond
	tendClockEvery     = 5 * time.Second
)

// Host is what the program around the agent provides.
type Host struct {
	Version string
	Log     *slog.Logger
	// Ready is called once the inputs are open. live returns at once unless the agent itself is stuck;
	// no outage of a broker or a sink and no full disk holds it up.
	Ready func(live func())
}

// Run runs the agent until ctx ends, and then returns within five seconds whatever a sink or the disk is doing.
func Run(ctx context.Context, cfg *config.Config, host Host) error {
	result := make(chan error, 1)
	go func() { result <- run(ctx, cfg, host) }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(stopAll):
		return errors.New("the disk did not answer in time for an orderly stop; what was acknowledged is on it")
	}
}

func run(ctx context.Context, cfg *config.Config, host Host) (err error) {
	log := host.Log
	sinks, links, err := openSinks(cfg, log)
	if err != nil {
		return err
	}
	store, err := openSpool(cfg, sinks, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	clk := clock.Open(store, queue.Data, clock.Host, log)
	in, err := intake.New(store, clk, cfg.Routes, log)
	if err != nil {
		return err
	}
	in.Presence().Configure(cfg.Presence)
	in.SetRules(cfg.Rules)
	drains := map[string]*drain.Drain{}
	for _, s := range cfg.Sinks {
		drains[s.Name] = drain.New(s.Name, sinks[s.Name], s.Drain, store, clk, log.With("sink", s.Name))
	}

	// Inputs stop after the intake, so that they can acknowledge its last commit.
	serving, stopInputs := context.WithCancel(context.WithoutCancel(ctx))
	defer stopInputs()
	var parts sync.WaitGroup
	for _, declared := range cfg.Inputs {
		opened, err := declared.Options.Open(input.Env{
			Name: declared.Name, Log: log.With("input", declared.Name), AgentID: store.ID(),
			Filters: route.Filters(cfg.Routes, declared.Name), Intake: in.Port(declared.Name), Outbox: in.Port(declared.Name).Outbox(),
		})
		if err != nil {
			return fmt.Errorf("input %s: %w", declared.Name, err)
		}
		parts.Go(func() { opened.Run(serving) })
	}
	running := admin.Agent{Config: cfg, Version: host.Version, Log: log, Spool: store, Clock: clk, Intake: in, Drains: drains, Links: links, Started: time.Now()}
	stopAdmin, err := admin.Start(running)
	if err != nil {
		return err
	}
	parts.Go(func() { <-ctx.Done(); stopAdmin() })
	parts.Go(func() { tend(ctx, clk) })
	parts.Go(func() { watch(ctx, running) })
	for name, d := range drains {
		parts.Go(func() {
			d.Run(ctx)
			if err := sinks[name].Close(); err != nil {
				log.Warn("closing the sink failed", "sink", name, "error", err)
			}
		})
	}
	log.Info("started", "version", host.Version, "spool", cfg.Spool.Dir)
	host.Ready(in.Live)

	err = in.Run(ctx)
	stopInputs()
	if waitAtMost(&parts, stopParts) {
		clk.Close()
	} else {
		log.Warn("stopping without waiting any longer for an input or a sink")
	}
	log.Info("stopped")
	return err
}

func tend(ctx context.Context, clk *clock.Clock) {
	ticker := time.NewTicker(tendClockEvery)
	defer ticker.Stop()
	for {
		clk.Tend()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) (finished bool) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
