package presence

import (
	"encoding/binary"
	"slices"
	"time"
	"unique"

	"github.com/edgespool/edgespool/agent/internal/wire"
)

// An entry starts with its device's Reason, in a byte that also holds these.
const (
	flagOverdue = 0x10
	flagRegular = 0x20
	// entryReset is a whole entry: what came before it is void.
	entryReset = 0xff
	// entrySeries starts the hashes of the series of the device in the entry before it.
	entrySeries = 0xfe
)

const sweepEvery = time.Minute

func (t *Table) markUnsaved(d *device) {
	if !d.unsaved {
		d.unsaved, t.unsaved = true, append(t.unsaved, d)
	}
}

// AppendChanges appends entries for what has changed since the last call. A last contact alone counts as
// a change only every few minutes, unless this is the last call before a stop.
func (t *Table) AppendChanges(dst []byte, last bool) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last || t.steady()-t.swept >= sweepEvery {
		t.sweep()
	}
	// Removals have no entries of their own. One that a crash undoes is only made again.
	if t.dropped > len(t.devices)/2 || last && t.dropped > 0 {
		return t.appendSnapshot(dst)
	}
	if last {
		for _, d := range t.devices {
			if d.heard != d.saved {
				t.markUnsaved(d)
			}
		}
	}
	for _, d := range t.unsaved {
		if d.name != "" {
			dst = d.appendEntry(dst)
		}
	}
	t.unsaved = nil
	return dst
}

// AppendSnapshot appends entries that rebuild the table from nothing.
func (t *Table) AppendSnapshot(dst []byte) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.appendSnapshot(dst)
}

func (t *Table) appendSnapshot(dst []byte) []byte {
	dst = append(dst, entryReset)
	for _, d := range t.devices {
		d.seriesChanged = len(d.series) > 0
		dst = d.appendEntry(dst)
	}
	t.unsaved, t.dropped = nil, 0
	return dst
}

func (d *device) appendEntry(dst []byte) []byte {
	d.saved, d.unsaved = d.heard, false
	first := byte(d.reason) | wire.FlagIf(d.overdue, flagOverdue) | wire.FlagIf(d.regular, flagRegular)
	dst = wire.AppendText(wire.AppendText(append(dst, first), d.name), d.input)
	dst = binary.AppendVarint(binary.AppendVarint(dst, d.heard/1e6), d.heard/1e6-d.since/1e6)
	dst = binary.AppendUvarint(dst, uint64(d.cadence.usual/time.Second))
	if d.seriesChanged {
		dst, d.seriesChanged = append(dst, entrySeries, byte(len(d.series))), false
		for _, hash := range d.series {
			dst = binary.BigEndian.AppendUint64(dst, hash)
		}
	}
	return dst
}

// Replay applies stored entries, up to any damage. The time that the agent was away is nobody's silence.
func (t *Table) Replay(r *wire.Reader) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.steady()
	var d *device
	for len(r.Rest) > 0 {
		first := r.Byte()
		if first == entryReset {
			clear(t.devices)
			continue
		}
		if first == entrySeries && d != nil {
			series := make([]uint64, r.Byte())
			for i := range series {
				series[i] = r.Uint64()
			}
			if r.Broken {
				return
			}
			d.series = series
			continue
		}
		name, input, heard, before, usual := r.Text(), r.Text(), r.Varint(), r.Varint(), time.Duration(uint32(r.Uvarint()))*time.Second
		reason := Reason(first &^ (flagOverdue | flagRegular))
		if r.Broken || reason >= reasonCount || len(name) == 0 {
			return
		}
		if len(name) == maxName && name[keptOfName] == '~' {
			name = slices.Concat(wire.Whole(name[:keptOfName]), name[keptOfName:]) // The first release cut inside characters.
		}
		if d = t.devices[string(name)]; d == nil {
			// Not add: which devices must go is decided once the options are known.
			d = &device{name: string(name), limit: t.limitOf(string(name)), restored: true}
			t.devices[d.name] = d
		}
		if d.reason = reason; reason == Connected {
			d.reason = Heard // The connection ended with the agent, which is not the device's fault.
		}
		d.input, d.overdue, d.regular = unique.Make(string(input)).Value(), first&flagOverdue != 0, first&flagRegular != 0
		d.heard, d.since, d.saved, d.quietFrom = heard*1e6, (heard-before)*1e6, heard*1e6, now
		d.cadence = cadence{pause: usual, usual: usual, ended: now}
	}
}
