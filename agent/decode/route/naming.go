package route

import (
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/internal/pattern"
)

// naming has the names that a route makes of the levels of a topic.
type naming struct {
	measurement, field format.Template // Nil if there is none.
	tags               []tagTemplate
	// used lists the levels that they take, which are no tags of their own.
	used []string
}

type tagTemplate struct {
	key   string
	value format.Template
}

// compileNames also gives rules the tags that are fixed. It refuses a {name} that would be stored as it is written.
func (o *Options) compileNames(filter *topic.Filter, rules *format.Rules, faults *option.Faults) (n naming) {
	parse := func(key, text string) format.Template {
		t := format.ParseTemplate(text)
		for i, part := range t {
			switch {
			case i%2 == 0 && strings.ContainsAny(part, "{}"):
				faults.Addf(key, "a brace has no partner; write a level of the topic as in {kind}")
			case i%2 == 0:
			case filter.HasName(part):
				n.used = append(n.used, part)
			default:
				faults.Addf(key, "the topic has no level {%s}", part)
			}
		}
		return t
	}
	// Other text in braces, such as a GUID, is meant as it stands.
	namesLevel := func(text string) (names bool) {
		format.Expand(text, func(name string) string {
			names = names || filter.HasName(name) || identifier.MatchString(name)
			return ""
		})
		return names
	}
	refuse := func(key, text string) {
		faults.Refusef(namesLevel(text), key, "%s would be stored with its braces; only measurement, field and the value of a tag can name a level of the topic", text)
	}
	if t := parse("measurement", o.Measurement); len(t) > 1 {
		n.measurement = t
	}
	if o.Field != "" {
		n.field = parse("field", o.Field)
	}
	rules.Tags = map[string]string{}
	for _, key := range sortedKeys(o.Tags) {
		if refuse("tags."+key, key); namesLevel(o.Tags[key]) {
			n.tags = append(n.tags, tagTemplate{key, parse("tags."+key, o.Tags[key])})
		} else {
			rules.Tags[key] = o.Tags[key]
		}
	}
	for _, field := range sortedKeys(o.Rename) {
		refuse("rename."+field, o.Rename[field])
	}
	return n
}

// tagsLevel reports whether the level of this name is a tag as it stands.
func (r *route) tagsLevel(name string) bool {
	return r.filter.HasName(name) && !slices.Contains(r.naming.used, name)
}

// topicTags returns the keys of the tags that come from levels of the topic.
func (r *route) topicTags() (keys []string) {
	for name := range r.filter.Named("") {
		if r.tagsLevel(name) {
			keys = append(keys, name)
		}
	}
	for _, tag := range r.naming.tags {
		keys = append(keys, tag.key)
	}
	return keys
}

// applyTopic tells the builder what a topic says of its message's records.
func (in *routeInput) applyTopic(topic string) {
	r, b := in.route, in.builder
	n := &r.naming
	for name, level := range r.filter.Named(topic) {
		if !slices.Contains(n.used, name) {
			b.TopicTag(name, level)
		}
	}
	level := func(name string) string { return r.filter.Level(name, topic) }
	for _, tag := range n.tags {
		in.text = tag.value.Append(in.text[:0], level)
		b.TopicTag(tag.key, pattern.View(in.text))
	}
	if n.measurement != nil {
		in.text = n.measurement.Append(in.text[:0], level)
		b.TopicMeasurement(in.text)
	}
	if n.field != nil {
		in.text = n.field.Append(in.text[:0], level)
		b.TopicField(in.text)
	}
}
