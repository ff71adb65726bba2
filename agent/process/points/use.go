package points

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/process/compute"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

// QualitySuffix ends the name of the text in which an input gives the quality of a point.
const QualitySuffix = "_quality"

// Keys are what a route says about its fields beside its list.
type Keys struct {
	convert.Rules
	Compute, Units map[string]string
	// Stores, if set, reports whether the route stores the field that the format gives under this name.
	Stores func(point string) bool
}

// A Use is a list as one route or input applies it, with what it has met since. It implements convert.List, and is
// safe for concurrent use.
type Use struct {
	list    *List
	keys    Keys
	table   convert.Table
	renamer pattern.Renamer
	units   pattern.Map[string]
	// computed has the point of each row with a formula, and own those of the route's key.
	computed map[*Row]*compute.Point
	own      map[string]*compute.Point

	// matched has a flag for each row.
	matched []atomic.Bool

	mu       sync.Mutex
	views    map[*Device]*view
	unlisted map[unlistedKey]struct{}
}

// NewUse checks a list, which may be nil, together with the keys of a route. Its error joins FileFaults of the list and
// option.Faults of the keys.
func NewUse(list *List, keys Keys) (*Use, error) {
	if list == nil {
		list = &List{devices: map[string]*Device{}}
	}
	u := &Use{
		list: list, keys: keys, table: convert.NewTable(keys.Rules), renamer: pattern.NewRenamer(keys.Rename), units: pattern.NewMap(keys.Units),
		matched: make([]atomic.Bool, len(list.Rows)), views: map[*Device]*view{}, unlisted: map[unlistedKey]struct{}{},
	}
	return u, u.compileFormulas()
}

// List returns the list, which has no File if the route names none.
func (u *Use) List() *List { return u.list }

// Rows returns those for the device of a series.
func (u *Use) Rows(series record.Series) *Device {
	name, _ := series.Tag(record.DeviceTag)
	return u.list.Device(name)
}

func (u *Use) row(d *Device, field string) *Row {
	if record.Reserved(field) {
		return nil
	}
	former, _ := u.renamer.Old(field)
	return d.stored(field, former)
}

// Info describes a stored field of a device.
func (u *Use) Info(d *Device, field string) (info Info) {
	if row := u.row(d, field); row != nil {
		info = row.Info
	}
	unit, _ := u.units.Find(field)
	info.Unit = cmp.Or(info.Unit, unit)
	return info
}

// Point returns the name under which the format gave a stored field. It is empty if that is computed or made of bits.
func (u *Use) Point(d *Device, field string) (point string, listed bool) {
	former, _ := u.renamer.Old(field)
	switch row := d.stored(field, former); {
	case u.own[field] != nil || row != nil && row.isDerived():
		return "", true
	case row != nil && row.Name != "":
		return pattern.Carry(row.Name, row.Point, field), true
	case row != nil:
		return former, true
	}
	return former, d.Row(former) != nil || len(d.parts(former)) > 0
}

// HasText implements convert.List.
func (u *Use) HasText(point string) bool {
	return slices.ContainsFunc(u.list.texts, func(row *Row) bool { return pattern.Match(row.Point, point) })
}

// Device implements convert.List.
func (u *Use) Device(name string) convert.Device { return u.view(name) }

func (u *Use) view(name string) *view {
	d := u.list.Device(name)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.views[d] == nil {
		u.views[d] = &view{Device: d, use: u, example: strings.Clone(name)}
	}
	return u.views[d]
}

// A view is a Device in one Use. It implements convert.Device.
type view struct {
	*Device
	use *Use
	// example is the first device that had these rows.
	example string

	compiled sync.Once
	program  *compute.Program
}

func listed(row *Row, point string) convert.Listed {
	switch {
	case row == nil:
		return convert.Listed{}
	case isPattern(row.Name):
		return convert.Listed{Setting: &row.Setting, As: pattern.Carry(row.Point, row.Name, point)}
	}
	return convert.Listed{Setting: &row.Setting, As: row.Name}
}

func (v *view) Own(point string) convert.Listed { return listed(v.Row(point), point) }

func (v *view) Take(point string, parts []convert.Listed) (convert.Listed, []convert.Listed) {
	own, rows := v.Row(point), v.parts(point)
	for _, row := range rows {
		parts = append(parts, listed(row, point))
		v.use.noteMatch(row)
	}
	if own != nil {
		v.use.noteMatch(own)
	} else if len(rows) == 0 {
		v.use.noteUnlisted(v, point)
	}
	return listed(own, point), parts
}

func (v *view) Quality(field string) (as string, is bool) {
	point, is := strings.CutSuffix(field, QualitySuffix)
	// In a message, a text such as air_quality is a point like any other.
	if row := v.Row(field); !is || v.use.list.Input == "" || row != nil && row.Point == field {
		return "", false
	}
	return cmp.Or(v.Own(point).As, point) + QualitySuffix, true
}

func (v *view) Stored(field string) *convert.Setting {
	if row := v.use.row(v.Device, field); row != nil {
		return &row.Setting
	}
	return nil
}
