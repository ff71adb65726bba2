package opcua

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

// ticks count 100 nanoseconds since 1970 on the server's clock. Unlike nanoseconds, they reach every date of OPC UA.
type ticks int64

const ticksPerSecond = 10_000_000

func ticksOf(t time.Time) ticks { return ticks(t.Unix()*ticksPerSecond + int64(t.Nanosecond()/100)) }

func (t ticks) time() time.Time {
	return time.Unix(int64(t/ticksPerSecond), int64(t%ticksPerSecond)*100).UTC()
}

// A position is a stored value's place among those of its node.
type position struct {
	time   ticks
	digest uint32
	// count is how many values in a row have had this time. It is 0 if the node has had none at all.
	count uint32
	// flawed says that the value's status is not plainly Good.
	flawed bool
}

// next returns the position of the sample that follows.
func (p position) next(s *sample) position {
	if p.time != s.time {
		p.count = 0
	}
	return position{s.time, s.digest, p.count + 1, s.flawed()}
}

// A gap lies between two stored values. Its from moves on as it is filled.
type gap struct {
	// from is flawed if the last stored quality is, and to if its value is stored with a quality.
	from, to position
	// begun says that the history has been seen to reach back to the start.
	begun bool

	// These are not stored. since is where from was when the gap was opened or loaded.
	since       ticks
	tries, lags int
	due         time.Time
}

// A mark says what is stored of a node.
type mark struct {
	key uint64
	// pin ties the index in the node's address to the namespace that it first stood for. It may be 0.
	pin  uint64
	last position
	// highest is the latest time of the node's values. It is after that of last if the server's clock has gone back.
	highest ticks
	gaps    []*gap

	// number is its place in the journal, counted from 1. It is 0 until an entry there has its key.
	number      int
	used, dirty bool
}

const (
	marksPrefix = "marks/"
	// maxPages bounds the keys of the journal.
	maxPages = 256
	// spareMarks are kept for nodes that are not there at present.
	spareMarks = 10_000
)

// The flags of a position. flagMore is a gap's begun, or says that a mark's highest follows.
const (
	flagFlawed = 1 << iota
	flagMore
	countShift = iota
)

// marks are those of one input, stored as a journal. Its first page has all marks, and each further page those that
// one message has changed. So a commit writes in proportion to its records.
type marks struct {
	all   []*mark
	byKey map[uint64]*mark
	dirty []*mark

	pages, numbered int
	// room is how many bytes the further pages may still take.
	room int
}

func loadMarks(in input.Intake) *marks {
	ms := &marks{byKey: map[uint64]*mark{}}
	var numbered []*mark
	for page := 0; page < maxPages; page++ {
		content := in.Load(pageKey(page))
		if content == nil || !ms.read(content, &numbered) {
			break
		}
	}
	// With no room, the first save replaces all pages, and with them any damage.
	for _, key := range in.Keys(marksPrefix) {
		page, _ := strconv.Atoi(key[len(marksPrefix):])
		ms.pages = max(ms.pages, min(page+1, maxPages))
	}
	return ms
}

func pageKey(page int) string { return marksPrefix + strconv.Itoa(page) }

// of returns the mark with this key, which it makes if need be.
func (ms *marks) of(key uint64) *mark {
	m := ms.byKey[key]
	if m == nil {
		m = &mark{key: key}
		ms.all, ms.byKey[key] = append(ms.all, m), m
	}
	return m
}

// touch notes a change for the next save.
func (ms *marks) touch(m *mark) {
	if !m.dirty {
		m.dirty, ms.dirty = true, append(ms.dirty, m)
	}
}

// setPin changes a pin. Only an entry with the key has that, so the mark gets another.
func (ms *marks) setPin(m *mark, pin uint64) {
	m.pin, m.number = pin, 0
	ms.touch(m)
}

