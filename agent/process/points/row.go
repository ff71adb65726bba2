package points

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/process/compute"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	maxName = 512
	maxUnit = 32
)

// A Row says what one point of a device means. An empty cell leaves the zero value.
type Row struct {
	// Line is the row's number in a spreadsheet.
	Line int
	// Device is a name or a pattern, and empty for all.
	Device string
	// UnitID is for the input that polls to judge.
	UnitID string
	*Definition

	index int
}

// A Definition is the rest of a row. In a List, rows that differ only in their devices share one.
type Definition struct {
	// Point is a name or a pattern.
	//
	// A row with an Address always has a Point, which is its Name or else its Address unless the list gives one.
	// An input hands over the raw value as that field; for a row with Bits, the whole word.
	// A row with a Formula has neither.
	Point string

	// These are for the input that polls to judge.
	Address, Order, Missing string
	Every                   time.Duration
	// RawType is the cell from which Dialect.Row may work out the Type.
	RawType string

	// Setting has the Name, Type, Scale, Offset and Bits.
	convert.Setting
	Formula string
	Info

	formula *compute.Formula
}

var errReserved = fmt.Errorf("names that start with %s or end in a type, such as %s, are the agent's own", record.OwnPrefix, record.Float.Suffix())

// Info is what a list says about a point's stored values.
type Info struct {
	Unit     string
	Min, Max *float64
	Deadband *Deadband
}

// A Deadband is how far a value must move to be sent again. Zero stands for any change.
type Deadband struct {
	Amount float64
	// Percent says that Amount is in percent, so that 0.5 is half of one.
	Percent bool
}

// Stored returns the name, or the pattern of names, under which the row's values are stored.
func (r *Row) Stored() string { return cmp.Or(r.Name, r.Point) }

// isPart reports whether the row makes a further field of some bits, and leaves the word as it is.
func (r *Row) isPart() bool { return r.Bits.Count > 0 && r.Stored() != r.Point }

// isDerived reports whether the row makes a field that the device does not send.
func (r *Row) isDerived() bool { return r.Formula != "" || r.isPart() }

// A Dialect is how the user of a list reads its rows. The zero value is that of a route.
type Dialect struct {
	// Input is the name of the input that polls. Only its rows may have an address.
	Input string
	// Row, if set, checks and completes each row but those with a formula, before the rows are compared with each
	// other. It has to set Type from RawType, and may set Device. An option.Fault, or several joined, names a column.
	Row func(*Row) error
}

func (d Dialect) polled() bool { return d.Input != "" }

// A rowReader gives the cells of a table their meaning.
type rowReader struct {
	Dialect
	table   *Table
	columns map[string]int
	marks   marks
	found   *option.Report
	line    Line
	// Most cells repeat those of other rows, and share their memory.
	texts     map[string]string
	numbers   map[string]*float64
	deadbands map[Deadband]*Deadband
}

// Parse checks a table whose header has our columns. Its error is an option.FileFaults.
func Parse(t *Table, dialect Dialect) (*List, error) {
	found := &option.Report{File: t.File}
	columns, notes := findColumns(t.Header, found)
	reader := rowReader{Dialect: dialect, table: t, columns: columns, marks: findMarks(t, columns), found: found}
	owners := reader.owners()
	if owners == nil && reader.isMixed() {
		return nil, found.Err()
	}
	if _, has := columns[ColumnPoint]; has && !dialect.polled() {
		// Beside the points of a route, an address is a note.
		for _, column := range pollingColumns {
			if at, has := columns[column]; has && owners == nil {
				notes = append(notes, t.Header.Cell(at))
			}
			delete(columns, column)
		}
	}
	reader.texts, reader.numbers, reader.deadbands = map[string]string{}, map[string]*float64{}, map[Deadband]*Deadband{}
	rows := make([]Row, 0, len(t.Lines))
	for _, reader.line = range t.Lines {
		if before := len(found.Faults); !found.Full() && !reader.isRemark() && (owners == nil || reader.cell(ColumnInput) == dialect.Input) {
			if row := reader.row(); len(found.Faults) == before {
				rows = append(rows, row)
			}
		}
	}
	list, err := newList(rows, dialect, found)
	if err == nil {
		list.Notes, list.Owners, list.Input = notes, owners, dialect.Input
	}
	return list, err
}

