package route

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/decode/format/unwrap"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/record"
)

// A worker is a decoder with its builder. The lock of its state guards it.
type worker struct {
	state     *state
	decoder   format.Decoder
	builder   *format.Builder
	route     *route
	asJSON    func([]byte) ([]byte, error) // Nil if conditions read the payload itself.
	unwrapper *unwrap.Unwrapper            // Nil if the route has no unwrap.
	// unwrapped is the turn's payload, if a condition has unwrapped it already.
	unwrapped []byte
	panicked  bool

	// Scratch.
	scanner jsonscan.Scanner
	text    []byte
}

// A routeInput is an input as one route sees it.
type routeInput struct {
	*worker
	name, inputType string
	owners          *topic.Owners
}

func (r *Router) openWorker(route *route, s *state) (*worker, error) {
	s.mu.Lock()
	defer s.unlock()
	env := route.env
	env.State = s
	decoder, err := route.options.Decoder.Open(env)
	if err != nil {
		return nil, err
	}
	b := format.NewBuilder(route.rules, decoder.Traits())
	b.WarnThrough(env.Warn)
	b.ShareClashes(r.clashes)
	r.caches.Add(b, &s.mu)
	w := &worker{state: s, decoder: decoder, builder: b, route: route, asJSON: decoder.Traits().JSON}
	if len(route.layers) > 0 {
		w.unwrapper = unwrap.New(cmp.Or(route.options.Limit, unwrap.DefaultLimit()), route.layers...)
	}
	b.FlattenJSONWith(w.flattenJSON)
	return w, nil
}

func (w *worker) flattenJSON(key, text []byte) bool {
	w.scanner.Reset(text, w.builder)
	w.scanner.Flatten(key)
	return w.scanner.Finish() == nil
}

// unwrap leaves an empty payload as it is, since that clears a retained message.
func (w *worker) unwrap(m *format.Message, payload []byte) ([]byte, error) {
	if w.unwrapper == nil || format.Blank(payload) {
		return payload, nil
	}
	return w.unwrapper.Unwrap(m, payload)
}

func (r *route) findInput(input string) *routeInput {
	inputs := *r.inputs.Load()
	for i := range inputs {
		if inputs[i].name == input {
			return &inputs[i]
		}
	}
	return nil
}

// addInput gives an input a worker of its own where the format allows, so that inputs do not wait for each other.
func (r *Router) addInput(route *route, input string) *routeInput {
	route.mu.Lock()
	defer route.mu.Unlock()
	if known := route.findInput(input); known != nil {
		return known
	}
	inputs := *route.inputs.Load()
	added := routeInput{route.first, input, route.options.InputTypes[input], route.options.Owners[input]}
	if len(inputs) > 0 && !route.stateful {
		// These options have been opened before. Should that fail now, sharing the first worker costs only time.
		if own, err := r.openWorker(route, &state{saved: r.env.State}); err == nil {
			added.worker = own
		}
	}
	route.inputs.Store(new(append(slices.Clip(inputs), added)))
	return route.findInput(input)
}

// A Turn is the sole use of the decoder for one message. What the decoder stores is kept back until
// Save, so that the caller can commit it with the records.
type Turn struct {
	in *routeInput // Nil if no route takes the message.
	// fault says why none does, if there are routes for its topic.
	fault error
}

// Lock waits for the turn of the first route that takes a message. The caller has to Unlock it.
func (r *Router) Lock(input, topic string, payload []byte) Turn {
	var damage error
	unmet := false
	for _, route := range r.routes {
		if !route.takesTopic(input, topic) {
			continue
		}
		if damage != nil && route.traits.Ignores {
			break // It may have been meant for the route that could not read it.
		}
		in := route.findInput(input)
		if in == nil {
			in = r.addInput(route, input)
		}
		in.state.mu.Lock()
		if len(route.conditions.payload) == 0 {
			return Turn{in: in}
		}
		met, fault := r.meets(in.worker, payload)
		if met {
			return Turn{in: in}
		}
		in.state.mu.Unlock()
		if unmet = true; damage == nil && !route.traits.Ignores {
			damage = fault
		}
	}
	if !unmet || format.Blank(payload) {
		return Turn{}
	}
	return Turn{fault: cmp.Or(damage, errUnmet)}
}

