// Package remote keeps a gateway on the signed configuration that its centre offers.
//
// A new version is fetched, verified, written to disk and applied. It then runs on trial until it has reached what the
// last good one was reaching, or is rolled back. The state on disk changes by one rename, and names only whole versions.
package remote

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/internal/loop"
	"github.com/edgespool/edgespool/agent/remote/kept"
	"github.com/edgespool/edgespool/agent/status/warning"
)

// An Agent is what a Follower needs of the running agent.
type Agent interface {
	// Config is the one that runs.
	Config() *config.Config
	// Apply changes to a kept version, or for nil to the local file alone. After an error nothing has changed.
	Apply(*kept.Version) error
	// Confirm says that the running version is good, so that nothing need wait for a rollback any longer.
	Confirm()
	// Replay tries the dead letters from this time on again, under the running configuration.
	Replay(since time.Time)
	// Parts has each part by a name that starts with its kind, such as "sink db".
	Parts() map[string]Part
	// Link gives the files behind the running sink of this name.
	Link(sink string) fleet.Files
}

// A Follower asks for new versions and tries them. Summary and Wake are safe for concurrent use.
type Follower struct {
	agent    Agent
	log      *slog.Logger
	warnings *warning.Set
	wake     chan struct{}
	shown    atomic.Pointer[shown]

	// The rest belongs to Run. Its times are of the monotonic clock, so setting the clock changes none.
	remote *config.Remote
	web    *Web
	state  kept.State
	// saved is what the disk has, or nil until that has been read.
	saved *kept.State
	trial trial
	pulse pulse

	nextPoll time.Time
	// startPause spaces the polls until the source has answered once.
	startPause time.Duration
	answered   bool
	fetchErr   error
	// offered is the id of the signature that the source gave last. It is left alone until notBefore, after so many misses.
	offered   string
	notBefore time.Time
	misses    int
}

type shown struct {
	state    kept.State
	fetchErr string
}

// never is a pause that only Wake ends.
const never = 100 * 365 * 24 * time.Hour

// New returns a Follower for the agent that starts with this configuration.
func New(agent Agent, cfg *config.Config, log *slog.Logger, warnings *warning.Set) *Follower {
	f := &Follower{agent: agent, log: log, warnings: warnings, wake: make(chan struct{}, 1)}
	f.follow(cfg.Remote)
	f.publish()
	return f
}

// Summary describes an agent that runs this configuration. It is nil without the key `remote`.
func (f *Follower) Summary(cfg *config.Config) *kept.Summary {
	if cfg.Remote == nil {
		return nil
	}
	now := f.shown.Load()
	summary := now.state.Summary(cfg.Remote.Version)
	summary.Error = now.fetchErr
	return &summary
}

// Wake follows a reload of the local file. That may have mended what a version was refused for, so it is tried again.
func (f *Follower) Wake() {
	loop.Wake(f.wake)
}

// Run works until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	defer func() { f.web.Close() }()
	for ctx.Err() == nil {
		wait := f.step(ctx)
		f.publish()
		select {
		case <-time.After(wait):
		case <-f.wake:
			f.web.Close()
			f.web, f.nextPoll, f.notBefore, f.misses = nil, time.Time{}, time.Time{}, 0
			if failed := f.state.Failed; failed != nil {
				f.offered, f.state.Failed = failed.ID, nil
			}
		case <-ctx.Done():
		}
	}
}

// follow takes up the local file's settings, and the first time the state on disk.
func (f *Follower) follow(r *config.Remote) {
	if f.remote = r; r == nil {
		f.saved, f.state, f.fetchErr = nil, kept.State{}, nil
		return
	}
	if f.saved == nil {
		state, err := r.Folder.State()
		if err != nil {
			f.log.Error("the configuration from the centre has to be fetched again", "error", err)
		}
		f.state, f.saved = state, &state
		if state.Failed != nil {
			f.offered = state.Failed.ID
			f.pauseAfterFailure()
		}
	}
	// Another key's signatures have an order of their own.
	if key := r.Key.String(); f.state.Key != key {
		f.state.Key, f.state.Marks = key, nil
	}
}

// step does what is due, and returns how long nothing else is.
func (f *Follower) step(ctx context.Context) time.Duration {
	if f.follow(f.agent.Config().Remote); f.remote == nil {
		return never
	}
	if f.state.Trial != nil {
		f.judge(ctx)
	}
	if !time.Now().Before(f.nextPoll) {
		f.poll(ctx)
	}
	if err := f.save(); err != nil {
		f.log.Warn("cannot keep the state of the configuration from the centre", "error", err)
	}
	if f.state.Trial != nil {
		return f.glance()
	}
	return min(time.Until(f.nextPoll), f.look())
}

func (f *Follower) poll(ctx context.Context) {
	if good := f.state.Good; good != nil && f.running() == nil {
		// What kept it from starting, such as a port that was taken, may have passed.
		if err := f.agent.Apply(good); err != nil {
			f.log.Warn("the kept configuration from the centre still cannot be used", "error", err)
		}
	}
	if text, err := f.ask(ctx); err == nil {
		f.consider(ctx, text)
	}
	// The jitter keeps a fleet that started together from asking together.
	pause := time.Duration(f.remote.Every)
	pause -= rand.N(pause / 10)
	if f.startPause = min(max(2*f.startPause, time.Second), pause); !f.answered {
		pause = f.startPause
	}
	if f.state.Trial != nil && !f.trial.heard {
		pause = min(pause, f.soak())
	}
	f.nextPoll = time.Now().Add(pause)
}

// ask fetches the signature, which is all that an unchanged file costs.
func (f *Follower) ask(ctx context.Context) ([]byte, error) {
	text, err := fetchSignature(ctx, f.source(), f.remote)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil:
		f.answered, f.trial.heard = true, true
	case f.fetchErr == nil || f.fetchErr.Error() != err.Error():
		f.log.Warn("cannot ask for the configuration; the present one runs on", "error", err)
	}
	f.fetchErr = err
	return text, err
}

func (f *Follower) source() fleet.Files {
	if f.remote.Source == nil {
		return f.agent.Link(f.remote.Sink)
	}
	if f.web == nil {
		f.web = NewWeb(f.remote)
	}
	return f.web
}

func (f *Follower) running() *kept.Version {
	if r := f.agent.Config().Remote; r != nil {
		return r.Version
	}
	return nil
}

func (f *Follower) runs(id string) bool {
	running := f.running()
	return running != nil && running.ID == id
}

// save writes the state if it has changed. Nothing that the state points to is ever changed in place.
func (f *Follower) save() error {
	if f.publish(); reflect.DeepEqual(&f.state, f.saved) {
		return nil
	}
	err := writeState(f.remote.Folder, &f.state)
	if err == nil {
		f.saved = new(f.state)
	}
	return err
}

func (f *Follower) publish() {
	now := &shown{state: f.state}
	if f.fetchErr != nil {
		now.fetchErr = f.fetchErr.Error()
	}
	f.shown.Store(now)
	refused := ""
	if f.state.Refused != "" {
		refused = fmt.Sprintf("the centre's configuration is not in use: %s", f.state.Refused)
	}
	f.warnings.Warn("remote", refused)
}
