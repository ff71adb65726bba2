package intake

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/process/presence"
	"github.com/edgespool/edgespool/agent/record"
)

// A Port is one input's way into the intake: it implements input.Intake.
type Port struct {
	intake *Intake
	name   string
	salt   uint64
	state  statePart
	outbox input.Outbox

	// turn is held from a message's admission until it is in the open group. So an input's messages keep their
	// order, and each is checked against all before it. It guards the memory that they share.
	turn    sync.Mutex
	origin  origin
	message format.Message
	records record.Batch
	staged  process.Batch
	// listed has the input's latest point list. The port's turn guards it.
	listed *listed
	// remembered is the list under which its values last reached the formulas. The intake's lock guards it.
	remembered *points.Use
	// onLarge is takeLargeTurn, kept here because making a method value allocates.
	onLarge      func()
	hasLargeTurn bool

	// The intake's lock guards the rest.
	account   *account
	paused    bool
	problem   error
	reports   int
	sessions  map[uint64]*stream
	listeners []*Listener

	keepAlives keepAlives
}

// Port returns the port of the input with this name.
func (in *Intake) Port(name string) *Port {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ports[name] == nil {
		p := &Port{
			intake: in, name: name, salt: xxhash.Sum64String(name), state: statePart{in.state, "input/" + name + "/"},
			account: in.books.of(name), sessions: map[uint64]*stream{},
		}
		p.origin.port, p.onLarge = p, p.takeLargeTurn
		in.ports[name] = p
		p.setKeepAlives(in.decoding.routes)
	}
	return in.ports[name]
}

// lock takes the intake's lock and returns what releases it.
func (p *Port) lock() (unlock func()) {
	p.intake.mu.Lock()
	return p.intake.mu.Unlock
}

// lockBetweenMessages is lock, at a moment when none of the input's messages is being decoded.
func (p *Port) lockBetweenMessages() (unlock func()) {
	p.turn.Lock()
	defer p.turn.Unlock()
	return p.lock()
}

func (p *Port) contact() *presence.Contact {
	wall, steady := p.intake.now()
	return &presence.Contact{Input: p.name, Wall: wall, Steady: steady}
}

// Open implements input.Intake.
func (p *Port) Open(options input.StreamOptions) input.Stream {
	defer p.lockBetweenMessages()()
	window := cmp.Or(options.Window, defaultWindow)
	s := &stream{port: p, wake: make(chan struct{}, 1), pacer: pacer{window: window, roundTrip: options.RoundTrip, due: never}}
	if s.backlog.longCommits = p.intake.longCommits; options.Resumed {
		s.backlog.begin(p.intake.clock.Steady())
	}
	if s.device = options.Device; s.device != "" {
		p.intake.Presence().Connect(p.contact(), s.device)
	}
	if options.Session != "" {
		s.session = xxhash.Sum64String(options.Session) ^ p.salt | 1
		if previous := p.sessions[s.session]; previous != nil {
			previous.end()
		}
		p.sessions[s.session] = s
		p.intake.admission.repeats.open(s.session, options.Resumed, window)
		// This must be stored even if no message follows, and the journal must not grow unflushed.
		p.intake.commitBy(never)
	}
	return s
}

// Ready implements input.Intake.
func (p *Port) Ready(ctx context.Context) error { return p.intake.ready(ctx) }

// Busy implements input.Intake.
func (p *Port) Busy() bool {
	defer p.lock()()
	return p.intake.stalled != nil
}

// Polled implements input.Intake.
func (p *Port) Polled(device string, every time.Duration, answers bool) {
	defer p.lock()()
	p.intake.Presence().Polled(p.contact(), device, every, answers)
}

// Report implements input.Intake.
func (p *Port) Report(problem error) {
	defer p.lock()()
	if p.problem, p.reports = problem, p.reports+1; problem == nil {
		p.reports = 0
	}
}

// Reports counts the problems that the input has reported since it was last well.
func (p *Port) Reports() int {
	defer p.lock()()
	return p.reports
}

// Problem returns what the input last reported.
func (p *Port) Problem() error {
	defer p.lock()()
	return p.problem
}

// Count implements input.Intake.
func (p *Port) Count(event string) {
	defer p.lock()()
	p.count(event, 1)
	p.intake.commitBy(never)
}

func (p *Port) count(event string, n uint64) {
	if n > 0 {
		p.account.countEvent(event, n)
		p.intake.open.dirty = true
	}
}

// Lost counts the messages that found no room in the spool, and that their senders will not send again.
func (p *Port) Lost() uint64 {
	defer p.lock()()
	return p.account.Events[LostWhileFull]
}

// Load implements input.Intake.
func (p *Port) Load(key string) []byte { return p.state.Load(key) }

// Store implements input.Intake.
func (p *Port) Store(key string, value []byte) {
	defer p.lock()()
	p.state.Store(key, value)
	p.intake.commitBy(never)
}

// StoreLast implements input.Intake.
func (p *Port) StoreLast(key string, value []byte) {
	p.Store(key, value)
	p.intake.spool.Stage(map[string][]byte{p.state.prefix + key: bytes.Clone(value)})
}

// Keys implements input.Intake.
func (p *Port) Keys(prefix string) []string { return p.state.Keys(prefix) }

// Alias looks up a field of the device that publishes on a topic of this input.
func (p *Port) Alias(topic, field string) (alias format.Alias) {
	p.intake.askDecoders(func(r *route.Router) { alias = r.Alias(p.name, topic, field) })
	return alias
}

// A Listener sees a message, whose records are those of the batch from first on. It runs under the
// intake's lock, so it must not wait, and keeps nothing.
type Listener = func(m *input.Message, batch *record.Batch, first int)

// Listen tells l of every new message of this input, until stop is called.
func (p *Port) Listen(l Listener) (stop func()) {
	defer p.lock()()
	p.listeners = append(p.listeners, &l)
	return func() {
		defer p.lock()()
		p.listeners = slices.DeleteFunc(p.listeners, func(other *Listener) bool { return other == &l })
	}
}

// Outbox returns what the agent publishes through this input.
func (p *Port) Outbox() *input.Outbox { return &p.outbox }
