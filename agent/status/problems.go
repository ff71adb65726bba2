package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// A spool is a problem from nearlyFull of its room on, or when it will be full within soonFull.
	nearlyFull, soonFull = 0.8, 12 * time.Hour
	// Until a backlog has been repacked, or takes estimateFrom of the room, its estimate is far too short.
	estimateFrom = 0.2
	// Damage is a problem for recentDamage, and after that a hint.
	recentDamage = 24 * time.Hour
)

const notStored, waiting, held = "Nothing is being stored", "Data is safe, but waiting", "Messages are held back"

func (s *Status) add(severity, summary, format string, args ...any) {
	s.Problems = append(s.Problems, Problem{severity, fmt.Sprintf(format, args...), summary})
}

// assess sets Problems, Health, Summary and Backlog, which the page, the metrics and the terminal thus share.
func (s *Status) assess(now time.Time) {
	s.Problems = []Problem{}
	s.checkStoring()
	s.checkRemote()
	s.checkInputLosses()
	s.checkInputs()
	s.checkRoom()
	s.checkSinks(now)
	s.checkGateways(now)
	s.checkDamage(now)
	for _, w := range s.warnings {
		s.add(record.Warning, "Something needs attention", "%s: %s", w.Part, w.Text)
	}
	// The first problem gives the summary, so the worst come first.
	slices.SortStableFunc(s.Problems, func(a, b Problem) int { return cmp.Compare(healthLevel(b.Severity), healthLevel(a.Severity)) })
	switch s.Backlog = s.backlog(); {
	case !s.Running:
		s.Health, s.Summary = Stopped, "The agent is not running"
	case len(s.Problems) > 0:
		s.Health, s.Summary = s.Problems[0].Severity, s.Problems[0].summary
	default:
		s.Health, s.Summary = Healthy, s.activity()
	}
}

func (s *Status) checkStoring() {
	if s.Spool.Error != "" {
		s.add(record.Critical, notStored, "nothing is stored or acknowledged: %s", s.Spool.Error)
	} else if s.Spool.Full {
		s.add(record.Critical, notStored, "the spool is full, so nothing is acknowledged until the sinks catch up or spool.max_size is raised")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		if n := s.Sinks[name].DroppedLately; n > 0 {
			s.add(record.Critical, dataLost, "sink %s has lately lost %s to the spool's cap or to damage", name, Counted(n, "record"))
		}
	}
	if n := s.DeadLetters.DroppedLately; n > 0 {
		s.add(record.Critical, dataLost, "the spool has lately lost %s to its cap or to damage", Counted(n, "dead letter"))
	}
	if n := s.Held.DroppedLately; n > 0 {
		s.add(record.Critical, dataLost, "the spool has lately lost %s to its cap or to damage", Counted(n, "held message"))
	}
}

func (s *Status) checkInputs() {
	for _, name := range slices.Sorted(maps.Keys(s.Inputs)) {
		if in := s.Inputs[name]; in.undecoded && in.Held > 0 {
			s.add(record.Warning, held, "input %s: most of its latest messages are held or could not be decoded; see why with: edgespool doctor", name)
		} else if in.undecoded {
			s.add(record.Warning, "Messages are not being decoded", "input %s: most of its latest messages could not be decoded, whole or in part; see why with: edgespool dlq list", name)
		}
		if s.Inputs[name].unrouted {
			s.add(record.Warning, "Messages are coming, but no route takes them", "input %s: no route takes any of its messages, so they are not kept; compare the routes with the devices' topics", name)
		}
		if problem := s.Inputs[name].Problem; problem != "" {
			s.add(record.Critical, "An input is down", "input %s: %s", name, problem)
		}
	}
	if s.Held.Late && s.Running {
		s.add(record.Warning, held, "messages have been held for %s, until Redis knows their points or their Sparkplug node is born", Roughly(Seconds(s.Held.AgeSeconds)))
	}
}

func (s *Status) checkRoom() {
	if sp := &s.Spool; sp.Storing() && sp.Usable > 0 {
		share, left := float64(sp.Used())/float64(sp.Usable), ""
		if sp.FullSeconds != nil {
			left = "; at this rate it is full in " + Roughly(Seconds(*sp.FullSeconds))
		}
		if share >= nearlyFull || sp.FullSeconds != nil && Seconds(*sp.FullSeconds) < soonFull && (sp.RecordBytes > 0 || share >= estimateFrom) {
			summary := "The spool is filling up"
			if sp.FullSeconds == nil {
				if summary = "The spool is nearly full"; s.draining() {
					summary += ", but draining"
				}
			}
			s.add(record.Warning, summary, "the backlog takes %.0f%% of the spool%s", 100*min(share, 1), left)
		}
	}
}

