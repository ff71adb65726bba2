package config

import (
	"maps"
	"reflect"
	"slices"

	"github.com/edgespool/edgespool/agent/alarm/selfcheck"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/fleet/command"
	"github.com/edgespool/edgespool/agent/process/presence"
	"github.com/edgespool/edgespool/agent/process/rules"
)

const (
	inputsHelp = "Where messages come from, by a name of your choice."
	routesHelp = "How messages are decoded. The first route that matches takes a message."
	rulesHelp  = "Alarm rules, by a name of your choice."
	sinksHelp  = "Where records go, by a name of your choice. Waiting records belong to that name, so keep it when you change other keys."
)

// A Part is a group of keys: a section of the file, or one type within a section.
type Part struct {
	Title, Help string
	// Defaults points to the options as they are before any file is read.
	Defaults any
	// Types are the choices within a section.
	Types []Part
}

func (p Part) defaults() reflect.Value { return reflect.ValueOf(p.Defaults).Elem() }

// plainSections are those with a fixed set of keys.
func plainSections() []Part {
	return []Part{
		{Title: "spool", Help: "Where records wait, and how much room they get.", Defaults: new(defaultSpool)},
		{Title: "admin", Help: "The status page and the metrics.", Defaults: new(defaultAdmin)},
		{Title: "log", Help: "What is logged, and how.", Defaults: new(defaultLog)},
		{Title: "presence", Help: "When a silent device counts as offline.", Defaults: new(presence.DefaultOptions())},
		{Title: "alerts", Help: "When the agent reports its own troubles.", Defaults: new(selfcheck.DefaultOptions())},
		{Title: "commands", Help: "What the centre may ask of this gateway's devices.", Defaults: new(command.DefaultOptions())},
		{Title: "remote", Help: "Where the rest of the configuration is fetched from, signed by a centre.", Defaults: new(defaultRemote)},
	}
}

// Parts lists all keys that a file may have, in the order of the reference.
func Parts(catalog Catalog) []Part {
	ruleTypes, _ := rules.Types()
	return slices.Concat(
		[]Part{{Title: "tls", Help: "The keys under `tls`, wherever it stands.", Defaults: &option.TLS{}}},
		plainSections(),
		[]Part{
			{"inputs", inputsHelp + " `type` decides the keys.", &struct{}{}, typesOf("input", catalog.Inputs)},
			{"routes", routesHelp + " `format` adds its own keys, and `preset` stands for the routes of a family of devices.", &route.Options{}, typesOf("format", catalog.Formats)},
			{"rules", rulesHelp + " `type` decides the keys, and is `" + rules.DefaultType + "` by default.", &struct{}{}, typesOf("rule", ruleTypes)},
			{"sinks", sinksHelp + " `type` adds its own keys.", new(drain.DefaultOptions()), typesOf("sink", catalog.Sinks)},
		})
}

func typesOf[Options any](noun string, types map[string]func() Options) (parts []Part) {
	for _, name := range slices.Sorted(maps.Keys(types)) {
		parts = append(parts, Part{Title: name + " " + noun, Defaults: types[name]()})
	}
	return parts
}

// A Setting is a key with its place in a part.
type Setting struct {
	Key
	// Path has dots between the levels.
	Path string
	// Default is nil if there is none.
	Default any
}

// Settings lists the part's keys, each followed by those below it. The keys of tls are a part of their own.
func (p Part) Settings() []Setting { return settingsOf("", Keys(p.defaults().Type()), p.defaults()) }

func settingsOf(prefix string, keys []Key, defaults reflect.Value) (settings []Setting) {
	for _, key := range keys {
		value := reflect.Zero(key.Type)
		if defaults.Kind() == reflect.Struct {
			value = key.In(defaults)
		}
		settings = append(settings, Setting{key, prefix + key.Name, defaultOf(value)})
		if key.Type != reflect.TypeFor[option.TLS]() {
			settings = append(settings, settingsOf(prefix+key.Name+".", key.Nested(), value)...)
		}
	}
	return settings
}

// IsSecret reports whether the key has a twin that names a file.
func (k Key) IsSecret() bool { return isSecret(k.Type) }
