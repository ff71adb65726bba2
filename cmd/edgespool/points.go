package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/process/points"
)

type pointsCommand struct {
	File string `arg:"" optional:"" help:"The file to write, which must not exist. Default: standard output."`
	From moment `aliases:"since" placeholder:"TIME" help:"Only points with a reading from this time on, such as 2h."`
	configFlag
}

func (pointsCommand) Help() string {
	return "It writes a row for each device and point of which the spool holds a reading, unless a list has one already. " +
		"Fill in names, scales and units in a spreadsheet, and name the file as `points` of a route."
}

func (p *pointsCommand) Run(c *console) error {
	return p.runJob(c, func(j *job) error {
		rows, listed, err := p.rows(j)
		switch {
		case err != nil:
			return err
		case len(rows) == 1 && listed == 0:
			return errors.New("the spool holds no reading; run the agent until the devices have reported, with spool.history on")
		case p.File != "":
			err = writeNewFile(p.File, func(w io.Writer) error { return points.Write(w, rows) })
		case isTerminal(j.out):
			err = showPoints(j.out, rows)
		default:
			err = points.Write(j.out, rows)
		}
		if err == nil {
			fmt.Fprintf(j.log, "Wrote %s, and left out %s with a row or a formula.\n", counted(uint64(len(rows)-1), "row"), counted(uint64(listed), "point"))
		}
		return err
	})
}

// showPoints collects the text first, as points.Write breaks it off in the middle of lines.
func showPoints(terminal io.Writer, rows [][]string) error {
	var text bytes.Buffer
	_ = points.Write(&text, rows) // A buffer takes all.
	_, err := terminalWriter{terminal}.Write(text.Bytes())
	return err
}

// rows starts with the header. Its last two columns are notes.
func (p *pointsCommand) rows(j *job) (rows [][]string, listed int, err error) {
	rows = [][]string{{"device", "point", "name", "type", "scale", "offset", "unit", "bits", "formula", "deadband", "min", "max", "measurement", "latest value"}}
	// Several series may be of one device.
	written := map[[2]string]bool{}
	for query := (admin.SeenQuery{From: p.From.at}); ; {
		page, err := admin.ListSeenPoints.Call(j.ctx, j.client, query)
		if err != nil {
			return nil, 0, err
		}
		for _, seen := range page.Points {
			key := [2]string{seen.Device, seen.Point}
			if written[key] || seen.Point == "" || strings.ContainsRune(seen.Device+seen.Point, 0) {
				continue
			}
			row := make([]string, len(rows[0]))
			if row[0], row[1], row[len(row)-2], row[len(row)-1] = seen.Device, seen.Point, printable(seen.Measurement), printable(seen.Latest); seen.Field != seen.Point {
				row[2] = seen.Field
			}
			rows, written[key] = append(rows, row), true
		}
		if listed, query.After = listed+page.Listed, page.Next; page.Next == nil {
			return rows, listed, nil
		}
	}
}

// pointListLines is the part of status.
func pointListLines(lists []points.Usage) (lines []string) {
	for _, list := range lists {
		name := withShare(filepath.Base(list.File), list.Share)
		if list.UnmatchedRows == 0 {
			lines = append(lines, fmt.Sprintf("%s: all rows have matched (%s)", name, grouped(uint64(list.Rows))))
		} else {
			lines = append(lines, fmt.Sprintf("%s: %s of %s never matched: %s", name, grouped(uint64(list.UnmatchedRows)),
				counted(uint64(list.Rows), "row"), somePlaces(list.Unmatched, list.UnmatchedRows)))
		}
		if list.UnlistedPoints > 0 {
			lines = append(lines, fmt.Sprintf("%s: no row for %s: %s; see: edgespool points", name,
				counted(uint64(list.UnlistedPoints), "point"), somePlaces(list.Unlisted, list.UnlistedPoints)))
		}
	}
	return lines
}

func withShare(file, share string) string {
	if share == "" {
		return file
	}
	return fmt.Sprintf("%s (%s)", file, share)
}

func somePlaces(places []points.Place, count int) string {
	const most = 5
	var parts []string
	for _, p := range places[:min(len(places), most)] {
		text := fmt.Sprintf("%s of %s", p.Point, cmp.Or(p.Device, "any device"))
		if p.Lacks != "" {
			text += ", which lacks " + p.Lacks
		}
		if p.Line > 0 {
			text = fmt.Sprintf("row %d (%s)", p.Line, text)
		}
		parts = append(parts, text)
	}
	if count > most {
		parts = append(parts, grouped(uint64(count-most))+" more")
	}
	return strings.Join(parts, ", ")
}
