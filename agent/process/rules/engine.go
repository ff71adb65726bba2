// Package rules raises and clears alarms on the records that the intake has just decoded.
//
// Names are matched once for each series and shape. A value is called calm if it matches no rule. It costs two
// comparisons however many rules watch it, and only a signal that is not calm has any state.
package rules

import (
	"time"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// A rule is what the states of one entry of `rules` share.
type rule struct {
	// pattern is what all its alarms have in common.
	pattern         record.Alarm
	hold, clearHold time.Duration
	// A rule has one of these, unless it reports the engine's own trouble.
	limits *limits
	script *windowed
	// used is its share of Engine.used, and noRoomMessage is the alert's text when it gets no more.
	used          int
	noRoomMessage string
}

// A source is a selector of a rule: a range rule's only one, or a script's signal.
type source struct {
	Selector
	rule   *rule
	signal int
	// matched says that it has selected a value.
	matched bool
}

// An Engine is for one goroutine at a time. Times called now are readings of a steady clock.
type Engine struct {
	planner
	states map[stateKey]*state
	// tracked counts the range rules' states by series and field. Other values are known to be calm.
	tracked map[record.Series]map[string]int
	// used estimates the memory of the states.
	used, budget int
	// unsaved has the states that changed since Flush, and obsolete the keys of those that no rule has any more.
	unsaved  map[stateKey]*state
	obsolete []string
	// orphans were raised by rules that are gone, and have yet to be cleared.
	orphans []record.Alarm
	// due are the windows that the present record has added to.
	due []*state
	// overtaking says that older records are held back, and will be evaluated after the present ones.
	overtaking bool
	ahead      record.Memo[signalKey, *newest]

	overflow, failing *rule
	shapes            record.Shapes
	began, now        time.Duration
	out               *record.Batch
}

// stateBudget holds some ten thousand alarms.
const stateBudget = 8 << 20

// New goes on from the state that an earlier engine flushed, even one with other rules. The state stays
// within room bytes.
func New(rules []Rule, catalog points.Catalog, stored format.Store, room int64, now time.Duration) *Engine {
	e := &Engine{
		states: map[stateKey]*state{}, tracked: map[record.Series]map[string]int{}, unsaved: map[stateKey]*state{},
		budget: int(min(room, stateBudget)), now: now, began: now, overflow: ownRule("too_many_alarms", record.Critical),
		failing: ownRule("rule_failing", record.Warning),
	}
	e.addLists(catalog)
	sources := map[string][]*source{}
	for _, declared := range rules {
		own := declared.Options.compile(declared.Name)
		sources[declared.Name], e.sources = own, append(e.sources, own...)
	}
	e.loadWindows(stored, sources)
	e.loadAlarms(stored, sources)
	return e
}

// Evaluate looks at the records of data from first on, and appends to alarms what comes of them.
func (e *Engine) Evaluate(data *record.Batch, first int, now time.Duration, alarms *record.Batch) {
	if len(e.sources) == 0 && e.listRule(e.use) == nil {
		return
	}
	e.begin(now, alarms)
	for i := first; i < data.Len(); i++ {
		r := &data.Records[i]
		checks := e.plan(r)
		if len(checks) == 0 {
			continue
		}
		values, tracked := data.Values(i), e.tracked[r.Series]
		for _, c := range checks {
			v := number.AsFloat(values[c.index])
			if e.overtaking {
				e.noteOvertaking(r, c.name, v)
			}
			if c.calm.holds(v) && (tracked == nil || tracked[c.name] == 0) {
				continue
			}
			for _, s := range c.sources {
				if s.rule.script != nil {
					e.collect(s, r, v)
				} else {
					e.compare(s.rule, s.rule.limits, r, c.watch, v)
				}
			}
			if c.listed != nil {
				e.compare(c.listed.rule, &c.listed.limits, r, c.watch, v)
			}
		}
		// Only now, so that a script sees all that one record brings.
		for _, s := range e.due {
			e.run(s)
		}
		e.due = e.due[:0]
	}
}

// begin clears the orphans before anything else, since a changed rule may raise the same alarm anew.
func (e *Engine) begin(now time.Duration, alarms *record.Batch) {
	e.now, e.out = now, alarms
	for _, a := range e.orphans {
		a.State, a.Value, a.Message = record.Cleared, nil, "the rule was removed or no longer applies"
		a.Time, a.Stamped = time.Now(), true
		alarms.AppendAlarm(&e.shapes, &a)
	}
	e.orphans = nil
}

// Tick does what is due without a sample, as a device may report only changes. Call it about once a
// second. It reports whether there is anything to flush.
func (e *Engine) Tick(now time.Duration, alarms *record.Batch) (changed bool) {
	e.begin(now, alarms)
	crowded := e.used > e.budget*2/3
	for _, s := range e.states {
		if s.stale {
			e.run(s)
		}
		switch silence := now - s.heard; {
		case s.changing != 0:
			if now >= s.due {
				e.flip(s, s.changing+int64(s.hold()))
			}
		case !s.raised() && s.windows == nil && silence >= lateFor:
			e.remove(s)
		case crowded && silence >= abandonedAfter && s.rule != e.overflow:
			if s.raised() {
				s.value, s.stamped, s.note = nil, true, "nothing was heard for a day, and the room is needed"
				e.flip(s, time.Now().UnixNano())
			}
			e.remove(s)
		}
	}
	if !crowded {
		e.report(e.overflow, noSubject, "")
	}
	return len(e.unsaved)+len(e.obsolete) > 0
}

// Shift follows a step of the agent's clock, so that it neither ends a hold time nor makes news look like history.
func (e *Engine) Shift(by int64) {
	for _, s := range e.states {
		for i := range s.windows {
			if own := &s.windows[i]; own.stamped {
				own.order.newest, s.windowsChanged, e.unsaved[s.stateKey] = own.order.newest+by, true, s
				for j := range own.samples {
					own.samples[j].time += by
				}
			}
		}
		if !s.stamped {
			continue
		}
		if s.order.newest += by; s.changing != 0 {
			s.changing += by
		}
		if s.raised() && s.told.Stamped {
			s.told.Shift(time.Duration(by))
		}
		s.alarmChanged, e.unsaved[s.stateKey] = true, s
	}
}
