//go:build linux

package torture

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"sync"
)

const (
	measurement = "torture"
	// devices are enough that a burst of redeliveries never crowds one series' milliseconds.
	devices     = 40
	ledgerRoute = `{topic: "torture/{device}", format: json, measurement: torture}`
)

// A message is its number. All else follows from that, and none carries a time, so one that is stored twice
// shows as a second row.
type message int

// cutOff messages cannot be decoded.
func (m message) cutOff() bool { return m%211 == 7 }

// conflicting messages give the field "level" a type that the databases refuse.
func (m message) conflicting() bool { return m%307 == 11 && !m.cutOff() }

func (m message) device() string { return "d" + strconv.Itoa(int(m)%devices) }

func (m message) topic() string { return "torture/" + m.device() }

// fields are what a database must hold. The noise does not compress, so that small spools fill.
func (m message) fields() map[string]any {
	random := rand.New(rand.NewPCG(uint64(m), 0))
	fields := map[string]any{
		"n":       float64(m),
		"reading": float64(random.IntN(1e7)) / 100,
		"noise":   fmt.Sprintf("%016x%016x%016x", random.Uint64(), random.Uint64(), random.Uint64()),
	}
	if !m.conflicting() {
		fields["level"] = float64(random.IntN(100))
	}
	return fields
}

func (m message) refusedLevel() string { return "high " + strconv.Itoa(int(m)) }

func (m message) payload() []byte {
	fields := m.fields()
	level := fields["level"]
	if m.conflicting() {
		level = strconv.Quote(m.refusedLevel())
	}
	text := fmt.Appendf(nil, `{"n":%d,"reading":%v,"noise":%q,"level":%v}`, m, fields["reading"], fields["noise"], level)
	if m.cutOff() {
		return text[:len(text)-20]
	}
	return text
}

var numberInPayload = regexp.MustCompile(`\{"n":(\d+),`)

func messageIn(data []byte) (m message, ok bool) {
	match := numberInPayload.FindSubmatch(data)
	if match == nil {
		return 0, false
	}
	n, err := strconv.Atoi(string(match[1]))
	return message(n), err == nil
}

// A fate is how far a message is known to have come.
type fate uint8

const (
	// sent messages may or may not have reached the agent.
	sent fate = iota
	// owed messages are offered, by a broker or a device, until the agent acknowledges them.
	owed
	acknowledged
)

// A ledger is the truth about a run, kept outside the agent. It is safe for concurrent use.
type ledger struct {
	mu     sync.Mutex
	fates  []fate
	counts [acknowledged + 1]int
}

func (l *ledger) issue() message {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fates = append(l.fates, sent)
	l.counts[sent]++
	return message(len(l.fates) - 1)
}

func (l *ledger) advance(m message, to fate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if from := l.fates[m]; from < to {
		l.fates[m] = to
		l.counts[from]--
		l.counts[to]++
	}
}

func (l *ledger) count(f fate) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[f]
}
