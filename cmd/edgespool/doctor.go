package main

import (
	"bufio"
	"fmt"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/cmd/edgespool/doctor"
)

type doctorCommand struct {
	Timeout option.Duration `default:"20s" placeholder:"DURATION" help:"How long a server may take to answer; by default 20s."`
	JSON    bool            `help:"Print JSON."`
	configArgument
}

func (*doctorCommand) Help() string {
	return "It writes no data and does not disturb a running agent. It exits with 1 if it finds a fault; warnings leave the status at 0."
}

func (d *doctorCommand) Run(c *console) error {
	if d.Timeout <= 0 {
		return misusef("--timeout must be above zero, such as 20s")
	}
	if d.require() != nil {
		fmt.Fprintln(c.log, "There is no configuration, so this checks the built-in one. Name yours with -c, or write one with: edgespool init")
	}
	return d.runJob(c, func(j *job) error {
		if isTerminal(j.log) {
			fmt.Fprintf(j.log, "Checking, for up to %v...", d.Timeout)
			j.showing = true
		}
		site := doctor.Site{Config: j.client.Config, Timeout: time.Duration(d.Timeout)}
		site.Status, site.StatusErr = j.status()
		findings := doctor.Check(j.ctx, &site)
		if j.endProgress(); j.ctx.Err() != nil {
			return j.ctx.Err()
		}
		var (
			faults uint64
			err    error
		)
		for _, finding := range findings {
			if finding.Level == doctor.Fault {
				faults++
			}
		}
		if d.JSON {
			err = printJSON(j.out, findings, "  ")
		} else {
			err = printFindings(j, findings)
		}
		if err == nil && faults > 0 {
			err = fmt.Errorf("found %s", counted(faults, "fault"))
		}
		return err
	})
}

func printFindings(j *job, findings []doctor.Finding) error {
	out, colours, width := bufio.NewWriter(j.out), paletteFor(j.out), 0
	levels := map[string]string{doctor.OK: status.Healthy, doctor.Warning: record.Warning, doctor.Fault: record.Critical}
	for _, f := range findings {
		width = max(width, len(f.Subject))
	}
	for _, f := range findings {
		level := fmt.Sprintf("%-7s", strings.ToUpper(f.Level))
		fmt.Fprintf(out, "%s  %-*s  %s\n", colours.paint(levels[f.Level], level), width, f.Subject, printable(f.Text))
		if f.Remedy != "" {
			fmt.Fprintf(out, "%*s  -> %s\n", len(level)+2+width, "", printable(f.Remedy))
		}
	}
	return out.Flush()
}
