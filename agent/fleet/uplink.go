package fleet

import (
	"context"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

// An Uplink is a sink that leads to the centre.
type Uplink interface {
	Gateway() Gateway
	// ReportEvery is how often the centre expects to hear of this gateway.
	ReportEvery() time.Duration
	// RepeatsDevices says that each report has the state of every device, so no change of one is to be spooled.
	RepeatsDevices() bool
	// Attend keeps a connection of its own until ctx ends, beside the one that carries the spool.
	Attend(ctx context.Context, a Attendant)
}

// An Attendant is the gateway's side of Uplink.Attend.
type Attendant struct {
	// State returns the gateway's present state, which goes past the spool. It is called once more after the
	// context has ended, and may then return nil.
	State func() *record.Batch
	// Command, unless nil, takes each command in the order of arrival, and must not wait for a device.
	// It calls settle once, from any goroutine.
	Command func(body []byte, settle func(Fate))
}

// A Fate is what a gateway tells the broker of a command.
type Fate uint8

const (
	// Again asks for the command to be delivered once more.
	Again Fate = iota
	// Taken says that a result is sure to follow.
	Taken
	// Unreadable is for a message that is no command.
	Unreadable
)
