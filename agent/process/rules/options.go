package rules

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	longestWindow  = 1000
	longestMessage = 500
)

// Options are the settings of one type of rule; package option says how they are declared.
type Options interface {
	Validate() error
	// compile makes the rule, and returns what it reads.
	compile(name string) []*source
}

// A Rule is one entry of `rules`.
type Rule struct {
	Name, Type string
	Options    Options
}

// DefaultType is the type of a rule that names none.
const DefaultType = "range"

// Types returns the constructors of each type's defaults, and the types that this build lacks.
func Types() (types map[string]func() Options, leftOut []string) {
	types = map[string]func() Options{DefaultType: func() Options { return &Range{Common: defaultCommon(), When: "outside", Record: "changes"} }}
	if !hasScripts {
		return types, []string{"script"}
	}
	types["script"] = func() Options {
		return &Script{Common: defaultCommon(), Window: 10, Timeout: option.Duration(500 * time.Millisecond)}
	}
	return types, nil
}

// Common are the keys of every rule.
type Common struct {
	Hold      option.Duration `yaml:"hold" help:"How long the condition must last before the alarm is raised."`
	ClearHold option.Duration `yaml:"clear_hold" help:"How long it must be gone before the alarm is cleared."`
	Severity  string          `yaml:"severity" enum:"info,warning,critical" help:"How urgent the alarm is."`
	Message   string          `yaml:"message" help:"A sentence for people, such as what to do."`
}

func defaultCommon() Common { return Common{Severity: record.Warning} }

func (c *Common) rule(name string) *rule {
	return &rule{
		pattern: record.Alarm{Origin: record.FromRule, Name: name, Severity: c.Severity, Message: c.Message},
		hold:    time.Duration(c.Hold), clearHold: time.Duration(c.ClearHold),
	}
}

func (c *Common) check(faults *option.Faults) {
	const longestHold = option.Duration(365 * 24 * time.Hour)
	faults.Refusef(len(c.Message) > longestMessage, "message", "is longer than %d bytes", longestMessage)
	faults.Refusef(c.Hold > longestHold, "hold", "is longer than %v", longestHold)
	faults.Refusef(c.ClearHold > longestHold, "clear_hold", "is longer than %v", longestHold)
}

// A Selector picks values. In a pattern, * stands for any text.
type Selector struct {
	Measurement []string            `yaml:"measurement" help:"Patterns, one of which the measurement must match; by default any."`
	Tags        map[string][]string `yaml:"tags" help:"For each tag named, patterns, one of which its value must match."`
	Field       []string            `yaml:"field" required:"true" help:"Patterns, one of which the field's name must match."`
}

func (s *Selector) check(faults *option.Faults, prefix string) {
	const empty = "an empty list matches nothing; give a name or a pattern"
	faults.Refusef(len(s.Field) == 0, prefix+"field", empty)
	for key, patterns := range s.Tags {
		faults.Refusef(len(patterns) == 0, prefix+"tags."+key, empty)
	}
}

func (s *Selector) takesSeries(series record.Series) bool {
	if len(s.Measurement) > 0 && !pattern.MatchAny(s.Measurement, series.Measurement()) {
		return false
	}
	for key, patterns := range s.Tags {
		if value, ok := series.Tag(key); !ok || !pattern.MatchAny(patterns, value) {
			return false
		}
	}
	return true
}

// Selects reports whether the selector picks this field of a series.
func (s *Selector) Selects(series record.Series, field string) bool {
	return s.takesSeries(series) && pattern.MatchAny(s.Field, field)
}

// Range are the keys of a range rule.
type Range struct {
	Selector   `yaml:",inline"`
	When       string   `yaml:"when" enum:"outside,inside" help:"Whether a value outside the range is the alarm, or one inside it. The limits are inside."`
	Min        *float64 `yaml:"min" help:"The lower end of the range, if it has one."`
	Max        *float64 `yaml:"max" help:"The upper end of the range, if it has one."`
	Hysteresis float64  `yaml:"hysteresis" help:"How far a value must come back past the limit to clear the alarm."`
	Unit       string   `yaml:"unit" help:"The unit to show with values."`
	Record     string   `yaml:"record" enum:"changes,samples" help:"With samples, each value that meets the condition is recorded too, and not only the raising and clearing."`
	Common     `yaml:",inline"`
}

// Validate implements Options.
func (o *Range) Validate() error {
	var faults option.Faults
	o.Selector.check(&faults, "")
	o.Common.check(&faults)
	low, high := o.limits()
	faults.Refusef(o.Min == nil && o.Max == nil, "max", "a range needs min, max or both")
	faults.Refusef(o.Min != nil && !number.Finite(low), "min", "must be a finite number")
	faults.Refusef(o.Max != nil && !number.Finite(high), "max", "must be a finite number")
	faults.Refusef(low > high, "min", "is above max; for an alarm between two values, write when: inside")
	faults.Refusef(o.Hysteresis < 0 || !number.Finite(o.Hysteresis), "hysteresis", "must be a number that is not negative")
	faults.Refusef(low <= high && o.When == "outside" && shifted(low, o.Hysteresis) > shifted(high, -o.Hysteresis),
		"hysteresis", "is more than half the range, so no value could clear the alarm")
	faults.Refusef(len(o.Unit) > 32, "unit", "is longer than 32 bytes")
	return errors.Join(faults...)
}

func (o *Range) limits() (low, high float64) {
	low, high = math.Inf(-1), math.Inf(1)
	if o.Min != nil {
		low = *o.Min
	}
	if o.Max != nil {
		high = *o.Max
	}
	return low, high
}

// Script are the keys of a windowed rule.
type Script struct {
	Signals    map[string]Selector `yaml:"signals" required:"true" help:"The signals that main gets, each under its name; 64 at most."`
	Window     int                 `yaml:"window" help:"How many of each signal's last samples main gets, up to 1,000. They survive a restart."`
	Per        []string            `yaml:"per" help:"Tags such as device, for each of whose values the rule runs separately. By default it runs for each series if the signals differ only in field, and otherwise once for all."`
	Script     string              `yaml:"script" help:"JavaScript that defines main(signals), which returns true for an alarm."`
	ScriptFile option.Path         `yaml:"script_file" help:"File that holds the script."`
	Timeout    option.Duration     `yaml:"timeout" help:"Longest time that one call may take, from 10ms to 2s."`
	Common     `yaml:",inline"`

	// newCaller is set by Validate, so that the script that runs is the one that was checked.
	newCaller func() caller
}

// Validate implements Options.
func (o *Script) Validate() error {
	var faults option.Faults
	o.check(&faults)
	faults.Refusef(len(o.Signals) == 0 || len(o.Signals) > 64, "signals", "name from 1 to 64 signals")
	for _, name := range slices.Sorted(maps.Keys(o.Signals)) {
		signal := o.Signals[name]
		signal.check(&faults, "signals."+name+".")
	}
	faults.Refusef(o.Window < 1 || o.Window > longestWindow, "window", "must be from 1 to %d samples", longestWindow)
	return errors.Join(append(faults, o.load())...)
}
