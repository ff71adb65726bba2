// Package format is the contract between routes and decoders. Each format is a sub-package.
//
// A decoder reads a message and tells a Builder what it holds. The builder does all that is the same
// for every format: flattening names, the route's rules, time zones and the limits on one message.
package format

import (
	"bytes"
	"context"
	"log/slog"
	"reflect"
	"time"

	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status/warning"
)

// Options are a format's own keys, which stand inline in the route. Each format's package has
// func NewOptions() format.Options.
type Options interface {
	// Validate reports what is wrong as option.Faults.
	Validate() error
	// Capabilities says what is known of the format before it is opened.
	Capabilities() Capabilities
	// Open makes a decoder for one route from options that are valid.
	Open(Env) (Decoder, error)
}

// BaseOptions is embedded by the Options of a format, for the methods that it does not need.
type BaseOptions struct{}

// Validate implements Options.
func (BaseOptions) Validate() error { return nil }

// Capabilities implements Options.
func (BaseOptions) Capabilities() Capabilities { return Capabilities{} }

// Capabilities are what the configuration's checks and the router need to know of a format. Most have none.
type Capabilities struct {
	// Sequential says that a sender's messages can be decoded only by an agent that sees all of them.
	Sequential bool
	// Stateful says that the format uses Env.State or Env.Shared. Its decoders then run one at a time. Any other
	// format is opened once for each input of a route, and those decoders run at once.
	Stateful bool
	// CheckFilter, if set, says what is wrong with a route's filter, given those of all the format's routes, or returns "".
	CheckFilter func(filter string, all []string) string
	// CheckServer, if set, tests the server that the options name, and says in a few words what it has proved.
	CheckServer func(ctx context.Context) (proved string, err error)
}

// Env is what the agent lends a decoder. The router always sets Log, State and Shared.
type Env struct {
	// Route is the route's topic filter.
	Route string
	Log   *slog.Logger
	State Store
	// StateDamaged is when damage was last found that may have left older values in State, if ever.
	StateDamaged time.Time
	// Shared has what the decoders of one router have in common. They reach it through Share.
	Shared map[reflect.Type]any
	// MayWait says that no intake depends on the decoder, which may then wait for a server.
	MayWait bool
	// Warnings keeps what Warn is told. It may be nil.
	Warnings *warning.Set
}

// Warn raises a standing warning: something that needs a person although data flows. The text gives the cause
// and the remedy, and no secret. An empty text withdraws the key. Any goroutine may call it under any lock.
func (e Env) Warn(key, text string) { e.Warnings.Warn(key, text) }

// Share returns the one T of the router's decoders, which open makes for the first that asks.
func Share[T any](env Env, open func(Env) T) T {
	key := reflect.TypeFor[T]()
	if env.Shared[key] == nil {
		env.Shared[key] = open(env)
	}
	return env.Shared[key].(T)
}

// A Store keeps decoder state, which commits with the records. All routes share it. A decoder may use it only
// while it is being called.
type Store interface {
	Load(key string) []byte
	Store(key string, value []byte)
	Keys(prefix string) []string
}

// A Message is what a device sent.
type Message struct {
	Topic   string
	Payload []byte
	// Received counts nanoseconds since 1970 UTC.
	Received int64
	// Precision is the unit of the payload's times, from a nanosecond to an hour, if the sender has
	// named one outside the payload. Otherwise it is 0.
	Precision time.Duration
	// Arrival must be kept with a message that is to be decoded again, as Decode leaves it.
	Arrival Arrival
	// Input is the name of the input that took the message. The router sets it.
	Input string
	// InputType is the type of the input that took the message, if the route knows it. The router sets it.
	InputType string
	// Replay marks a message that is decoded again later. It must change no decoder state.
	Replay bool
	// Held marks a message that got ErrHeld and is tried again. It may get ErrHeld once more.
	Held bool
	// NoRoom says that the message cannot be held, so the decoder has to do without what it lacks. It has an Origin.
	NoRoom bool
	// Origin is nil unless the message has just come in from an input.
	Origin Origin
	// OnLarge, if set, is called by MarkLarge. It may wait, and may be called more than once.
	OnLarge func()
}

// LargePayload is the size from which a message counts as large. Only one large message is decoded at a time.
const LargePayload = 128 << 10

// MarkLarge says that a message has grown large while it was decoded. It returns once no other large one is
// being decoded, so call it before taking the memory.
func (m *Message) MarkLarge() {
	if m.OnLarge != nil {
		m.OnLarge()
	}
}

