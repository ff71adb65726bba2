package intake

import (
	"slices"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/record"
)

// adopt takes the records that another agent has made. Their times stand, so that a second delivery of the
// message makes the same records again.
func (s *stream) adopt(m *input.Message, now int64) (fault error) {
	in, books, from := s.port.intake, s.port.books, &m.Decoded.Records
	switch fault = m.Decoded.Fault; {
	case fault != nil:
		books.DeadLetters++
		s.bury(m, m.Payload, now, fault, false)
		return fault
	case from.Len() == 0:
		books.Ignored++
		return nil
	}
	books.Decoded++
	books.Records += uint64(from.Len())
	books.Points += uint64(from.Points())

	g := in.open
	first := g.batch.Len()
	if first == 0 {
		g.oldest = now
	}
	g.newest = now
	for i := range from.Records {
		to := &g.batch
		if from.Records[i].Series.AlarmState() != "" {
			to = &g.alarms
		}
		to.Copy(from, i)
		to.Records[to.Len()-1].Stamped = false // A step of our clock says nothing of theirs.
	}
	in.judge(first, false)
	return nil
}

// A Listener overhears a message, whose records are those of the batch from first on. It runs under the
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

func (p *Port) overhear(m *input.Message, first int) {
	for _, l := range p.listeners {
		(*l)(m, &p.intake.open.batch, first)
	}
}
