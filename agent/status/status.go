package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/drain/usage"
	"github.com/edgespool/edgespool/agent/intake"
	"github.com/edgespool/edgespool/agent/process/presence"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// Status is the Report with the first page of devices.
func (a *Agent) Status() Status {
	s := a.Report()
	s.Devices = a.Presence().List(presence.Query{Limit: DevicePage, OfflineFirst: true})
	return s
}

// Report is the status with the devices only counted.
func (a *Agent) Report() Status {
	s := a.Verdict()
	if s.Alarms = a.Alarms(alarmsInStatus); s.Running {
		s.Devices.Counts, s.PointLists = a.Presence().Counts(), a.Intake.PointLists()
	}
	a.addHints(&s)
	return s
}

// Verdict is the status without devices, alarms and hints: the counts, and the problems that they show.
func (a *Agent) Verdict() Status {
	m := a.Monitor
	if m == nil {
		s := a.counts()
		s.assess(time.Now())
		return s
	}
	// An older count after a newer one would make the same loss count twice.
	m.assessing.Lock()
	defer m.assessing.Unlock()
	s, now := a.counts(), time.Now()
	m.update(&s, now)
	s.warnings, s.Gateways = a.StandingWarnings(), a.gateways()
	s.assess(now)
	m.health.Store(new(s.Health))
	return s
}

// NeverRun returns the status of an agent that has no spool yet, as the error noSpool explains.
func NeverRun(cfg *config.Config, version string, noSpool error) Status {
	s := (&Agent{Config: cfg, Version: version}).emptyStatus()
	for _, in := range cfg.Inputs {
		s.Inputs[in.Name] = InputStatus{Type: in.Type, State: Stopped}
	}
	for _, sink := range cfg.Sinks {
		s.Sinks[sink.Name] = SinkStatus{Type: sink.Type, State: Stopped}
	}
	start := "to start an agent: edgespool run"
	if cfg.File != "" {
		start += " -c " + cfg.File
	}
	s.Hints = []string{noSpool.Error(), start}
	s.assess(time.Now())
	return s
}

func (a *Agent) emptyStatus() Status {
	return Status{
		Running: a.Intake != nil, Version: a.Version, Host: hostname(), Started: a.Started, Page: a.Page, Remote: a.remote(),
		Inputs: map[string]InputStatus{}, Sinks: map[string]SinkStatus{},
		Spool:   SpoolStatus{Dir: string(a.Config.Spool.Dir), Damage: []spool.Damage{}, History: a.historyLimits()},
		Devices: presence.Page{Devices: []presence.Device{}}, Alarms: Alarms{Active: []record.Alarm{}}, Hints: []string{},
	}
}

// counts is the part of the status that is read from the spool, the intake and the drains.
func (a *Agent) counts() Status {
	s := a.emptyStatus()
	a.addInputs(&s)
	stats := a.Spool.Stats()
	a.addSinks(&s, &stats)
	s.Spool = SpoolStatus{
		Dir: string(a.Config.Spool.Dir), Bytes: stats.Bytes, Spare: stats.Spare, Cap: stats.Cap, Usable: stats.Usable, Full: stats.Full,
		RecordBytes: stats.RecordSize, Commits: stats.Commits, CommitSeconds: stats.SyncTime.Seconds(), Damage: append([]spool.Damage{}, stats.Damage...),
	}
	s.Spool.History = a.historyStatus(&stats)
	if stats.Err != nil {
		s.Spool.Error = stats.Err.Error()
	}
	letters := stats.Readers[queue.DeadLetterReader]
	s.DeadLetters = DeadLetterStatus{Waiting: letters.Waiting, Replayed: letters.Delivered, Purged: letters.Skipped, Dropped: letters.Dropped + letters.Lost}
	held := stats.Readers[queue.HeldReader]
	if s.Held.Dropped = held.Dropped + held.Lost; held.Waiting > 0 {
		age := ageOf(a.Spool.Reader(queue.HeldReader).Oldest())
		s.Held.AgeSeconds, s.Held.Late = age.Seconds(), age > time.Duration(a.Config.Admin.LateAfter)
	}
	return s
}

func (a *Agent) historyLimits() HistoryStatus {
	return HistoryStatus{MaxAgeSeconds: time.Duration(a.Config.Spool.History).Seconds(), MaxBytes: int64(a.Config.Spool.HistorySize)}
}

func (a *Agent) historyStatus(stats *spool.Stats) HistoryStatus {
	h := a.historyLimits()
	h.Bytes = stats.History
	stored := a.Spool.Stored(queue.Data)
	if len(stored) == 0 {
		return h
	}
	first := stored[len(stored)-1].First
	for _, part := range a.Spool.Parts(queue.Data, spool.Range{First: first, End: first + 1}) {
		// The time of arrival is corrected as the agent's own stamps are.
		arrival := record.Batch{Records: []record.Record{{Number: first, Time: part.Oldest, Stamped: true}}}
		if a.Clock != nil {
			a.Clock.Correct(&arrival)
		}
		h.Since = time.Unix(0, arrival.Records[0].Time)
	}
	return h
}

