// Package config reads the configuration file.
//
// The loader knows no connector. It fills the options that a Catalog hands it by reflection, from the
// tags that package option describes, and reports every fault of a file at once. No report holds a secret.
package config

import (
	"log/slog"
	"slices"

	"github.com/edgespool/edgespool/agent/alarm/selfcheck"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/fleet/command"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/process/presence"
	"github.com/edgespool/edgespool/agent/process/rules"
	"github.com/edgespool/edgespool/agent/sink"
)

// Config is a valid configuration. Its lists are in the file's order and its paths are absolute.
type Config struct {
	// File is the absolute path of the file, or empty for the built-in configuration and one from the environment.
	File     string
	Spool    Spool
	Admin    Admin
	Log      Log
	Presence presence.Options
	Inputs   []Input
	Routes   []route.Options
	Sinks    []Sink
	Rules    []rules.Rule
	Alerts   selfcheck.Options
	// Commands has no devices unless they are configured.
	Commands command.Options
	// Points tells the unit, limits and deadband of a stored point.
	Points points.Catalog
	// Remote is nil unless part of the configuration comes from a centre.
	Remote *Remote
	// Credentials are those of each part that has any from a file.
	Credentials []*Credentials
	// Warnings point out what is allowed but can hardly be meant.
	Warnings []Fault
}

// Spool is the key `spool`.
type Spool struct {
	Dir      option.Path `yaml:"dir" help:"Folder of the spool, which one agent at a time can use. By default it is /var/lib/edgespool for a configuration under /etc, and otherwise data/spool beside the file."`
	MaxSize  option.Size `yaml:"max_size" help:"Most disk space that the spool may use, at least 1MB; by default the whole volume. It always leaves 5% of the volume free, or 256MiB if that is less."`
	WhenFull string      `yaml:"when_full" enum:"block,drop_oldest" help:"Whether a full spool stops acknowledging or drops its oldest records."`

	History     option.Duration `yaml:"history" help:"How long delivered readings and alarms stay in the spool, for queries and for sending again. Only the time for which the agent runs is counted. 0 turns history off."`
	HistorySize option.Size     `yaml:"history_size" help:"Most disk space that history may use. It is part of max_size, and gives way to any record that is not delivered yet."`
}

// AdminOff is the value of Admin.Listen that turns the listener off.
const AdminOff = "off"

// Admin is the key `admin`.
type Admin struct {
	Listen string        `yaml:"listen" help:"Address and port of the status page, the metrics and the API, or off."`
	Token  option.Secret `yaml:"token" help:"Token that callers must present; needed on any address but loopback."`
	TLS    option.TLS    `yaml:"tls" help:"Certificate and key, to serve HTTPS."`

	LateAfter   option.Duration   `yaml:"late_after" help:"A sink counts as unhealthy once its oldest unsent record is this old."`
	RecordEvery option.Duration   `yaml:"record_every" help:"How often the agent's own figures are stored as records; by default never."`
	RecordTags  map[string]string `yaml:"record_tags" help:"Tags for those records. They also get the tag host with this machine's name, unless you set it here."`
}

// Log is the key `log`.
type Log struct {
	Level  string `yaml:"level" enum:"debug,info,warn,error" help:"Least severe level that is logged."`
	Format string `yaml:"format" enum:"text,json" help:"Form of a log line."`
}

// SlogLevel returns Level as package slog has it.
func (l Log) SlogLevel() (level slog.Level) {
	_ = level.UnmarshalText([]byte(l.Level)) // The loader allows only its names.
	return level
}

// Input is one entry of `inputs`.
type Input struct {
	Name, Type string
	Options    input.Options
}

// Sink is one entry of `sinks`.
type Sink struct {
	Name, Type string
	Options    sink.Options
	Drain      drain.Options
}

// A Catalog lists the types that a binary has, by their lower-case names. Each function returns a
// pointer to a fresh struct of defaults.
type Catalog struct {
	Inputs  map[string]func() input.Options
	Formats map[string]func() format.Options
	Sinks   map[string]func() sink.Options
	LeftOut LeftOut
}

// LeftOut names the types that a slim build lacks, so that an error can tell them from a misspelling.
type LeftOut struct{ Inputs, Formats, Sinks []string }

// Sink returns the sink of this name, or nil.
func (c *Config) Sink(name string) *Sink {
	if i := slices.IndexFunc(c.Sinks, func(s Sink) bool { return s.Name == name }); i >= 0 {
		return &c.Sinks[i]
	}
	return nil
}
