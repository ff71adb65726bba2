// Package sink is the contract between the drain and a destination.
//
// Sinks judge, the drain acts: a sink makes one attempt and says what it knows. Batching, waiting,
// splitting and dead letters belong to the drain.
package sink

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status/warning"
)

// Options are the settings of one type of sink; package option says how they are declared.
type Options interface {
	// Validate names every fault that the declarations cannot express.
	Validate() error
	// Roles must also work on options that are not valid.
	Roles() Roles
	// Open makes the sink without reaching the destination.
	Open(env Env) (Sink, error)
}

// Env is what the agent lends to a sink.
type Env struct {
	Name string
	Log  *slog.Logger
	// Dial makes every network connection of the sink, so that the agent can measure and limit them.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// LinkIsLimit reports whether the link rather than the CPU limits the sink. It may be nil.
	LinkIsLimit func() bool
	// State may be used from the first Connect on. It is nil outside a running agent.
	State State
	// Warnings keeps what Warn is told. It may be nil.
	Warnings *warning.Set
}

// Warn raises a standing warning: something that needs a person although data flows. The text gives the cause
// and the remedy, and no secret. An empty text withdraws the key. Any goroutine may call it under any lock.
func (e Env) Warn(key, text string) { e.Warnings.Warn(key, text) }

// CompressHard reports whether the next write should spend more CPU time to save bytes.
func (e Env) CompressHard() bool { return e.LinkIsLimit != nil && e.LinkIsLimit() }

// State is a little memory of one sink, which the agent keeps in the spool.
type State interface {
	// Load returns the value under a key, or nil. The caller must not change it.
	Load(key string) []byte
	// Store keeps value, which must not change afterwards. It reaches the disk no later than the sink's progress.
	Store(key string, value []byte)
	// Sync returns nil once all that was stored is on disk.
	Sync() error
}

// A Sink delivers to one destination. Every call returns promptly once its context ends.
type Sink interface {
	Traits() Traits
	// Connect reaches the destination, writing no data. The drain calls it before the first Write and
	// after each Retry, while no Write is running. Nothing else replaces a lasting session.
	Connect(ctx context.Context) error
	// Write makes one attempt to deliver a batch, which it neither changes nor keeps. Writing a record
	// again must be harmless.
	Write(ctx context.Context, batch *record.Batch) Result
	Close() error
}

// A Verdict sums up an attempt. The zero value is the one that loses nothing.
type Verdict uint8

const (
	// Retry blames the link, the server or the set-up. Nothing counts as stored.
	Retry Verdict = iota
	// Written confirms the whole batch, but for Result.Refusals and Result.Deferred.
	Written
	// Refused blames records for a known reason, such as a type or the retention. Nothing counts as
	// stored. The drain takes out Result.Refusals and sends the rest again; with none listed, it splits
	// the batch until the record at fault stands alone.
	Refused
	// Suspect is a refusal that either a record or the set-up may have caused. Nothing counts as stored.
	Suspect
	// TooLarge asks for a smaller batch.
	TooLarge
)

// A Result is what a sink knows after one attempt.
type Result struct {
	Verdict Verdict
	// Err gives the cause, and the remedy if there is one. It is set for every verdict but Written, and
	// for Written with Deferred records. It never holds a secret.
	Err error
	// After is how long the destination asked to be left alone.
	After time.Duration
	// Refusals go with Written or Refused.
	Refusals []Refusal
	// Deferred lists records of a Written batch that a fault of the set-up holds up while the others
	// pass, such as those of one database that the server cannot create. They are tried again later.
	Deferred []int
	// Altered counts the names and values that were stored under a documented substitution.
	Altered int
}

// A Refusal singles out a record, or one field of it, that the destination does not take as it is.
type Refusal struct {
	// Record is an index into the batch.
	Record int
	// Field is the record's own name for the field at fault, or empty if the whole record is.
	Field string
	// Reason names the cause in the same words for all records that share it.
	Reason string
	// Conflict says that only the Field's type is at fault. The drain then sends the value again, converted
	// or under the name for its type, so it is no dead letter.
	Conflict *Conflict
}

// A Conflict says that the destination has a field with a type that does not take the value sent.
type Conflict struct {
	// Has is the kind that the destination has, if Known.
	Has   record.Kind
	Known bool
	// Shared says that all series of the measurement have this one type for the field.
	Shared bool
	// OneValue says that other values of this kind may fit, as in a 32-bit column, so the drain
	// remembers nothing.
	OneValue bool
}

// Check tries a destination on a connection of its own, and says in a few words what that has proved. It does not
// disturb a sink that is running.
func Check(ctx context.Context, options Options, env Env) (proved string, err error) {
	env.Log = slog.New(slog.DiscardHandler)
	opened, err := options.Open(env)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	if check := opened.Traits().Check; check != nil {
		return check(ctx)
	}
	return "the server answers; only a write shows whether it takes records", opened.Connect(ctx)
}
