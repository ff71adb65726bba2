// Package route picks the first route that takes a message, and decodes the message by it.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/process/compute"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status/warning"
)

// topicTag is the key of the tag that holds the whole topic.
const topicTag = "topic"

// Env is what the agent lends the routes. Without a Log nothing is logged, and without a State
// decoders keep theirs in memory.
type Env struct {
	Log *slog.Logger
	// State must be safe for several goroutines.
	State format.Store
	// StateDamaged is as in format.Env.
	StateDamaged time.Time
	// Memory has the earlier values for formulas. Without it the router has its own, which starts from Earlier if
	// that is set, and is never saved.
	Memory  *compute.Memory
	Earlier compute.Store
	// MayWait says that no intake depends on the router, whose decoders may then wait for a server.
	MayWait bool
	// Warnings takes those of the decoders. It may be nil.
	Warnings *warning.Set
}

// A Router decodes messages. Any goroutine may call it.
type Router struct {
	routes  []*route
	env     Env
	clashes *format.Clashes
	caches  format.Caches
	// unwrapping is held while a condition looks into a wrapped payload.
	unwrapping sync.Mutex
	// staging is held while Decode runs a route's stages on staged.
	staging sync.Mutex
	staged  process.Batch
}

type route struct {
	options Options
	compiled
	traits   format.Traits
	env      format.Env // For its decoders.
	tagTopic bool
	topicKey string
	// rival is the route because of which this one has tagTopic, if there is one.
	rival    *route
	stateful bool
	renamer  pattern.Renamer
	stages   []process.Stage
	// sentAs has the names that the format gave the fields of a shape. sentLock guards it.
	sentAs   record.Memo[sentKey, []string]
	sentLock sync.Mutex
	// namesDevice says that a level {device} is all that identifies the sender.
	namesDevice bool

	// first serves the first input that sends, or every input if the format is stateful.
	first *worker
	// inputs has those that have sent. It is replaced, under mu, and never changed.
	inputs atomic.Pointer[[]routeInput]
	mu     sync.Mutex
}

// Result says what became of a message.
type Result = format.Result

// New opens a decoder for each route.
func New(routes []Options, env Env) (*Router, error) {
	if env.Log == nil {
		env.Log = slog.New(slog.DiscardHandler)
	}
	if env.State == nil {
		env.State = &lockedStore{store: MemoryStore{}}
	}
	r := &Router{env: env, clashes: format.LoadClashes(env.State)}
	shared, states := map[reflect.Type]any{}, map[string]*state{}
	for _, options := range routes {
		opened, err := r.open(options, shared, states)
		if err != nil {
			return nil, fmt.Errorf("route %q: %w", options.Topic, err)
		}
		r.routes = append(r.routes, opened)
	}
	tagSharedSeries(r.routes)
	r.openStages()
	return r, nil
}

// open opens a route. states has the state of each stateful format, which all of its routes share.
func (r *Router) open(options Options, shared map[reflect.Type]any, states map[string]*state) (*route, error) {
	c, err := options.compile()
	if err != nil {
		return nil, err
	}
	if options.Decoder == nil {
		return nil, errors.New("it has no format")
	}
	opened := &route{
		options: options, compiled: c, topicKey: options.topicKey(c.filter.HasName(topicTag)),
		stateful: options.Decoder.Capabilities().Stateful, renamer: pattern.NewRenamer(options.Rename),
		env: format.Env{
			Route: options.Topic, Log: r.env.Log.With("route", options.Topic), StateDamaged: r.env.StateDamaged,
			Shared: shared, MayWait: r.env.MayWait, Warnings: r.env.Warnings.Part(options.Topic),
		},
	}
	s := &state{saved: r.env.State}
	if opened.stateful {
		s = cmp.Or(states[options.Format], s)
		states[options.Format] = s
	}
	if opened.first, err = r.openWorker(opened, s); err != nil {
		return nil, err
	}
	opened.inputs.Store(new([]routeInput))
	opened.traits = opened.first.decoder.Traits()
	opened.namesDevice = opened.traits.Anonymous && c.filter.HasName(record.DeviceTag)
	if opened.tagTopic = opened.traits.Anonymous && c.filter.HasUnnamedWildcard(); options.TopicTag != nil {
		opened.tagTopic = *options.TopicTag
	}
	return opened, nil
}

