package route

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/unwrap"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// Ignore is the format of a route that takes messages and stores nothing.
const Ignore = "ignore"

// Options are the keys of one route. The zero value has the defaults.
type Options struct {
	Topic  string   `yaml:"topic" required:"true" help:"MQTT filter of the topics to take. {name} matches one level, as + does, and stores it as the tag name. {name...} does the same for all further levels, as # does, or for up to six if other levels follow it."`
	Format string   `yaml:"format" required:"true" help:"How the payloads are written."`
	Inputs []string `yaml:"inputs" help:"Names of the inputs to which the route applies. Default: all."`

	When   map[string][]string `yaml:"when" help:"Conditions that a message must meet, or it goes to the next route. Each key is a path in the payload, a {name} of the topic, or the word payload for all of it, and has the values or patterns to accept. In a path, * stands for any key, and one matching item of an array is enough. The value * accepts anything that is there."`
	Unless map[string][]string `yaml:"unless" help:"As when, but a message that has any of these goes to the next route."`

	Unwrap       []string `yaml:"unwrap" help:"Wrappings to take off the payload, the outermost first: base64, gzip, zlib or zstd."`
	unwrap.Limit `yaml:",inline"`

	Measurement string            `yaml:"measurement" help:"Name for the records, in place of the format's. A {name} stands for that level of the topic. A level that is used here, in field or in tags does not also become a tag."`
	Field       string            `yaml:"field" help:"Name for the field that would be called value. Other fields get it in front of their names. A {name} stands for that level of the topic."`
	Tags        map[string]string `yaml:"tags" help:"Tags for every record. A {name} in a value stands for that level of the topic."`
	TagKeys     []string          `yaml:"tag_keys" help:"Fields that become tags; * stands for any text."`
	TopicTag    *bool             `yaml:"topic_tag" help:"Add the whole topic as the tag topic. By default that is done if the topic has a plain + or #, or an earlier route could give the same series; but not for tasmota, edgebox, sparkplug, influx and kairosdb, which name their devices."`

	TimeField  []string `yaml:"time_field" help:"Field that holds the record's time. Of several, the first that the record has."`
	DateField  string   `yaml:"date_field" help:"Field that holds the date, if time_field has only the time of day. time_format then describes both, with a space between them."`
	TimeFormat string   `yaml:"time_format" help:"How time_field is written: auto, unix, unix_ms, unix_us, unix_ns, or a layout such as 02.01.2006 15:04:05. Default: auto."`
	Timezone   string   `yaml:"timezone" help:"Zone of device times that name none, such as Europe/Berlin, +08:00 or Local. Default: UTC, but tasmota finds each device's own."`

	TimeOffsetField string `yaml:"time_offset_field" help:"Field whose number is added to the record's time."`
	TimeOffsetUnit  Step   `yaml:"time_offset_unit" help:"What time_offset_field counts, such as 1ms, or -1s for an age. Default: 1s."`
	Interval        Step   `yaml:"interval" help:"Time from one sample of a list to the next, such as 2ms; negative if the newest is first."`
	IntervalField   string `yaml:"interval_field" help:"Field that holds that time, in seconds or else in units of interval."`
	TimeOf          string `yaml:"time_of" enum:"first,last" help:"With interval: the sample to which the message's time belongs. Default: first."`

	FromJSON  []string                     `yaml:"from_json" help:"Fields whose text is JSON; * stands for any text. A list in x gives x_0, x_1 and so on."`
	Missing   map[string][]string          `yaml:"missing" help:"Values that mean no reading, by field or pattern. They give no field. Text matches in any letter case."`
	Map       map[string]map[string]string `yaml:"map" help:"What to store in place of a value, by field or pattern. Text matches in any letter case, and other values stay."`
	FromHex   []string                     `yaml:"from_hex" help:"Fields whose text is a hexadecimal number; * stands for any text."`
	StripUnit []string                     `yaml:"strip_unit" help:"Fields whose text is a number with a unit behind it; * stands for any text. Units are not converted, so do not use it where a device switches between W and kW."`

	Keep   []string           `yaml:"keep" help:"The only fields to store; * stands for any text."`
	Drop   []string           `yaml:"drop" help:"Fields not to store; * stands for any text."`
	Types  map[string]string  `yaml:"types" help:"Type by field or pattern: float, float32, integer, int32, unsigned, boolean or string."`
	Scale  map[string]float64 `yaml:"scale" help:"Factor by field or pattern."`
	Offset map[string]float64 `yaml:"offset" help:"Number to add after scaling, by field or pattern."`
	Rename map[string]string  `yaml:"rename" help:"New names for fields. With cell*: v*, the text that * matches is carried over. Other keys use the old names, except compute and units."`

	SplitTypes []string `yaml:"split_types" help:"Fields whose type differs from device to device; * stands for any text. Their text goes to NAME_string, and true or false to NAME_bool."`

	Points  option.Path       `yaml:"points" help:"Point list: a CSV file that gives each device's points their names, types, scales, units, bits, formulas, deadbands and limits. Where a cell and a key of the route differ, the cell counts."`
	Compute map[string]string `yaml:"compute" help:"Fields to add, each with its formula, such as voltage * current / 1000. A formula uses the names under which fields are stored."`
	Units   map[string]string `yaml:"units" help:"Unit to show on the page and in alarms, by the name under which a field is stored, or by a pattern."`

	KeepAlive *KeepAlive `yaml:"keep_alive" help:"A message to publish regularly, for devices that fall silent without it."`

	// Preset names the preset that the route comes from, if any. The loader sets it.
	Preset string `yaml:"-"`
	// Decoder has the format's own keys. The loader sets it, and validates it separately.
	Decoder format.Options `yaml:"-"`
	// List is what the file of Points holds. The loader sets it.
	List *points.List `yaml:"-"`
	// InputTypes has the type of each input by its name. The loader sets it.
	InputTypes map[string]string `yaml:"-"`
	// Owners has the devices with their own passwords, by the name of their input. The loader sets it.
	Owners map[string]*topic.Owners `yaml:"-"`
}

