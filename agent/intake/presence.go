package intake

import (
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/presence"
	"github.com/edgespool/edgespool/agent/wire"
	"github.com/edgespool/edgespool/spool"
)

// devices is the presence table with its journal. Its changes ride on commits that are due anyway.
type devices struct {
	*presence.Table
	journal journal
}

func loadDevices(store *spool.Spool, steady func() time.Duration) *devices {
	d := &devices{Table: presence.New(steady), journal: journal{prefix: "presence/"}}
	d.journal.load(store, d)
	return d
}

func (d *devices) replay(entries *wire.Reader)      { d.Replay(entries) }
func (d *devices) appendSnapshot(dst []byte) []byte { return d.AppendSnapshot(dst) }

func (d *devices) flush(state map[string][]byte, last bool) {
	d.journal.entries = d.AppendChanges(d.journal.entries, last)
	d.journal.flush(state, d)
}

// Presence returns the devices of all inputs.
func (in *Intake) Presence() *presence.Table { return in.devices.Table }

// StoredPresence returns the devices as the agent last stored them.
func StoredPresence(store *spool.Spool) *presence.Table {
	return loadDevices(store, func() time.Duration { return 0 }).Table
}

// savePresence follows the last commit. A full disk is no reason for the stop to fail.
func (in *Intake) savePresence() {
	state := map[string][]byte{}
	if in.devices.flush(state, true); len(state) > 0 {
		if err := in.spool.Commit(spool.Change{State: state}); err != nil {
			in.log.Warn("could not store when devices were last heard", "error", err)
		}
	}
}

// now reads the clock, and corrects for a step what depends on it.
func (in *Intake) now() (wall int64, steady time.Duration) {
	wall, steady, shift := in.clock.Now(in.next + uint64(in.open.batch.Len()))
	if shift != 0 {
		in.stamps.shift(shift)
		in.devices.Shift(shift)
		if in.rules != nil {
			in.rules.Shift(shift)
		}
	}
	return wall, steady
}

func (p *Port) contact() *presence.Contact {
	wall, steady := p.intake.now()
	return &presence.Contact{Input: p.name, Wall: wall, Steady: steady}
}

// Outbox returns what the agent publishes through this input.
func (p *Port) Outbox() *input.Outbox { return &p.outbox }

// An origin is the format.Origin of the message that a port is taking. It needs the intake's lock.
type origin struct {
	port      *Port
	contact   presence.Contact
	identity  []byte
	announced bool
}

func (o *origin) begin(m *input.Message, wall int64, steady time.Duration) {
	o.contact = presence.Contact{Input: o.port.name, Wall: wall, Steady: steady, Retained: m.Retained}
	o.identity, o.announced = o.identity[:0], false
}

// end tells presence of the message, whose records are the open group's from first on.
func (o *origin) end(m *input.Message, first int) {
	in := o.port.intake
	in.devices.Hear(&o.contact, &presence.Message{
		Topic: m.Topic, Sender: m.Device, Identity: o.identity, Announced: o.announced, Batch: &in.open.batch, First: first,
	})
}

func (o *origin) Publish(topic string, payload []byte) bool {
	return o.port.outbox.Post(input.Publication{Topic: topic, Payload: payload}) == nil
}

func (o *origin) Count(event string) { o.port.count(event, 1) }

func (o *origin) Identify(device []byte) { o.identify(device, false) }

func (o *origin) identify(device []byte, announced bool) {
	if in := o.port.intake; len(o.identity) > 0 && !o.announced { // One that only passes the message on.
		in.devices.Hear(&o.contact, &presence.Message{Identity: o.identity, Batch: &in.open.batch, First: in.open.batch.Len()})
	}
	o.identity, o.announced = append(o.identity[:0], device...), announced
}

func (o *origin) Announce(device []byte, online bool) {
	o.port.intake.devices.Announce(&o.contact, device, online)
	o.identify(device, true)
}
