// Package input is the contract between a source of messages and the intake.
//
// The one rule: an input acknowledges a message only after Stream.Synced has listed it.
package input

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/roster"
	"github.com/edgespool/edgespool/agent/input/budget"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status/warning"
)

// MaxPayload is the size of the largest message that is decoded. A larger one becomes a dead letter
// that keeps only its beginning.
const MaxPayload = 4 << 20

// MaxForwarded is the same for a message of records that a gateway has decoded already.
const MaxForwarded = 8 << 20

// SharedMemory is the total memory for the messages that listeners are reading.
const SharedMemory = 8 << 20

// Options are the settings of one type of input; package option says how they are declared.
type Options interface {
	// Validate names every fault that the declarations cannot express.
	Validate() error
	// Traits must also work on options that are not valid.
	Traits() Traits
	// Open makes the input. A listener binds its address here, so that a clash stops the start; a
	// client does not wait for its server.
	Open(env Env) (Input, error)
}

// Traits say what an input can do beyond taking messages. The zero value describes a plain listener on TCP.
type Traits struct {
	// NoRoutes says that the input hands over only finished records, so it needs no route.
	NoRoutes bool
	// Points is the input's point list, if it has one. Its records have the input's type as their measurement.
	Points *points.List
	// Shared says that other agents get a part of each topic's messages.
	Shared bool
	// Publishes says that the input sends what is put into its Outbox.
	Publishes bool
	// UDP says that the input listens on UDP.
	UDP bool
	// Owners lists the devices that have passwords of their own. It is nil if none has.
	Owners *topic.Owners
	// Check, if set, tests the input's server for `doctor`, and says in a few words what it has proved.
	// It takes no message and touches no session of a running agent.
	Check func(ctx context.Context, filters []string) (proved string, err error)
	// CheckDevices, if set, takes the place of Check for an input that polls, and tries each of its devices.
	// agentRuns says that a running agent is using the same lines.
	CheckDevices func(ctx context.Context, agentRuns bool) []DeviceCheck
	// CheckPoint is set if the running input is a Commander. It tells why commands could never read, or write, a point.
	// It returns ErrNoSuchDevice for a device that is surely not this input's, and nil if only the device can tell.
	CheckPoint func(device, point string, write bool) error
	// UseFolder, if set, is told the spool's folder when the configuration is loaded. The input may keep files of its
	// own there, which commands can read while the agent runs.
	UseFolder func(dir string)
	// UsePoints is set by an input that has both Points and secrets or certificates. When those are renewed, it is given
	// the running list before its options are validated, so that no edit of the list applies without a reload.
	UsePoints func(list *points.List)
	// UseName, if set, is told the input's name before its options are validated.
	UseName func(name string)
	// Line names a serial port or the like on which only one input can work. It is empty for others.
	Line string
	// Renew, if set, applies these options to a running input without closing a connection, and must not wait.
	// They differ from the input's own at most in secrets, users and certificates, which then hold for new
	// connections. Without Renew, a reload stops the input and opens it again.
	Renew func(running Input, filters []string) error
	// Dispatcher is set if the centre reaches its gateways through this input's broker.
	Dispatcher fleet.Dispatcher
	// Admits is set if gateways connect to this input straight. It reports whether one of this name may.
	Admits func(gateway string) bool
}

// An Input takes messages from the outside.
type Input interface {
	// Run serves until ctx ends, surviving every fault of a peer. By then Submit refuses whatever wants an
	// acknowledgement, and the last commit has been made: Run sends the acknowledgements that are left, and
	// returns within a second. It is called once for every input that was opened.
	Run(ctx context.Context)
}

// Env is what the agent provides to an input.
type Env struct {
	Name string
	Log  *slog.Logger
	// AgentID is random, made with the spool and kept with it.
	AgentID string
	// Filters are the MQTT topic filters of the routes that apply to this input. They may overlap.
	Filters []string
	Intake  Intake
	// Outbox has what the agent publishes through this input, if it is one that can.
	Outbox *Outbox
	// Memory is the pool of SharedMemory that all inputs use. It may be nil.
	Memory *budget.Pool
	// Roster lists the gateways of all inputs that have the trait Admits.
	Roster *roster.Roster
	// Warnings keeps what Warn is told. It may be nil.
	Warnings *warning.Set
}

// Warn raises a standing warning: something that needs a person although data flows. The text gives the cause
// and the remedy, and no secret. An empty text withdraws the key. Any goroutine may call it under any lock.
func (e Env) Warn(key, text string) { e.Warnings.Warn(key, text) }

// Unread is the key under which an input warns that it cannot read some of its points.
const Unread = "unread"

// Pool returns Memory, or without it a pool of the same size.
func (e Env) Pool() *budget.Pool {
	if e.Memory == nil {
		return budget.NewPool(SharedMemory)
	}
	return e.Memory
}

// Note counts and logs something that went wrong.
func (e Env) Note(event, text string, args ...any) {
	e.Intake.Count(event)
	e.Log.Warn(text, args...)
}

