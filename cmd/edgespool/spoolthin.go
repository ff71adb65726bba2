package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/drain/thin"
	"github.com/edgespool/edgespool/agent/status"
)

type spoolThinCommand struct {
	Sink      string          `arg:"" optional:"" help:"The sink whose settings apply where no flag gives others."`
	Deadband  []string        `placeholder:"BAND" sep:"none" help:"An amount such as 0.5, a share such as 2%, 0 for any change, or the word points; or PATTERN=BAND for some fields. It may be repeated."`
	Heartbeat option.Duration `placeholder:"DURATION" help:"As the sink's key heartbeat."`
	Every     option.Duration `placeholder:"DURATION" help:"Aggregate over intervals of this length."`
	Of        []string        `placeholder:"NAME" help:"What to work out for each interval: mean, min, max, sum, count, first or last."`
	Fields    []string        `placeholder:"PATTERN" help:"Only the fields that match."`
	From      moment          `aliases:"since" default:"1h" placeholder:"TIME" help:"Take the readings from this time on: 2026-07-01, '2026-07-01 14:30' (local time), RFC 3339, or an age such as 2h; by default 1h."`
	JSON      bool            `help:"Print JSON."`
	configFlag
}

func (t *spoolThinCommand) request() (admin.ThinRequest, error) {
	q := admin.ThinRequest{Sink: t.Sink, From: t.From.at, Fields: t.Fields, Heartbeat: time.Duration(t.Heartbeat), Every: time.Duration(t.Every), Of: t.Of}
	for _, given := range t.Deadband {
		var bands thin.Deadbands
		at := strings.LastIndex(given, "=")
		if strings.Count(given, "=") > 1 && strings.Contains(given, ",") {
			return q, fmt.Errorf("--deadband %s: give the flag once for each pattern", given)
		}
		if err := bands.UnmarshalText([]byte(given[at+1:])); err != nil {
			return q, fmt.Errorf("--deadband %s: %w", given, err)
		}
		if q.Deadband == nil {
			q.Deadband = thin.Deadbands{}
		}
		for pattern, band := range bands {
			if at >= 0 {
				pattern = given[:at]
			}
			q.Deadband[pattern] = band
		}
	}
	return q, nil
}

func (t *spoolThinCommand) Validate() error {
	_, err := t.request()
	return err
}

func (t *spoolThinCommand) Run(c *console) error {
	request, err := t.request()
	if err != nil {
		return err
	}
	return t.runJob(c, func(j *job) error {
		trial, err := admin.TryThinning.Call(j.ctx, j.client, request)
		switch {
		case err != nil:
			return err
		case t.JSON:
			return printJSON(j.out, trial, "  ")
		case trial.Raw.Records == 0:
			_, err = fmt.Fprintf(j.out, "The spool holds no such readings from %s on; give an earlier --from.\n", localTime(t.From.at))
			return err
		}
		fmt.Fprintf(j.out, "Readings from %s to %s:\n\n", localTime(trial.First), localTime(trial.Last))
		table := newTable(j.out)
		row := func(name string, v drain.Volume) {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", name, grouped(v.Records), grouped(v.Points), byteSize(int64(v.Bytes)))
		}
		fmt.Fprintln(table, "\tRECORDS\tPOINTS\tBYTES")
		row("In full", trial.Raw)
		row("Thinned", trial.Sent)
		raw, sent := trial.Raw, trial.Sent
		fmt.Fprintf(table, "Share\t%s\t%s\t%s\n", share(sent.Records, raw.Records), share(sent.Points, raw.Points), share(sent.Bytes, raw.Bytes))
		fmt.Fprintln(table, "\nThe bytes are those of a link to a centre, in large batches. Other sinks take more for each point.")
		return table.Flush()
	})
}

func share(part, whole uint64) string {
	return fmt.Sprintf("%.1f %%", 100*float64(part)/float64(max(whole, 1)))
}

// thinningLines say what each sink's deadband or aggregate saves.
func thinningLines(s *status.Status) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		if sink := s.Sinks[name]; sink.Thinning.In > 0 || sink.Thinned > 0 {
			in, out := sink.Thinning.In, sink.Thinning.Out
			lines = append(lines, fmt.Sprintf("%s: %s of %s sent, which saves %s", name, grouped(out), counted(in, "point"), share(in-min(in, out), in)))
		}
	}
	return lines
}
