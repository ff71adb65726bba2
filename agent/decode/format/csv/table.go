package csv

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/transcode"
	"github.com/edgespool/edgespool/agent/record"
)

// A table rewrites payloads as JSON arrays with an object for each row.
type table struct {
	Options
	rows rows

	// The first rows of the message, and their cells.
	sample []row
	cells  []string

	names    []string
	namedFor *format.Builder
	columns  []column

	marks        marks
	digits, name []byte
}

func (t *table) rewrite(payload []byte, w *transcode.Writer, b *format.Builder) {
	s, err := t.source(payload)
	if err == nil {
		t.rows.start(s)
		t.marks = marks{}
		err = t.write(w, b)
		t.rows.stop()
	}
	w.Fail(err)
	clear(t.cells)
	clear(t.sample)
	if len(payload) > 64<<10 {
		*t = table{Options: t.Options}
	}
}

func (t *table) readSample() error {
	t.sample, t.cells = t.sample[:0], t.cells[:0]
	for len(t.sample) < sampleRows && len(t.cells) <= 2*record.MaxFields {
		r, err := t.rows.next()
		if r.cells == nil {
			return err
		}
		t.cells = append(t.cells, r.cells...)
		r.cells = t.cells[len(t.cells)-len(r.cells):]
		t.sample = append(t.sample, r)
	}
	return nil
}

func (t *table) write(w *transcode.Writer, b *format.Builder) error {
	if err := t.readSample(); err != nil || len(t.sample) == 0 {
		return err
	}
	names, before, err := t.findHeader(t.sample)
	if err != nil {
		return err
	}
	t.setColumns(names, b)
	t.setTypes(b)
	t.marks.from = t.sample[min(before, len(t.sample)-1)].line
	// A row of units, or a second table, would be stored as text in fields of numbers. Pairs do mix the two.
	doubtful, readings := t.HeaderRows == nil && t.NameKey == "", t.sample[typicalRow(t.sample)].cells

	w.Open('[')
	for i := 0; w.OK(); i++ {
		var r row
		if i < len(t.sample) {
			r = t.sample[i]
		} else if r, err = t.rows.next(); r.cells == nil {
			break
		}
		switch {
		case i < before:
		case slices.EqualFunc(r.cells, names, strings.EqualFold): // A logger writes its header again when it restarts.
		case len(r.cells) > len(names):
			leaveOut(w, r, "more cells than there are columns", "quote text and numbers that hold the delimiter, or pass over a title with skip_rows")
		case len(r.cells) == 1 && len(names) > 1 && !r.hasDelimiter:
			leaveOut(w, r, "one cell where there are several columns", "if it is no remark, set delimiter")
		case doubtful && (i == before || r.afterGap) && isHeading(r.cells, readings):
			return fmt.Errorf("the CSV has words where numbers are expected: line %d, %q; set header_rows to 2 if these are units, "+
				"or to 1 if they are readings, or pass over a title with skip_rows", r.line, excerpt(r))
		default:
			t.writeRow(r, w, b)
		}
	}
	w.Close(']')
	return err
}

// leaveOut keeps one bad row from costing the others.
func leaveOut(w *transcode.Writer, r row, fault, remedy string) {
	if !w.LeftOut() {
		w.LeaveOut(fmt.Errorf("a CSV row has %s: line %d, %q; %s", fault, r.line, excerpt(r), remedy))
	}
}

func excerpt(r row) string { return format.Excerpt(strings.Join(r.cells, " | ")) }

func (t *table) writeRow(r row, w *transcode.Writer, b *format.Builder) {
	textPair := t.pairIsText(r, b)
	w.Open('{')
	for i, cell := range r.cells {
		c := &t.columns[i]
		if cell == "" || c.key == nil {
			continue
		}
		if c.time && isSerialDate(cell) {
			w.Fail(fmt.Errorf("a CSV time is a spreadsheet's count of days: line %d has %q; give the column a format of date and time before you export it",
				r.line, format.Excerpt(cell)))
		}
		text := c.text || textPair && c.name == cmp.Or(t.ValueKey, format.ValueField)
		if w.Key(c.key); c.verbatim || text && !isMissing(cell) {
			w.String(cell)
		} else if !t.writeCell(cell, c, w) {
			w.Fail(fmt.Errorf("a CSV number is ambiguous: line %d has %q under %q, whose mark may group thousands; set decimal to point or comma",
				r.line, format.Excerpt(cell), format.Excerpt(c.name)))
		}
	}
	w.Close('}')
}
