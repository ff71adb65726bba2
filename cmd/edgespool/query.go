package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/centre"
	"github.com/edgespool/edgespool/agent/store/export"
)

// centreFlags are embedded by the commands of a central agent.
type centreFlags struct {
	Tenant string `default:"default" placeholder:"NAME" help:"The customer whose devices and gateways are meant, in a fleet on RabbitMQ."`
	Sink   string `placeholder:"NAME" help:"The postgres sink to use; by default the first."`
	JSON   bool   `help:"Print JSON."`
	configFlag
}

func (f centreFlags) atCentre(c *console, work func(*job) error) error {
	if err := f.require(); err != nil {
		return err
	}
	return f.runJob(c, work)
}

// askCentre goes through the agent if that has the gateways' connections. Otherwise it needs neither agent nor spool.
func askCentre[Q, A any](j *job, operation admin.Operation[Q, A], direct func(context.Context, centre.Centre, Q) (A, error), request Q) (A, error) {
	if centre.HasLink(j.client.Config) {
		return operation.Call(j.ctx, j.client, request)
	}
	return direct(j.ctx, centre.Centre{Config: j.client.Config}, request)
}

func (j *job) queryCentre(q fleet.Query) (fleet.Page, error) {
	if centre.AsksSpool(j.client.Config, q) {
		return admin.Query.Call(j.ctx, j.client, q)
	}
	return askCentre(j, admin.Query, centre.Query, q)
}

// nameFlags select readings by their names.
type nameFlags struct {
	Device      string `placeholder:"NAME" help:"Only this device."`
	Point       string `placeholder:"NAME" help:"Only this field."`
	Measurement string `placeholder:"NAME" help:"Only this measurement."`
}

type queryCommand struct {
	Of string `arg:"" help:"latest or history. At a centre also gateways, devices or commands, and with a postgres sink alarms, events or owners."`
	nameFlags
	Gateway string          `placeholder:"NAME" help:"Only what came from this gateway."`
	ID      string          `placeholder:"ID" help:"Only this command."`
	From    moment          `aliases:"since" placeholder:"TIME" help:"From this time on: 2026-03-04, '2026-03-04 05:06' (local time), RFC 3339, or how long ago, such as 2h."`
	To      moment          `aliases:"until" placeholder:"TIME" help:"Only before this time."`
	Every   option.Duration `placeholder:"DURATION" help:"Give the count, minimum, maximum, mean and sum of history for each interval of this length."`
	Limit   int             `placeholder:"N" help:"Show at most N rows, up to 10,000. The default is 100, or all with --csv."`
	After   string          `placeholder:"NEXT" help:"Go on where the page before ended."`
	Local   bool            `help:"Ask the agent's own spool even if it has a postgres sink."`
	CSV     bool            `help:"Print CSV that is safe to open in a spreadsheet."`
	centreFlags
}

func (q *queryCommand) Run(c *console) error {
	request := fleet.Query{
		Of: q.Of, Sink: q.Sink, Tenant: q.Tenant, Gateway: q.Gateway, Device: q.Device, Measurement: q.Measurement, Point: q.Point, ID: q.ID,
		From: q.From.at, To: q.To.at, Every: q.Every, Limit: q.Limit, After: q.After, Local: q.Local,
	}
	run := q.atCentre
	if request.OfValues() {
		run = q.runJob
	}
	if q.CSV && q.JSON {
		return misusef("give --csv or --json, not both")
	}
	return run(c, func(j *job) error {
		if q.CSV {
			return printCSV(j, request)
		}
		page, err := j.queryCentre(request)
		switch {
		case err != nil:
			return err
		case q.JSON:
			return printJSON(c.out, page, "  ")
		case len(page.Rows) > 0:
			err = printPage(c.out, page, request.OfValues())
		case q.Tenant == fleet.DefaultTenant && centre.AsksSpool(j.client.Config, request):
			fmt.Fprintln(c.log, "No reading in the spool matches. To see its devices and points, run: edgespool query latest")
		default:
			fmt.Fprintf(c.log, "Nothing of the tenant %s matches.\n", q.Tenant)
		}
		printNotes(c.log, page)
		return err
	})
}

func printNotes(to io.Writer, page fleet.Page) {
	if page.Warning != "" {
		fmt.Fprintln(to, "warning:", page.Warning)
	}
	if page.Next != "" {
		fmt.Fprintln(to, "There is more; go on with --after", page.Next)
	}
}

// printCSV goes through all pages, unless the request has a limit.
func printCSV(j *job, request fleet.Query) error {
	all, out := request.Limit == 0, j.out
	if all {
		request.Limit = fleet.MaxRows
	}
	if isTerminal(out) {
		out = terminalWriter{out}
	}
	var (
		text    []byte
		warning string
	)
	for first := true; ; first = false {
		page, err := j.queryCentre(request)
		if err != nil {
			return err
		}
		if text = text[:0]; first {
			text = export.CSVHeadingOf(page.Columns)
		}
		if text, err = export.AppendCSVRows(text, page); err != nil {
			return err
		}
		if _, err := out.Write(text); err != nil {
			return err
		}
		if request.After, warning = page.Next, cmp.Or(warning, page.Warning); !all || page.Next == "" {
			printNotes(j.log, fleet.Page{Next: page.Next, Warning: warning})
			return nil
		}
	}
}

// printPage prints a table. One of values ends before the columns gateway and token if no row is from a gateway.
func printPage(to io.Writer, page fleet.Page, ofValues bool) error {
	rows := [][]string{strings.Split(strings.ToUpper(strings.Join(page.Columns, "\t")), "\t")}
	err := page.EachRow(func(row []json.RawMessage) {
		cells := make([]string, len(row))
		for i, cell := range row {
			if json.Unmarshal(cell, &cells[i]) != nil {
				cells[i] = string(cell)
			}
			cells[i] = printable(cells[i])
		}
		rows = append(rows, cells)
	})
	width := slices.Index(page.Columns, "gateway")
	if !ofValues || width < 0 || slices.ContainsFunc(rows[1:], func(row []string) bool { return row[width] != "" }) {
		width = len(page.Columns)
	}
	out := bufio.NewWriter(to)
	table := newTable(out)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row[:width], "\t"))
	}
	_ = table.Flush() // Flushing out reports it.
	return cmp.Or(err, out.Flush())
}
