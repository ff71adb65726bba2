package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/host/crash"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/remote"
	"github.com/edgespool/edgespool/agent/remote/kept"
	"github.com/edgespool/edgespool/agent/store/deadletter/triage"
	"github.com/edgespool/edgespool/agent/store/sinkstate"
	"github.com/edgespool/edgespool/spool"
)

// A startError says that the agent could not start with its configuration. Nothing has run.
type startError struct{ error }

func (e startError) Unwrap() error { return e.error }

// run starts with an earlier configuration if the one from the centre fails, since only a running agent can fetch a better one.
func run(ctx context.Context, cfg *config.Config, host Host) error {
	for first := true; ; first = false {
		err := runWith(ctx, cfg, host, first)
		if !errors.As(err, new(startError)) {
			return err
		}
		if cfg = remote.Before(cfg, err); cfg == nil {
			return err
		}
		host.Log.Error("cannot start with the centre's configuration; going back to the one before", "error", err)
	}
}

// withRunningVersion gives a local file that was read again the part from the centre that runs now.
func withRunningVersion(cfg, old *config.Config) (*config.Config, error) {
	if cfg.Remote == nil || old.Remote == nil || old.Remote.Version == nil {
		return cfg, nil
	}
	return cfg.Remote.With(old.Remote.Version)
}

// declare tells the spool its limits and the readers of the sinks.
// During a trial those of the last good version stay too, so that
// after a rollback its sinks get what has come meanwhile.
func (a *agent) declare(cfg *config.Config, sinks []*openedSink) {
	options := spoolOptions(cfg, sinks, a.Log)
	a.spool.SetHistory(options.History)
	readers := options.Readers
	// This comes first, since the spool tells a renamed sink by another that leaves.
	a.spool.Declare(readers, options.MaxSize)
	own := len(readers)
	for _, reader := range a.goodReaders(cfg.Remote) {
		if !slices.ContainsFunc(readers, func(r spool.ReaderOptions) bool { return r.Name == reader.Name }) {
			readers = append(readers, reader)
		}
	}
	if len(readers) > own {
		a.spool.Declare(readers, options.MaxSize)
	}
}

// goodReaders returns none unless another version is on trial and there is a good one to go back to.
func (a *agent) goodReaders(r *config.Remote) []spool.ReaderOptions {
	if r == nil || r.Version == nil {
		return nil
	}
	state, err := r.Folder.State()
	if err != nil || state.Good == nil || state.Good.ID == r.Version.ID {
		return nil
	}
	good, err := r.With(state.Good)
	if err != nil {
		return nil
	}
	sinks, err := openSinks(good, a.Log)
	if err != nil {
		return nil
	}
	defer discardSinks(sinks)
	return spoolOptions(good, sinks, a.Log).Readers
}

// forgetLeftovers does what an operator would do after a trial, since nobody logs in to a gateway that a centre configures.
func (a *agent) forgetLeftovers(cfg *config.Config) {
	r := cfg.Remote
	// The local file may stand alone only until a kept version can start again.
	if r == nil || r.Version == nil || r.Stored().OnTrial {
		return
	}
	further := slices.DeleteFunc(slices.Clone(r.Forget), func(name string) bool { return cfg.Sink(name) != nil })
	if err := sinkstate.ForgetLeftovers(a.spool, further); err != nil {
		a.Log.Warn("cannot forget a sink that has left the configuration", "error", err)
	}
}

// followed implements remote.Agent.
type followed struct{ *agent }

func (a followed) Config() *config.Config { return a.view.Load().Config }

func (a followed) Apply(version *kept.Version) error {
	return a.do(func() error {
		r := a.Config().Remote
		if r == nil {
			return errors.New("the local file no longer has the key remote")
		}
		cfg, err := r.With(version)
		if err != nil {
			return err
		}
		return a.change(cfg)
	})
}

func (a followed) Confirm() {
	_ = a.do(func() error { // The next start does the same.
		a.declare(a.Config(), a.sinks)
		a.forgetLeftovers(a.Config())
		return nil
	})
}

func (a followed) Replay(since time.Time) {
	cfg := a.Config()
	today := triage.Config{Routes: cfg.Routes, Intake: a.intake, Log: a.Log, Spared: crash.Reason}
	for _, s := range cfg.Sinks {
		today.Sinks = append(today.Sinks, s.Name)
	}
	for request := (triage.Request{Filter: triage.Filter{Since: since}}); !request.Cursor.Done && a.running.Err() == nil; {
		page, err := triage.Replay(a.spool, today, request)
		if err != nil {
			a.Log.Warn("cannot replay the dead letters of the trial", "error", err)
			return
		}
		if request.Cursor = page.Cursor; page.Letters > 0 {
			a.Log.Info("dead letters of the trial are replayed", "letters", page.Letters)
		}
	}
}

func (a followed) Link(name string) (files fleet.Files) {
	_ = a.do(func() error { // An agent that is stopping has none.
		if at := slices.IndexFunc(a.sinks, func(s *openedSink) bool { return s.Name == name }); at >= 0 {
			files = a.sinks[at].opened.Traits().Files
		}
		return nil
	})
	return files
}

func (a followed) Parts() map[string]remote.Part {
	view, parts := a.view.Load(), map[string]remote.Part{}
	status, warnings := view.Verdict(), view.StandingWarnings()
	for _, declared := range view.Config.Inputs {
		in := status.Inputs[declared.Name]
		part := remote.Part{Problem: in.Problem, Records: in.Records}
		if in.GivesNoRecords() {
			part.Problem = cmp.Or(in.Problem, "most of its messages give no records")
		}
		name, traits := "input "+declared.Name, declared.Traits()
		part.Routed = !traits.NoRoutes
		// An input that has always lacked some points must still reach its server, so those are a part of their own.
		if parts[name] = part; traits.Points != nil {
			for _, w := range warnings {
				if w.Part == name && w.Key == input.Unread {
					part.Problem = w.Text
				}
			}
			parts["points of the "+name] = part
		}
	}
	for _, declared := range view.Config.Sinks {
		sink := status.Sinks[declared.Name]
		part := remote.Part{Records: sink.Delivered}
		switch {
		case sink.State == string(drain.Starting) || sink.State == string(drain.Up) && sink.Stalled:
			part.Problem, part.Away = "it does not answer", true
		case sink.State != string(drain.Up):
			part.Problem, part.Away = cmp.Or(sink.LastError, "it is "+sink.State), true
		case sink.Failing:
			part.Problem = "it refuses most records"
		}
		parts["sink "+declared.Name] = part
	}
	return parts
}