// draining reports whether there is a backlog, and every sink that has one is catching up.
func (s *Status) draining() (some bool) {
	for _, sink := range s.Sinks {
		if sink.behind() && sink.DrainSeconds == nil {
			return false
		}
		some = some || sink.behind()
	}
	return some
}

func (s *Status) checkSinks(now time.Time) {
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		if s.Sinks[name].Failing {
			s.add(record.Warning, "A sink refuses records", "sink %s has refused most of its latest records, whole or in part; see why with: edgespool dlq list --sink %[1]s", name)
		}
		switch sink := s.Sinks[name]; {
		case sink.State == string(drain.Down) || sink.State == string(drain.Refusing):
			summary, behind := waiting, ""
			if !s.anyWaiting() {
				summary = "A sink is " + sink.State + ", but nothing is waiting"
			} else if sink.backlogAge() > now.Sub(sink.Since)+inFlightAge {
				// The state's time starts anew with each restart, reload and short return of the link.
				behind = ", and is " + Roughly(sink.backlogAge()) + " behind"
			}
			s.add(record.Warning, summary, "sink %s has been %s for %s%s: %s", name, sink.State, Roughly(now.Sub(sink.Since)), behind, sink.LastError)
		case sink.State == Stopped && sink.Waiting > 0 && sink.LastError != "":
			s.add(record.Warning, waiting, "sink %s last failed at %s: %s", name, LocalTime(sink.LastErrorTime), sink.LastError)
		case sink.Stalled:
			s.add(record.Warning, waiting, "sink %s is %s behind, and has confirmed nothing lately", name, Roughly(sink.backlogAge()))
		case sink.Late && sink.DrainSeconds != nil:
			s.add(record.Warning, "Catching up", "sink %s is %s behind, and should have caught up in %s", name, Roughly(sink.backlogAge()), Roughly(Seconds(*sink.DrainSeconds)))
		case sink.Late && s.Running:
			s.add(record.Warning, waiting, "sink %s is %s behind, and its backlog is not shrinking", name, Roughly(sink.backlogAge()))
		}
	}
}

func (s *Status) checkDamage(now time.Time) {
	for _, damage := range s.Spool.Damage {
		if now.Sub(damage.Found) < recentDamage {
			s.add(record.Warning, "The spool was damaged", "damage: %s", DescribeDamage(damage))
		} else {
			s.Hints = append(s.Hints, "earlier damage: "+DescribeDamage(damage))
		}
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

func (s *Status) backlog() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		if sink := s.Sinks[name]; sink.Waiting > 0 {
			part := Counted(sink.Waiting, "record") + " for " + name
			if sink.backlogAge() >= inFlightAge {
				part += " (the oldest for " + Roughly(sink.backlogAge()) + ")"
			}
			parts = append(parts, part)
		}
	}
	if s.Messages.Held > 0 {
		parts = append(parts, Counted(s.Messages.Held, "held message"))
	}
	if len(parts) == 0 {
		return ""
	}
	return "Waiting: " + strings.Join(parts, ", ") + "."
}

// activity is the summary of an agent without problems.
func (s *Status) activity() string {
	var delivering, behind, underWay, thinned bool
	_, sinks := s.Configured()
	for _, sink := range sinks {
		delivering, behind, underWay = delivering || sink.Rate > 0, behind || sink.behind(), underWay || sink.Waiting > 0
		thinned = thinned || sink.thinRate > 0
	}
	switch {
	case behind:
		return "Catching up"
	case delivering:
		return "Data is flowing"
	case underWay || s.Messages.Held > 0:
		return "Data is on its way"
	case s.Rates.Records > 0 && thinned:
		return "Readings are coming, and stay within the deadband"
	case s.Rates.Records > 0:
		return "Records are coming, but no sink takes them"
	case s.Rates.Messages > s.repeatRate:
		return "Messages are coming, but give no records"
	}
	return "All is well, and quiet"
}
