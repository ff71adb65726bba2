package record

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// About names the subject and field for people, as in `bms rack=r1 volts`.
func (a *Alarm) About() string {
	words := []string{a.Subject.Measurement()}
	for key, value := range a.Subject.Tags() {
		words = append(words, key+"="+value)
	}
	return strings.TrimSpace(strings.Join(append(words, a.Field), " "))
}

// Summary says in one line what the alarm is about and what was seen.
func (a *Alarm) Summary() string {
	text := a.About()
	if a.Value != nil {
		value := fmt.Sprint(a.Value)
		if f, ok := a.Value.(float64); ok {
			value = spellFloat(f)
		}
		text = strings.TrimSpace(text + " = " + value + " " + a.Unit)
	}
	if a.State == Raised {
		text += a.breach()
	}
	if text != "" && a.Message != "" {
		text += ": "
	}
	return text + a.Message
}

// breach words the range of a raised alarm.
func (a *Alarm) breach() string {
	switch inside := a.When == "inside"; {
	case a.Min != nil && a.Max != nil:
		return ", " + a.When + " " + spellFloat(*a.Min) + " to " + spellFloat(*a.Max)
	case a.Min != nil && inside:
		return ", at least " + spellFloat(*a.Min)
	case a.Min != nil:
		return ", below " + spellFloat(*a.Min)
	case a.Max != nil && inside:
		return ", at most " + spellFloat(*a.Max)
	case a.Max != nil:
		return ", above " + spellFloat(*a.Max)
	}
	return ""
}

func spellFloat(f float64) string { return string(FloatValue(f).AppendFloat(nil)) }

// CompareAlarms orders alarms as people want to read them: the raised first, and of those the severe.
func CompareAlarms(a, b *Alarm) int {
	urgency := func(a *Alarm) int {
		n := slices.Index([]string{Info, Warning, Critical}, a.Severity)
		if a.State == Raised {
			n += 10
		}
		return n
	}
	return urgency(b) - urgency(a)
}

type (
	plainAlarm Alarm
	alarmJSON  struct {
		*plainAlarm
		Measurement string            `json:"measurement,omitempty"`
		Tags        map[string]string `json:"tags"`
	}
)

// MarshalJSON spells the subject as a measurement and tags.
func (a Alarm) MarshalJSON() ([]byte, error) {
	return json.Marshal(alarmJSON{(*plainAlarm)(&a), a.Subject.Measurement(), maps.Collect(a.Subject.Tags())})
}

// UnmarshalJSON undoes MarshalJSON, but any number comes back as a float64.
func (a *Alarm) UnmarshalJSON(text []byte) error {
	spelled := alarmJSON{plainAlarm: (*plainAlarm)(a)}
	err := json.Unmarshal(text, &spelled)
	var tags []Tag
	for key, value := range spelled.Tags {
		tags = append(tags, Tag{key, value})
	}
	a.Subject = NewSeries(spelled.Measurement, tags)
	return err
}
