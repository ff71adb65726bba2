package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/preset"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input/topic"
)

const presetKey = "preset"

// A routePlace is a route as the file has it, or one of a preset's with the key and line of the item that names the preset.
type routePlace struct {
	place
	preset string
}

// expandPresets returns the routes that the items of the section stand for.
func (l *loader) expandPresets(items []place) (all []routePlace) {
	// A preset's route that starts with a wildcard would take the messages of the families that have a base topic.
	var rootless []routePlace
	lastPreset := 0
	for i, item := range items {
		if _, named := item.value.get(presetKey); !named {
			all = append(all, routePlace{place: item})
			continue
		}
		for _, r := range l.presetRoutes(item, items[:i]) {
			if first, _ := l.expand(r.field("topic").value.text); strings.IndexAny(first, "{+#") == 0 {
				rootless = append(rootless, r)
			} else {
				all = append(all, r)
			}
		}
		lastPreset = len(all)
	}
	return slices.Insert(all, lastPreset, rootless...)
}

// presetRoutes returns the routes of the preset that an item names, with the item's other keys.
func (l *loader) presetRoutes(item place, earlier []place) (routes []routePlace) {
	name, ok := l.choose(item.field(presetKey), presetKey, preset.Names())
	if !ok {
		return nil
	}
	p := preset.Get(name)
	own, known := l.readPreset(p, item.line), []string{presetKey}
	for _, r := range own {
		known = append(known, l.keysOfRoute(overlay(r, item.value, []string{"format"}))...)
	}
	slices.Sort(known)
	faults := len(l.Faults)
	l.refuseUnknown(item, slices.Compact(known))
	base, rebased := l.baseTopic(item, p, own)
	if len(l.Faults) > faults {
		return nil
	}
	apart := slices.ContainsFunc(earlier, func(other place) bool { return l.wouldShareSeries(item, other) })
	for _, r := range own {
		keys := []string{"inputs"}
		if format, _ := r.get("format"); format.value.text != route.Ignore {
			keys = slices.DeleteFunc(l.keysOfRoute(overlay(r, item.value, []string{"format"})), func(key string) bool { return key == "topic" })
			if apart || rebased && hasUnnamedWildcard(p.Rebase(p.Base+"/x", base)) || rebased && topicOf(r) == p.Base && hasUnnamedWildcard(base) {
				r = r.with(child{"topic_tag", item.line, literal("true")})
			}
		}
		if rebased {
			r = r.with(child{"topic", item.field("topic").line, literal(p.Rebase(topicOf(r), base))})
		}
		at := item
		at.value = overlay(r, undoRenames(item.value, r), keys)
		routes = append(routes, routePlace{at, name})
	}
	return routes
}

// readPreset returns a preset's routes as if they stood on this line.
func (l *loader) readPreset(p preset.Preset, line int) (routes []*node) {
	b := builder{report: &l.report, anchors: map[string]*node{}}
	root := place{child: child{value: b.build(l.parseYAML(p.Text))}}
	root.value.moveTo(line)
	for _, r := range root.field("routes").items() {
		routes = append(routes, r.value)
	}
	return routes
}

func (n *node) moveTo(line int) {
	n.line = line
	for i := range n.children {
		n.children[i].line = line
		n.children[i].value.moveTo(line)
	}
}

func topicOf(r *node) string { return place{child: child{value: r}}.field("topic").value.text }

func hasUnnamedWildcard(text string) bool {
	filter, _ := topic.Parse(text)
	return filter.HasUnnamedWildcard()
}

// keysOfRoute lists the keys that a route may have with its format.
func (l *loader) keysOfRoute(r *node) (names []string) {
	format, _ := l.expand(place{child: child{value: r}}.field("format").value.text)
	for _, key := range keysOf(&route.Options{}, defaults(l.catalog.Formats, format)) {
		names = append(names, key.Name)
	}
	return names
}

// baseTopic reads the key `topic` beside a preset.
func (l *loader) baseTopic(item place, p preset.Preset, routes []*node) (base string, given bool) {
	at := item.field("topic")
	if _, given = item.value.get("topic"); !given || l.isBlank(at.value) {
		return "", false
	}
	if base, given = l.text(at); !given {
		return "", false
	}
	own := topicOf(routes[len(routes)-1])
	if _, err := topic.Parse(base); err != nil {
		l.fault(at, "%s", l.conceal(err.Error(), at.value))
	} else if _, err := topic.Parse(p.Rebase(own, base)); own != p.Base && (err != nil || strings.HasSuffix(base, "+")) {
		l.fault(at, "beside a preset, give only the base topic; with `topic: site`, this one takes %s", p.Rebase(own, "site"))
	}
	return base, true
}

