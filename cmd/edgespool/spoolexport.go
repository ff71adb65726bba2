package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/export"
	"github.com/edgespool/edgespool/agent/store/history"
	"github.com/edgespool/edgespool/sinks/jsonlines"
	"github.com/edgespool/edgespool/sinks/lineproto"
	"github.com/edgespool/edgespool/spool"
)

// maxMarked bounds the runs of numbers that an export by time remembers. Those beyond stay waiting.
const maxMarked = 1 << 16

type spoolExportCommand struct {
	Output string `short:"o" placeholder:"FILE" help:"Write this new file, or one named after this machine and the time in this folder; by default standard output."`
	Format string `short:"f" placeholder:"NAME" help:"bundle (for spool import), influx (line protocol), json (JSON lines) or csv; by default what the file's name ends in, or else bundle; on standard output, json."`
	Sink   string `placeholder:"NAME" help:"Only the records that wait for this sink; by default all readings that the spool holds, with its history."`
	nameFlags
	MarkDelivered bool `help:"Once the file is on disk, count its records as delivered to --sink, which frees their space. It does not go with --point."`
	periodFlags
	configFlag
}

func (e *spoolExportCommand) toFile() bool { return e.Output != "" && e.Output != "-" }

// nameFile turns a folder into a new file in it, so that one command serves every site and every visit.
func (e *spoolExportCommand) nameFile() error {
	info, err := os.Stat(e.Output)
	if err == nil && info.IsDir() {
		host, _ := os.Hostname()
		name := cmp.Or(host, "edgespool") + time.Now().UTC().Format("-20060102T150405.000Z.") + strings.ToLower(cmp.Or(e.Format, "bundle"))
		e.Output = filepath.Join(e.Output, name)
	} else if _, err := os.Stat(filepath.Dir(e.Output)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no folder %s; make it, or mount its volume", filepath.Dir(e.Output))
	}
	return nil
}

func (e *spoolExportCommand) writer() (func(io.Writer) export.Writer, error) {
	unnamed := "json"
	if e.toFile() {
		unnamed = "bundle" // The file may become the only copy, and no other format can be imported.
	}
	byName := strings.TrimPrefix(filepath.Ext(e.Output), ".")
	name := cmp.Or(e.Format, byName, unnamed)
	switch config.Chosen(name, []string{"bundle", "influx", "lp", "jsonl", "ndjson", "csv"}) {
	case "bundle":
		return func(out io.Writer) export.Writer { return export.NewBundleWriter(out) }, nil
	case "influx", "lp":
		return func(out io.Writer) export.Writer {
			return export.NewTextWriter(out, "", new(lineproto.Encoder).AppendRecord)
		}, nil
	case "jsonl", "ndjson":
		var encoder jsonlines.Encoder
		return func(out io.Writer) export.Writer {
			return export.NewTextWriter(out, "", func(dst []byte, batch *record.Batch, i int) []byte {
				return append(encoder.AppendRecord(dst, batch, i), '\n')
			})
		}, nil
	case "csv":
		return func(out io.Writer) export.Writer { return export.NewTextWriter(out, export.CSVHeading, export.CSV()) }, nil
	default:
		return nil, misusef("%q names no format; give --format bundle, influx, json or csv", name)
	}
}

// errEmpty keeps a file of no records out of a folder, where it would pass for a visit's data.
var errEmpty = errors.New("no records")