// Validate reports what is wrong as option.Faults.
func (o *Options) Validate() error {
	_, err := o.compile()
	return err
}

func (o *Options) appliesTo(input string) bool {
	return len(o.Inputs) == 0 || slices.Contains(o.Inputs, input)
}

// compiled is what a route's options come to.
type compiled struct {
	filter     topic.Filter
	rules      *format.Rules
	naming     naming
	conditions conditions
	layers     []unwrap.Layer
	// points is nil if the route has no list, formula or unit.
	points *points.Use
}

func (o *Options) compile() (compiled, error) {
	var faults option.Faults
	filter, err := topic.Parse(o.Topic)
	faults.Add("topic", err)
	faults.Refuse(strings.HasPrefix(o.Topic, "$share/"), "topic", "messages arrive without the $share/GROUP/ of their subscription, so this would match none")
	rules := &format.Rules{
		Measurement: o.Measurement, TagKeys: o.TagKeys,
		Spellings: format.Spellings{FromJSON: o.FromJSON, Missing: o.Missing, Map: o.Map, FromHex: o.FromHex, StripUnit: o.StripUnit},
		Keep:      o.Keep, Drop: o.Drop, SplitTypes: o.SplitTypes,
		Rules: convert.Rules{Types: map[string]convert.Type{}, Scale: o.Scale, Offset: o.Offset, Rename: o.Rename},
	}
	for _, field := range sortedKeys(o.Types) {
		rules.Types[field], err = convert.ParseType(o.Types[field])
		faults.Add("types."+field, err)
	}
	c := compiled{filter: filter, rules: rules, naming: o.compileNames(&filter, rules, &faults), layers: o.compileLayers(&faults)}
	c.conditions.add("when", o.When, &filter, &faults)
	c.conditions.add("unless", o.Unless, &filter, &faults)
	o.compileTimes(rules, &faults)
	o.checkTags(&c, &faults)
	o.KeepAlive.check(&c.filter, &faults)
	o.checkFields(&faults)
	o.checkRenames(&faults)
	o.compilePoints(&c, &faults)
	return c, errors.Join(faults...)
}

func (o *Options) compileLayers(faults *option.Faults) (layers []unwrap.Layer) {
	for _, name := range o.Unwrap {
		layer, err := unwrap.ParseLayer(name)
		faults.Add("unwrap", err)
		layers = append(layers, layer)
	}
	if len(layers) > 0 && o.MaxInflated != 0 {
		*faults = append(*faults, o.Limit.Validate())
	}
	return layers
}

func (o *Options) checkTags(c *compiled, faults *option.Faults) {
	filter := &c.filter
	for _, key := range sortedKeys(o.Tags) {
		if key == "" || o.Tags[key] == "" {
			faults.Addf("tags."+key, "a tag needs a name and a value")
		} else if filter.HasName(key) && !slices.Contains(c.naming.used, key) {
			faults.Addf("tags."+key, "a level of the topic has this name too")
		}
	}
	// The whole topic would replace the user's tag, or be replaced by it and no longer tell devices apart.
	taken := o.Tags[topicTag] != "" || filter.HasName(topicTag)
	if taken && (o.TopicTag == nil && filter.HasUnnamedWildcard() || o.TopicTag != nil && *o.TopicTag) {
		faults.Addf("topic", "the tag %q is kept for the whole topic; choose another name, or set topic_tag: false", topicTag)
	}
}

func (o *Options) checkFields(faults *option.Faults) {
	for _, field := range sortedKeys(o.Map) {
		for _, from := range sortedKeys(o.Map[field]) {
			faults.Refuse(o.Map[field][from] == "", "map."+field+"."+from, "the new value is empty; missing lists the values that are no reading")
		}
	}
	for _, field := range sortedKeys(o.Scale) {
		if scale := o.Scale[field]; scale == 0 || !number.Finite(scale) {
			faults.Addf("scale."+field, "must be a finite number other than 0")
		}
	}
	for _, field := range sortedKeys(o.Offset) {
		faults.Refuse(!number.Finite(o.Offset[field]), "offset."+field, "must be a finite number")
	}
}

func (o *Options) checkRenames(faults *option.Faults) {
	sources := map[string]string{}
	for _, field := range sortedKeys(o.Rename) {
		name, key := o.Rename[field], "rename."+field
		switch other, taken := sources[name]; {
		case name == "":
			faults.Addf(key, "the new name is empty; drop removes a field")
		case strings.Contains(field, "*") && strings.Contains(name, "*") && strings.Count(field, "*") != strings.Count(name, "*"):
			faults.Addf(key, "the new name needs a * for each one in the pattern, or several fields would get one name")
		case taken:
			faults.Addf(key, "%q is the new name of %q too; give each its own, or use a route for each kind of device", name, other)
		case record.Reserved(name) && !pattern.MatchAny(o.TagKeys, field):
			faults.Addf(key, "names that start with %s or end in a type, such as %s, are the agent's own", record.OwnPrefix, record.Float.Suffix())
		}
		sources[name] = field
	}
}

var identifier = regexp.MustCompile(`^[\pL_][\pL\d_]*$`)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
