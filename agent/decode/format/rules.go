package format

import (
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

// Rules are what a route does to the records of any format. They refer to a field by the name that the
// format gives it. In a pattern, * stands for any run of characters.
type Rules struct {
	// Measurement is left to Builder.TopicMeasurement if it names a level of the topic.
	Measurement string
	Tags        map[string]string

	TimeFields []string // The first that a record has is its time.
	TimeFormat TimeFormat
	Zone       *time.Location // Of times that name none; nil is UTC.
	Timing

	TagKeys, Keep, Drop, SplitTypes []string // Patterns.

	Spellings
	convert.Rules

	// sole says that a field has its type in its name unless it is a number.
	sole bool
}

// isTime reports whether the field of this name is the time or a part of it.
func (r *Rules) isTime(name string) bool {
	return slices.Contains(r.TimeFields, name) || r.timePart(name) >= 0
}

func (r *Rules) identifies(name string) bool {
	return r.isTime(name) || pattern.MatchAny(r.TagKeys, name)
}

// Stores reports whether a value of this name becomes a field.
func (r *Rules) Stores(name string) bool { return r.roleOf(name) == roleField }

func (r *Rules) keeps(name string) bool {
	stem, _ := r.cutType(name)
	listed := func(patterns []string) bool {
		return pattern.MatchAny(patterns, name) || len(stem) < len(name) && pattern.MatchAny(patterns, stem)
	}
	return (len(r.Keep) == 0 || listed(r.Keep)) && !listed(r.Drop)
}

// cutType lets keep, drop and rename reach a field also when it has its type in its name.
func (r *Rules) cutType(name string) (stem, suffix string) {
	for _, suffix := range [...]string{TextSuffix, BoolSuffix} {
		if stem, typed := strings.CutSuffix(name, suffix); typed && (r.sole || pattern.MatchAny(r.SplitTypes, stem)) {
			return stem, suffix
		}
	}
	return name, ""
}

// typeSuffix returns what SplitTypes adds to the name of a field with a value of this kind.
func (r *Rules) typeSuffix(name string, kind record.Kind) string {
	suffix := ""
	switch kind {
	case record.String:
		suffix = TextSuffix
	case record.Bool:
		suffix = BoolSuffix
	default:
	}
	if strings.HasSuffix(name, suffix) || !pattern.MatchAny(r.SplitTypes, name) {
		return ""
	}
	return suffix
}
