// Package presence knows when each device was last heard, whether it is online, and its latest values.
//
// A message costs one look-up and a copy of its values. No timer runs: silence is noticed when somebody
// asks, and when changes are stored.
package presence

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/record"
)

// A Reason says why a device is online or offline. The numbers are stored.
type Reason uint8

const (
	Heard        Reason = iota // Online: it sends messages.
	Born                       // Online: it said so, and has left a will.
	Connected                  // Online: it holds a connection.
	Died                       // Offline: it or its will said so.
	Disconnected               // Offline: its connection ended.
	Silent                     // Offline: it has not been heard within its limit, or answers no polls.
	reasonCount
)

var reasonNames = [reasonCount]string{"heard", "announced", "connected", "announced_offline", "disconnected", "silent"}

func (r Reason) String() string { return reasonNames[r] }

func (r Reason) online() bool { return r <= Connected }

type device struct {
	name, input string
	reason      Reason
	// overdue says that it has not been heard within its limit, whatever the reason.
	overdue bool
	// regular says that it has been heard more than once, so its name is no typo or one-off topic.
	regular bool
	// current says that heard was set in this run, and changed says the same of since.
	current, changed bool
	unsaved          bool
	// undecoded says that its last message became a dead letter, and restored that it is known from an earlier run.
	undecoded, restored bool
	undecodedTopic      string
	// series has the hashes of its series, and seriesChanged says that the stored ones are out of date.
	series        []uint64
	seriesChanged bool
	connections   int32
	// heard, since and saved count nanoseconds since 1970. saved is the stored value of heard.
	heard, since, saved int64
	// quietFrom is on the steady clock. It is the last contact or, if that is later, the agent's start.
	quietFrom time.Duration
	limit     time.Duration // As configured, or 0.
	cadence   cadence
	// polledEvery is the interval of a device that an input polls, or 0.
	polledEvery time.Duration
	latest
}

// A Table is safe for concurrent use.
type Table struct {
	steady func() time.Duration

	mu       sync.Mutex
	options  Options
	ownLimit func(name string) (option.Duration, bool)
	devices  map[string]*device
	// unsaved are the devices whose stored entries are out of date, and dropped counts those removed since
	// the last snapshot.
	unsaved   []*device
	dropped   int
	swept     time.Duration
	values    valueStore
	forgotten uint64
	name      []byte // Scratch.
}

// New returns an empty table with the default options. steady is the clock of Contact.Steady.
func New(steady func() time.Duration) *Table {
	t := &Table{steady: steady, devices: map[string]*device{}, swept: steady()}
	t.values.layouts = map[*record.Shape]*layout{}
	t.Configure(DefaultOptions())
	return t
}

// Configure applies valid options, at any time.
func (t *Table) Configure(o Options) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.options, t.values.room = o, int(o.ValuesMemory)
	t.ownLimit = new(pattern.NewMap(o.Devices)).Find
	for _, d := range t.devices {
		d.limit = t.limitOf(d.name)
		if t.values.used > t.values.room {
			t.values.release(&d.latest)
		}
	}
}

// find returns the device of this name, which it makes if need be.
func (t *Table) find(c *Contact, name []byte) *device {
	name = t.shorten(name)
	d := t.devices[string(name)]
	if d == nil {
		d = t.add(string(name))
		d.input, d.heard, d.since, d.quietFrom = c.Input, c.Wall, c.Wall, c.Steady
		d.current, d.changed = true, true
		t.markUnsaved(d)
	}
	return d
}

func (t *Table) add(name string) *device {
	if len(t.devices) >= t.options.MaxDevices {
		t.makeRoom()
	}
	d := &device{name: name, limit: t.limitOf(name)}
	t.devices[name] = d
	return d
}

// Shift corrects this run's times after the clock has stepped.
func (t *Table) Shift(nanoseconds int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.devices {
		if d.current {
			d.heard += nanoseconds
			t.markUnsaved(d)
		}
		if d.changed {
			d.since += nanoseconds
			t.markUnsaved(d)
		}
	}
}

// makeRoom removes a tenth of the devices, so that its sorting is rare. Those heard only once go first:
// a sender that invents names must not push out the real devices.
func (t *Table) makeRoom() {
	worth := func(d *device) int {
		if d.regular || d.connections > 0 {
			return 1
		}
		return 0
	}
	all := slices.SortedFunc(maps.Values(t.devices), func(a, b *device) int {
		return cmp.Or(worth(a)-worth(b), cmp.Compare(a.heard, b.heard), strings.Compare(a.name, b.name))
	})
	least := len(all) - t.options.MaxDevices + 1
	for i, d := range all[:min(len(all), least+len(all)/10)] {
		if i >= least && worth(d) > worth(all[0]) && i >= len(all)/100 {
			break
		}
		t.remove(d)
		t.forgotten++
	}
	t.unsaved = slices.DeleteFunc(t.unsaved, func(d *device) bool { return d.name == "" })
}

func (t *Table) remove(d *device) {
	t.values.release(&d.latest)
	delete(t.devices, d.name)
	d.name = ""
	t.dropped++
}