// Save passes what the decoder has stored on to Env.State.
func (t Turn) Save() {
	if t.in != nil {
		t.in.state.save()
	}
}

// Unlock saves what is left, and ends the turn.
func (t Turn) Unlock() {
	if t.in != nil {
		t.in.unwrapped = nil
		t.in.state.unlock()
	}
}

// Decode appends the records of the turn's message, or of a part of it.
func (t Turn) Decode(m *format.Message, batch *record.Batch) Result {
	in := t.in
	if in == nil {
		return Result{Routed: t.fault != nil, Err: t.fault}
	}
	route, b := in.route, in.builder
	b.Begin(m, batch)
	in.applyTopic(m.Topic)
	if owners := in.owners; owners != nil {
		if id := owners.Owner(m.Topic); owners.Listed[id] {
			name := route.filter.NameOf(owners.Level())
			b.SetOwner(format.Owner{ID: id, Listed: owners.Listed, Relays: name != "" && name != record.DeviceTag})
		}
	}
	if b.Err() != nil {
		return b.Finish(nil)
	}
	if route.tagTopic && route.options.TopicTag == nil {
		b.FallbackTag(route.topicKey, m.Topic)
	} else if route.tagTopic {
		b.TopicTag(route.topicKey, m.Topic)
	}
	m.Input, m.InputType = in.name, in.inputType
	result := b.Finish(in.decode(m))
	// An empty payload clears a retained message, as when a device is removed.
	if m.Origin != nil && route.namesDevice && (result.Records > 0 || len(m.Payload) > 0) {
		in.tellOrigin(m, batch, result.Records)
	}
	return result
}

// onlineField, as a route's field, makes its booleans say whether their device is there.
const onlineField = "online"

// tellOrigin names the device of a message, whose records are the batch's last.
func (in *routeInput) tellOrigin(m *format.Message, batch *record.Batch, records int) {
	if in.route.options.Field == onlineField && records == 1 {
		if values := batch.Values(batch.Len() - 1); len(values) == 1 && values[0].Kind() == record.Bool {
			m.Origin.Announce(in.deviceOf(m.Topic), values[0].Bool())
			return
		}
	}
	m.Origin.Identify(in.deviceOf(m.Topic))
}

// AlarmPoints returns the indexes of those fields of one of the turn's records whose every value is an alarm.
// It may also be called after Unlock.
func (t Turn) AlarmPoints(rec *record.Record) iter.Seq[int] {
	return func(yield func(int) bool) {
		if t.in == nil || t.in.route.traits.AlarmPoints == nil {
			return
		}
		route := t.in.route
		listed := route.traits.AlarmPoints(rec.Series)
		if len(listed) == 0 {
			return
		}
		for i, point := range route.pointsOf(rec) {
			if listed[point] && !yield(i) {
				return
			}
		}
	}
}

// deviceOf joins the named levels up to {device}: those before it, such as a site, tell namesakes apart.
func (in *routeInput) deviceOf(topic string) []byte {
	in.text = in.text[:0]
	for name, level := range in.route.filter.Named(topic) {
		if in.text = append(in.text, level...); name == record.DeviceTag {
			break
		}
		in.text = append(in.text, '/')
	}
	return in.text
}

func (w *worker) decode(m *format.Message) (err error) {
	defer w.survive(&err)
	if w.unwrapper == nil {
		return w.decoder.Decode(m, w.builder)
	}
	sent, payload := m.Payload, w.unwrapped
	if w.unwrapped = nil; payload == nil {
		if payload, err = w.unwrap(m, sent); err != nil {
			return err
		}
	}
	m.Payload = payload
	defer func() { m.Payload = sent }()
	err = w.decoder.Decode(m, w.builder)
	if split, ok := errors.AsType[*format.Split](err); ok {
		return split.Cause // Its parts lack the wrappings, so the message is held whole.
	}
	return err
}

// survive turns a panic into the error of this one message, which a broker would otherwise resend for ever.
func (w *worker) survive(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	*err = fmt.Errorf("the %s decoder has a bug: %v", w.route.options.Format, cause)
	if !w.panicked {
		w.panicked = true
		w.route.env.Log.Error("a decoder panicked; such messages become dead letters", "cause", cause, "stack", string(debug.Stack()))
	}
}
