package status

import "time"

const (
	// The latest items are those within latestSpan of the last one, and at least latestItems. So a slow input
	// is judged as promptly as a fast one, and one bad message among good ones decides nothing.
	latestSpan, latestItems = 7 * time.Second, 3
	// When no more items come, the result holds for three times the last pause between items, within these bounds.
	shortestHold, longestHold = time.Minute, 3 * time.Hour
)

// totals count the messages of an input or the records of a sink, and those of them that failed.
type totals struct{ all, failed uint64 }

// A failureMeter tells whether most of the latest items have failed.
type failureMeter struct {
	seen totals
	// steps are the latest growths of the totals, oldest first.
	steps []step
}

type step struct {
	at time.Time
	totals
}

func (m *failureMeter) update(t totals, now time.Time) {
	if t.failed < m.seen.failed {
		m.steps = nil // Held messages have been decoded after all.
	}
	grown := totals{t.all - min(m.seen.all, t.all), t.failed - min(m.seen.failed, t.failed)}
	if m.seen = t; grown == (totals{}) {
		return
	}
	if last := len(m.steps) - 1; last >= 0 && now.Sub(m.steps[last].at) < time.Second {
		m.steps[last].all += grown.all
		m.steps[last].failed += grown.failed
		return
	}
	m.steps = append(m.steps, step{now, grown})
	for len(m.steps) > latestItems && now.Sub(m.steps[0].at) >= latestSpan {
		m.steps = m.steps[1:]
	}
}

func (m *failureMeter) mostlyFailing(now time.Time) bool {
	if len(m.steps) == 0 {
		return false
	}
	last, pause := m.steps[len(m.steps)-1].at, time.Duration(0)
	if len(m.steps) > 1 {
		pause = last.Sub(m.steps[len(m.steps)-2].at)
	}
	if now.Sub(last) > min(max(3*pause, shortestHold), longestHold) {
		return false
	}
	var all, failed float64
	for i := len(m.steps) - 1; i >= 0; i-- {
		s, weight := m.steps[i], 1.0
		if last.Sub(s.at) >= latestSpan {
			// An earlier step counts only as far as it is needed to reach latestItems.
			weight = min(max(latestItems-all, 0)/float64(max(s.all, 1)), 1)
		}
		all, failed = all+weight*float64(s.all), failed+weight*float64(s.failed)
	}
	return failed > 0 && 2*failed >= all
}

// totals leaves out the messages that were never meant to give a record.
func (in *InputStatus) totals() totals {
	return totals{in.Decoded + in.DeadLetters + in.Held, in.DeadLetters + in.Held + in.Events["partly_decoded"]}
}

func (s *SinkStatus) totals() totals {
	return totals{s.Delivered + s.DeadLetters, s.DeadLetters + s.RefusedFields}
}

// meters has one for each input, or for each sink.
type meters map[string]*failureMeter

// mostlyFailing starts a meter from the first totals that it sees.
func (all meters) mostlyFailing(name string, t totals, now time.Time) bool {
	if all[name] == nil {
		all[name] = &failureMeter{seen: t}
	}
	all[name].update(t, now)
	return all[name].mostlyFailing(now)
}

// addFailures marks the inputs and sinks whose data does not get through.
func (m *Monitor) addFailures(s *Status, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// If no dead letter is left, somebody has replayed or purged them, and the failure is over.
	kept := s.DeadLetters.Waiting > 0
	for name, in := range s.Inputs {
		in.undecoded = m.inputs.mostlyFailing(name, in.totals(), now) && (kept || in.Held > 0) && in.State != Absent
		if len(m.samples[0]) > 0 && in.State != Absent {
			was, _ := find(m.samples[0][0].inputs, name) // A new input starts from nothing.
			in.unrouted = in.totals().all == was.routed && in.Events[unroutedEvent] >= was.unrouted+latestItems
		}
		in.Failing = in.Failing || in.undecoded || in.unrouted
		s.Inputs[name] = in
	}
	for name, sink := range s.Sinks {
		sink.Failing = m.sinks.mostlyFailing(name, sink.totals(), now) && kept && sink.State != Absent
		s.Sinks[name] = sink
	}
}

// GivesNoRecords is Failing without the losses, which are remembered for long after their cause has gone.
func (in *InputStatus) GivesNoRecords() bool { return in.undecoded || in.unrouted }

const unroutedEvent = "unrouted"
