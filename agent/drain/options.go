package drain

import (
	"github.com/edgespool/edgespool/agent/option"
)

// Options are the keys that every sink has.
type Options struct {
	Only     Only        `yaml:"only" help:"Which records the sink takes; by default all."`
	WhenFull string      `yaml:"when_full" enum:"block,drop_oldest" help:"What a full spool means for this sink's backlog; by default the spool's setting."`
	Order    string      `yaml:"order" enum:"fresh_first,oldest_first" help:"Whether new records overtake a backlog; by default they do for databases."`
	Tail     option.Size `yaml:"tail" help:"How much delivered data to keep for a database that can forget what it confirmed."`
}

const (
	freshFirst  = "fresh_first"
	oldestFirst = "oldest_first"
)

// Only selects records. In a pattern, * stands for any text.
type Only struct {
	Measurement []string            `yaml:"measurement" help:"Patterns, one of which the measurement must match."`
	Tags        map[string][]string `yaml:"tags" help:"For each tag named, patterns, one of which its value must match."`
}

// DefaultOptions returns the settings of a sink that names none.
func DefaultOptions() Options { return Options{Tail: 64 << 20} }

// Validate names the faults that the declarations cannot express.
func (o *Options) Validate() error {
	for key, patterns := range o.Only.Tags {
		if len(patterns) == 0 {
			return option.Faultf("only.tags."+key, "an empty list matches no record; give a pattern")
		}
	}
	return nil
}