func ageOf(oldest time.Time) time.Duration {
	if oldest.IsZero() {
		return 0
	}
	return max(time.Since(oldest), 0).Round(time.Millisecond)
}

func (a *Agent) addHints(s *Status) {
	var fields []string
	if s.Running {
		router := a.Intake.Router()
		s.Hints, fields = append(s.Hints, router.Hints()...), router.RoundedFields()
	}
	s.Hints = append(s.Hints, a.alarmHints(new(a.Spool.Stats()))...)
	var rounded uint64
	for _, in := range s.Inputs {
		rounded += in.Events[format.IntegerRounded.String()]
	}
	if rounded > 0 {
		// The count outlives a restart, and the names do not.
		examples := ""
		if len(fields) > 0 {
			examples = ", as in " + strings.Join(fields[:min(len(fields), 5)], ", ")
		}
		s.Hints = append(s.Hints, fmt.Sprintf("%s too large for a float got rounded%s; declare such fields as integer under the route's types", Counted(rounded, "integer"), examples))
	}
	if a.PageErr != nil {
		s.Hints = append(s.Hints, fmt.Sprintf("there is no status page and there are no metrics: %v; choose another admin.listen", a.PageErr))
	}
}

func (a *Agent) addInputs(s *Status) {
	all := intake.StoredBooks(a.Spool)
	if s.Running {
		all = a.Intake.Books()
	}
	for name, b := range all {
		if b.Received == 0 && len(b.Events) == 0 {
			continue // It may be one that only a refused reload has named.
		}
		messages := Messages{b.Received, b.Decoded, b.Ignored, b.Repeats, b.DeadLetters, b.Held, b.Records, b.Points}
		s.Inputs[name] = InputStatus{State: Absent, Messages: messages, Events: b.Events}
		s.Messages.add(messages)
	}
	for _, declared := range a.Config.Inputs {
		in := s.Inputs[declared.Name]
		if in.Type, in.State = declared.Type, Stopped; s.Running {
			in.State = up
			if problem := a.Intake.Port(declared.Name).Problem(); problem != nil {
				in.State, in.Problem = string(drain.Down), problem.Error()
			}
		}
		s.Inputs[declared.Name] = in
	}
}

func (m *Messages) add(more Messages) {
	*m = Messages{
		m.Received + more.Received, m.Decoded + more.Decoded, m.Ignored + more.Ignored, m.Repeats + more.Repeats,
		m.DeadLetters + more.DeadLetters, m.Held + more.Held, m.Records + more.Records, m.Points + more.Points,
	}
}

func (a *Agent) addSinks(s *Status, stats *spool.Stats) {
	all := drain.BooksOf(stats)
	for _, declared := range a.Config.Sinks {
		if _, known := all[declared.Name]; !known {
			all[declared.Name] = drain.Books{}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		b, now := all[name], drain.Status{State: Absent, Notes: drain.StoredNotes(a.Spool, name)}
		var linger time.Duration
		sink := SinkStatus{
			Taken: b.Taken, Delivered: b.Delivered, Thinned: b.Thinned, Waiting: b.Waiting, DeadLetters: b.DeadLetters, Dropped: b.Dropped, BacklogBytes: b.WaitingBytes,
		}
		if declared := a.Config.Sink(name); declared == nil {
			remedy := "edgespool spool forget " + name
			if a.Config.Remote != nil {
				remedy += ", or the line forget: " + name + " in the signed file"
			}
			s.Hints = append(s.Hints, fmt.Sprintf("sink %s has left the configuration; its backlog stays until it returns, or until: %s", name, remedy))
		} else if sink.Type, now.State = declared.Type, Stopped; s.Running {
			now, sink.WireBytes = a.Sinks[name].Drain.Status(), a.Sinks[name].Link.Bytes()
			sink.delay = a.Sinks[name].Drain.Delay()
			if declared.Drain.Linger != nil {
				linger = time.Duration(*declared.Drain.Linger)
			}
			linger += declared.Drain.Thin.Delay()
		}
		sink.State, sink.Since, sink.LastError, sink.LastErrorTime = string(now.State), now.Since, now.LastError, now.LastErrorTime
		sink.RefusedFields, sink.Altered, sink.Resent, sink.Thinning = now.RefusedFields, now.Altered, now.Resent, now.Thinning
		sink.BacklogAgeSeconds = ageOf(drain.Oldest(a.Spool, name)).Seconds()
		sink.Late = sink.State != Absent && sink.backlogAge() > time.Duration(a.Config.Admin.LateAfter)+linger
		sink.Traffic, sink.Resend = a.traffic(name), drain.StoredResend(a.Spool, name)
		s.Sinks[name] = sink
	}
}

func (a *Agent) traffic(sink string) usage.Totals {
	if link := a.Sinks[sink].Link; link != nil && link.Meter != nil {
		return link.Meter.Totals()
	}
	options := usage.DefaultOptions()
	if declared := a.Config.Sink(sink); declared != nil {
		options = declared.Drain.Usage
	}
	return usage.Stored(a.Spool, sink, options)
}
