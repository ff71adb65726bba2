package remote

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/internal/loop"
	"github.com/edgespool/edgespool/agent/remote/kept"
)

// maxStrikes gives a version a second try, in case a server was down just during the first.
const maxStrikes = 2

// A Part is an input, a sink, or the points that an input is to read.
type Part struct {
	// Problem is empty while it works.
	Problem string
	// Away says that it is a sink which takes nothing, as in an outage.
	Away bool
	// Records counts those that it has made or delivered.
	Records uint64
	// Routed says that it is an input whose messages need a route. With a wrong topic it works, but hears nothing.
	Routed bool
}

// A pulse has the latest looks at the parts.
type pulse struct {
	looks [3]map[string]Part
	next  time.Time
}

// A trial is what this run has seen of the version that is on trial.
type trial struct {
	id      string
	began   time.Time
	before  map[string]Part
	reached map[string]bool
	// counting says that before is final, and heard that the source has answered since it began.
	counting, heard bool
}

// soak is the shortest trial. It gives a version the time to crash.
func (f *Follower) soak() time.Duration { return time.Duration(f.remote.Trial) / 10 }

// glance is how often the parts are looked at.
func (f *Follower) glance() time.Duration { return min(f.soak()/2, time.Second) }

// look notes the parts' counts if that is due, and returns the time until it is again.
func (f *Follower) look() time.Duration {
	if p := &f.pulse; !time.Now().Before(p.next) {
		p.looks, p.next = [3]map[string]Part{p.looks[1], p.looks[2], f.agent.Parts()}, time.Now().Add(f.soak()/2)
	}
	return time.Until(f.pulse.next)
}

