// Package points reads point lists: CSV files that say what each point of each device means.
//
// A List is the rows of one file, and a Use is a list as one route or input applies it. Package convert does what a
// row says about a value, package compute its formula, and package rules its limits.
package points

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/process/convert"
)

// maxPatterns bounds the device patterns of a list, and the point patterns of a device, which are tried one by one.
const maxPatterns = 1000

// A List is the rows of one file. It is safe for concurrent use, and its rows never change.
type List struct {
	File string
	Rows []Row
	// Notes are the headings of the columns that mean nothing to the agent.
	Notes []string
	// Owners is set if the file's column input shares its rows out. It has the first row of each input, and under ""
	// that of the routes. Rows then has only those of Input.
	Owners map[string]int
	Input  string

	groups map[string]*group
	// general has the groups of the device patterns, the longest first.
	general []*group
	// named has the rows of all devices by the name of their values. The rest are the rows whose point is a pattern,
	// those with a formula, and those of the type string.
	named                     map[string][]*Row
	patterns, formulas, texts []*Row
	use                       *Use

	mu      sync.Mutex
	devices map[string]*Device // By their groups.
}

// A group is the rows that have the same text as their device.
type group struct {
	device string
	// own has the row of each point, and parts those that make further fields of its bits.
	own   rowIndex
	parts map[string][]*Row
	// stored has each row by the name of its values.
	stored rowIndex
	// patterns has the rows whose point is a pattern, the longest first.
	patterns []*Row
	formulas []*Row
}

// Read reads and checks a list. Its error is an option.FileFaults, unless the file cannot be read.
func Read(path option.Path, dialect Dialect) (*List, error) {
	table, err := ReadTable(path)
	if err != nil {
		return nil, err
	}
	return Parse(table, dialect)
}

// New checks rows that come from elsewhere than a table of our columns, and keeps them. Its error is an option.FileFaults.
func New(file string, rows []Row, dialect Dialect) (*List, error) {
	return newList(rows, dialect, &option.Report{File: file})
}

func newList(rows []Row, dialect Dialect, found *option.Report) (*List, error) {
	l := &List{File: found.File, Rows: rows, groups: map[string]*group{}, named: map[string][]*Row{}, devices: map[string]*Device{}}
	shared := map[Definition]*Definition{}
	for i := range rows {
		before := len(found.Faults)
		if rows[i].index = i; found.Full() {
			return nil, found.Err()
		}
		if rows[i].complete(dialect, shared, found); len(found.Faults) == before {
			l.add(&rows[i], found)
		}
	}
	known := layouts{}
	for _, g := range l.groups {
		known.share(&g.own)
		known.share(&g.stored)
		slices.SortStableFunc(g.patterns, func(a, b *Row) int { return longestFirst(a.Point, b.Point) })
		if len(g.patterns) > maxPatterns {
			found.Addf(0, "", "a device has at most %d rows whose point is a pattern", maxPatterns)
			return nil, found.Err()
		}
	}
	if len(l.general) > maxPatterns {
		found.Addf(0, "", "a list has at most %d different patterns of devices", maxPatterns)
		return nil, found.Err()
	}
	slices.SortFunc(l.general, func(a, b *group) int { return longestFirst(a.device, b.device) })
	l.checkClashes(found)
	if found.Faults != nil {
		return nil, found.Err()
	}
	if dialect.polled() {
		var err error
		if l.use, err = NewUse(l, Keys{}); err != nil {
			faults, _ := errors.AsType[option.FileFaults](err) // Without keys there are no others.
			return nil, faults
		}
	}
	return l, nil
}

// Share says whose rows these are, if the file has others too.
func (l *List) Share() string {
	if l.Owners == nil {
		return ""
	}
	return cmp.Or(l.Input, "routes")
}

// Use returns the list of an input as that applies it.
func (l *List) Use() *Use { return l.use }

// HasLimits reports whether any row gives a min or a max.
func (l *List) HasLimits() bool {
	return slices.ContainsFunc(l.Rows, func(row Row) bool { return row.Min != nil || row.Max != nil })
}

// longestFirst is the order in which a route tries its patterns too.
func longestFirst(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }

func isPattern(text string) bool { return strings.Contains(text, "*") }

func (l *List) add(row *Row, found *option.Report) {
	g := l.groups[row.Device]
	if g == nil {
		g = &group{device: row.Device, own: newRowIndex(l.Rows[row.index:]), stored: newRowIndex(l.Rows[row.index:])}
		if l.groups[row.Device] = g; row.Device == "" || isPattern(row.Device) {
			l.general = append(l.general, g)
		}
	}
	own := !row.isDerived()
	if other := g.own.get(row.Point); own && other != nil && row.Address == "" {
		found.Addf(row.Line, ColumnPoint, "row %d is for the same device and point; remove one of the two", other.Line)
		return
	} else if other = cmp.Or(g.stored.get(row.Stored()), other); g.stored.get(row.Stored()) != nil || own && other != nil {
		found.Addf(row.Line, ColumnName, "row %d has the name %q too; give each point of a device its own", other.Line, row.Stored())
		return
	}
	g.stored.put(row.Stored(), row)
	l.named[row.Stored()] = append(l.named[row.Stored()], row)
	switch {
	case row.Formula != "":
		g.formulas, l.formulas = append(g.formulas, row), append(l.formulas, row)
	case own:
		g.own.put(row.Point, row)
	case g.parts == nil:
		g.parts = map[string][]*Row{row.Point: {row}}
	default:
		g.parts[row.Point] = append(g.parts[row.Point], row)
	}
	if isPattern(row.Point) {
		g.patterns, l.patterns = append(g.patterns, row), append(l.patterns, row)
	}
	if row.Type == convert.String {
		l.texts = append(l.texts, row)
	}
}

// checkClashes finds the rows that give a name which a row for more devices gives to another point.
func (l *List) checkClashes(found *option.Report) {
	for i := range l.Rows {
		row := &l.Rows[i]
		if g := l.groups[row.Device]; g == nil || g.stored.get(row.Stored()) != row || len(l.general) == 0 || found.Full() {
			continue
		}
		d := l.Device(row.Device)
		for _, g := range d.groups {
			other := g.stored.get(row.Stored())
			// A formula or some bits may take the place of their like, but not of a point that the device sends.
			if other != nil && other != row && d.applies(row) && d.applies(other) {
				found.Addf(row.Line, ColumnName, "row %d gives this device the name %q too; give each point its own", other.Line, row.Stored())
			}
		}
	}
}

// Device returns the rows for the device of this name. Devices that have the same rows share the result.
func (l *List) Device(name string) *Device {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.groups[name]
	if name == "" || isPattern(name) {
		own = nil
	}
	if own != nil && l.devices["="+name] != nil {
		return l.devices["="+name]
	}
	var groups []*group
	key := make([]byte, 0, 64)
	if own != nil {
		groups = append(groups, own)
	}
	for i, g := range l.general {
		if g.device == "" || pattern.Match(g.device, name) {
			groups, key = append(groups, g), append(key, '*', byte(i), byte(i>>8))
		}
	}
	if own != nil {
		key = append(append(key[:0], '='), name...)
	}
	d := l.devices[string(key)]
	if d == nil {
		d = &Device{id: uint32(len(l.devices)), groups: groups}
		l.devices[string(key)] = d
	}
	return d
}
