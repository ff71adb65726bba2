package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/preset"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/drain"
)

// MainName names the one input and the one sink of a configuration that was not written by hand.
const MainName = "main"

const routesVariable = "EDGESPOOL_ROUTES"

var (
	setting = regexp.MustCompile(`^EDGESPOOL_(?:ROUTES|(INPUT|ROUTE|SINK|SPOOL|ADMIN|LOG)_(\w+))$`)
	// levels are the parts of a fault's key that a variable's name lacks.
	levels = regexp.MustCompile(`s\.main\b|s\[\d+\]|\[\d+\]`)
)

// A variable sets one key of a section.
type variable struct{ name, section, key, value string }

func settings() (found []variable) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(entry, "=")
		if match, value := setting.FindStringSubmatch(name), getenv(name); match != nil && value != "" {
			found = append(found, variable{name, strings.ToLower(match[1]), strings.ToLower(match[2]), value})
		}
	}
	return found
}

// InEnvironment reports whether there is anything for FromEnvironment to read.
func InEnvironment() bool { return len(settings()) > 0 }

// FromEnvironment reads a configuration of one input and one sink from EDGESPOOL_ variables. Its
// error is a Faults, whose keys are the names of variables.
func FromEnvironment(catalog Catalog) (*Config, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	l := &loader{report: newReport("environment"), catalog: catalog, dir: dir}
	c, err := l.config(place{child: child{value: l.environmentTree()}})
	if faults, ok := errors.AsType[Faults](err); ok {
		return nil, byVariable(faults)
	}
	c.File, c.Warnings = "", byVariable(c.Warnings)
	return c, nil
}

func byVariable(faults Faults) (renamed Faults) {
	for _, f := range faults {
		key := levels.ReplaceAllString(f.Key, "")
		if slices.Contains([]string{"route", "route.topic", "route.format"}, key) {
			key = "routes"
		}
		if key != "" {
			f.Key = "EDGESPOOL_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
		}
		if !slices.Contains(renamed, f) {
			renamed = append(renamed, f)
		}
	}
	return renamed
}

// environmentTree builds what a file with the same settings would give.
func (l *loader) environmentTree() *node {
	variables := settings()
	section := func(name string, options ...any) *node {
		n, keys := &node{kind: mapping}, keysOf(options...)
		for _, v := range variables {
			if v.section == name {
				n.put(keys, v.key, v)
			}
		}
		return n
	}
	inputType := cmp.Or(getenv("EDGESPOOL_INPUT_TYPE"), "mqtt")
	input := section("input", defaults(l.catalog.Inputs, inputType))
	if _, given := input.get("type"); !given {
		input.add("type", literal(inputType))
	}
	sink := section("sink", defaults(l.catalog.Sinks, getenv("EDGESPOOL_SINK_TYPE")), &drain.Options{})

	routes := &node{kind: list}
	pairs, err := ParseRoutes(getenv(routesVariable))
	if err != nil {
		l.fault(place{key: "routes"}, "%v", err)
	}
	for _, pair := range pairs {
		shared := section("route", &route.Options{}, defaults(l.catalog.Formats, pair.Format))
		for _, key := range []string{"topic", "format"} {
			if _, given := shared.get(key); given {
				l.add(0, "routes", "topics and formats go here, and not in EDGESPOOL_ROUTE_%s", strings.ToUpper(key))
			}
		}
		if pair.Preset == "" {
			shared.add("topic", literal(pair.Topic)).add("format", literal(pair.Format))
		} else if shared.add(presetKey, literal(pair.Preset)); pair.Topic != "" {
			shared.add("topic", literal(pair.Topic))
		}
		routes.add("", shared)
	}
	main := func(n *node) *node { return (&node{kind: mapping}).add(MainName, n) }
	return (&node{kind: mapping}).add("inputs", main(input)).add("routes", routes).add("sinks", main(sink)).
		add("spool", section("spool", &Spool{})).add("admin", section("admin", &Admin{})).add("log", section("log", &Log{}))
}

