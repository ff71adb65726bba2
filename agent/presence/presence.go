// Package presence knows when each device was last heard, whether it is online, and its latest values.
//
// A message costs one look-up and a copy of its values. No timer runs: silence is noticed when somebody
// asks, and when changes are stored.
package presence

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/option"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	usualLimit = 15 * time.Minute
	// maxName bounds the memory of a device. A longer name ends in a hash.
	maxName = 200
)

// A Reason says why a device is online or offline. The numbers are stored.
type Reason uint8

const (
	Heard        Reason = iota // Online: it sends messages.
	Born                       // Online: it said so, and has left a will.
	Connected                  // Online: it holds a connection.
	Died                       // Offline: it or its will said so.
	Disconnected               // Offline: its connection ended.
	Silent                     // Offline: it has not been heard within its limit.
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
	// regular says that it has been heard more than once, so it is no accident of a topic.
	regular bool
	// current and changed say that heard and since come from this run.
	current, changed bool
	unsaved          bool
	connections      int32
	// heard, since and saved count nanoseconds since 1970. saved is the stored value of heard.
	heard, since, saved int64
	// quietFrom is on the steady clock. It is the last contact or, if that is later, the agent's start.
	quietFrom time.Duration
	limit     time.Duration // As configured, or 0.
	rhythm    rhythm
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
	t.ownLimit = format.Lookup(o.Devices)
	for _, d := range t.devices {
		d.limit = t.limitOf(d.name)
		if t.values.used > t.values.room {
			t.values.release(&d.latest)
		}
	}
}

// A Contact is an occasion on which an input learns of a device.
type Contact struct {
	Input string
	// Wall counts nanoseconds since 1970, and Steady is the same moment on a clock that never steps.
	Wall   int64
	Steady time.Duration
	// Retained says that a broker repeats an old message, which is no sign of life.
	Retained bool
}

// A Message is what presence needs of one that has been decoded.
type Message struct {
	Topic string
	// Sender is the name that the input knows, and Identity the one that the route or format gave. Either may be empty.
	Sender   string
	Identity []byte
	// Announced says that the message was the subject of Announce, which has settled its device's state.
	Announced bool
	// Its records are those of Batch from First on.
	Batch *record.Batch
	First int
}

// Hear notes a message. A record belongs to the message's Identity; failing that to the device of its tags,
// to the Sender, or to the Topic.
func (t *Table) Hear(c *Contact, m *Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var sender, d *device
	if m.Sender != "" {
		sender = t.hear(c, t.spell(m.Sender))
	}
	if m.Announced {
		d = t.devices[string(t.shorten(m.Identity))]
	} else if len(m.Identity) > 0 {
		d = t.hear(c, m.Identity)
	}
	for i := m.First; i < m.Batch.Len(); i++ {
		if series := m.Batch.Records[i].Series; len(m.Identity) == 0 && (i == m.First || series != m.Batch.Records[i-1].Series) {
			if name := t.nameOf(series); len(name) > 0 {
				d = t.hear(c, name)
			} else if d = sender; d == nil {
				d = t.hear(c, t.spell(m.Topic))
			}
		}
		// Making room for a later device of this message may have removed an earlier one.
		if d != nil && d.name != "" {
			t.values.keep(&d.latest, m.Batch, i, uint32(c.Wall/1e9))
		}
	}
}

func (t *Table) spell(name string) []byte {
	t.name = append(t.name[:0], name...)
	return t.name
}

// nameOf is the series' tag device, after its site and gateway, within which such names are unique.
func (t *Table) nameOf(series record.Series) []byte {
	var site, gateway, name string
	for key, value := range series.Tags() {
		switch key {
		case "site":
			site = value
		case "gateway":
			gateway = value
		case "device":
			name = value
		}
	}
	if name == "" {
		return nil
	}
	t.name = t.name[:0]
	for _, part := range [...]string{site, gateway} {
		if part != "" {
			t.name = append(append(t.name, part...), '/')
		}
	}
	t.name = append(t.name, name...)
	return t.name
}

func (t *Table) shorten(name []byte) []byte {
	if len(name) <= maxName {
		return name
	}
	sum := xxhash.Sum64(name)
	t.name = append(append(t.name[:0], name[:maxName-17]...), '~')
	for shift := 60; shift >= 0; shift -= 4 {
		t.name = append(t.name, "0123456789abcdef"[sum>>shift&15])
	}
	return t.name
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

func (t *Table) hear(c *Contact, name []byte) *device {
	d := t.find(c, name)
	if !c.Retained {
		t.touch(c, d)
		if !d.reason.online() {
			t.set(d, Heard, c.Wall)
		}
	}
	return d
}

// saveEvery is how far a stored last contact may lag.
const saveEvery = int64(5 * time.Minute)

func (t *Table) touch(c *Contact, d *device) {
	gap := c.Steady - d.quietFrom
	t.judge(d, c.Steady) // Nobody may have looked meanwhile.
	if d.current {
		d.rhythm.note(gap, c.Steady)
	}
	if lag := c.Wall - d.saved; lag >= saveEvery || lag < 0 || d.overdue {
		t.markUnsaved(d)
	}
	d.regular = d.regular || gap > 0
	d.input, d.heard, d.quietFrom, d.overdue, d.current = c.Input, c.Wall, c.Steady, false, true
}

func (t *Table) set(d *device, reason Reason, at int64) {
	if reason.online() != d.reason.online() {
		d.since, d.changed = at, true
	}
	if reason != d.reason {
		d.reason = reason
		t.markUnsaved(d)
	}
}

// Announce notes that a device has said that it is online, or that it or its will has said the opposite.
func (t *Table) Announce(c *Contact, name []byte, online bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.find(c, name)
	switch {
	case !online:
		t.leave(c, d, Died)
	case !c.Retained:
		t.touch(c, d)
		t.set(d, Born, c.Wall)
	case d.reason != Silent:
		d.overdue = false
		t.set(d, Born, c.Wall)
	}
}

// Connect notes a connection of a device, which is online until Disconnect has been called as often.
func (t *Table) Connect(c *Contact, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.find(c, t.spell(name))
	t.touch(c, d)
	d.connections++
	t.set(d, Connected, c.Wall)
}

// Disconnect notes the end of a connection.
func (t *Table) Disconnect(c *Contact, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.devices[string(t.shorten(t.spell(name)))]
	if d == nil || d.connections == 0 {
		return
	}
	if d.connections == 1 && d.reason.online() {
		t.leave(c, d, Disconnected)
	}
	d.connections--
}

func (t *Table) leave(c *Contact, d *device, reason Reason) {
	if d.allowance() == 0 {
		d.quietFrom = c.Steady // It was known to be there until now.
	}
	t.set(d, reason, c.Wall)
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
	all := make([]*device, 0, len(t.devices))
	for _, d := range t.devices {
		all = append(all, d)
	}
	worth := func(d *device) int {
		if d.regular || d.connections > 0 {
			return 1
		}
		return 0
	}
	slices.SortFunc(all, func(a, b *device) int {
		if order := cmp.Or(worth(a)-worth(b), cmp.Compare(a.heard, b.heard)); order != 0 {
			return order
		}
		return strings.Compare(a.name, b.name)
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
