package admin

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/intake"
	"github.com/edgespool/edgespool/agent/presence"
	"github.com/edgespool/edgespool/agent/queue"
	"github.com/edgespool/edgespool/agent/route"
	"github.com/edgespool/edgespool/spool"
)

func (a *api) status(struct{}) (Status, error) {
	s := Status{Running: a.Intake != nil, Version: a.Version, Started: a.Started, Hints: []string{}}
	a.addInputs(&s)
	s.Devices = a.presence().List(presence.Query{Limit: DevicePage, OfflineFirst: true})
	stats := a.Spool.Stats()
	a.addSinks(&s, &stats)
	s.Alarms, s.Hints = a.alarms(alarmsInStatus), append(s.Hints, a.alarmHints(&stats)...)
	s.Spool = SpoolStatus{
		Dir: string(a.Config.Spool.Dir), Bytes: stats.Bytes, Spare: stats.Spare, Cap: stats.Cap, Usable: stats.Usable, Full: stats.Full,
		Damage: append([]spool.Damage{}, stats.Damage...),
	}
	if stats.Err != nil {
		s.Spool.Error = stats.Err.Error()
	}
	letters := stats.Readers[queue.DeadLetterReader]
	s.DeadLetters = DeadLetterStatus{Waiting: letters.Waiting, Replayed: letters.Delivered, Purged: letters.Skipped, Dropped: letters.Dropped + letters.Lost}
	if s.Running {
		a.Intake.WithRouter(func(r *route.Router) { s.Hints = append(s.Hints, r.Hints()...) })
	}
	return s, nil
}

func (a *api) addInputs(s *Status) {
	all := intake.StoredBooks(a.Spool)
	if s.Running {
		all = a.Intake.Books()
	}
	s.Inputs = map[string]InputStatus{}
	for name, b := range all {
		messages := Messages{b.Received, b.Decoded, b.Ignored, b.Repeats, b.DeadLetters, b.Records, b.Points}
		s.Inputs[name] = InputStatus{State: Absent, Messages: messages, Events: b.Events}
		s.Messages.add(messages)
	}
	for _, declared := range a.Config.Inputs {
		in := s.Inputs[declared.Name]
		if in.Type, in.State = declared.Type, Stopped; s.Running {
			in.State = string(drain.Up)
			if problem := a.Intake.Port(declared.Name).Problem(); problem != nil {
				in.State, in.Problem = string(drain.Down), problem.Error()
			}
		}
		s.Inputs[declared.Name] = in
	}
	for _, name := range slices.Sorted(maps.Keys(s.Inputs)) {
		if n := s.Inputs[name].Events[format.IntegerRounded.String()]; n > 0 && !s.Running {
			s.Hints = append(s.Hints, fmt.Sprintf("input %s: %d large integers were stored as floats; declare such fields under the route's types", name, n))
		}
	}
}

func (m *Messages) add(more Messages) {
	*m = Messages{
		m.Received + more.Received, m.Decoded + more.Decoded, m.Ignored + more.Ignored, m.Repeats + more.Repeats,
		m.DeadLetters + more.DeadLetters, m.Records + more.Records, m.Points + more.Points,
	}
}

func (a *api) addSinks(s *Status, stats *spool.Stats) {
	all := drain.BooksOf(stats)
	for _, declared := range a.Config.Sinks {
		if _, known := all[declared.Name]; !known {
			all[declared.Name] = drain.Books{}
		}
	}
	s.Sinks = map[string]SinkStatus{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		b, now := all[name], drain.Status{State: Absent, Notes: drain.StoredNotes(a.Spool, name)}
		sink := SinkStatus{
			Taken: b.Taken, Delivered: b.Delivered, Waiting: b.Waiting, DeadLetters: b.DeadLetters, Dropped: b.Dropped, BacklogBytes: b.WaitingBytes,
		}
		if declared := a.configured(name); declared == nil {
			s.Hints = append(s.Hints, fmt.Sprintf("sink %s has left the configuration; its backlog stays until it returns, or until: edgespool spool forget %[1]s", name))
		} else if sink.Type, now.State = declared.Type, Stopped; s.Running {
			now, sink.WireBytes = a.Drains[name].Status(), a.Links[name].Bytes()
		}
		sink.State, sink.Since, sink.LastError, sink.LastErrorTime = string(now.State), now.Since, now.LastError, now.LastErrorTime
		sink.RefusedFields, sink.Altered, sink.Resent = now.RefusedFields, now.Altered, now.Resent
		if oldest := drain.Oldest(a.Spool, name); !oldest.IsZero() {
			sink.BacklogAgeSeconds = max(time.Since(oldest), 0).Round(time.Millisecond).Seconds()
		}
		s.Sinks[name] = sink
	}
}