// save adds to state what has changed since the last save.
func (ms *marks) save(state map[string][]byte) {
	if len(ms.dirty) == 0 {
		return
	}
	if ms.room > 0 && ms.pages < maxPages {
		slices.SortFunc(ms.dirty, func(a, b *mark) int { return cmp.Compare(a.number, b.number) })
		page := ms.write(ms.dirty)
		state[pageKey(ms.pages)] = page
		ms.pages, ms.room = ms.pages+1, ms.room-len(page)
	} else {
		ms.restart(state)
	}
	ms.dirty = ms.dirty[:0]
}

// restart replaces the journal with a single page.
func (ms *marks) restart(state map[string][]byte) {
	var kept []*mark
	spare := 0
	for _, m := range slices.Backward(ms.all) {
		if m.number = 0; !m.used {
			spare++
		}
		if m.used || spare <= spareMarks {
			kept = append(kept, m)
		} else {
			delete(ms.byKey, m.key)
		}
	}
	slices.Reverse(kept)
	for page := 1; page < ms.pages; page++ {
		state[pageKey(page)] = nil
	}
	ms.all, ms.numbered = kept, 0
	page := ms.write(kept)
	state[pageKey(0)] = page
	ms.pages, ms.room = 1, 2*len(page)+4096
}

func (ms *marks) write(changed []*mark) []byte {
	page := make([]byte, 0, 10*len(changed))
	number, base := 0, ticks(0)
	for _, m := range changed {
		if m.dirty = false; m.number == 0 {
			ms.numbered++
			m.number = ms.numbered
			page = binary.BigEndian.AppendUint64(append(page, 0), m.key)
			page = binary.BigEndian.AppendUint64(page, m.pin)
		} else {
			page, number = binary.AppendUvarint(page, uint64(m.number-number)), m.number
		}
		if page, base = appendPosition(page, m.last, base, m.highest != m.last.time), m.last.time; m.highest != base {
			page = binary.AppendVarint(page, int64(m.highest-base))
		}
		page = binary.AppendUvarint(page, uint64(len(m.gaps)))
		for _, g := range m.gaps {
			page = appendPosition(appendPosition(page, g.from, base, g.begun), g.to, base, false)
		}
	}
	return page
}

func appendPosition(page []byte, p position, base ticks, more bool) []byte {
	flags := uint64(p.count)<<countShift | uint64(wire.FlagIf(p.flawed, flagFlawed)|wire.FlagIf(more, flagMore))
	return binary.BigEndian.AppendUint32(binary.AppendVarint(binary.AppendUvarint(page, flags), int64(p.time-base)), p.digest)
}

func readPosition(r *wire.Reader, base ticks) (p position, more bool) {
	flags := r.Uvarint()
	return position{base + ticks(r.Varint()), r.Uint32(), uint32(flags >> countShift), flags&flagFlawed != 0}, flags&flagMore != 0
}

// read applies a page, and reports whether it was whole. A mark that is left too old costs second rows, and no reading.
func (ms *marks) read(page []byte, numbered *[]*mark) bool {
	r := &wire.Reader{Rest: page}
	number, base := uint64(0), ticks(0)
	for len(r.Rest) > 0 {
		var m mark
		step := r.Uvarint()
		if step == 0 {
			m.key, m.pin = r.Uint64(), r.Uint64()
		} else if number += step; r.Check(number-1 < uint64(len(*numbered))) {
			m.key, m.pin = (*numbered)[number-1].key, (*numbered)[number-1].pin
		}
		var apart bool
		m.last, apart = readPosition(r, base)
		if base, m.highest = m.last.time, m.last.time; apart {
			m.highest += ticks(r.Varint())
		}
		for range r.Count() {
			g := new(gap)
			g.from, g.begun = readPosition(r, base)
			g.to, _ = readPosition(r, base)
			g.since = g.from.time
			m.gaps = append(m.gaps, g)
		}
		if r.Broken {
			return false
		}
		if *ms.of(m.key) = m; step == 0 {
			*numbered = append(*numbered, ms.of(m.key))
		}
	}
	return true
}
