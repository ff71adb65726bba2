package modbus

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input/modbus/line"
	"github.com/edgespool/edgespool/agent/input/modbus/register"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	maxDevices = 1000
	// maxDevicePoints keeps a poll's one record well within the size of a record, and maxPoints bounds an input's memory.
	maxDevicePoints, maxPoints = 20_000, 100_000
)

// A deviceSpec is a device as the configuration has it. All its settings are filled in.
type deviceSpec struct {
	Device
	name   string
	points []pointSpec
	// byField has the index of each point.
	byField map[string]int
}

// A pointSpec says where a raw value is. Its field is the name under which it is handed over.
type pointSpec struct {
	field   string
	address register.Address
	layout  register.Layout
	every   time.Duration
	// markers are the bits that mean "not available".
	markers []uint64
}

func (d *deviceSpec) unit() line.Unit {
	return line.Unit{ID: byte(*d.UnitID), Timeout: time.Duration(d.Timeout)}
}

// markerSize returns the registers that a device's marker fills, or 0 if it is none.
func markerSize(marker string) int {
	digits, hex := strings.CutPrefix(strings.ToLower(marker), "0x")
	if _, err := strconv.ParseUint(digits, 16, 64); !hex || err != nil || !slices.Contains([]int{4, 8, 16}, len(digits)) {
		return 0
	}
	return len(digits) / 4
}

// parseRow reads the cells of a row that has an address. What they leave out is taken from the device.
func parseRow(row *points.Row, d Device) (p pointSpec, err error) {
	fault := func(column, cell string, err error) (pointSpec, error) {
		return p, option.Faultf(column, "%q: %v", wire.Excerpt(cell), err)
	}
	p.field, p.every = row.Point, cmp.Or(row.Every, time.Duration(d.Every))
	if p.address, err = register.ParseAddress(row.Address); err != nil {
		return fault(points.ColumnAddress, row.Address, err)
	}
	if p.layout.Order, err = register.ParseOrder(cmp.Or(row.Order, d.Order)); err != nil {
		return fault(points.ColumnOrder, row.Order, err)
	}
	if p.layout.Type, err = rawType(row, p.address.Table); err != nil {
		return fault(points.ColumnType, row.RawType, err)
	}
	for _, marker := range strings.FieldsFunc(row.Missing, func(r rune) bool { return r == ' ' || r == '|' }) {
		bits, err := p.layout.ParseMarker(marker)
		if err != nil {
			return fault(points.ColumnMissing, marker, err)
		}
		p.markers = append(p.markers, bits)
	}
	for _, marker := range d.Missing {
		// In a word of flags, every pattern has a meaning.
		number := p.layout.Class != register.Bool && row.Bits.Count == 0
		if bits, err := p.layout.ParseMarker(marker); err == nil && row.Missing == "" && number && markerSize(marker) == p.layout.Size {
			p.markers = append(p.markers, bits)
		}
	}
	switch class := p.layout.Class; {
	case p.address.Offset+p.layout.Size > register.End:
		return fault(points.ColumnAddress, row.Address, fmt.Errorf("a %v would go past the last register", p.layout.Type))
	case !validEvery(row.Every):
		return p, option.Faultf(points.ColumnEvery, "%v", errEvery)
	case (class == register.Text || class == register.Bool) && (row.Scale != nil || row.Offset != nil):
		return p, option.Faultf(points.ColumnScale, "only a number can be scaled")
	case strings.Contains(row.Point, "*") || record.Reserved(row.Point):
		return fault(points.ColumnName, row.Point, errors.New("a point with an address needs a plain name, without a *"))
	}
	return p, nil
}

func rawType(row *points.Row, table register.Table) (t register.Type, err error) {
	word, flag := register.Type{Class: register.Unsigned, Size: 1}, register.Type{Class: register.Bool, Size: 1}
	switch {
	case row.RawType != "":
		t, err = register.ParseType(row.RawType)
	case table.Bits():
		t = flag
	default:
		t = word
	}
	if t == flag && row.Bits.Count > 0 && !table.Bits() {
		t = word
	}
	switch last := int(row.Bits.Low) + int(row.Bits.Count) - 1; {
	case err != nil:
		return t, err
	case table.Bits() && (t != flag || row.Bits.Count > 0):
		return t, fmt.Errorf("a %v is one bit, so its type is bool, and it has no bits", table)
	case row.Bits.Count > 0 && t.Class != register.Unsigned && t.Class != register.Signed:
		return t, errors.New("only an integer has bits")
	case last >= t.Width():
		return t, fmt.Errorf("a %v has no bit %d; they count from 0", t, last)
	}
	return t, nil
}

