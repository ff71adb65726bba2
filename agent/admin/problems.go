package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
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
	s.Problems, s.Health, s.Summary = []Problem{}, Healthy, "Data is flowing"
	if s.Rates.Messages == 0 {
		s.Summary = "All is well, and quiet"
	}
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
			add(record.Warning, waiting, "sink %s has been %s for %s: %s", name, sink.State, Roughly(now.Sub(sink.Since)), sink.LastError)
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

// DescribeDamage says in one line what happened to a file, and what it cost.
func DescribeDamage(d spool.Damage) string {
	var losses []string
	for _, loss := range d.Lost {
		text := fmt.Sprintf("%s of the queue %s lost, received", Counted(loss.Records, "record"), loss.Queue)
		if loss.From.IsZero() {
			losses = append(losses, fmt.Sprintf("%s before %s", text, LocalTime(loss.To)))
		} else {
			losses = append(losses, fmt.Sprintf("%s between %s and %s", text, LocalTime(loss.From), LocalTime(loss.To)))
		}
	}
	if d.MoreMayBeLost {
		losses = append(losses, "what it received last may be lost uncounted")
	} else if len(losses) == 0 {
		losses = append(losses, "no waiting record is lost")
	}
	return fmt.Sprintf("%s, found %s: %s; %s", d.File, LocalTime(d.Found), d.Cause, strings.Join(losses, "; "))
}

// Counted gives "1 record" or "2,000 records".
func Counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Seconds reads the durations of a Status.
func Seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// Roughly gives the two largest units of a duration.
func Roughly(d time.Duration) string {
	seconds := int64(max(d, 0) / time.Second)
	switch minutes, hours := seconds/60, seconds/3600; {
	case minutes == 0:
		return fmt.Sprintf("%ds", seconds)
	case hours == 0:
		return fmt.Sprintf("%dm%02ds", minutes, seconds%60)
	case hours < 24:
		return fmt.Sprintf("%dh%02dm", hours, minutes%60)
	default:
		return fmt.Sprintf("%dd%02dh", hours/24, hours%24)
	}
}

// LocalTime is in a form that the commands' --since and --until read back.
func LocalTime(t time.Time) string { return t.Local().Format(time.DateTime) }
