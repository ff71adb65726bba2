package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/process/presence"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status"
)

type devicesCommand struct {
	Search string `arg:"" optional:"" help:"Only devices with this text in their names."`
	State  string `placeholder:"STATE" help:"Only devices that are online, offline or silent."`
	Values bool   `help:"Show their latest values."`
	Offset int    `placeholder:"N" help:"Leave out the first N."`
	Limit  int    `default:"100" placeholder:"N" help:"Show at most N: by default 100, and up to 10,000 without --values."`
	JSON   bool   `help:"Print JSON."`
	configFlag
}

func (d *devicesCommand) Run(c *console) error {
	return d.runJob(c, func(j *job) error {
		query := presence.Query{Search: d.Search, State: d.State, Values: d.Values, Offset: d.Offset, Limit: d.Limit}
		page, err := admin.ListDevices.Call(j.ctx, j.client, query)
		if err != nil {
			return err
		}
		if d.JSON {
			return printJSON(j.out, page, "  ")
		}
		out := bufio.NewWriter(j.out)
		printDevices(out, page.Counts, page.Devices, time.Now())
		if next := d.Offset + len(page.Devices); next < page.Matching {
			fmt.Fprintf(out, "%s more; go on with --offset %d\n", grouped(uint64(page.Matching-next)), next)
		}
		for _, device := range page.Devices {
			printLatest(out, device)
		}
		return out.Flush()
	})
}

// printDeviceSummary is the part of status.
func printDeviceSummary(out io.Writer, s *status.Status, now time.Time) {
	const most = 10
	page := &s.Devices
	if page.Total == 0 {
		return
	}
	if fmt.Fprintln(out); !s.Running {
		// Nobody hears them now, so none can be called online.
		fmt.Fprintf(out, "Devices: %s known; for their last state, see: edgespool devices\n", grouped(uint64(page.Total)))
		return
	}
	printDevices(out, page.Counts, page.Devices[:min(most, len(page.Devices))], now)
	if page.Total > most {
		fmt.Fprintf(out, "%s more; see: edgespool devices\n", grouped(uint64(page.Total-most)))
	}
}

func printDevices(out io.Writer, counts presence.Counts, devices []presence.Device, now time.Time) {
	fmt.Fprintf(out, "Devices: %s online, %s offline\n", grouped(uint64(counts.Online)), grouped(uint64(counts.Offline)))
	if len(devices) == 0 {
		return
	}
	table := newTable(out)
	fmt.Fprintln(table, "DEVICE\tINPUT\tSTATE\tREASON\tLAST HEARD")
	for _, d := range devices {
		state := "offline"
		if d.Online {
			state = "online"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s ago\n", printable(d.Name), printable(d.Input), state, strings.ReplaceAll(d.Reason, "_", " "), roughly(now.Sub(d.LastHeard)))
	}
	_ = table.Flush() // Flushing out reports it.
}

func printLatest(out io.Writer, d presence.Device) {
	for _, series := range d.Latest {
		fmt.Fprintf(out, "\n%s: %s\n", printable(d.Name), printable(record.SeriesOf(series.Measurement, series.Tags).String()))
		table := newTable(out)
		for _, v := range series.Values {
			text := printable(string(v.Value))
			if v.Cut {
				text += "…"
			}
			fmt.Fprintf(table, "  %s\t%s\t%s\n", printable(v.Field), text, localTime(v.Received))
		}
		_ = table.Flush() // Flushing out reports it.
	}
	if d.Partial {
		fmt.Fprintf(out, "\n%s has more values than presence keeps.\n", printable(d.Name))
	}
}
