package opcua

import (
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/agent/internal/loop"
)

// maxGaps bounds the open gaps of a node.
const maxGaps = 16

// openGap notes that values may be missing between one at from and the node's last, which is not flushed yet.
func (s *subscriber) openGap(n *node, from position) {
	m := n.mark
	to := m.last
	to.flawed = to.flawed || from.flawed
	if len(m.gaps) == maxGaps {
		// What is stored between the two is then read again, but a second row beats a gap.
		newest := m.gaps[maxGaps-1]
		if to.time > newest.to.time {
			newest.to = to
		}
		return
	}
	s.env.Intake.Count(countGaps)
	m.gaps = append(m.gaps, &gap{from: from, to: to, since: from.time})
	loop.Wake(s.newGaps)
}

// A hole is a gap with its node.
type hole struct {
	*gap
	node *node
}

// losses sum up the gaps that could not be filled, so that the log has one line for each cause.
type losses map[string]*loss

type loss struct {
	example  *node
	nodes    int
	from, to ticks
}

// closeGap ends a gap. cause is empty if it was filled.
func (s *subscriber) closeGap(h hole, cause string, lost losses) {
	m := h.node.mark
	m.gaps = slices.DeleteFunc(m.gaps, func(g *gap) bool { return g == h.gap })
	s.writer.marks.touch(m)
	if h.from.flawed && !h.to.flawed {
		// The value after the gap was stored without a quality, since nobody knew then that the one before was flawed.
		s.writer.addGood(h.node, h.to.time)
	}
	if cause == "" {
		s.env.Intake.Count(countFilled)
		return
	}
	s.env.Intake.Count(countUnfilled)
	if lost[cause] == nil {
		lost[cause] = &loss{example: h.node, from: h.since, to: h.to.time}
	}
	l := lost[cause]
	l.nodes, l.from, l.to = l.nodes+1, min(l.from, h.since), max(l.to, h.to.time)
}

func (s *subscriber) logLosses(lost losses) {
	for cause, l := range lost {
		s.env.Log.Warn("a gap cannot be filled", "error", cause, "nodes", l.nodes, "such_as", l.example.String(),
			"from", l.from.time().Format(time.RFC3339Nano), "to", l.to.time().Format(time.RFC3339Nano))
	}
}

// takeHistory stores those values of a page that lie within a gap, and reports whether the page reaches its end.
// continued says that the page follows one that has given the gap values, so none of its own is stored already.
func (s *subscriber) takeHistory(h hole, page []*ua.DataValue, continued bool) (reached bool, err error) {
	w := s.writer
	page = slices.DeleteFunc(page, func(v *ua.DataValue) bool {
		code := client.Code(v.Status)
		return code == ua.StatusBadBoundNotFound || code == ua.StatusBadBoundNotSupported || v.SourceTimestamp.IsZero() && v.ServerTimestamp.IsZero()
	})
	var run []sample
	for len(page) > 0 && !reached {
		if err := w.makeRoom(); err != nil {
			return false, err
		}
		at := timeOf(page[0], time.Time{})
		for run = run[:0]; len(page) > 0 && timeOf(page[0], time.Time{}) == at; page = page[1:] {
			if at >= h.from.time && at <= h.to.time {
				run = append(run, w.convert(s.plan, h.node, page[0], at))
			}
		}
		h.begun, reached = h.begun || at <= h.since, at > h.to.time
		fresh := run
		if at == h.from.time && !continued {
			fresh = after(fresh, h.from)
		}
		if at == h.to.time {
			// Of several values at that time, the subscription began with one and has brought the rest.
			reached = lastLike(run, h.to) >= 0
			if reached {
				fresh = fresh[:max(lastLike(fresh, h.to), 0)]
			}
		}
		for _, sample := range fresh {
			w.addPast(sample, h.gap)
		}
	}
	return reached, nil
}

// after returns what follows a stored value in a run of values with its time. In doubt that is more, not less.
func after(run []sample, stored position) []sample {
	for i := int(min(stored.count, 1<<30)) - 1; i >= 0 && i < len(run); i++ {
		if run[i].digest == stored.digest {
			return run[i+1:]
		}
	}
	return run[lastLike(run, stored)+1:]
}

func lastLike(run []sample, stored position) int {
	for i, s := range slices.Backward(run) {
		if s.digest == stored.digest {
			return i
		}
	}
	return -1
}