func (r *rowReader) cell(column string) string {
	// People write a dash for "none".
	if at, has := r.columns[column]; has && (r.line.Cell(at) != "-" || column == ColumnDevice || column == ColumnPoint) {
		return unguard(r.line.Cell(at))
	}
	return ""
}

func (r *rowReader) fault(column, format string, args ...any) {
	r.found.Addf(r.line.Number, column, format, args...)
}

// isRemark reports whether the row says nothing of a point: a comment, a title, or the header once more.
func (r *rowReader) isRemark() bool {
	if strings.HasPrefix(r.line.Cell(0), "# ") || slices.Equal(r.line.Cells, r.table.Header.Cells) {
		return true
	}
	for column, at := range r.columns {
		if column != ColumnDevice && column != ColumnInput && r.line.Cell(at) != "" && (len(r.line.Cells) > 1 || column != ColumnName) {
			return false
		}
	}
	return true
}

func (r *rowReader) row() Row {
	row := Row{Line: r.line.Number, Device: r.text(ColumnDevice), UnitID: r.text(ColumnUnitID)}
	row.Definition = &Definition{
		Point: r.text(ColumnPoint), RawType: r.text(ColumnType),
		Address: r.text(ColumnAddress), Order: r.text(ColumnOrder), Missing: r.text(ColumnMissing),
		Formula: strings.TrimPrefix(r.text(ColumnFormula), "="),
		Setting: convert.Setting{Name: r.text(ColumnName), Scale: r.number(ColumnScale), Offset: r.number(ColumnOffset)},
		Info:    Info{Unit: r.text(ColumnUnit), Min: r.number(ColumnMin), Max: r.number(ColumnMax)},
	}
	r.checkSplitNumber()
	if cell := r.cell(ColumnDeadband); cell != "" {
		amount, percent := cutPercent(cell)
		f, err := r.marks.number(amount)
		band := Deadband{f, percent}
		if r.deadbands[band] == nil {
			r.deadbands[band] = new(band)
		}
		row.Deadband = r.deadbands[band]
		r.check(ColumnDeadband, err)
	}
	var err error
	if cell := r.cell(ColumnBits); cell != "" {
		row.Bits, err = parseBits(cell)
		r.check(ColumnBits, err)
	}
	if cell := r.cell(ColumnEvery); cell != "" {
		r.check(ColumnEvery, (*option.Duration)(&row.Every).UnmarshalText([]byte(cell)))
	}
	if r.marks.commaDecimal && commaInNumber.MatchString(row.Formula) {
		r.fault(ColumnFormula, "a formula has decimal points, as in 0.5; put a space after a comma that separates two values")
	}
	return row
}

var commaInNumber = regexp.MustCompile(`(^|[^\pL\d_.])\d+,\d`)

// text returns a copy of a cell, which lets go of the notes in its line.
func (r *rowReader) text(column string) string {
	cell := r.cell(column)
	kept, known := r.texts[cell]
	if !known {
		kept = strings.Clone(cell)
		r.texts[kept] = kept
	}
	return kept
}

func (r *rowReader) check(column string, err error) {
	if err != nil {
		r.fault(column, "%v", err)
	}
}

func (r *rowReader) number(column string) *float64 {
	cell := r.cell(column)
	if known := r.numbers[cell]; known != nil || cell == "" {
		return known
	}
	f, err := r.marks.number(cell)
	if r.check(column, err); err == nil {
		r.numbers[cell] = &f
	}
	return &f
}