// An Origin is the input that a message came from. Its methods never wait, keep none of their arguments
// but a payload, and take effect even if the message fails.
type Origin interface {
	// Publish queues a message at QoS 0 to the input's broker. It is false if that is not possible.
	Publish(topic string, payload []byte) bool
	// Count adds one to a named counter of the input.
	Count(event string)
	// Identify names a device that the message shows to be alive, for presence. The records are the last one's.
	Identify(device []byte)
	// Announce says that a device has come, and that its going will be announced too, or that it has gone.
	// It stands for a call of Identify.
	Announce(device []byte, online bool)
}

// A Decoder reads one format, for one goroutine at a time.
type Decoder interface {
	Traits() Traits
	// Decode writes a message's records to b. It neither keeps nor changes the payload.
	//
	// An error discards them all. Dead letters are grouped by its text up to the first ": ", so
	// details that vary come after that.
	Decode(m *Message, b *Builder) error
}

// Traits are what a route and its builder need to know of an open decoder. Any of them may be left out.
type Traits struct {
	// Measurement names the records for which neither the route nor the decoder gives a name.
	Measurement string
	// Anonymous says that payloads do not identify their device, so the topic has to.
	Anonymous bool
	// Ignores says that no message gives a record.
	Ignores bool
	// SpellKey, if set, appends a key as it appears in field names. A key that comes out empty is left out.
	SpellKey func(dst, key []byte) []byte
	// Inherit has the patterns of the fields that records take from their envelope.
	Inherit []string
	// SoleField names the field of a format whose payload is one value.
	SoleField string
	// PayloadTags has the patterns of the tags that an anonymous format may give by itself.
	PayloadTags []string
	// DerivedTags are the keys of the tags that the format fixes or takes from the topic. A route may replace them.
	DerivedTags []string
	// OptionalTags are those of DerivedTags that a record may lack.
	OptionalTags []string

	// JSON is set by a format that is not JSON, to show a payload as such to the route's conditions. It changes
	// no state, and its result is valid until the decoder's next call.
	JSON func(payload []byte) ([]byte, error)

	// Ready is set by a stateful decoder that may return ErrHeld. It reports whether the held messages of a topic are worth
	// another try. If not, it sees to it that they will be, as long as it is asked now and then.
	Ready func(topic string) bool
	// Alias looks up a field of the device that publishes on a topic. Only a stateful decoder has it.
	Alias func(topic, field string) Alias
	// AlarmPoints returns the names of the fields whose every value is an alarm. Any goroutine may call it, also
	// during Decode, and must not change the result.
	AlarmPoints func(record.Series) map[string]bool
}

// An Alias is the number by which a device wants one of its fields addressed.
type Alias struct {
	Number uint64
	// Known is false if the field goes by its name.
	Known bool
	// Stale says that the device may have changed the number unseen, and that it can be asked.
	Stale bool
}

// A Note is something that was done to a message short of refusing it.
type Note uint8

const (
	ValueOmitted   Note = iota // A value was NaN or infinite.
	FieldDropped               // A value did not fit its declared type.
	IntegerRounded             // An integer became a float that is not equal to it.
	TimeReplaced               // The device's time was unusable, so the receive time stands in.
	TextRepaired               // Half of a UTF-16 pair became U+FFFD.
	NameClash                  // A value or a device got another name, because its usual one is taken.
	NoResult                   // A formula gave no value.
	NoteCount
)

func (n Note) String() string {
	return [NoteCount]string{"value_omitted", "field_dropped", "integer_rounded", "time_replaced", "text_repaired", "name_clash", "formula_no_value"}[n]
}

// Notes counts each Note.
type Notes [NoteCount]uint32

// TrimBOM returns text without the byte-order mark that some editors and Windows programs put first.
func TrimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")) }

// TrimText also removes the zero bytes at the end, from firmware that publishes a C string's whole buffer.
func TrimText(text []byte) []byte {
	for len(text) > 0 && text[len(text)-1] == 0 {
		text = text[:len(text)-1]
	}
	return TrimBOM(text)
}

// Blank reports whether a payload is empty but for white space, as is the one that clears a retained message.
func Blank(payload []byte) bool { return len(bytes.TrimSpace(TrimText(payload))) == 0 }

// Excerpt returns the start of a device's text, short enough to be quoted in an error.
func Excerpt[T string | []byte](text T) string { return wire.Excerpt(text) }
