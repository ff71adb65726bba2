// Package process is the contract of the stages that records pass between decoding and the commit.
// Each stage is a sub-package.
//
// Values are converted while they are decoded, outside the commit's lock. The intake then fixes the records' times,
// and runs under that lock the stages of their route or input, and then its own. So what the stages save commits with
// the records that they have seen.
package process

import (
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

// A Stage is for one goroutine at a time. It embeds Base for the methods that it does not need.
type Stage interface {
	// Process works on the records of one message. It may change them in place, append to them, or point
	// b.Records and b.First at a batch of its own, which must stay as it is until the next call.
	// It keeps nothing of b, and a stage of the intake must not wait.
	Process(b *Batch)
	// Tick does what is due without a message, about once a second. b has no records, and those that the
	// stage adds pass the later stages. It reports whether there is anything to save.
	Tick(b *Batch) (changed bool)
	// CatchUp is called as Tick is, after held records have followed those that were Overtaking them.
	// b.Overtaking says that some are still held.
	CatchUp(b *Batch) (changed bool)
	// Shift follows a step of the agent's clock.
	Shift(nanoseconds int64)
	// Save puts what has changed into the state of the commit that holds the records processed so far.
	// A nil value deletes its key. With last, the agent is stopping.
	Save(state map[string][]byte, last bool)
}

// Base is a stage without a tick and without state, lacking only Process.
type Base struct{}

// Tick implements Stage.
func (Base) Tick(*Batch) bool { return false }

// CatchUp implements Stage.
func (Base) CatchUp(*Batch) bool { return false }

// Shift implements Stage.
func (Base) Shift(int64) {}

// Save implements Stage.
func (Base) Save(map[string][]byte, bool) {}

// A Batch is the records of one message on their way through the stages.
type Batch struct {
	// Records has them from First on. Those before are not the stage's to touch.
	Records *record.Batch
	First   int
	// NoValue counts the formulas that gave no value.
	NoValue uint32
	// Resends is nil if nobody knows which records have come before.
	Resends Resends

	// The rest is set only for the intake's stages.
	Source
	// Alarms takes the alarms that a stage raises or clears.
	Alarms *record.Batch
}

// Resends tells which of a message's records, as they reach the first stage, repeat a stored reading.
type Resends interface {
	// Resent takes a record's place, counted from First.
	Resent(i int) bool
}

// A Source says where and when records came in.
type Source struct {
	Input, Topic string
	// Received counts nanoseconds since 1970. Steady is the present time on a clock that never steps.
	Received int64
	Steady   time.Duration
	// Sender is the device's name as the input knows it, and Identity the one that the route or format gave.
	// Either may be empty.
	Sender   string
	Identity []byte
	// Retained says that a broker repeats an old message, which is no sign of life.
	Retained bool
	// Announced says that the message has told whether its device is online.
	Announced bool
	// Undecoded says that the whole message became a dead letter.
	Undecoded bool
	// Past says that the records are known to be older than others of their series.
	Past bool
	// Heard says that the device's presence has been noted already, here or by another agent.
	Heard bool
	// Overtaking says that older records are held back, and will follow.
	Overtaking bool
}

// Run passes b through the stages in order.
func Run(stages []Stage, b *Batch) {
	for _, stage := range stages {
		stage.Process(b)
	}
}
