package points

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/edgespool/edgespool/agent/config/option"
)

// The columns, by their usual headings.
const (
	ColumnInput    = "input"
	ColumnDevice   = "device"
	ColumnPoint    = "point"
	ColumnAddress  = "address"
	ColumnUnitID   = "unit_id"
	ColumnOrder    = "order"
	ColumnEvery    = "every"
	ColumnMissing  = "missing"
	ColumnName     = "name"
	ColumnType     = "type"
	ColumnScale    = "scale"
	ColumnOffset   = "offset"
	ColumnUnit     = "unit"
	ColumnBits     = "bits"
	ColumnFormula  = "formula"
	ColumnDeadband = "deadband"
	ColumnMin      = "min"
	ColumnMax      = "max"
)

var (
	pollingColumns = []string{ColumnAddress, ColumnUnitID, ColumnOrder, ColumnEvery, ColumnMissing}
	numberColumns  = []string{ColumnScale, ColumnOffset, ColumnDeadband, ColumnMin, ColumnMax}
	allColumns     = slices.Concat([]string{ColumnInput, ColumnDevice, ColumnPoint, ColumnName, ColumnType, ColumnUnit, ColumnBits, ColumnFormula}, numberColumns, pollingColumns)

	// otherHeadings serve for a column that the list lacks under its usual one.
	otherHeadings = map[string]string{
		"inputs": ColumnInput, "devices": ColumnDevice, "points": ColumnPoint, "field": ColumnPoint, "datatype": ColumnType, "units": ColumnUnit,
		"factor": ColumnScale, "scalefactor": ColumnScale, "multiplier": ColumnScale, "bit": ColumnBits,
		"minimum": ColumnMin, "maximum": ColumnMax, "byteorder": ColumnOrder, "wordorder": ColumnOrder,
	}
)

// columnOf returns the column that a heading stands for, or "".
func columnOf(heading string) (column string, usual bool) {
	plain := plainHeading(heading)
	if plain == "unitid" {
		return ColumnUnitID, true
	}
	if slices.Contains(allColumns, plain) {
		return plain, true
	}
	return otherHeadings[plain], false
}

// countHeadings counts the columns that a row names. It is 0 unless one of them can say what a row is about.
func countHeadings(cells []string) int {
	named := map[string]bool{}
	for _, cell := range cells {
		if column, _ := columnOf(cell); column != "" {
			named[column] = true
		}
	}
	if !named[ColumnPoint] && !named[ColumnAddress] && !named[ColumnFormula] {
		return 0
	}
	return len(named)
}

// findColumns returns the index of each column that the header has, and the headings of those that hold notes.
func findColumns(header Line, found *option.Report) (columns map[string]int, notes []string) {
	columns = map[string]int{}
	for i, cell := range header.Cells {
		if column, usual := columnOf(cell); usual {
			if _, twice := columns[column]; twice {
				found.Addf(header.Number, column, "two columns have this heading; give one of them another")
			}
			columns[column] = i
		}
	}
	for i, cell := range header.Cells {
		column, usual := columnOf(cell)
		switch _, taken := columns[column]; {
		case usual || cell == "":
		case column != "" && !taken:
			columns[column] = i
		default:
			notes = append(notes, cell)
		}
	}
	// A misspelt heading would make notes of its cells, and values would be stored unscaled.
	for _, note := range notes {
		for _, column := range allColumns {
			if _, taken := columns[column]; !taken && misspells(plainHeading(note), plainHeading(column)) {
				found.Addf(header.Number, note, "did you mean %s? A column of notes needs a heading that is less like it", column)
			}
		}
	}
	return columns, notes
}

func misspells(heading, column string) bool {
	if len(column) < 4 || len(heading) > len(column)+1 || !strings.HasPrefix(heading, column[:1]) {
		return false
	}
	return levenshtein.ComputeDistance(heading, column) == 1 || slices.Equal(slices.Sorted(slices.Values([]byte(heading))), slices.Sorted(slices.Values([]byte(column))))
}
