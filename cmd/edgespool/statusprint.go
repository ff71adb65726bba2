package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status"
)

// takesEscapes is false for the old Windows console, which prints them.
func takesEscapes(out io.Writer) bool {
	return isTerminal(out) && os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
}

// A palette has the terminal's codes by health or severity. The nil one paints nothing.
type palette map[string]string

func paletteFor(out io.Writer) palette {
	if !takesEscapes(out) || os.Getenv("NO_COLOR") != "" {
		return nil
	}
	return palette{status.Healthy: "1;32", record.Warning: "1;33", record.Critical: "1;31", status.Stopped: "1"}
}

func (p palette) paint(level, text string) string {
	if p[level] == "" {
		return text
	}
	return "\x1b[" + p[level] + "m" + text + "\x1b[0m"
}

func printStatus(to io.Writer, s *status.Status, now time.Time, colours palette) error {
	out := bufio.NewWriter(to)
	if level, text := s.Headline(); level != s.Health {
		fmt.Fprint(out, colours.paint(level, printable(text)+"."), " ")
	}
	fmt.Fprint(out, colours.paint(s.Health, printable(s.Summary)+"."))
	if s.Running {
		fmt.Fprintf(out, " edgespool %s has been running on %s for %s.", printable(s.Version), printable(s.Host), roughly(now.Sub(s.Started)))
	}
	fmt.Fprintln(out)
	printProblems(out, s, colours)
	printTables(out, s)

	used := byteSize(s.Spool.Used())
	if s.Spool.Usable > 0 {
		used += fmt.Sprintf(" of %s (%d%%)", byteSize(s.Spool.Usable), min(100*s.Spool.Used()/s.Spool.Usable, 100))
	}
	left := ""
	if s.Spool.FullSeconds != nil {
		if left = "; full in " + roughly(status.Seconds(*s.Spool.FullSeconds)); s.Spool.RecordBytes == 0 {
			left += " at the earliest"
		}
	}
	fmt.Fprintf(out, "\nSpool: %s in %s%s\n", used, printable(s.Spool.Dir), left)
	fmt.Fprintf(out, "History: %s\n", describeHistory(s.Spool.History, now))
	if fmt.Fprintf(out, "Dead letters: %s waiting", grouped(s.DeadLetters.Waiting)); s.DeadLetters.Waiting > 0 {
		fmt.Fprint(out, "; see: edgespool dlq list")
	}
	fmt.Fprintln(out)
	if s.Remote != nil {
		fmt.Fprintf(out, "Configuration: %s\n", printable(s.Remote.Config()))
	}
	if s.Page != "" {
		fmt.Fprintf(out, "Status page: %s\n", printable(s.Page))
	}
	printSection(out, "Alarms", alarmLines(s.Alarms, now))
	printDeviceSummary(out, s, now)
	printSection(out, "Sending again", resendLines(s, now))
	printSection(out, "Sent and received", trafficLines(s))
	printSection(out, "Thinning", thinningLines(s))
	printSection(out, "Point lists", pointListLines(s.PointLists))
	printSection(out, "Counted", notes(s))
	printSection(out, "Hints", s.Hints)
	return out.Flush()
}

func printProblems(out io.Writer, s *status.Status, colours palette) {
	for _, problem := range s.Problems {
		fmt.Fprintf(out, "  %s %s\n", colours.paint(problem.Severity, "!"), printable(problem.Text))
	}
	if s.Backlog != "" {
		fmt.Fprintf(out, "  %s\n", printable(s.Backlog))
	}
}

func printTables(out io.Writer, s *status.Status) {
	table := newTable(out)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = printable(cmp.Or(cells[i], "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	rate := func(perSecond float64) string {
		switch {
		case !s.Running:
			return ""
		case perSecond > 0 && perSecond < 10:
			return fmt.Sprintf("%.1f/s", perSecond)
		}
		return grouped(uint64(perSecond+0.5)) + "/s"
	}
	fmt.Fprintln(table, "\nINPUT\tTYPE\tSTATE\tRATE\tRECEIVED\tDECODED\tIGNORED\tREPEATS\tDEAD\tHELD")
	for _, name := range slices.Sorted(maps.Keys(s.Inputs)) {
		in := s.Inputs[name]
		row(name, in.Type, in.State, rate(in.Rate), grouped(in.Received), grouped(in.Decoded), grouped(in.Ignored), grouped(in.Repeats), grouped(in.DeadLetters), grouped(in.Held))
	}
	// The column for what was thinned is shown only where a sink thins.
	thins := len(thinningLines(s)) > 0
	sinkRow := func(cells ...string) {
		const thinned = 5
		if !thins {
			cells = slices.Delete(cells, thinned, thinned+1)
		}
		row(cells...)
	}
	fmt.Fprintln(table)
	sinkRow("SINK", "TYPE", "STATE", "RATE", "DELIVERED", "THINNED", "DEAD", "DROPPED", "WAITING")
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		sink := s.Sinks[name]
		waiting := grouped(sink.Waiting)
		if sink.Waiting > 0 {
			waiting += fmt.Sprintf(" (%s, oldest %s)", byteSize(sink.BacklogBytes), roughly(status.Seconds(sink.BacklogAgeSeconds)))
		}
		if sink.Late && s.Running {
			sink.State += ", late"
		}
		sinkRow(name, sink.Type, sink.State, rate(sink.Rate), grouped(sink.Delivered), grouped(sink.Thinned), grouped(sink.DeadLetters), grouped(sink.Dropped), waiting)
	}
	_ = table.Flush() // Flushing out reports it.
}

func printSection(out io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(out, "  - %s\n", printable(line))
	}
}

// trafficLines count in thousands, as a carrier's bill does. They leave out sinks that use no network.
func trafficLines(s *status.Status) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		t := s.Sinks[name].Traffic
		if t.Month == 0 && t.Allowance == 0 {
			continue
		}
		line := fmt.Sprintf("sink %s: %s today, %s this month", name, humanize.Bytes(t.Today), humanize.Bytes(t.Month))
		if t.Allowance > 0 {
			line += " of " + humanize.Bytes(t.Allowance) + " allowed"
		}
		if t.Forecast > 0 {
			line += fmt.Sprintf("; about %s by %s", humanize.Bytes(t.Forecast), t.NextMonth)
		}
		lines = append(lines, line)
	}
	return lines
}

// notes are the counts that the tables have no room for, unless they are zero.
func notes(s *status.Status) (lines []string) {
	add := func(owner string, counts map[string]uint64) {
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			if counts[name] > 0 {
				parts = append(parts, strings.ReplaceAll(name, "_", " ")+" "+grouped(counts[name]))
			}
		}
		if len(parts) > 0 {
			lines = append(lines, owner+": "+strings.Join(parts, ", "))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Inputs)) {
		add("input "+name, s.Inputs[name].Events)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		sink := s.Sinks[name]
		add("sink "+name, map[string]uint64{"refused fields": sink.RefusedFields, "altered": sink.Altered, "resent": sink.Resent})
	}
	add("dead letters", map[string]uint64{"replayed": s.DeadLetters.Replayed, "purged": s.DeadLetters.Purged, "dropped": s.DeadLetters.Dropped})
	return lines
}
