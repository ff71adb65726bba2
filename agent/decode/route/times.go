package route

import (
	"bytes"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
)

// A Step is a duration that may be negative.
type Step time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Step) UnmarshalText(text []byte) error {
	var length option.Duration
	text, negative := bytes.CutPrefix(bytes.TrimSpace(text), []byte("-"))
	err := length.UnmarshalText(text)
	if *s = Step(length); negative {
		*s = -*s
	}
	return err
}

// MarshalText gives a text that reads back as the same step.
func (s Step) MarshalText() ([]byte, error) {
	if s < 0 {
		return []byte("-" + option.Duration(-s).String()), nil
	}
	return option.Duration(s).MarshalText()
}

func (o *Options) compileTimes(rules *format.Rules, faults *option.Faults) {
	rules.TimeFields = slices.DeleteFunc(slices.Clone(o.TimeField), func(name string) bool { return name == "" })
	rules.Timing = format.Timing{
		DateField: o.DateField, OffsetField: o.TimeOffsetField, OffsetUnit: time.Duration(o.TimeOffsetUnit),
		Interval: time.Duration(o.Interval), IntervalField: o.IntervalField, TimeOfLast: o.TimeOf == "last",
	}
	var err error
	rules.TimeFormat, err = format.ParseTimeFormat(o.TimeFormat)
	faults.Add("time_format", err)
	if o.Timezone != "" {
		rules.Zone, err = format.ParseZone(o.Timezone)
		faults.Add("timezone", err)
	}

	needs := func(key string, given bool, other string, there bool) {
		faults.Refusef(given && !there, key, "has no effect without %s", other)
	}
	needs("time_format", o.TimeFormat != "", "time_field", len(rules.TimeFields) > 0)
	needs("date_field", o.DateField != "", "time_field", len(rules.TimeFields) > 0)
	needs("time_offset_unit", o.TimeOffsetUnit != 0, "time_offset_field", o.TimeOffsetField != "")
	needs("time_of", o.TimeOf != "", "interval or interval_field", o.Interval != 0 || o.IntervalField != "")

	taken := slices.Clone(rules.TimeFields)
	for _, part := range [][2]string{{"date_field", o.DateField}, {"time_offset_field", o.TimeOffsetField}, {"interval_field", o.IntervalField}} {
		faults.Refusef(part[1] != "" && slices.Contains(taken, part[1]), part[0], "%q is another part of the time already", part[1])
		taken = append(taken, part[1])
	}
}