// measurement is that of the route's records, with a * for each level of the topic, or empty if the decoder chooses.
func (r *route) measurement() string {
	return cmp.Or(asPattern(r.options.Measurement), r.traits.Measurement)
}

func asPattern(template string) string {
	return format.Expand(template, func(string) string { return "*" })
}

// Filters returns the plain MQTT filters of the valid routes that apply to an input, each once. They may overlap.
func Filters(routes []Options, input string) []string {
	var filters []string
	for i := range routes {
		filter, err := topic.Parse(routes[i].Topic)
		if err != nil || !routes[i].appliesTo(input) {
			continue
		}
		for _, plain := range filter.Subscriptions() {
			if !slices.Contains(filters, plain) {
				filters = append(filters, plain)
			}
		}
	}
	return filters
}

// Decode appends the records of a message that came from an input, in a turn of its own, and runs the route's
// stages. It is not for the router of an intake, which runs those itself.
func (r *Router) Decode(input string, m *format.Message, batch *record.Batch) Result {
	turn := r.Lock(input, m.Topic, m.Payload)
	defer turn.Unlock()
	mark := batch.Mark()
	result := turn.Decode(m, batch)
	r.runStages(turn, batch, mark, &result)
	return result
}

// find returns the route of a topic whose payload is not at hand. Of those that the payload would choose
// between, a stateful one comes first, since only that has anything to be asked.
func (r *Router) find(input, topic string) *route {
	for _, route := range r.routes {
		if route.takesTopic(input, topic) && (len(route.conditions.payload) == 0 || route.stateful) {
			return route
		}
	}
	return nil
}

// Ready reports whether the messages of a topic that got format.ErrHeld can be decoded now.
func (r *Router) Ready(input, topic string) bool {
	route := r.find(input, topic)
	if route == nil || route.traits.Ready == nil {
		return true
	}
	route.first.state.mu.Lock()
	defer route.first.state.unlock()
	return route.traits.Ready(topic)
}

// Alias looks up a field of the device that publishes on a topic.
func (r *Router) Alias(input, topic, field string) format.Alias {
	route := r.find(input, topic)
	if route == nil || route.traits.Alias == nil {
		return format.Alias{}
	}
	route.first.state.mu.Lock()
	defer route.first.state.unlock()
	return route.traits.Alias(topic, field)
}

// Sequential reports whether a topic's format needs to see all of a sender's messages.
func (r *Router) Sequential(input, topic string) bool {
	route := r.find(input, topic)
	return route != nil && route.options.Decoder.Capabilities().Sequential
}

// Hints returns a few lines of advice for each route whose messages suggest a missing setting.
func (r *Router) Hints() []string {
	// A preset names fields that only some of its devices have.
	own := slices.DeleteFunc(slices.Clone(r.routes), func(r *route) bool { return r.options.Preset != "" })
	spell := func(topic, hint string) string { return fmt.Sprintf("route %q: %s", topic, hint) }
	hints := collect(own, (*format.Builder).Hints, spell)
	for _, route := range r.routes {
		if route.points != nil {
			for _, hint := range route.points.Hints() {
				hints = append(hints, spell(route.options.Topic, hint))
			}
		}
	}
	return hints
}

// RoundedFields names, each with its route, a few of the fields whose integers were rounded.
func (r *Router) RoundedFields() []string {
	return collect(r.routes, (*format.Builder).RoundedFields, func(topic, field string) string {
		return fmt.Sprintf("%q of route %q", format.Excerpt(field), topic)
	})
}

// collect asks every builder that has had a message, and returns each line once.
func collect(routes []*route, ask func(*format.Builder) []string, spell func(topic, answer string) string) (lines []string) {
	for _, route := range routes {
		for _, in := range *route.inputs.Load() {
			for _, answer := range ask(in.builder) {
				if line := spell(route.options.Topic, answer); !slices.Contains(lines, line) {
					lines = append(lines, line)
				}
			}
		}
	}
	return lines
}

// Match returns the route that takes a message from an input, or nil.
func (r *Router) Match(input, topic string, payload []byte) *Options {
	turn := r.Lock(input, topic, payload)
	defer turn.Unlock()
	if turn.in == nil {
		return nil
	}
	return &turn.in.route.options
}