// checkRow is the hook of the list's reader.
func (o *Options) checkRow(row *points.Row, endpoint line.Endpoint) (err error) {
	if row.UnitID != "" {
		id, err := strconv.Atoi(row.UnitID)
		if err != nil {
			id = -1
		}
		if err := checkUnit(id, endpoint); err != nil {
			return option.Faultf(points.ColumnUnitID, "%v", err)
		}
		if row.UnitID = strconv.Itoa(id); row.Device == "" && len(o.Devices) == 0 {
			row.Device = o.name + "-" + row.UnitID
		}
	}
	if row.Address == "" {
		// It describes a point of another row, or one of SunSpec.
		if row.RawType != "" {
			if row.Type, err = convert.ParseType(row.RawType); err != nil {
				return &option.Fault{Key: points.ColumnType, Err: err}
			}
		}
		return nil
	}
	if t, _ := register.ParseType(row.RawType); t.Class == register.Bool && row.Bits.Count > 0 {
		row.Type = convert.Boolean
	} else if t.Class == register.Text {
		row.Type = convert.String
	}
	_, err = parseRow(row, Device{}.over(o.Device))
	return err
}

func (o *Options) readList() (*points.List, error) {
	table, err := points.ReadTable(o.Points)
	if err != nil {
		return nil, &option.Fault{Key: "points", Err: err}
	}
	endpoint := o.endpoint()
	dialect := points.Dialect{Input: o.name, Row: func(row *points.Row) error { return o.checkRow(row, endpoint) }}
	if isKepware(table) {
		return o.readKepware(table, dialect)
	}
	return points.Parse(table, dialect)
}

// loadDevices reads the list, and gives each device its rows.
func (o *Options) loadDevices() error {
	list := new(points.List)
	if o.Points != "" {
		var err error
		if list, err = o.readList(); err != nil {
			return err
		}
	}
	own := map[string][]*points.Row{}
	var general []*points.Row
	for name := range o.Devices {
		own[name] = nil
	}
	for i := range list.Rows {
		switch row := &list.Rows[i]; {
		case row.Device == "" || strings.Contains(row.Device, "*"):
			general = append(general, row)
		case row.Address != "" || row.UnitID != "":
			own[row.Device] = append(own[row.Device], row)
		}
	}
	if len(own) == 0 {
		own[o.name] = nil
	} else if len(own) > maxDevices {
		return option.Faultf("points", "one input polls at most %d devices", maxDevices)
	}
	// The most specific row of a point comes first.
	slices.SortStableFunc(general, func(a, b *points.Row) int { return len(b.Device) - len(a.Device) })
	var devices []*deviceSpec
	total := 0
	for _, name := range slices.Sorted(maps.Keys(own)) {
		rows := own[name]
		for _, row := range general {
			if row.Device == "" || pattern.Match(row.Device, name) {
				rows = append(rows, row)
			}
		}
		d, err := o.newSpec(name, rows)
		if err != nil {
			return err
		}
		if total += len(d.points); len(d.points) > maxDevicePoints || total > maxPoints {
			return option.Faultf("points", "one input polls at most %d points, and %d of one device", maxPoints, maxDevicePoints)
		}
		devices = append(devices, d)
	}
	if o.devices = devices; o.Points != "" {
		o.list = list
	}
	return nil
}

func (o *Options) newSpec(name string, rows []*points.Row) (*deviceSpec, error) {
	d := &deviceSpec{Device: o.Devices[name].over(o.Device), name: name, byField: map[string]int{}}
	fault := func(row *points.Row, column, format string, args ...any) (*deviceSpec, error) {
		return nil, option.FileFaults{{File: string(o.Points), Line: row.Line, Key: column, Cause: fmt.Sprintf(format, args...)}}
	}
	unitKnown, first := o.Devices[name].UnitID != nil, map[string]*points.Row{}
	for _, row := range rows {
		if id, err := strconv.Atoi(row.UnitID); err == nil {
			if unitKnown && id != *d.UnitID {
				return fault(row, points.ColumnUnitID, "%s is unit %d already; give each unit a device name of its own", name, *d.UnitID)
			}
			d.UnitID, unitKnown = &id, true
		}
		if row.Address == "" {
			continue
		}
		p, err := parseRow(row, d.Device)
		switch other := first[p.field]; {
		case err != nil:
			return fault(row, "", "%v", err)
		case !p.address.Table.Bits() && p.layout.Size > d.MaxRegisters:
			return fault(row, points.ColumnType, "a %v does not fit into the %d max_registers of %s", p.layout.Type, d.MaxRegisters, name)
		case other == nil:
			first[p.field], d.byField[p.field], d.points = row, len(d.points), append(d.points, p)
		case other.Device == row.Device && (d.points[d.byField[p.field]].address != p.address || d.points[d.byField[p.field]].layout != p.layout):
			return fault(row, points.ColumnAddress, "row %d has the point %s with another address, type or order", other.Line, p.field)
		}
	}
	switch _, declared := o.Devices[name]; {
	case len(d.points) > 0 || *d.SunSpec:
		return d, nil
	case o.Points == "":
		return nil, option.Faultf("points", "name a point list, or set sunspec: true")
	case declared:
		return nil, option.Faultf("devices."+name, "no row of the point list has an address for this device; check its name, or set sunspec: true")
	}
	return nil, option.Faultf("points", "no row has an address for the device %s; if the list has a column input, write %s there", name, o.name)
}
