package points

import (
	"slices"

	"github.com/edgespool/edgespool/agent/internal/pattern"
)

// A Device is the rows that apply to a device.
type Device struct {
	id     uint32
	groups []*group // The most specific first.
}

// ID tells it from the list's other Devices.
func (d *Device) ID() uint32 { return d.id }

// Row returns the one row of a point, or nil. A row that names the point outranks any pattern, and a longer pattern a
// shorter one. Among equals, the row that is more specific about the device applies.
func (d *Device) Row(point string) (best *Row) {
	for _, g := range d.groups {
		if row := g.own.get(point); row != nil {
			return row
		}
	}
	for _, g := range d.groups {
		for _, row := range g.patterns {
			if best != nil && len(row.Point) <= len(best.Point) {
				break
			}
			if !row.isPart() && pattern.Match(row.Point, point) {
				best = row
			}
		}
	}
	return best
}

// parts returns the rows that make further fields of the bits of a point.
func (d *Device) parts(point string) (rows []*Row) {
	for _, g := range d.groups {
		rows = append(rows, g.parts[point]...)
		for _, row := range g.patterns {
			if row.isPart() && row.Point != point && pattern.Match(row.Point, point) {
				rows = append(rows, row)
			}
		}
	}
	return slices.DeleteFunc(rows, func(row *Row) bool { return !d.applies(row) })
}

// applies reports whether no more specific row has taken the place of one of the device's rows.
func (d *Device) applies(row *Row) bool {
	if row.isDerived() {
		return d.derived(row.Name) == row
	}
	return d.Row(row.Point) == row
}

// derived returns the row that makes a field of this name by a formula or from bits, or nil.
func (d *Device) derived(name string) *Row {
	for _, g := range d.groups {
		if row := g.stored.get(name); row != nil && row.isDerived() {
			return row
		}
	}
	return nil
}

// stored returns the row whose values have this name, or nil. former is the name that the route would have renamed to it.
func (d *Device) stored(name, former string) *Row {
	for _, g := range d.groups {
		if row := g.stored.get(name); row != nil && row.Name != "" && d.applies(row) {
			return row
		}
	}
	if row := d.Row(former); row != nil && row.Name == "" {
		return row
	}
	for _, g := range d.groups {
		for _, row := range g.patterns {
			if row.Name == "" || !pattern.Match(row.Name, name) {
				continue
			}
			if row.isPart() && d.applies(row) || d.Row(pattern.Carry(row.Name, row.Point, name)) == row {
				return row
			}
		}
	}
	return nil
}