// Intake is one input's way into the spool. It is safe for concurrent use.
type Intake interface {
	// Open starts a stream: the messages of one connection, in order.
	Open(StreamOptions) Stream
	// Ready waits until Submit is worth trying again after ErrBusy.
	Ready(ctx context.Context) error
	// Busy reports whether the spool takes nothing at present.
	Busy() bool
	// Polled tells presence that a device which is polled at this interval has begun, or ceased, to answer.
	Polled(device string, every time.Duration, answers bool)
	// Report tells status how the input is doing; nil means well.
	Report(problem error)
	// Count adds one to a named counter of this input, such as "sessions_lost".
	Count(event string)
	// Load returns what Store saved under key, or nil.
	Load(key string) []byte
	// Store saves a small value with the next commit; nil deletes it. The input bounds how many it keeps.
	Store(key string, value []byte)
	// StoreLast is Store for a value that depends on no message. It also works during a stop, after the last commit of messages.
	StoreLast(key string, value []byte)
	// Keys lists the stored keys that start with prefix.
	Keys(prefix string) []string
}

// StreamOptions describe a connection.
type StreamOptions struct {
	// Session names a persistent MQTT session, whose redeliveries the intake then recognises. A new stream of a session
	// ends the previous one. Empty means none.
	Session string
	// Resumed says that the peer still had the session.
	Resumed bool
	// Window is the most messages that the sender may leave unacknowledged, or 0 if nobody knows.
	// The intake finds out by itself when a sender stops earlier.
	Window int
	// RoundTrip is the delay of the link, if known.
	RoundTrip time.Duration
	// Device names the device that holds this connection, if it said so. It is connected until Close.
	Device string
}

// A Stream carries messages in and acknowledgements out. One goroutine may call Submit while another
// calls Synced.
type Stream interface {
	// Submit decodes m for the next commit, keeping none of its memory. It waits only while a commit
	// makes room. A message that cannot be decoded is taken all the same, as a dead letter: fault then
	// says why. With an err, which is ErrBusy or ErrClosed, m is not taken and is never listed by Synced.
	Submit(m *Message) (fault, err error)
	// Synced waits until more of the messages with WantsAck are on disk, and appends their IDs to dst
	// in the order of submission. Those that are ready are returned even if ctx has ended.
	Synced(ctx context.Context, dst []uint16) ([]uint16, error)
	// Answered reports that the sender of a Session has received the stream's first acknowledgement or, if all is set,
	// every one that Synced has listed. The sender will not send those messages again. If in doubt, call it: the worst
	// outcome is a duplicate.
	Answered(all bool)
	// Close ends the stream and wakes Synced. Messages already taken are still committed.
	Close()
}

// A Message is one payload as it arrived.
type Message struct {
	Topic   string
	Payload []byte
	// Precision is the unit of the payload's times if the sender names one, as InfluxDB clients do, or 0.
	Precision time.Duration
	// WantsAck says that the sender waits for an acknowledgement, as with QoS 1.
	WantsAck bool
	// ID is the MQTT packet identifier, or whatever the input wants back from Synced.
	ID uint16
	// Dup says that the sender may have sent this message before.
	Dup bool
	// Retained says that a broker replays this message from its store, because of a subscription.
	Retained bool
	// Transient says that no broker will replay this message as retained.
	Transient bool
	// Repeat says that the protocol proves this message to be a duplicate within its Session, as QoS 2 can.
	Repeat bool
	// Device names the sender, if the input knows it. It is set also where the stream has a Device.
	Device string
	// Urgent says that the sender may send nothing more until it has an answer. The message is
	// committed without delay, or refused with ErrBusy if commits are failing.
	Urgent bool
	// NeedsRoute makes it a fault, ErrUnrouted, if no route takes the message.
	NeedsRoute bool
	// Key is an idempotency key: a sender repeats it when it tries again. A message is a duplicate if this input stored
	// one with the same key, topic and payload within KeyLife, unless the topic's sender is known to reuse keys. The
	// key is committed with its message.
	Key     string
	KeyLife time.Duration
	// Decoded is set by an input that makes records itself. No route applies then, and Payload serves only for a dead letter.
	Decoded *Decoded
}

// Decoded holds the records that an input has made itself. They are timed, checked against rules and counted like the
// records of a route. A Stamped record gets the receive time, whatever its Time.
type Decoded struct {
	Records record.Batch
	// Points, if set, is the list that the intake applies to the records, whose fields have the raw values under the
	// rows' Point. It comes with them, since during a reload an input may be ahead of the intake or behind it.
	Points *points.List
	// Due, if set, is the round time of a poll. Stamped records get it in place of the receive time.
	Due int64
	// Forwarded says that the records come from another agent. Their times are final, and that agent tracks the
	// presence of their devices. They may include its alarms.
	Forwarded bool
	// Past says that the records were read from a history, after newer ones. They raise no alarm, and are not their
	// devices' latest values.
	Past bool
	// Fault makes the message a dead letter.
	Fault error
	// State is stored as by Intake.Store, but in the very commit that has the records. So an input can keep how far it
	// has read, and neither lose a record nor store one twice.
	State map[string][]byte
}

var (
	// ErrBusy says that the spool is full or failing. A message without WantsAck is counted as lost.
	ErrBusy = errors.New("the spool takes nothing at present")
	// ErrUnrouted is the one fault whose message is not kept.
	ErrUnrouted = errors.New("no route takes the topic")
	// ErrClosed says that the stream has ended or the agent is stopping.
	ErrClosed = errors.New("the stream is closed")
)
