package csv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/transcode"
)

// sampleRows is how far the delimiter and the header are looked for.
const sampleRows = 64

// A column says where a cell goes.
type column struct {
	name string
	key  transcode.Key // Nil if the column is left out.
	// verbatim is set for a time or a tag, whose 007 or 1.10 is no number.
	verbatim bool
	// typed says that the route declares a type, which may be text.
	typed bool
	// text says that it is text for certain, whose +49 or TRUE is to stay as it is.
	text bool
	time bool
}

// findHeader returns the names of the columns, and how many rows of the sample come before the values.
func (o *Options) findHeader(sample []row) (names []string, before int, err error) {
	switch {
	case len(o.Columns) > 0 && o.HeaderRows != nil:
		return o.Columns, *o.HeaderRows, nil
	case len(o.Columns) > 0:
		return o.Columns, 0, nil
	case o.HeaderRows != nil:
		return sample[0].cells, *o.HeaderRows, nil
	}
	at := afterTitle(sample)
	header := sample[at]
	if i := slices.IndexFunc(header.cells, looksNumeric); i >= 0 {
		return nil, 0, fmt.Errorf("the CSV seems to have no header: line %d has %q; name the columns with columns, "+
			"pass over a title with skip_rows, or set header_rows to 1 if this is a name", header.line, format.Excerpt(header.cells[i]))
	}
	if len(sample) == 1 && len(header.cells) == 1 {
		return nil, 0, fmt.Errorf("the CSV has one cell and no rows: %q", format.Excerpt(header.cells[0]))
	}
	return header.cells, at + 1, nil
}

// afterTitle returns the first row that has a name for each cell of a typical row. It never passes over
// a row that may be readings, and returns 0 if there is no such row.
func afterTitle(sample []row) int {
	last := typicalRow(sample)
	for i, r := range sample[:last] {
		if filled(r.cells) < 2 {
			continue
		}
		wide := namesAllCells(r.cells, sample[last].cells)
		if wide && !slices.ContainsFunc(r.cells, looksNumeric) {
			return i
		}
		if wide || looksNumeric(r.cells[0]) {
			break
		}
	}
	// A title has one cell, so it is no header of a row that has more.
	if first := slices.IndexFunc(sample, func(r row) bool { return filled(r.cells) > 1 }); first > 0 &&
		!slices.ContainsFunc(sample[:first+1], func(r row) bool { return slices.ContainsFunc(r.cells, looksNumeric) }) {
		return first
	}
	return 0
}

// typicalRow returns the last row with several cells, which is neither a title nor a closing remark.
func typicalRow(sample []row) int {
	for i, r := range slices.Backward(sample) {
		if filled(r.cells) > 1 {
			return i
		}
	}
	return len(sample) - 1
}

// namesAllCells allows a first column without a name, in which programs number the rows.
func namesAllCells(names, cells []string) bool {
	for i := 1; i < len(cells); i++ {
		if cells[i] != "" && (i >= len(names) || names[i] == "") {
			return false
		}
	}
	return true
}

func filled(cells []string) (count int) {
	for _, cell := range cells {
		if cell != "" {
			count++
		}
	}
	return count
}

// looksNumeric reports whether a cell looks like a number, a date or a time.
func looksNumeric(cell string) bool {
	digits := strings.TrimLeft(cell, "+-.")
	return digits != "" && digits[0]-'0' <= 9 && strings.Trim(digits, "0123456789+-.,:/ eETZ") == ""
}

// isHeading reports whether a row has no figures, and words where a row of readings has one.
func isHeading(cells, readings []string) bool {
	if slices.ContainsFunc(cells, looksNumeric) {
		return false
	}
	for i, cell := range cells[:min(len(cells), len(readings))] {
		if cell != "" && !isMissing(cell) && !isNonFinite(cell) && looksNumeric(readings[i]) {
			return true
		}
	}
	return false
}

// setColumns makes the columns, unless they are those of the last message.
func (t *table) setColumns(names []string, b *format.Builder) {
	if b == t.namedFor && slices.Equal(names, t.names) {
		return
	}
	t.names, t.namedFor, t.columns = slices.Clone(names), b, t.columns[:0]
	for i, name := range names {
		if i == 0 {
			name = strings.TrimPrefix(name, "# ") // Some programs write the header as a comment.
		}
		if name == "" && len(t.Columns) == 0 {
			name = "column_" + strconv.Itoa(i)
		}
		c := column{name: name}
		if b != nil && name != "" {
			c.name, c.verbatim = t.spelling(name, b)
			c.time = b.IsTime(c.name)
		}
		if name != "" {
			c.key = transcode.NewKey(c.name)
		}
		t.columns = append(t.columns, c)
	}
}

// setTypes is called for each message, since its topic may choose the fields' names and the rows of a point list.
func (t *table) setTypes(b *format.Builder) {
	for i := range t.columns {
		if c := &t.columns[i]; b != nil && c.key != nil {
			t.name = append(t.name[:0], c.name...)
			c.typed, c.text = b.Converts(t.name, nil), t.NameKey == "" && b.DeclaresText(t.name)
		}
	}
}

// pairIsText reports whether a row is a pair whose name is declared a string.
func (t *table) pairIsText(r row, b *format.Builder) bool {
	if t.NameKey == "" || b == nil {
		return false
	}
	at := slices.IndexFunc(t.columns[:len(r.cells)], func(c column) bool { return c.name == t.NameKey })
	if at < 0 {
		return false
	}
	t.name = append(t.name[:0], r.cells[at]...)
	return b.DeclaresText(t.name)
}

// spelling finds the route's time, tags and pairs in any usual letter case, since a table's times must not hang on that.
func (t *table) spelling(name string, b *format.Builder) (spelled string, verbatim bool) {
	lower := strings.ToLower(name)
	capitalised := lower
	if c := lower[0]; 'a' <= c && c <= 'z' {
		capitalised = strings.ToUpper(lower[:1]) + lower[1:]
	}
	for _, other := range [...]string{name, lower, capitalised, strings.ToUpper(name)} {
		// Another column may have that very name. In a very wide table, looking for it would take too long.
		if other != name && (len(t.names) > 1000 || slices.Contains(t.names, other)) {
			continue
		}
		if other == t.NameKey || b.Identifies([]byte(other)) {
			return other, true
		}
		if other == t.ValueKey || other == "value" && t.NameKey != "" {
			return other, false
		}
	}
	return name, false
}
