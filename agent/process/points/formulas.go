package points

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/process/compute"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

// Stages returns those that follow the conversion of values. They share memory with all others.
func (u *Use) Stages(memory *compute.Memory) []process.Stage {
	if u == nil || len(u.computed)+len(u.own) == 0 {
		return nil
	}
	return []process.Stage{compute.NewStage(func(series record.Series) *compute.Program {
		name, _ := series.Tag(record.DeviceTag)
		return u.program(name)
	}, memory)}
}

// Remembers reports whether a formula wants the earlier values of a device's point that have this meaning.
func (u *Use) Remembers(device, name string, meaning uint64) bool {
	return u != nil && u.program(device).Remembers(name, meaning)
}

// AnyRemembers returns Use.Remembers for any of these uses.
func AnyRemembers(uses []*Use) func(device, name string, meaning uint64) bool {
	return func(device, name string, meaning uint64) bool {
		return slices.ContainsFunc(uses, func(u *Use) bool { return u.Remembers(device, name, meaning) })
	}
}

// program returns nil for a device without formulas.
func (u *Use) program(device string) *compute.Program {
	v := u.view(device)
	v.compiled.Do(func() {
		var all []*compute.Point
		find := u.finder(v.Device)
		for _, g := range v.groups {
			for _, row := range g.formulas {
				if find(row.Name) == u.computed[row] {
					all = append(all, u.computed[row])
				}
			}
		}
		for _, name := range slices.Sorted(maps.Keys(u.own)) {
			if find(name) == u.own[name] {
				all = append(all, u.own[name])
			}
		}
		// A ring that only two overlapping patterns of devices close gives no values, which is counted.
		if ordered, _ := compute.Order(all, find); len(ordered) > 0 {
			v.program = compute.NewProgram(ordered, func(name string) uint64 { return u.meaning(v.Device, name) })
		}
	})
	return v.program
}

// finder looks up a device's computed points. A row outranks the route's key.
func (u *Use) finder(d *Device) func(name string) *compute.Point {
	return func(name string) *compute.Point {
		if row := d.derived(name); row != nil {
			return u.computed[row]
		}
		return u.own[name]
	}
}

// meaning hashes all that decides which values a stored field gets.
func (u *Use) meaning(d *Device, field string) uint64 {
	if p := u.finder(d)(field); p != nil {
		return xxhash.Sum64String(p.Formula.Text + "\x00" + p.Conversion.String())
	}
	point, _ := u.Point(d, field)
	row := u.row(d, field)
	if row == nil {
		return xxhash.Sum64String(point + "\x00" + u.table.Find(point).String())
	}
	return xxhash.Sum64String(strings.Join([]string{point, u.table.With(point, &row.Setting).String(), row.Address, row.UnitID, row.Order}, "\x00"))
}

// compileFormulas finds the names that no point has, and the formulas that depend on themselves.
func (u *Use) compileFormulas() error {
	var faults option.Faults
	found := &option.Report{File: u.list.File}
	u.own, u.computed = map[string]*compute.Point{}, map[*Row]*compute.Point{}
	names := slices.Sorted(maps.Keys(u.keys.Compute))
	for _, name := range names {
		formula, err := compute.Parse(u.keys.Compute[name])
		if err == nil {
			err = u.checkComputedName(name)
		}
		if err != nil {
			faults.Add("compute."+name, err)
			continue
		}
		// A pattern among the types is meant for what devices send.
		u.own[name] = &compute.Point{Name: name, Formula: formula, Conversion: convert.Conversion{Type: u.keys.Types[name]}}
	}
	for _, row := range u.list.formulas {
		u.computed[row] = &compute.Point{Name: row.Name, Formula: row.formula, Conversion: row.Conversion()}
	}
	for _, name := range names {
		if p := u.own[name]; p != nil {
			faults.Add("compute."+name, u.checkOperands(p, ""))
		}
	}
	for _, row := range u.list.formulas {
		if err := u.checkOperands(u.computed[row], row.Device); err != nil {
			found.Addf(row.Line, ColumnFormula, "%v", err)
		}
	}
	for _, name := range names {
		if u.own[name] == nil {
			continue
		}
		if _, cycle := compute.Order([]*compute.Point{u.own[name]}, func(name string) *compute.Point { return u.own[name] }); len(cycle) > 0 && cycle[0] == name {
			return errors.Join(append(faults, &option.Fault{Key: "compute." + name, Err: cycleError(cycle)}, found.Err())...)
		}
	}
	u.checkCycles(found)
	return errors.Join(append(faults, found.Err())...)
}

