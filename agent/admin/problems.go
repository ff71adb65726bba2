package admin

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// A spool is a problem from nearlyFull of its room on, or when it will be full within soonFull.
	nearlyFull, soonFull = 0.8, 12 * time.Hour
	// Until a backlog has been repacked, or takes wellBegun of the room, its estimate is far too short.
	wellBegun = 0.2
	// Damage is a problem for recentDamage, and after that a hint.
	recentDamage = 24 * time.Hour
)

// judge sets Problems, Health and Summary, which the page, the metrics and the terminal thus share.
func (s *Status) judge(now time.Time) {
	s.Problems, s.Health, s.Summary = []Problem{}, Healthy, s.activity()
	// The first problem gives the summary, so the worst come first.
	add := func(severity, summary, format string, args ...any) {
		if len(s.Problems) == 0 {
			s.Health, s.Summary = severity, summary
		}
		s.Problems = append(s.Problems, Problem{severity, fmt.Sprintf(format, args...)})
	}
	const notStored, waiting = "Nothing is being stored", "Data is safe, but waiting"
	if s.Spool.Error != "" {
		add(record.Critical, notStored, "nothing is stored or acknowledged: %s", s.Spool.Error)
	} else if s.Spool.Full {
		add(record.Critical, notStored, "the spool is full, so nothing is acknowledged until the sinks catch up or spool.max_size is raised")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		if n := s.Sinks[name].DroppedLately; n > 0 {
			add(record.Critical, "Data has been lost", "sink %s has lately lost %s to the spool's cap or to damage", name, Counted(n, "record"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Inputs)) {
		if problem := s.Inputs[name].Problem; problem != "" {
			add(record.Critical, "An input is down", "input %s: %s", name, problem)
		}
	}
	if sp := &s.Spool; sp.Storing() && sp.Usable > 0 {
		share, left := float64(sp.Used())/float64(sp.Usable), ""
		if sp.FullSeconds != nil {
			left = "; at this rate it is full in " + Roughly(Seconds(*sp.FullSeconds))
		}
		if share >= nearlyFull || sp.FullSeconds != nil && Seconds(*sp.FullSeconds) < soonFull && (sp.RecordBytes > 0 || share >= wellBegun) {
			add(record.Warning, "The spool is filling up", "the backlog takes %.0f%% of the spool%s", 100*min(share, 1), left)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		switch sink := s.Sinks[name]; {
		case sink.State == string(drain.Down) || sink.State == string(drain.Refusing):
			summary, behind := waiting, ""
			if !s.anyWaiting() {
				summary = "A sink is " + sink.State + ", but nothing is waiting"
			} else if sink.backlogAge() > now.Sub(sink.Since)+settledAge {
				// The state's time starts anew with each restart, reload and short return of the link.
				behind = ", and is " + Roughly(sink.backlogAge()) + " behind"
			}
			add(record.Warning, summary, "sink %s has been %s for %s%s: %s", name, sink.State, Roughly(now.Sub(sink.Since)), behind, sink.LastError)
		case sink.State == Stopped && sink.Waiting > 0 && sink.LastError != "":
			add(record.Warning, waiting, "sink %s last failed at %s: %s", name, LocalTime(sink.LastErrorTime), sink.LastError)
		case sink.Late && sink.DrainSeconds != nil:
			add(record.Warning, "Catching up", "sink %s is %s behind, and should have caught up in %s", name, Roughly(sink.backlogAge()), Roughly(Seconds(*sink.DrainSeconds)))
		case sink.Late && s.Running:
			add(record.Warning, waiting, "sink %s is %s behind, and its backlog is not shrinking", name, Roughly(sink.backlogAge()))
		}
	}
	for _, damage := range s.Spool.Damage {
		if now.Sub(damage.Found) < recentDamage {
			add(record.Warning, "The spool was damaged", "damage: %s", DescribeDamage(damage))
		} else {
			s.Hints = append(s.Hints, "earlier damage: "+DescribeDamage(damage))
		}
	}
	if !s.Running {
		s.Health, s.Summary = Stopped, "The agent is not running"
	}
}

func (s *Status) anyWaiting() bool {
	for _, sink := range s.Sinks {
		if sink.Waiting > 0 {
			return true
		}
	}
	return false
}

// activity is the summary of an agent without problems.
func (s *Status) activity() string {
	flowing := s.Rates.Records > 0
	for _, sink := range s.Sinks {
		flowing = flowing || sink.Rate > 0
	}
	switch {
	case flowing:
		return "Data is flowing"
	case s.Rates.Messages > 0:
		return "Messages are coming, but give no records"
	}
	return "All is well, and quiet"
}
