package format

import (
	"bytes"
	"errors"
	"sync"

	"github.com/edgespool/edgespool/agent/internal/buffer"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

var errNotUTF8 = errors.New("a name or string is not UTF-8")

// A Builder makes the records of one route. It is for one goroutine at a time.
//
// A decoder describes a record in any order, with the methods for values, Tag, Measurement and
// SetTime, and then calls End. The builder copies what it is given. The keys and kinds of the values
// form the record's layout, and all that depends on names alone is worked out once for each layout.
type Builder struct {
	rules          *Rules
	planner        planner
	series         seriesTable
	advice         advice
	wallClock      wallClock
	wrongTimeShape wrongTimeShape
	respeller      *respeller // Nil if the route has no Spellings.
	samples        *samples   // Nil if it has no interval.

	// The message.
	message          *Message
	batch            *record.Batch
	mark             record.Mark
	outcome          Result
	values           int
	spelledOut       int
	blanks           int
	distinct         distinct
	head             int // The bytes at the start of the layout that hold the route's field.
	routeMeasurement []byte
	routeTags        Tags
	fallbackBytes    int      // The bytes at the end of routeTags that are there only to tell devices apart.
	inherited        Envelope // The start of each record.

	// The message's owner, if it has an ID.
	owner                       Owner
	ownerInTopic, ownerInRecord bool

	// The record.
	draft
	measurement []byte
	tags        Tags
	outerTags   Tags
	time        Time
	identified  bool

	caches *Caches     // Nil for a builder on its own.
	lock   *sync.Mutex // Held while the builder is in use.
	kept   int         // What caches has counted for it.

	// Scratch.
	spare     draft
	dated     []byte
	converted []record.Value
	fields    []record.Field
	converter convert.Converter
}

// A Result says what became of a message.
type Result struct {
	// Routed is false if no route took the message.
	Routed bool
	// Records counts those appended to the batch. None and no Err means that the message was ignored.
	Records int
	// Err says why nothing was appended. Its text up to the first ": " is the same for the same cause.
	Err error
	// Partial says why a field is missing from the records. The message is to be kept as a dead letter too.
	Partial error
	Notes   Notes
}

// NewBuilder returns the builder of a route whose decoder has these traits.
func NewBuilder(rules *Rules, traits Traits) *Builder {
	b := &Builder{rules: rules, planner: newPlanner(rules, traits), series: newSeriesTable(rules, traits)}
	if rules.hasSpellings() {
		b.respeller = &respeller{plans: record.Memo[string, *respelling]{Budget: planBudget / 2}}
	}
	if rules.Interval != 0 || rules.IntervalField != "" {
		b.samples = &samples{latest: map[record.Series]int{}}
	}
	return b
}

// Begin starts a message whose records go to batch.
func (b *Builder) Begin(m *Message, batch *record.Batch) {
	b.message, b.batch, b.mark = m, batch, batch.Mark()
	b.outcome, b.values, b.spelledOut, b.blanks = Result{Routed: true}, 0, 0, 0
	b.routeTags, b.fallbackBytes, b.owner = b.routeTags[:0], 0, Owner{}
	b.planner.declared, b.planner.admit = nil, nil
	b.routeMeasurement, b.head = b.routeMeasurement[:0], 0
	if b.respeller != nil {
		b.respeller.done = false
	}
	b.Leave(Envelope{})
}

// Finish ends the message, given the decoder's error. After any error the batch is as Begin found it.
func (b *Builder) Finish(err error) Result {
	outcome := b.outcome
	if _, split := err.(*Split); outcome.Err == nil || split { //nolint:errorlint // A decoder returns it bare.
		outcome.Err = err
	}
	if outcome.Err == nil {
		outcome.Err = b.checkRecords()
	}
	if b.samples != nil {
		if outcome.Err == nil {
			outcome.Err = b.samples.spread(b.batch.Records[b.batch.Len()-outcome.Records:])
		}
		b.samples.reset()
	}
	if outcome.Err != nil {
		b.batch.Rewind(b.mark)
		outcome = Result{Routed: true, Err: outcome.Err}
	} else if outcome.Records == 0 {
		outcome.Err, outcome.Partial = outcome.Partial, nil
	}
	b.message, b.batch, b.distinct = nil, nil, distinct{}
	b.shrink()
	return outcome
}

// shrink gives back what one outsized message took.
func (b *Builder) shrink() {
	if b.scratchSize() > buffer.Allowance(2<<20, 256<<10) {
		b.dropScratch()
	}
	b.planner.shrink()
	if b.caches != nil {
		b.caches.account(b)
	}
}

func (b *Builder) scratchSize() int {
	return b.size() + b.spare.size() + cap(b.measurement) + cap(b.tags) + cap(b.dated)
}

func (b *Builder) dropScratch() {
	b.draft, b.spare, b.measurement, b.tags = draft{}, draft{}, nil, nil
	b.converted, b.fields, b.series.key, b.dated = nil, nil, nil, nil
}

// Err returns the fault that has already decided the message, so that a decoder can stop early.
func (b *Builder) Err() error { return b.outcome.Err }

func (b *Builder) fail(err error) {
	if b.outcome.Err == nil {
		b.outcome.Err = err
	}
}

// Note counts something that the decoder did.
func (b *Builder) Note(n Note) { b.outcome.Notes[n]++ }

// LeaveOut says why a part of the message gives no field. The rest is stored, and the message becomes a dead letter too.
func (b *Builder) LeaveOut(cause error) {
	if b.outcome.Partial == nil {
		b.outcome.Partial = cause
	}
}

// Measurement names the record, unless the route does.
func (b *Builder) Measurement(name []byte) { b.measurement = append(b.measurement[:0], name...) }

// Tag labels the record. Of two tags with one key the later keeps it; an empty value is no tag.
func (b *Builder) Tag(key, value []byte) { b.tags = b.tags.With(key, value) }

// Tags are packed tags, for a decoder that gives the same ones to several records.
type Tags []byte

// With appends a tag, unless its value is empty.
func (t Tags) With(key, value []byte) Tags {
	if len(value) == 0 {
		return t
	}
	return wire.AppendText(wire.AppendText(t, key), value)
}

// AddTags is Tag for each of tags.
func (b *Builder) AddTags(tags Tags) { b.tags = append(b.tags, tags...) }

// InheritTags gives the record the tags of what surrounds it, each unless it has its own under that key.
// They must stay unchanged until End.
func (b *Builder) InheritTags(tags Tags) { b.outerTags = tags }

// find returns the value of the first tag with this key, or nil.
func (t Tags) find(key []byte) []byte {
	for len(t) > 0 {
		var other, value []byte
		other, t = cutText(t)
		if value, t = cutText(t); bytes.Equal(other, key) {
			return value
		}
	}
	return nil
}

// TopicTag labels every record of the message. It outranks Tag, so that a payload cannot pose as another device.
func (b *Builder) TopicTag(key, value string) {
	b.routeTags = wire.AppendText(wire.AppendText(b.routeTags, key), value)
}

// FallbackTag is the last TopicTag, for a payload that may not say which device sent it.
func (b *Builder) FallbackTag(key, value string) {
	before := len(b.routeTags)
	b.TopicTag(key, value)
	b.fallbackBytes = len(b.routeTags) - before
}

// MeasurementNamesDevice says that the record needs no FallbackTag. It reports false if the route
// replaces the measurement; the decoder must then name the device in tags.
func (b *Builder) MeasurementNamesDevice() bool {
	b.identified = true
	return b.rules.Measurement == ""
}

// SetTime gives the record the device's time. Without one it takes the receive time.
func (b *Builder) SetTime(t Time) { b.time = t }

// Empty reports whether the record has no value yet.
func (b *Builder) Empty() bool { return len(b.cells) == b.inherited.cells }

// Identifies reports whether the route takes the field of this name as the time or as a tag.
func (b *Builder) Identifies(name []byte) bool {
	return b.rules.identifies(pattern.View(name))
}

// Wants reports whether the route has any use for the value of a key that is in no group.
func (b *Builder) Wants(key []byte) bool {
	name := pattern.View(b.nameOf(key))
	return b.rules.identifies(name) || b.rules.Stores(name)
}

// IsTime reports whether the route takes the field of this name as the time, or as a part of it.
func (b *Builder) IsTime(name string) bool { return b.rules.isTime(name) }

// End completes the record and starts the next. A record with no field is not made.
func (b *Builder) End() error {
	if b.outcome.Err == nil && (!b.Empty() || b.samples != nil) {
		before := b.outcome.Records
		if b.fail(b.emit()); b.time.Kind == Wrong && b.outcome.Records > before {
			b.keepWrongTime()
		}
	} else {
		b.checkEmpty()
	}
	b.nextRecord()
	return b.outcome.Err
}

func (b *Builder) nextRecord() {
	b.truncate(b.inherited)
	b.measurement, b.tags, b.time, b.identified, b.ownerInRecord = b.measurement[:0], b.tags[:0], Time{}, false, false
	b.outerTags = nil
}

// An Envelope is what records inherit at one level of a message.
type Envelope struct{ layout, cells, text int }

// Envelope returns the present one, to come back to after an inner one has been added by EndEnvelope.
func (b *Builder) Envelope() Envelope { return b.inherited }

// Leave goes back to an outer envelope, between two records.
func (b *Builder) Leave(outer Envelope) {
	b.inherited = outer
	b.nextRecord()
}

// EndEnvelope ends values that surround the records and are no record themselves. Every later record
// of the message starts with those that are the route's time or tags, or that Traits.Inherit names.
func (b *Builder) EndEnvelope() error {
	if b.outcome.Err == nil && b.respeller != nil {
		b.fail(b.respell())
	}
	if b.outcome.Err != nil {
		return b.outcome.Err
	}
	p, err := b.planner.envelope(b.layout, len(b.cells))
	if err == nil {
		err = b.checkLimits(p)
	}
	if err != nil {
		return err
	}
	b.draft, b.spare = b.spare, b.draft
	b.layout, b.cells, b.text = append(b.layout[:0], b.spare.layout[:b.head]...), b.cells[:0], b.text[:0]
	for _, s := range p.slots {
		c := &b.spare.cells[s.cell]
		b.addText(entry(s.from)|entryInherited, []byte(s.name), c.value, b.spare.textOf(c))
	}
	b.inherited = b.end()
	return nil
}

func (b *Builder) emit() error {
	if b.respeller != nil {
		if err := b.respell(); err != nil {
			return err
		}
	}
	p, err := b.planner.record(b.layout, len(b.cells))
	if err != nil {
		return err
	}
	for i := range p.inheritedTags {
		if s := &p.inheritedTags[i]; len(b.asText(&s.own)) == 0 {
			b.Tag([]byte(s.name), b.asText(&s.slot))
		}
	}
	for i := range p.tags {
		b.Tag([]byte(p.tags[i].name), b.asText(&p.tags[i]))
	}
	for own, rest := b.tags, b.outerTags; len(rest) > 0; {
		var key, value []byte
		key, rest = cutText(rest)
		if value, rest = cutText(rest); own.find(key) == nil {
			b.Tag(key, value)
		}
	}
	if err := b.checkLimits(p); err != nil || len(p.slots) == 0 && b.samples == nil {
		return err
	}
	if b.outcome.Records == MaxRecords && len(p.slots) > 0 {
		return errRecords
	}
	if len(b.rules.TimeFields) > 0 && len(p.slots) > 0 {
		b.advice.observeTimeField(p.time != nil)
	}
	if p.time != nil || p.parts[datePart] != nil {
		if b.time, err = b.readTime(b.timeText(p), b.rules.TimeFormat); err != nil {
			return err
		}
	}
	if b.owner.ID != "" {
		if err := b.checkOwner(); err != nil {
			return err
		}
	}
	routeTags := b.routeTags
	if b.identified {
		routeTags = routeTags[:len(routeTags)-b.fallbackBytes]
	}
	measurement := b.measurement
	if len(b.routeMeasurement) > 0 {
		measurement = b.routeMeasurement
	}
	series, err := b.series.find(measurement, b.tags, routeTags)
	if err != nil {
		return err
	}
	if series.listed != nil && len(p.slots) > 0 {
		if p, err = b.planner.listedRecord(series.listed, b.layout, len(b.cells)); err != nil {
			return err
		}
	}
	if p.contested {
		if p, err = b.planner.recordOf(series, b.layout, len(b.cells), !b.message.Replay); err != nil {
			return err
		}
	}
	b.outcome.Notes[NameClash] += p.clashes + series.clashes
	r := record.Record{Series: series.packed, Shape: p.shape}
	r.Time, r.Stamped = b.resolveTime(series)
	if b.samples != nil || p.parts[offsetPart] != nil {
		if err := b.shiftTime(&r, p); err != nil || len(p.slots) == 0 {
			return err
		}
	}
	if p.converts {
		b.appendConverted(r, p)
		return nil
	}
	values, cells := b.batch.Append(r), b.cells
	for i := range p.slots {
		s := &p.slots[i]
		if c := &cells[s.cell]; c.length == 0 && s.from != record.String {
			values[i] = c.value
		} else {
			values[i] = b.unconverted(c, s)
		}
	}
	b.outcome.Records++
	return nil
}
