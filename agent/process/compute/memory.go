package compute

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	statePrefix = "last/"
	// maxMemory holds some thirty thousand values.
	maxMemory = 2 << 20
	// maxText is the longest text that is remembered.
	maxText = 256
)

// A Store has the state that an earlier Memory saved.
type Store interface {
	Load(key string) []byte
	Keys(prefix string) []string
}

// A Memory has the last value of each point that a formula wants from an earlier record. It is for one goroutine at
// a time, together with the stages that share it.
//
// As a stage it only saves, and follows the clock. A value is saved with the record that changes it: after a kill, an older one would
// give wrong results for as long as a device that sends only changes keeps silent.
type Memory struct {
	process.Base
	now    func() int64
	values map[point]*held
	// unsaved has the values that have changed or gone since Save.
	unsaved map[point]struct{}
	// used is about the bytes of the stored state.
	used, budget int
	heard        uint64
	// out is where the stages build their records.
	out record.Batch
}

// A point is a field of the series with this hash.
type point struct {
	series uint64
	name   string
}

func (p point) key() string { return fmt.Sprintf("%s%016x%s", statePrefix, p.series, p.name) }

// held is a value that a point is known to have had from since until seen, by the times of its records.
type held struct {
	value       value
	since, seen int64
	device      string
	meaning     uint64
	// heard orders the values by their last arrival, and seenSaved is seen as the store has it.
	heard     uint64
	seenSaved int64
	// stamped says that seen is from the agent's clock in this run.
	stamped bool
}

func (h *held) size(p point) int { return 56 + len(p.name) + len(h.device) + len(h.value.text) }

// LoadMemory goes on from a store, which may be nil. now counts nanoseconds since 1970.
func LoadMemory(store Store, now func() int64) *Memory {
	m := &Memory{now: now, values: map[point]*held{}, unsaved: map[point]struct{}{}, budget: maxMemory}
	if store == nil {
		return m
	}
	for _, key := range store.Keys(statePrefix) {
		const nameAt = len(statePrefix) + 16
		if h := decodeHeld(store.Load(key)); h != nil && len(key) > nameAt {
			series, _ := strconv.ParseUint(key[len(statePrefix):nameAt], 16, 64)
			p := point{series, key[nameAt:]}
			m.values[p], m.used = h, m.used+h.size(p)
		}
	}
	return m
}

// Keep forgets the values that no formula wants any more, since nothing would keep them up to date. The stored state
// stays within room bytes.
func (m *Memory) Keep(room int64, wanted func(device, name string, meaning uint64) bool) {
	m.budget = int(min(room, maxMemory))
	for p, h := range m.values {
		if !wanted(h.device, p.name, h.meaning) {
			m.forget(p)
		}
	}
}

func (m *Memory) forget(p point) {
	m.used -= m.values[p].size(p)
	delete(m.values, p)
	m.unsaved[p] = struct{}{}
}

// byArrival reports whether the record follows a value whatever their times say. It does if the value's time is from
// a wrong clock, or one bad time would make all later values look late. But a resend follows nothing.
func (s *scope) byArrival(h *held) bool {
	return h.seen > s.memory.now() && (s.resends == nil || !s.resends.Resent(s.place))
}

// note takes the value that a point has in a record. A late one does not replace a newer one.
func (s *scope) note(p point, r *record.Record, meaning uint64, v value) {
	m := s.memory
	if len(v.text) > maxText {
		v = value{kind: unknown}
	}
	v = v.trimmed()
	h, at := m.values[p], r.Time
	if h == nil {
		device, _ := r.Series.Tag(record.DeviceTag)
		h = &held{device: strings.Clone(device), seen: at}
		m.values[p], m.used = h, m.used+h.size(p)
	}
	m.heard++
	h.heard = m.heard
	switch same := v == h.value && meaning == h.meaning; {
	case at >= h.seen && same:
		h.seen, h.stamped = at, r.Stamped
		return
	case at >= h.seen || s.byArrival(h):
		v.text, m.used = strings.Clone(v.text), m.used+len(v.text)-len(h.value.text)
		h.value, h.meaning, h.since, h.seen, h.stamped = v, meaning, at, at, r.Stamped
	case same || at < h.since:
		return
	default:
		h.since = h.seen
	}
	if m.unsaved[p] = struct{}{}; m.used > m.budget {
		m.makeRoom()
	}
}

// makeRoom forgets the values that were heard longest ago, many at once to keep the sorting rare.
func (m *Memory) makeRoom() {
	oldestFirst := slices.SortedFunc(maps.Keys(m.values), func(a, b point) int { return cmp.Compare(m.values[a].heard, m.values[b].heard) })
	for _, p := range oldestFirst {
		if m.used <= m.budget*7/8 {
			return
		}
		m.forget(p)
	}
}

// Process implements process.Stage.
func (*Memory) Process(*process.Batch) {}

// Tick implements process.Stage.
func (m *Memory) Tick(*process.Batch) (changed bool) { return len(m.unsaved) > 0 }

// Shift implements process.Stage.
func (m *Memory) Shift(nanoseconds int64) {
	for p, h := range m.values {
		if h.stamped {
			h.since, h.seen, m.unsaved[p] = h.since+nanoseconds, h.seen+nanoseconds, struct{}{}
		}
	}
}

// Save implements process.Stage. That a value was seen again is worth a write only at the end.
func (m *Memory) Save(state map[string][]byte, last bool) {
	if last {
		for p, h := range m.values {
			if h.seen != h.seenSaved {
				m.unsaved[p] = struct{}{}
			}
		}
	}
	for p := range m.unsaved {
		var encoded []byte
		if h := m.values[p]; h != nil {
			encoded, h.seenSaved = h.encode(), h.seen
		}
		state[p.key()] = encoded
	}
	clear(m.unsaved)
}

func (h *held) encode() []byte {
	b := append(make([]byte, 0, 48), byte(h.value.kind), h.value.scale)
	for _, n := range [...]int64{h.value.n, h.since, h.seen - h.since, int64(h.meaning)} {
		b = binary.AppendVarint(b, n)
	}
	return wire.AppendText(wire.AppendText(b, h.device), h.value.text)
}

// decodeHeld returns nil for bytes that encode has not made.
func decodeHeld(b []byte) *held {
	if len(b) < 2 || kind(b[0]) > text || b[1] > maxScale {
		return nil
	}
	r := wire.Reader{Rest: b[2:]}
	h := &held{value: value{kind: kind(b[0]), scale: b[1], n: r.Varint()}, since: r.Varint()}
	h.seen = h.since + r.Varint()
	h.seenSaved, h.meaning, h.device, h.value.text = h.seen, uint64(r.Varint()), string(r.Text()), string(r.Text())
	if !r.Consumed() {
		return nil
	}
	return h
}