// defaults returns the options of a type, or nil if there is no such type.
func defaults[Options any](types map[string]func() Options, name string) any {
	if newOptions := types[Chosen(name, slices.Collect(maps.Keys(types)))]; newOptions != nil {
		return newOptions()
	}
	return nil
}

func keysOf(structs ...any) (keys []Key) {
	for _, pointer := range structs {
		if pointer != nil {
			keys = append(keys, Keys(reflect.TypeOf(pointer).Elem())...)
		}
	}
	return keys
}

func literal(text string) *node {
	return &node{kind: scalar, text: strings.ReplaceAll(text, "${", "$${"), quote: '\''}
}

func (n *node) add(name string, value *node) *node {
	n.children = append(n.children, child{name: name, value: value})
	return n
}

// below returns the mapping under a name, which it adds if need be.
func (n *node) below(name string) *node {
	if _, ok := n.get(name); !ok {
		n.add(name, &node{kind: mapping})
	}
	c, _ := n.get(name)
	return c.value
}

// put sets a key whose levels are joined by _, which the known keys tell from the _ inside a name.
func (n *node) put(known []Key, key string, v variable) {
	if at := slices.IndexFunc(known, func(k Key) bool { return k.Name == key }); at >= 0 {
		n.add(key, v.node(known[at].Type))
		return
	}
	for _, k := range known {
		rest, within := strings.CutPrefix(key, k.Name+"_")
		switch {
		case within && k.Type.Kind() == reflect.Map:
			n.below(k.Name).add(rest, v.node(k.Type.Elem()))
			return
		case within && k.Nested() != nil:
			n.below(k.Name).put(k.Nested(), rest, v)
			return
		}
	}
	n.add(key, v.node(secretType))
}

// node refers to the variable where it can, so that a message conceals its value.
func (v variable) node(t reflect.Type) *node {
	if t.Kind() != reflect.Slice || isText(t) {
		return &node{kind: scalar, text: "${" + v.name + "}"}
	}
	items := &node{kind: list}
	for _, item := range splitList(v.value) {
		items.add("", literal(item))
	}
	return items
}

func splitList(text string) (items []string) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// ParseRoutes reads the short form of routes: topic=format, preset or base=preset, with commas between them.
func ParseRoutes(text string) (routes []route.Options, err error) {
	const example = "write each route as topic=format, with commas between them, as in tele/#=tasmota,sensors/{device}=json; a preset needs only its name"
	for _, item := range splitList(text) {
		filter, format, ok := strings.Cut(item, "=")
		if name := Chosen(item, preset.Names()); name != "" {
			routes = append(routes, route.Options{Preset: name})
			continue
		} else if name := Chosen(format, preset.Names()); name != "" {
			routes = append(routes, route.Options{Preset: name, Topic: strings.TrimSpace(filter)})
			continue
		}
		if !ok || strings.Contains(format, "=") {
			return nil, fmt.Errorf("%q is not one route; %s", item, example)
		}
		routes = append(routes, route.Options{Topic: strings.TrimSpace(filter), Format: strings.TrimSpace(format)})
	}
	if routes == nil {
		return nil, errors.New("no route is given; " + example)
	}
	return routes, nil
}

// unusedVariables warns of the settings in the environment that a file has displaced. The image sets
// the spool's folder, so only those of inputs, routes and sinks show that someone expects them to count.
func unusedVariables(file string, root *node) (warnings []Fault) {
	for _, v := range settings() {
		used := slices.Contains([]string{"spool", "admin", "log"}, v.section)
		root.eachScalar(func(text string) { used = used || strings.Contains(text, "${"+v.name) })
		if !used {
			warnings = append(warnings, Fault{File: file, Key: v.name, Cause: "this variable is ignored, since there is a file"})
		}
	}
	return warnings
}