func cycleError(cycle []string) error {
	return fmt.Errorf("the formula depends on itself: %s; previous(%s) is its own value from before", wire.Excerpt(strings.Join(cycle, " needs ")), cycle[0])
}

func (u *Use) checkCycles(found *option.Report) {
	for _, device := range slices.Sorted(maps.Keys(u.list.groups)) {
		g := u.list.groups[device]
		if len(g.formulas) == 0 {
			continue
		}
		var own []*compute.Point
		for _, row := range g.formulas {
			own = append(own, u.computed[row])
		}
		_, cycle := compute.Order(own, u.finder(u.list.Device(device)))
		if i := slices.IndexFunc(g.formulas, func(row *Row) bool { return slices.Contains(cycle, row.Name) }); i >= 0 {
			found.Addf(g.formulas[i].Line, ColumnFormula, "%v", cycleError(cycle))
		}
	}
}

func (u *Use) checkComputedName(name string) error {
	switch _, renamed := u.renamer.Old(name); {
	case name == "" || isPattern(name) || len(name) > maxName:
		return fmt.Errorf("a computed point needs a name of at most %d bytes, without a *", maxName)
	case record.Reserved(name):
		return errReserved
	case renamed && slices.Contains(slices.Collect(maps.Values(u.keys.Rename)), name):
		return errors.New("rename gives this name to another field")
	}
	for _, row := range u.list.named[name] {
		if row.Formula == "" {
			return fmt.Errorf("row %d of the point list has this name too", row.Line)
		}
	}
	return nil
}

// checkOperands sees that a formula for a device, or a pattern of devices, uses names under which something is stored.
func (u *Use) checkOperands(p *compute.Point, device string) error {
	for _, o := range p.Formula.Operands {
		if _, computed := u.keys.Compute[o.Name]; computed || u.lists(device, o.Name) {
			continue
		}
		former, renamed := u.renamer.Old(o.Name)
		newName, _ := u.renamer.New(o.Name)
		if row := u.list.Device(device).Row(o.Name); row != nil && row.Name != "" {
			newName = listed(row, o.Name).As
		}
		_, typed := u.keys.Types[o.Name]
		_, scaled := u.keys.Scale[o.Name]
		switch {
		case !renamed && newName != o.Name:
			return fmt.Errorf("%q is stored as %q, and a formula uses that name", wire.Excerpt(o.Name), wire.Excerpt(newName))
		case u.keys.Stores != nil && !u.keys.Stores(former):
			return fmt.Errorf("%q is no field: the route drops it, or takes it as a tag or the time", wire.Excerpt(o.Name))
		case u.list.File != "" && !renamed && !typed && !scaled:
			return fmt.Errorf(`no row of the point list gives the name %q; add one, and write a name with signs or spaces as point("its name")`, wire.Excerpt(o.Name))
		}
	}
	return nil
}

// lists reports whether a row gives this name to a point of the device, or of some of the devices of a pattern.
func (u *Use) lists(device, name string) bool {
	if _, away := u.renamer.New(name); !away && u.row(u.list.Device(device), name) != nil {
		return true
	}
	if device != "" && !isPattern(device) {
		row := u.row(u.list.Device(device), name)
		return row != nil && row.Name != ""
	}
	overlaps := func(row *Row) bool {
		return device == "" || row.Device == "" || isPattern(row.Device) || pattern.Match(device, row.Device)
	}
	return slices.ContainsFunc(u.list.named[name], overlaps) ||
		slices.ContainsFunc(u.list.patterns, func(row *Row) bool { return overlaps(row) && pattern.Match(row.Stored(), name) })
}