// wouldShareSeries reports whether two items name one preset under different base topics, and nothing tells their records apart.
func (l *loader) wouldShareSeries(a, b place) bool {
	texts := func(p place, key string) (all []string) {
		p.field(key).value.eachScalar(func(text string) {
			expanded, _ := l.expand(text)
			all = append(all, expanded)
		})
		return all
	}
	same := func(key string) bool { return slices.Equal(texts(a, key), texts(b, key)) }
	return fold(strings.Join(texts(a, presetKey), "")) == fold(strings.Join(texts(b, presetKey), "")) && !same("topic") && same("measurement") && same("tags")
}

// with returns a copy of a mapping that has this entry.
func (n *node) with(c child) *node {
	changed := *n
	changed.children = append(slices.DeleteFunc(slices.Clone(n.children), func(old child) bool { return old.name == c.name }), c)
	return &changed
}

// addedLists are the keys whose items add to a preset's. Any other list replaces the preset's.
var addedLists = []string{"drop", "tag_keys", "inherit", "from_json", "from_hex", "strip_unit", "split_types", "history"}

// overlay returns a preset's route with those of the user's keys that are listed.
func overlay(r, user *node, keys []string) *node {
	for _, key := range keys {
		c, given := user.get(key)
		if !given {
			continue
		}
		switch own, has := r.get(key); {
		case has && own.value.kind == mapping && c.value.kind == mapping:
			entries := c.value.children
			c.value = own.value
			for _, entry := range entries {
				c.value = c.value.with(entry)
			}
		case has && slices.Contains(addedLists, key) && len(itemsOf(c)) > 0:
			c.value = &node{kind: list, line: c.line, children: slices.Concat(itemsOf(c), itemsOf(own))}
		}
		r = r.with(c)
	}
	return r
}

func itemsOf(c child) (items []child) {
	for _, item := range (place{child: c}).items() {
		items = append(items, child{line: item.line, value: item.value})
	}
	return items
}

// byField are the keys that name fields.
var byField = []string{"keep", "drop", "tag_keys", "types", "scale", "offset", "rename", "map", "missing"}

// undoRenames returns the user's keys with the names that the preset's route gives replaced by those that it reads.
// Users know a field by the name in their database.
func undoRenames(user, r *node) *node {
	renames, _ := r.get("rename")
	if renames.value == nil {
		return user
	}
	former := func(name string) string {
		for _, c := range renames.value.children {
			if c.value.text == name && !strings.Contains(name, "*") {
				return c.name
			}
		}
		return name
	}
	for _, key := range byField {
		c, given := user.get(key)
		if !given || c.value.kind == null {
			continue
		}
		changed := *c.value
		if changed.children = slices.Clone(changed.children); changed.kind == scalar {
			changed.text = former(changed.text)
		}
		for i, entry := range changed.children {
			item := *entry.value
			if changed.kind == list {
				item.text = former(item.text)
			}
			changed.children[i] = child{former(entry.name), entry.line, &item}
		}
		// The entry may be spelled in another way, and get prefers the exact one.
		user = user.with(child{key, c.line, &changed})
	}
	return user
}

// presetSchema describes an item that names a preset. It may have the keys of any format.
func presetSchema(catalog Catalog) object {
	schema := structSchema(reflect.ValueOf(route.Options{}))
	delete(schema, "allOf")
	properties := schema["properties"].(object)
	for key := range properties {
		properties[key] = true // The schema of a route describes it.
	}
	for _, options := range catalog.Formats {
		for _, key := range keysOf(options()) {
			properties[key.Name] = true
		}
	}
	properties[presetKey] = true
	return schema
}

// routeSchema describes an item of `routes`.
func routeSchema(catalog Catalog) object {
	plain := choiceSchema("format", catalog.Formats, &route.Options{})
	properties := plain["properties"].(object)
	properties[presetKey] = with(enumSchema(preset.Names()), "description", "A family of devices, whose routes stand here. Beside it, topic is the base topic.")
	return object{
		"type": "object", "properties": properties,
		"if": object{"required": []string{presetKey}}, "then": presetSchema(catalog), "else": object{"allOf": plain["allOf"]},
	}
}
