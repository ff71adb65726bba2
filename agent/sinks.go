package agent

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/drain/usage"
	"github.com/edgespool/edgespool/agent/fleet/gateway"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/status/warning"
	"github.com/edgespool/edgespool/agent/store/sinkstate"
)

type openedSink struct {
	config.Sink
	opened   sink.Sink
	link     *drain.Link
	state    *sinkstate.State
	warnings warning.Set
	server   option.Peer
	// drain and stop are nil until the sink is started.
	drain *drain.Drain
	stop  func()
	tasks sync.WaitGroup
}

// openSinks reaches no destination. After an error none of the sinks is open.
func openSinks(cfg *config.Config, log *slog.Logger) (all []*openedSink, err error) {
	for _, declared := range cfg.Sinks {
		s, err := openSink(declared, log)
		if err != nil {
			discardSinks(all)
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func openSink(declared config.Sink, log *slog.Logger) (s *openedSink, err error) {
	s = &openedSink{Sink: declared, link: drain.NewLink(declared.Drain), state: sinkstate.New(declared.Name)}
	s.opened, err = s.Options.Open(sink.Env{
		Name: s.Name, Log: log.With("sink", s.Name), Dial: s.link.Dial, LinkIsLimit: s.link.IsLimit, Warnings: &s.warnings, State: s.state,
	})
	if err != nil {
		return nil, fmt.Errorf("sink %s: %w", s.Name, err)
	}
	return s, nil
}

// discardSinks closes sinks that were never started.
func discardSinks(sinks []*openedSink) {
	for _, s := range sinks {
		_ = s.opened.Close() // It was never connected.
	}
}

func (a *agent) startSinks(cfg *config.Config, sinks []*openedSink) {
	record.SetSinks(len(cfg.Sinks))
	if heirs := sinkstate.FollowRenames(a.spool, cfg.Sinks); cfg.Remote != nil {
		if err := sinkstate.NoteLeftovers(a.spool, cfg.Sinks, heirs); err != nil {
			a.Log.Warn("some records of a renamed sink stay under its old name", "error", err)
		}
		a.forgetLeftovers(cfg)
	}
	a.budget, a.sinks = drain.NewBudget(len(cfg.Sinks)), sinks
	for _, s := range sinks {
		a.startSink(cfg, s)
	}
}

// startSink runs a drain for the sink, and closes the sink when that ends.
func (a *agent) startSink(cfg *config.Config, s *openedSink) {
	ctx, stop := context.WithCancel(a.running)
	log, to := a.Log.With("sink", s.Name), s.opened
	s.state.Attach(a.spool)
	d := drain.New(s.Name, to, cfg.WithLists(s.Drain), a.spool, a.clock, log)
	d.SetWarnings(&s.warnings)
	d.Join(a.budget, a.guard)
	s.drain, s.stop = d, stop
	s.link.Meter = usage.NewMeter(s.Name, s.Drain.Usage, a.spool, a.clock, s.link.Bytes, &s.warnings)
	s.tasks.Go(func() { s.link.Meter.Run(ctx) })
	s.tasks.Go(func() {
		s.server.Watch(ctx, "sink "+s.Name, func(ctx context.Context) {
			_, _ = sink.Check(ctx, s.Options, sink.Env{Name: s.Name, Dial: s.link.Dial}) // The drain reports failures.
		})
	})
	if uplink := to.Traits().Uplink; uplink != nil {
		gw := gateway.Agent{Running: a.running, Version: a.Version, Spool: a.spool, Intake: a.intake, Commander: a.commander, Remote: a.follower.Summary}
		s.tasks.Go(func() { gw.Attend(ctx, cfg, s.Name, uplink, log) })
	}
	s.tasks.Go(func() {
		d.Run(s.server.Observe(ctx))
		if err := to.Close(); err != nil {
			log.Warn("closing the sink failed", "error", err)
		}
		s.link.Meter.Save()
	})
	a.parts.Go(s.tasks.Wait)
}

func stopSinks(sinks ...*openedSink) {
	for _, s := range sinks {
		s.stop()
	}
	for _, s := range sinks {
		s.tasks.Wait()
	}
}
