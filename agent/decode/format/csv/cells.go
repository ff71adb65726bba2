package csv

import (
	"bytes"
	"math"
	"regexp"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/format/transcode"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/record"
)

// writeCell writes a cell in the type that it looks like. It reports false for a number that can be read in two ways.
func (t *table) writeCell(cell string, c *column, w *transcode.Writer) bool {
	if n, ok := number.ParseNumeral(cell); ok {
		decimal := n.Decimal
		if n.Doubtful != 0 {
			if decimal = t.decimalMark(n.Doubtful); decimal == 0 {
				return false
			}
		}
		// A declared type reads zeros in front by itself, and text needs them.
		if t.digits = n.Append(t.digits[:0], decimal); isFloat(t.digits) && (!c.typed || !n.Padded) {
			w.Number(t.digits)
			return true
		}
	}
	switch {
	case strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false"):
		w.Bool(len(cell) == len("true"))
	case isMissing(cell):
		w.Null()
	case isNonFinite(cell):
		w.Float(math.NaN(), 64)
	default:
		w.String(cell)
	}
	return true
}

// isFloat takes a JSON number, unless it is too large for a float: 12E4567 is a hexadecimal code.
func isFloat(digits []byte) bool {
	_, length, ok := number.Scan(digits)
	if !ok {
		_, ok = record.ParseFloat(digits)
	}
	return ok && length == len(digits)
}

var spreadsheetError = regexp.MustCompile(`^#(N/A|NV|NAME\?|[A-Z/0]+!)$`)

func isMissing(cell string) bool {
	return strings.EqualFold(cell, "n/a") || strings.EqualFold(cell, "null") || cell[0] == '#' && spreadsheetError.MatchString(cell)
}

func isNonFinite(cell string) bool {
	return len(cell) < 16 && number.NonFiniteLength([]byte(cell)) == len(cell)
}

var serialDate = regexp.MustCompile(`^[3-6]\d{4}[.,]\d{5,}$`)

// isSerialDate reports whether a time counts days since 1900. The long fraction tells it from seconds since a device's start.
func isSerialDate(cell string) bool {
	return len(cell) > 5 && (cell[5] == '.' || cell[5] == ',') && serialDate.MatchString(cell)
}

// marks has what a message's other numbers show about its points and commas.
type marks struct {
	from                       int // The first line with values.
	known                      bool
	pointDecimal, commaDecimal bool
	pointGroups, commaGroups   bool
}

// decimalMark returns the message's decimal mark, for a numeral whose only mark is doubtful, or 0 if nothing settles that.
func (t *table) decimalMark(doubtful byte) byte {
	switch t.Decimal {
	case "point":
		return '.'
	case "comma":
		return ','
	}
	m := &t.marks
	if !m.known {
		m.find(t.rows.source, t.columns)
	}
	switch {
	case doubtful == '.' && !m.commaDecimal, doubtful == ',' && m.commaGroups && !m.commaDecimal:
		return '.'
	case doubtful == ',' && m.commaDecimal && !m.commaGroups, doubtful == '.' && m.pointGroups && !m.pointDecimal:
		return ','
	}
	return 0
}

// find reads the whole table once more, if a cell of it can have a comma.
func (m *marks) find(s source, columns []column) {
	m.known = true
	if bytes.IndexByte(s.text, ',') < 0 || s.delimiter == ',' && bytes.IndexByte(s.text, '"') < 0 {
		return
	}
	var all rows
	all.start(s)
	// The first reading reports any error.
	for r, _ := all.next(); r.cells != nil; r, _ = all.next() {
		for i, cell := range r.cells[:min(len(r.cells), len(columns))] {
			if n, ok := number.ParseNumeral(cell); ok && r.line >= m.from && !columns[i].verbatim && !columns[i].text && columns[i].key != nil {
				m.pointDecimal, m.commaDecimal = m.pointDecimal || n.Decimal == '.', m.commaDecimal || n.Decimal == ','
				m.pointGroups, m.commaGroups = m.pointGroups || n.Group == '.', m.commaGroups || n.Group == ','
			}
		}
	}
}