// busy lists the routed inputs that have made records between each two looks. For those, a silent trial is no chance.
func (p *pulse) busy() (names []string) {
	for name, first := range p.looks[0] {
		if second := p.looks[1][name].Records; first.Routed && first.Records < second && second < p.looks[2][name].Records {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// survey divides the running parts into those that work and the others. After a start or an outage, the source may
// answer before the sinks have tried again, so it gives them a while.
func (f *Follower) survey(ctx context.Context) (reaching, idle []string) {
	for until := time.Now().Add(2 * f.soak()); ; {
		idle = nil
		for name, part := range f.agent.Parts() {
			if known := slices.Contains(reaching, name); !known && part.Problem == "" {
				reaching = append(reaching, name)
			} else if !known {
				idle = append(idle, name)
			}
		}
		if idle == nil || time.Now().After(until) || ctx.Err() != nil {
			slices.Sort(reaching)
			slices.Sort(idle)
			return reaching, idle
		}
		loop.Sleep(ctx, f.glance())
	}
}

// compareSinks divides the last good version's sinks into those that the next leaves alone, and those that it changes or removes.
func (f *Follower) compareSinks(next *config.Config) (same, changed []string) {
	good, err := f.remote.With(f.state.Good)
	if err != nil {
		return nil, nil
	}
	for _, before := range good.Sinks {
		if after := next.Sink(before.Name); after != nil && option.Same(before.Options, after.Options) {
			same = append(same, "sink "+before.Name)
		} else {
			changed = append(changed, "sink "+before.Name)
		}
	}
	return same, changed
}

func (f *Follower) beginTrial() {
	f.trial = trial{id: f.state.Trial.ID, began: time.Now(), before: f.agent.Parts(), reached: map[string]bool{}}
}

// judge ends the trial if it can. A part is reached once a record has gone through it, since a server may let
// anyone connect. Where none comes, it is enough that the part works when the time is up, unless it was busy before.
func (f *Follower) judge(ctx context.Context) {
	try := f.state.Trial
	if !f.runs(try.ID) {
		f.rollBack(fmt.Sprintf("%v: %v", errNotStarted, f.remote.Unusable), true)
		return
	}
	if f.trial.id != try.ID {
		f.beginTrial()
	}
	age, limit := time.Since(f.trial.began), time.Duration(f.remote.Trial)
	parts := f.agent.Parts()
	if !f.trial.counting {
		// The last version's records may still be on their way, and this one's faults may have yet to show.
		f.trial.before, f.trial.counting = parts, age >= f.soak()/2
		return
	}
	for name, part := range parts {
		if part.Problem == "" && (part.Records > f.trial.before[name].Records || age >= limit && !slices.Contains(try.Busy, name)) {
			f.trial.reached[name] = true
		}
	}
	missed := missedParts(try, parts, f.trial.reached)
	if age >= limit && missed != nil {
		// Going back would not bring back a server that both versions reach in the same way.
		same, _ := f.compareSinks(f.agent.Config())
		missed = slices.DeleteFunc(missed, func(name string) bool { return parts[name].Away && slices.Contains(same, name) })
	}
	if age >= limit && (len(missed) > 0 || !f.trial.heard) {
		if _, _ = f.ask(ctx); ctx.Err() != nil { // Its error is in fetchErr.
			return
		}
	}
	switch {
	case len(missed) == 0 && f.trial.heard && age >= f.soak():
		f.confirm()
	case age < limit:
	case f.isOnlyChoice():
		f.confirm()
	case len(missed) == 0:
		f.rollBack(fmt.Sprintf("it did not reach the centre within %v: %v", f.remote.Trial, f.fetchErr), false)
	default:
		// If the source is out of reach too, or a sink was so before, an outage is probably to blame whatever the version.
		problem := cmp.Or(parts[missed[0]].Problem, "it makes no more records; compare the routes with the devices' topics")
		f.rollBack(fmt.Sprintf("it did not reach the %s within %v: %s", strings.Join(missed, " and the "), f.remote.Trial, problem), f.fetchErr == nil && len(try.Changed) == 0)
	}
}

// isOnlyChoice reports whether a rollback would leave the gateway collecting nothing.
func (f *Follower) isOnlyChoice() bool {
	if f.state.Good != nil {
		return false
	}
	local, err := f.remote.With(nil)
	return err != nil || local.Remote.Lacks != ""
}

// missedParts lists those that have yet to be reached. For each that the version has removed, one of its new parts of
// that kind stands in.
func missedParts(try *kept.Try, parts map[string]Part, reached map[string]bool) (missed []string) {
	kind := func(name string) string { return strings.Fields(name)[0] }
	owed := map[string]int{}
	for _, name := range slices.Concat(try.Reaching, try.Changed) {
		if _, stays := parts[name]; !stays {
			owed[kind(name)]++
		} else if !reached[name] {
			missed = append(missed, name)
		}
	}
	added := slices.DeleteFunc(slices.Sorted(maps.Keys(parts)), func(name string) bool {
		return slices.Contains(try.Reaching, name) || slices.Contains(try.Idle, name)
	})
	for _, name := range added {
		if reached[name] {
			owed[kind(name)]--
		}
	}
	for _, name := range added {
		if !reached[name] && owed[kind(name)] > 0 {
			missed = append(missed, name)
		}
	}
	return missed
}

func (f *Follower) confirm() {
	before, good := f.state, f.state.Trial.Version
	if before.Good != nil && before.Good.ID != good.ID {
		f.state.Previous = before.Good
	}
	f.state.Good, f.state.Trial, f.state.Failed, f.state.Crashes = &good, nil, nil, 0
	if f.save() != nil {
		f.state = before // The next glance tries again.
		return
	}
	f.agent.Confirm()
	// This version may have mended another one that was on trial.
	f.agent.Replay(before.Trial.Began)
	f.prune()
	f.log.Info("the centre's configuration is good", "version", good.String())
}

func (f *Follower) rollBack(cause string, strike bool) {
	id, began := f.state.Trial.ID, f.state.Trial.Began
	// Nobody logs in to replay what the version has failed to decode.
	defer f.agent.Replay(began)
	f.state.Trial, f.trial = nil, trial{}
	f.fail(id, cause, strike)
	_ = f.save() // It goes back even on a full disk, and step saves again.
	if good := f.state.Good; good != nil && f.runs(good.ID) {
		return
	}
	if err := f.agent.Apply(f.state.Good); err != nil {
		f.log.Error("the last good configuration cannot be used, so the local file stands alone", "error", err, "then", f.agent.Apply(nil))
	}
}

func (f *Follower) fail(id, cause string, strike bool) {
	noteFailure(&f.state, id, cause, strike, f.log)
	f.offered = id
	f.pauseAfterFailure()
}

func noteFailure(state *kept.State, id, cause string, strike bool, log *slog.Logger) {
	failed := kept.Failure{ID: id}
	if state.Failed != nil && state.Failed.ID == id {
		failed = *state.Failed
	}
	if failed.Tries++; strike {
		failed.Strikes++
	}
	outcome := "rolled back, and to be tried again"
	if failed.Strikes >= maxStrikes {
		outcome = "rolled back for good"
	}
	failed.Reason = shortened(fmt.Sprintf("%s: %s; %s", id, outcome, cause))
	state.Failed, state.Refused = &failed, failed.Reason
	log.Error("the centre's configuration is "+outcome, "version", id, "cause", cause)
}

// pauseAfterFailure doubles the pause with each try, up to a week.
func (f *Follower) pauseAfterFailure() {
	pause := min(time.Duration(f.remote.Trial)<<min(f.state.Failed.Tries, 10), 7*24*time.Hour)
	if f.state.Failed.Strikes >= maxStrikes {
		pause = never
	}
	f.notBefore = time.Now().Add(pause)
}
