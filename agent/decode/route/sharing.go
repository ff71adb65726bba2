package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/pattern"
)

// tagSharedSeries keeps apart the routes whose payloads do not name their device, and whose readings could end in
// each other's fields. The later one gets the whole topic as a tag, so that adding a route leaves older series whole.
func tagSharedSeries(routes []*route) {
	var untagged []*route
	for _, r := range routes {
		if !r.tagTopic && r.traits.Anonymous {
			untagged = append(untagged, r)
		}
	}
	for i, r := range untagged {
		if r.options.TopicTag == nil {
			r.rival = r.findRival(untagged[:i], untagged[i+1:])
			r.tagTopic = r.rival != nil
		}
	}
}

// findRival returns the route, if any, to which this one has to leave the series without the topic.
func (r *route) findRival(earlier, later []*route) *route {
	// A route above a preset that takes over some of its devices goes on with their series.
	standsIn := func(preset string) bool {
		return slices.ContainsFunc(later, func(other *route) bool { return other.options.Preset == preset && r.takesDevicesOf(other) })
	}
	for _, other := range earlier {
		if r.mayShareWith(other) || other.options.TopicTag == nil && other.mayShareWith(r) {
			return other
		}
	}
	for _, other := range later {
		// A preset keeps its series wherever it stands. A series without any tag would not say which of the two it is.
		if preset := other.options.Preset; r.mayShareWith(other) && (preset != "" && !standsIn(preset) || other.options.TopicTag == nil && r.givesNoTag()) {
			return other
		}
	}
	return nil
}

func (r *route) givesNoTag() bool {
	return len(r.rules.Tags)+len(r.topicTags())+len(r.options.TagKeys)+len(r.traits.PayloadTags) == 0
}

func (r *route) mayShareWith(other *route) bool {
	return r.mayShareMeasurement(other) && r.mayShareField(other) && r.tagsFit(other) && other.tagsFit(r) && !r.takesDevicesOf(other)
}

// takesDevicesOf reports whether a series that both routes can give comes from the same topic in both.
func (r *route) takesDevicesOf(other *route) bool {
	return r.topicBeside(other) == other.topicBeside(r)
}

// Rival returns the topic of the route that could give the same series as route i, if route i has the tag topic
// for that reason.
func (r *Router) Rival(i int) string {
	if rival := r.routes[i].rival; rival != nil {
		return rival.options.Topic
	}
	return ""
}

// WarnOfMovedSeries raises a warning for each route that has gained or lost the tag topic since the old router,
// unless its own key topic_tag says so. Nothing else would show that its readings go on in other series.
func (r *Router) WarnOfMovedSeries(old *Router) {
	warned := map[string]bool{}
	for _, now := range r.routes {
		o := &now.options
		at := slices.IndexFunc(old.routes, func(was *route) bool {
			return was.options.Topic == o.Topic && was.options.Format == o.Format && was.measurement() == now.measurement() &&
				slices.Equal(was.options.Inputs, o.Inputs) && maps.EqualFunc(was.options.When, o.When, slices.Equal)
		})
		if at < 0 || old.routes[at].tagTopic == now.tagTopic || warned[o.Preset] ||
			o.Preset == "" && (o.TopicTag != nil || old.routes[at].options.TopicTag != nil) {
			continue
		}
		warned[o.Preset] = o.Preset != ""
		change := "no longer have"
		if now.tagTopic {
			change = "now have"
		}
		text := fmt.Sprintf("its records %s the tag %s, so they start new series; to keep the old ones, set topic_tag: %t on it; to accept the new ones, reload again",
			change, now.topicKey, !now.tagTopic)
		now.env.Log.Warn(text)
		now.env.Warn(MovedSeries, text)
	}
}

// MovedSeries is the key of the warnings of WarnOfMovedSeries.
const MovedSeries = "moved series"

// mayShareMeasurement is not symmetric: it holds only for a script that it may name any measurement.
func (r *route) mayShareMeasurement(other *route) bool {
	ours, theirs := r.measurement(), other.measurement()
	if ours == "" {
		return theirs == "" || other.options.Measurement != ""
	}
	return theirs != "" && mayMeet(ours, theirs)
}

// mayMeet reports whether a name may fit two patterns.
func mayMeet(a, b string) bool {
	aStart, _, aOpen := strings.Cut(a, "*")
	bStart, _, bOpen := strings.Cut(b, "*")
	if !aOpen || !bOpen {
		return pattern.Match(a, b) || pattern.Match(b, a)
	}
	aEnd, bEnd := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(aStart, bStart) || strings.HasPrefix(bStart, aStart)) &&
		(strings.HasSuffix(aEnd, bEnd) || strings.HasSuffix(bEnd, aEnd))
}

// mayShareField is false for routes that put one value each into a series, under different names.
func (r *route) mayShareField(other *route) bool {
	return r.traits.SoleField == "" || other.traits.SoleField == "" || mayMeet(r.soleField(), other.soleField())
}

// soleField is a pattern for the name under which the route stores its one value.
func (r *route) soleField() string {
	name := cmp.Or(asPattern(r.options.Field), r.traits.SoleField)
	if len(r.naming.field) > 1 && len(r.options.Rename) > 0 {
		return "*"
	}
	name, _ = r.renamer.New(name)
	return name
}

// tagsFit reports whether a record of the other route can have the tags that all of this one's have.
func (r *route) tagsFit(other *route) bool {
	for key, value := range r.rules.Tags {
		if theirs, fixed := other.rules.Tags[key]; fixed && theirs != value || !other.mayHaveTag(key) {
			return false
		}
	}
	for _, name := range r.topicTags() {
		if !other.mayHaveTag(name) {
			return false
		}
	}
	return true
}

func (r *route) mayHaveTag(key string) bool {
	if r.options.Tags[key] != "" || r.tagsLevel(key) || pattern.MatchAny(r.traits.PayloadTags, key) {
		return true
	}
	former, _ := r.renamer.Old(key)
	return pattern.MatchAny(r.options.TagKeys, former)
}

// topicBeside spells the topic of a series that has the other route's fixed tags too.
func (r *route) topicBeside(other *route) string {
	return format.Expand(r.options.Topic, func(name string) string {
		name = strings.TrimSuffix(name, "...")
		if fixed := other.rules.Tags[name]; fixed != "" && r.tagsLevel(name) {
			return fixed
		}
		return "{" + name + "}"
	})
}

// topicKey is the key of the tag that holds the whole topic. It leaves the usual one to a tag of the user's.
func (o *Options) topicKey(hasLevel bool) string {
	if hasLevel || o.Tags[topicTag] != "" || slices.Contains(o.TagKeys, topicTag) && o.Rename[topicTag] == "" ||
		slices.ContainsFunc(slices.Collect(maps.Keys(o.Rename)), func(field string) bool {
			return o.Rename[field] == topicTag && pattern.MatchAny(o.TagKeys, field)
		}) {
		return "whole_" + topicTag
	}
	return topicTag
}
