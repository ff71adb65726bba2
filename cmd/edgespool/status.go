package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/drain"
)

type statusCommand struct {
	JSON bool `help:"Print JSON."`
	configFlag
}

func (s *statusCommand) Run(c *console) error {
	return s.runJob(c, func(j *job) error {
		status, err := admin.GetStatus.Call(j.ctx, j.client, struct{}{})
		if err != nil {
			return err
		}
		if s.JSON {
			return printJSON(j.out, status, "  ")
		}
		return printStatus(j.out, &status, time.Now())
	})
}

func printStatus(to io.Writer, s *admin.Status, now time.Time) error {
	out := bufio.NewWriter(to)
	if s.Running {
		fmt.Fprintf(out, "edgespool %s has been running for %s.\n", printable(s.Version), roughly(now.Sub(s.Started)))
	} else {
		fmt.Fprintln(out, "edgespool is not running.")
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = printable(cmp.Or(cells[i], "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	fmt.Fprintln(table, "\nINPUT\tTYPE\tSTATE\tRECEIVED\tDECODED\tIGNORED\tREPEATS\tDEAD")
	for _, name := range slices.Sorted(maps.Keys(s.Inputs)) {
		in := s.Inputs[name]
		row(name, in.Type, in.State, grouped(in.Received), grouped(in.Decoded), grouped(in.Ignored), grouped(in.Repeats), grouped(in.DeadLetters))
	}
	fmt.Fprintln(table, "\nSINK\tTYPE\tSTATE\tDELIVERED\tDEAD\tDROPPED\tWAITING")
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		sink := s.Sinks[name]
		waiting := grouped(sink.Waiting)
		if sink.Waiting > 0 {
			waiting += fmt.Sprintf(" (%s, oldest %s)", byteSize(sink.BacklogBytes), roughly(time.Duration(sink.BacklogAgeSeconds)*time.Second))
		}
		row(name, sink.Type, sink.State, grouped(sink.Delivered), grouped(sink.DeadLetters), grouped(sink.Dropped), waiting)
	}
	_ = table.Flush() // Flushing out reports it.

	used := byteSize(s.Spool.Bytes)
	if s.Spool.Cap > 0 {
		used += fmt.Sprintf(" of %s (%d%%)", byteSize(s.Spool.Cap), 100*s.Spool.Bytes/s.Spool.Cap)
	}
	fmt.Fprintf(out, "\nSpool: %s in %s\nDead letters: %s waiting\n", used, printable(s.Spool.Dir), grouped(s.DeadLetters.Waiting))
	printDeviceSummary(out, &s.Devices, now)
	printSection(out, "Alarms", alarmLines(s.Alarms, now))
	printSection(out, "Problems", problems(s, now))
	printSection(out, "Counted", notes(s))
	printSection(out, "Hints", s.Hints)
	return out.Flush()
}

func printSection(out io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(out, "  - %s\n", printable(line))
	}
}

func problems(s *admin.Status, now time.Time) (lines []string) {
	if s.Spool.Error != "" {
		lines = append(lines, "nothing is stored or acknowledged: "+s.Spool.Error)
	} else if s.Spool.Full {
		lines = append(lines, "the spool is full")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Inputs)) {
		if problem := s.Inputs[name].Problem; problem != "" {
			lines = append(lines, fmt.Sprintf("input %s: %s", name, problem))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		switch sink := s.Sinks[name]; {
		case sink.State == string(drain.Down) || sink.State == string(drain.Refusing):
			lines = append(lines, fmt.Sprintf("sink %s has been %s for %s: %s", name, sink.State, roughly(now.Sub(sink.Since)), sink.LastError))
		case sink.State != string(drain.Up) && sink.Waiting > 0 && sink.LastError != "":
			lines = append(lines, fmt.Sprintf("sink %s last failed at %s: %s", name, localTime(sink.LastErrorTime), sink.LastError))
		}
	}
	for _, damage := range s.Spool.Damage {
		lines = append(lines, "damage: "+describeDamage(damage))
	}
	return lines
}

// notes are the counts that the tables have no room for, unless they are zero.
func notes(s *admin.Status) (lines []string) {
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