// checkSplitNumber finds the mark of a decimal comma in a list of commas, which has pushed the last cell past the header.
func (r *rowReader) checkSplitNumber() {
	width := len(r.table.Header.Cells)
	if r.table.Delimiter != ',' || len(r.line.Cells) <= width {
		return
	}
	whole := func(cell string) bool { return cell != "" && strings.Trim(cell, "0123456789") == "" }
	for _, column := range numberColumns {
		if at, has := r.columns[column]; has && whole(strings.TrimPrefix(r.line.Cell(at), "-")) && whole(r.line.Cell(at+1)) {
			r.fault(column, "the row is longer than the header; if %s,%s is one number, write it with a point", r.line.Cell(at), r.line.Cell(at+1))
			return
		}
	}
}

// complete fills in what follows from a row's cells, and checks them against each other. shared has
// the completed definitions of earlier rows.
func (r *Row) complete(dialect Dialect, shared map[Definition]*Definition, found *option.Report) {
	fault := func(column, format string, args ...any) { found.Addf(r.Line, column, format, args...) }
	switch {
	case r.Formula != "" && (r.Address != "" || r.Bits.Count > 0 || r.Point != "" && r.Name != "" && r.Point != r.Name):
		fault(ColumnFormula, "a formula makes a point of its own, so its row has a name, but no point, address or bits")
	case r.Formula != "":
		if r.Name, r.Point = r.Stored(), ""; r.Name == "" || strings.Contains(r.Name, "*") {
			fault(ColumnName, "a formula needs a name without a *")
		}
	case r.Address != "" && !dialect.polled():
		fault(ColumnAddress, "only an input that polls has addresses; the list of a route needs the column point")
	case r.Address != "":
		r.Point = cmp.Or(r.Point, r.Name, r.Address)
	case r.Point == "" && dialect.polled():
		fault(ColumnAddress, "the row needs an address or a formula")
		return
	case r.Point == "":
		fault(ColumnPoint, "the row needs a point or a formula; if it has an address, name its input in the column input")
		return
	}
	var err error
	if dialect.Row != nil && r.Formula == "" {
		reportDialect(dialect.Row(r), fault)
	} else if r.RawType != "" {
		if r.Type, err = convert.ParseType(r.RawType); err != nil {
			fault(ColumnType, "%v", err)
		}
	}
	if given := *r.Definition; shared[given] != nil {
		r.Definition = shared[given]
	} else if err = r.prepare(); err != nil {
		fault(ColumnFormula, "%v", err)
	} else {
		shared[given] = r.Definition
	}
	if r.Device == "*" {
		r.Device = ""
	}
	r.check(fault)
}

func (d *Definition) prepare() (err error) {
	if d.Prepare(); d.Formula != "" {
		d.formula, err = compute.Parse(d.Formula)
	}
	return err
}

func reportDialect(err error, fault func(column, format string, args ...any)) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			reportDialect(err, fault)
		}
	} else if own, ok := errors.AsType[*option.Fault](err); ok {
		fault(own.Key, "%v", own.Err)
	} else if err != nil {
		fault("", "%v", err)
	}
}

func (r *Row) check(fault func(column, format string, args ...any)) {
	switch {
	case r.Name == "" || r.Name == r.Point:
	case len(r.Name) > maxName:
		fault(ColumnName, "is longer than %d bytes", maxName)
	case record.Reserved(r.Name):
		fault(ColumnName, "%v", errReserved)
	case strings.Count(r.Point, "*") != strings.Count(r.Name, "*"):
		fault(ColumnName, "the name needs a * for each one in the point, or several points would get one name")
	}
	if r.Scale != nil && *r.Scale == 0 {
		fault(ColumnScale, "must not be 0; leave it empty for no scaling")
	}
	if len(r.Unit) > maxUnit {
		fault(ColumnUnit, "is longer than %d bytes", maxUnit)
	}
	if r.Deadband != nil && r.Deadband.Amount < 0 {
		fault(ColumnDeadband, "must not be negative")
	}
	if r.Min != nil && r.Max != nil && *r.Min > *r.Max {
		fault(ColumnMin, "is above max")
	}
	if r.Type == convert.String && (r.Min != nil || r.Max != nil) {
		fault(ColumnType, "text has no min or max")
	}
	if r.Type == convert.Boolean && r.Bits.Count > 1 {
		fault(ColumnType, "several bits make no boolean")
	}
}