func (e *spoolExportCommand) Run(c *console) error {
	toFile, asked := e.toFile(), e.Output
	if toFile {
		if err := e.nameFile(); err != nil {
			return err
		}
	}
	newWriter, err := e.writer()
	switch {
	case err != nil:
		return err
	case e.MarkDelivered && (e.Sink == "" || !toFile):
		return misusef("--mark-delivered needs --sink, and --output so that the records are known to be on disk")
	case e.MarkDelivered && e.Point != "":
		return misusef("--mark-delivered cannot go with --point, because the other fields of those records would never be delivered")
	case !toFile && isTerminal(c.out) && strings.EqualFold(e.Format, "bundle"):
		return misusef("a bundle is not text; give --output")
	}
	return e.runJob(c, func(j *job) error {
		var got exported
		write := func(out io.Writer) error {
			err := e.copyOut(j, newWriter(out), &got)
			if toFolder := e.Output != asked; err == nil && toFolder && got.records+got.unreadable == 0 {
				return errEmpty
			}
			return err
		}
		summary := j.log
		switch {
		case toFile:
			err, summary = writeNewFile(e.Output, write), j.out
		case isTerminal(j.out):
			j.quiet = true
			err = write(terminalWriter{j.out})
		default:
			err = write(j.out)
		}
		if errors.Is(err, errEmpty) {
			_, err = fmt.Fprintln(summary, "There are no records to export, so no file was written.")
			return err
		} else if err != nil {
			return err
		}
		fmt.Fprintf(summary, "Exported %s with %s.\n", counted(got.records, "record"), counted(got.points, "point"))
		if toFile {
			fmt.Fprintf(summary, "Wrote %s.\n", e.Output)
		}
		if e.MarkDelivered {
			err = e.mark(j, got.covered)
		}
		if got.unreadable > 0 {
			err = errors.Join(err, fmt.Errorf("%s could not be read; see spool verify", counted(got.unreadable, "more record")))
		}
		return err
	})
}

type exported struct {
	records, points, unreadable uint64
	covered                     map[export.Lane]spool.Ranges
}

func (e *spoolExportCommand) copyOut(j *job, w export.Writer, got *exported) error {
	defer j.endProgress()
	operation := admin.ExportRecords
	if e.MarkDelivered {
		operation = admin.HandOutRecords
	}
	got.covered = map[export.Lane]spool.Ranges{}
	for _, lane := range e.lanes() {
		request := export.Request{Source: export.Source{Sink: e.Sink, Lane: lane}, Since: e.Since.at, Until: e.Until.at}
		request.Names = history.Names{Device: e.Device, Measurement: e.Measurement, Point: e.Point}
		var covered spool.Ranges
		for !request.Cursor.Done {
			page, err := operation.Call(j.ctx, j.client, request)
			if err != nil {
				return err
			}
			for _, block := range page.Blocks {
				if err := w.Write(block); err != nil {
					return err
				}
				got.records += uint64(block.Count)
			}
			for _, r := range page.Covered {
				if len(covered) < maxMarked {
					covered.Add(r)
				}
			}
			got.points, got.unreadable, request.Cursor = got.points+page.Points, got.unreadable+page.Unreadable, page.Cursor
			j.progress("Exporting", page.Cursor.Progress)
		}
		got.covered[lane] = covered
	}
	return w.Close()
}

// lanes puts the sink's own queue last, as a drain may move records there meanwhile.
func (e *spoolExportCommand) lanes() []export.Lane {
	if e.Sink == "" {
		return []export.Lane{export.Data}
	}
	return []export.Lane{export.Data, export.Alarms, export.Own}
}

func (e *spoolExportCommand) mark(j *job, covered map[export.Lane]spool.Ranges) error {
	marked := uint64(0)
	for _, lane := range e.lanes() {
		request := export.MarkRequest{Source: export.Source{Sink: e.Sink, Lane: lane}, Numbers: covered[lane]}
		for len(request.Numbers) > 0 && !request.Cursor.Done {
			page, err := admin.MarkDelivered.Call(j.ctx, j.client, request)
			if err != nil {
				j.endProgress()
				fmt.Fprintf(j.log, "Keep %s: it is complete, and %s of it no longer wait in the spool.\n", e.Output, counted(marked, "record"))
				return err
			}
			marked, request.Cursor = marked+page.Records, page.Cursor
			j.progress("Marking", page.Cursor.Progress)
		}
	}
	j.endProgress()
	_, err := fmt.Fprintf(j.out, "Marked %s as delivered to %s.\n", counted(marked, "record"), e.Sink)
	return err
}

// A terminalWriter takes whole lines of device text. It leaves out the byte-order mark that CSV begins with.
type terminalWriter struct{ out io.Writer }

func (w terminalWriter) Write(text []byte) (int, error) {
	out := bufio.NewWriter(w.out)
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		fmt.Fprintln(out, printable(strings.TrimRight(line, "\r\n")))
	}
	return len(text), out.Flush()
}
