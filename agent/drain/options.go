package drain

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain/thin"
	"github.com/edgespool/edgespool/agent/drain/usage"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// Options are the keys that every sink has.
type Options struct {
	Only      Only             `yaml:"only" help:"Limits the sink to some records or fields."`
	WhenFull  string           `yaml:"when_full" enum:"block,drop_oldest" help:"What a full spool means for this sink's backlog; by default the spool's setting."`
	Order     string           `yaml:"order" enum:"fresh_first,oldest_first" help:"Whether new records go ahead of those that have waited for over 20s, which then follow alongside. By default they do, except for file, kafka, prometheus, mqtt and the sinks that tell people."`
	Bandwidth option.Rate      `yaml:"bandwidth" help:"Most bytes a second on the wire, both ways together, such as 8kB/s or 64kbit/s; at least 1kB/s, and by default no limit."`
	Linger    *option.Duration `yaml:"linger" help:"How long readings gather after a write, so that they share the next one; by default 4s for iotdb, up to 1s for influxdb, prometheus, kafka, link, amqp and mqtt with pack, and otherwise 0s. It is 1h at most. Alarms, a backlog and a full batch do not wait."`
	Thin      thin.Options     `yaml:",inline"`
	Usage     usage.Options    `yaml:",inline"`
	Tail      option.Size      `yaml:"tail" help:"How much delivered data to keep for IoTDB, so that the sink can send again what the server has confirmed but lost in a crash."`
}

const (
	freshFirst  = "fresh_first"
	oldestFirst = "oldest_first"

	kindData  = "data"
	kindAlarm = "alarm"

	// minBandwidth still carries a TLS handshake within its time-out.
	minBandwidth = 1000
	maxLinger    = option.Duration(time.Hour)
)

// Only selects records. In a pattern, * stands for any text.
type Only struct {
	Kind        []string            `yaml:"kind" help:"data, alarm or both; by default alarm for a sink that tells people, both for link, amqp and postgres, and otherwise data."`
	Measurement []string            `yaml:"measurement" help:"Patterns, one of which the measurement must match."`
	Tags        map[string][]string `yaml:"tags" help:"For each tag named, patterns, one of which its value must match."`
	Fields      []string            `yaml:"fields" help:"Patterns, one of which a field's name must match. The sink gets readings without their other fields, and alarms whole."`
}

// DefaultOptions returns the settings of a sink that names none.
func DefaultOptions() Options {
	return Options{Tail: 64 << 20, Thin: thin.DefaultOptions(), Usage: usage.DefaultOptions()}
}

// Validate names the faults that the declarations cannot express.
func (o *Options) Validate() error {
	faults := option.Faults{o.Thin.Validate(), o.Usage.Validate()}
	for key, patterns := range o.Only.Tags {
		faults.Refuse(len(patterns) == 0, "only.tags."+key, "an empty list matches no record; give a pattern")
	}
	for _, kind := range o.Only.Kind {
		faults.Refusef(!isKind(kind, kindData) && !isKind(kind, kindAlarm), "only.kind", "%q is neither data nor alarm", kind)
	}
	faults.Refuse(o.Only.Fields != nil && len(o.Only.Fields) == 0, "only.fields", "an empty list matches no field; give a pattern")
	faults.Refusef(o.Bandwidth != 0 && o.Bandwidth < minBandwidth, "bandwidth", "%v a second is too little to make a connection; give at least 1kB, with its unit", o.Bandwidth)
	faults.Refuse(o.Linger != nil && (*o.Linger < 0 || *o.Linger > maxLinger), "linger", "must be from 0s to 1h")
	return errors.Join(faults...)
}

// Thins reports whether the sink has a deadband or an aggregate.
func (o *Options) Thins() bool { return o.Thin.Thins() }

func isKind(given, kind string) bool {
	return strings.EqualFold(given, kind) || strings.EqualFold(given, kind+"s")
}

func (o *Only) has(kind string, traits sink.Traits) bool {
	if len(o.Kind) == 0 {
		return traits.Takes == sink.DataAndAlarms || (traits.Takes == sink.Alarms) == (kind == kindAlarm)
	}
	return slices.ContainsFunc(o.Kind, func(given string) bool { return isKind(given, kind) })
}

// Filter returns the test of a series, or nil if all pass.
func (o *Only) Filter() func(record.Series) bool {
	if len(o.Measurement)+len(o.Tags) == 0 {
		return nil
	}
	return func(series record.Series) bool {
		for key, patterns := range o.Tags {
			if value, ok := series.Tag(key); !ok || !pattern.MatchAny(patterns, value) {
				return false
			}
		}
		return len(o.Measurement) == 0 || pattern.MatchAny(o.Measurement, series.Measurement()) ||
			series.AlarmState() != "" && pattern.MatchAny(o.Measurement, series.AlarmSubject())
	}
}

// FieldFilter returns the test of a field's name, or nil if all pass.
func (o *Only) FieldFilter() func(name string) bool {
	if len(o.Fields) == 0 {
		return nil
	}
	return func(name string) bool { return pattern.MatchAny(o.Fields, name) }
}

// Readers returns the spool's readers that a sink needs, the most pressing first.
func Readers(name string, to sink.Sink, options Options, dropOldest bool) (readers []spool.ReaderOptions) {
	var tail int64
	if to.Traits().ReadBack != nil {
		tail = int64(options.Tail)
	}
	add := func(reader, queue string) {
		readers = append(readers, spool.ReaderOptions{Name: reader, Queue: queue, DropOldest: dropOldest, Tail: tail})
	}
	if options.Only.has(kindAlarm, to.Traits()) {
		add(queue.AlarmReader(name), queue.Alarms)
	}
	if options.Only.has(kindData, to.Traits()) {
		add(name, queue.Data)
	}
	add(queue.Own(name), queue.Own(name))
	if options.Thin.Deadband != nil && options.Only.has(kindData, to.Traits()) {
		readers = append(readers, spool.ReaderOptions{Name: queue.DeadbandReader(name), Queue: queue.Alarms, DropOldest: dropOldest})
	}
	return readers
}
