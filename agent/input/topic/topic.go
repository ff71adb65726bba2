// Package topic parses MQTT topic filters and matches topics against them without allocating.
package topic

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxLength is the longest string that an MQTT packet can carry.
const maxLength = 65535

// maxInnerLevels is the most that a {name...} takes if further levels follow it. Each depth has a subscription of
// its own, since a # would bring all other traffic too, and some brokers refuse it as the first level.
const maxInnerLevels = 6

// A Filter is an MQTT topic filter in which a level may also be {name}: a + with a name.
// One may be {name...}: a # with a name, which further levels may follow.
type Filter struct {
	plain   string
	names   []string // By level, up to the last named one; empty for the others.
	unnamed bool
	rest    bool // The last name is that of a #.
	// tail has the levels that follow such a #, if there are any.
	tail       *Filter
	tailLevels int
}

// Parse checks a filter.
func Parse(text string) (Filter, error) {
	switch {
	case text == "":
		return Filter{}, errors.New("the filter is empty; # takes every topic")
	case len(text) > maxLength:
		return Filter{}, fmt.Errorf("the filter is longer than %d bytes", maxLength)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return Filter{}, errors.New("the filter must be UTF-8 text without a zero byte")
	}
	var f Filter
	levels := strings.Split(text, "/")
	for i, level := range levels {
		switch {
		case level == "#" && i+1 < len(levels):
			return Filter{}, errors.New("# must be the last level; + stands for one level")
		case level == "#" || level == "+":
			f.unnamed = true
		case strings.ContainsAny(level, "+#"):
			return Filter{}, fmt.Errorf("a wildcard must be a whole level, not a part of %q", level)
		case strings.ContainsAny(level, "{}"):
			name := strings.TrimSpace(strings.TrimSuffix(level[1:], "}"))
			name, f.rest = strings.CutSuffix(name, "...")
			name = strings.TrimSpace(name)
			if level[0] != '{' || level[len(level)-1] != '}' || name == "" || strings.ContainsAny(name, "{}") {
				return Filter{}, fmt.Errorf("a named level is a whole level, as in {device}, not %q", level)
			}
			if slices.Contains(f.names, name) {
				return Filter{}, fmt.Errorf("two levels are named %q", name)
			}
			f.names = append(append(f.names, make([]string, i-len(f.names))...), name)
			if levels[i] = "+"; f.rest {
				levels[i] = "#"
				f.plain = strings.Join(levels[:i+1], "/")
				err := f.parseTail(levels[i+1:])
				return f, err
			}
		}
	}
	f.plain = strings.Join(levels, "/")
	return f, nil
}

func (f *Filter) parseTail(levels []string) error {
	if len(levels) == 0 {
		return nil
	}
	tail, err := Parse("/" + strings.Join(levels, "/"))
	if err != nil {
		return err
	}
	if strings.HasSuffix(tail.plain, "#") {
		return errors.New("only one level may stand for several, as # and {name...} do")
	}
	for _, name := range tail.names {
		if f.HasName(name) {
			return fmt.Errorf("two levels are named %q", name)
		}
	}
	f.tail, f.tailLevels, f.unnamed = &tail, len(levels), f.unnamed || tail.unnamed
	return nil
}

// cutTail splits a topic at the slash before the levels that are the tail's.
func (f *Filter) cutTail(topic string) (head, tail string) {
	at := len(topic)
	for range f.tailLevels {
		at = max(strings.LastIndexByte(topic[:at], '/'), 0)
	}
	return topic[:at], topic[at:]
}

// Exact reports whether the filter takes every topic that Plain does.
func (f *Filter) Exact() bool { return f.tail == nil }

// Plain returns the filter with a wildcard for each named level. It ends at a {name...}.
func (f *Filter) Plain() string { return f.plain }

// Subscriptions returns plain filters that together take the same topics as this one.
func (f *Filter) Subscriptions() []string {
	if f.tail == nil {
		return []string{f.plain}
	}
	filters := make([]string, maxInnerLevels)
	for i := range filters {
		filters[i] = strings.TrimSuffix(f.plain, "#") + strings.Repeat("+/", i) + "+" + f.tail.plain
	}
	return filters
}

// HasUnnamedWildcard reports whether two topics can match that agree in every named level.
func (f *Filter) HasUnnamedWildcard() bool { return f.unnamed }

// HasName reports whether a level has this name.
func (f *Filter) HasName(name string) bool {
	return name != "" && slices.Contains(f.names, name) || f.tail != nil && f.tail.HasName(name)
}

// NameOf returns the name of a level, counted from 0, if it has one.
func (f *Filter) NameOf(level int) string {
	if level < len(f.names) {
		return f.names[level]
	}
	return ""
}

// Match reports whether the filter takes a topic.
func (f *Filter) Match(topic string) bool {
	if f.tail == nil {
		return Match(f.plain, topic)
	}
	if !Match(f.plain, topic) {
		return false
	}
	head, tail := f.cutTail(topic)
	if head == "" || !Match(f.tail.plain, tail) {
		return false
	}
	inner := strings.Count(head, "/") + 2 - len(f.names)
	return inner >= 1 && inner <= maxInnerLevels
}

// Named yields the name and the text of each named level of a topic that matches.
func (f *Filter) Named(topic string) iter.Seq2[string, string] {
	return func(yield func(name, level string) bool) {
		head, tail := f.cutTail(topic)
		for part, text := f, head; part != nil; part, text = part.tail, tail {
			for i, name := range part.names {
				level := text
				if !part.rest || i+1 < len(part.names) {
					level, text, _ = strings.Cut(text, "/")
				}
				if name != "" && !yield(name, level) {
					return
				}
			}
		}
	}
}

// Level returns the text of the level of this name in a topic that matches.
func (f *Filter) Level(name, topic string) string {
	for other, level := range f.Named(topic) {
		if other == name {
			return level
		}
	}
	return ""
}

// Match reports whether a valid, plain MQTT filter takes a topic. As on a broker, "a/#" takes "a",
// and a wildcard in the first level does not take a topic that starts with $.
func Match(filter, topic string) bool {
	if filter != "" && topic != "" && topic[0] == '$' && filter[0] != '$' {
		return false
	}
	at := 0
	for i := range len(filter) {
		switch c := filter[i]; {
		case c == '#':
			return true
		case c == '+':
			for at < len(topic) && topic[at] != '/' {
				at++
			}
		case at == len(topic):
			return filter[i:] == "/#"
		case topic[at] != c:
			return false
		default:
			at++
		}
	}
	return at == len(topic)
}
