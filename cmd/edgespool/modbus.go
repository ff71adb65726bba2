package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/modbus"
	"github.com/edgespool/edgespool/agent/input/modbus/register"
)

type modbusCommand struct {
	Read modbusReadCommand `cmd:"" help:"Read a device's points now, or show some registers in every type and order."`
}

type modbusReadCommand struct {
	Line    string `arg:"" help:"The name of a modbus input, or a url such as tcp://10.0.0.5:502 or rtu:///dev/ttyUSB0."`
	Address string `arg:"" optional:"" help:"An address such as 40001 or holding:0, a range such as 40001..40010, or a point's name. Without one, all points are read; for a url, those of SunSpec."`

	Count    int             `placeholder:"N" help:"How many registers or coils to read from the address on; by default 2, or all of a point."`
	Device   string          `placeholder:"NAME" help:"The device of the input; by default all, or for an address the first."`
	UnitID   *int            `name:"unit-id" placeholder:"N" help:"The unit's number; by default the device's, or 1."`
	Baud     int             `placeholder:"N" help:"For a url: the speed of a serial port; by default 9600."`
	Parity   string          `enum:",none,even,odd" default:"" placeholder:"KIND" help:"For a url: none, even or odd; by default none."`
	StopBits int             `placeholder:"N" help:"For a url: 1 or 2; by default 1."`
	Timeout  option.Duration `placeholder:"DURATION" help:"For a url: how long the device has to answer; by default 1s."`
	configFlag
}

func (*modbusReadCommand) Help() string {
	return "It never writes. A serial line has room for one master, so stop the agent before you read from one."
}

func (m *modbusReadCommand) Run(c *console) error {
	if strings.ContainsAny(m.Line, ":/.") {
		o := modbus.NewOptions().(*modbus.Options)
		o.URL, o.Baud, o.Parity, o.StopBits, o.Timeout, o.UnitID, o.SunSpec = m.Line, m.Baud, m.Parity, m.StopBits, m.Timeout, m.UnitID, new(true)
		if err := o.Validate(); err != nil {
			return misuse{err}
		}
		ctx, stop := untilInterrupted()
		defer stop()
		return m.read(c.out, o.NewProbe(ctx), o.DeviceNames())
	}
	if m.Baud != 0 || m.Parity != "" || m.StopBits != 0 || m.Timeout != 0 {
		return misusef("an input has its own settings; --baud, --parity, --stop-bits and --timeout are for a url")
	}
	return m.runJob(c, func(j *job) error {
		inputs := j.client.Config.Inputs
		i := slices.IndexFunc(inputs, func(in config.Input) bool { return strings.EqualFold(in.Name, m.Line) && in.Type == "modbus" })
		if i < 0 {
			return misusef("there is no modbus input named %q; name one, or a url such as tcp://10.0.0.5:502", m.Line)
		}
		o := inputs[i].Options.(*modbus.Options)
		if o.OneMaster() {
			if s, err := j.status(); err == nil && s.Running && s.Inputs[inputs[i].Name].State != "" {
				return errors.New("the running agent is using this line; stop it first, or see the latest values with: edgespool devices")
			}
		}
		return m.read(j.out, o.NewProbe(j.ctx), o.DeviceNames())
	})
}

func (m *modbusReadCommand) read(out io.Writer, probe *modbus.Probe, devices []string) error {
	defer probe.Close()
	if m.Device != "" {
		if !slices.Contains(devices, m.Device) {
			return misusef("there is no device %q; there are %s", m.Device, strings.Join(devices, ", "))
		}
		devices = []string{m.Device}
	}
	if m.Address == "" {
		return printReadings(out, probe, devices)
	}
	device := devices[0]
	from, count, err := parseRange(m.Address)
	if err != nil {
		var found modbus.Reading
		if device, found = findPoint(probe, devices, m.Address); device == "" {
			return misusef("%q is no point of a device that answers, and no address: %v", m.Address, err)
		}
		from, count = found.Address, found.Layout.Size
		fmt.Fprintf(out, "%s of %s is %s, as %v in the order %v.\n\n", found.Name, device, readingText(found), found.Layout.Type, found.Layout.Order)
	}
	const most = 2000
	if m.Count < 0 || cmp.Or(m.Count, count) > most || from.Offset+cmp.Or(m.Count, count) > register.End {
		return misusef("read at most %d addresses, and none past 65535", most)
	}
	data, err := probe.Range(device, m.UnitID, from, cmp.Or(m.Count, count, min(2, register.End-from.Offset)))
	if err != nil && m.Count+count == 0 && errors.Is(err, input.ErrRefused) {
		data, err = probe.Range(device, m.UnitID, from, 1) // The address may be the last that the device has.
	}
	if err != nil {
		return err
	}
	return printRegisters(out, from, data)
}

// parseRange gives a count of 0 for an address alone.
func parseRange(text string) (from register.Address, count int, err error) {
	first, last, isRange := strings.Cut(strings.Replace(text, "-", "..", 1), "..")
	if from, err = register.ParseAddress(first); err != nil || !isRange {
		return from, 0, err
	}
	if strings.Contains(first, ":") && !strings.Contains(last, ":") {
		last = from.Table.String() + ":" + last
	}
	to, err := register.ParseAddress(last)
	if err == nil && (to.Table != from.Table || to.Offset < from.Offset) {
		err = errors.New("a range goes upwards, within one table")
	}
	return from, to.Offset - from.Offset + 1, err
}

func findPoint(probe *modbus.Probe, devices []string, name string) (device string, found modbus.Reading) {
	for _, device := range devices {
		readings, _ := probe.Points(device) // The point's own fault shows when it is read.
		if i := slices.IndexFunc(readings, func(r modbus.Reading) bool { return r.Name == name }); i >= 0 {
			return device, readings[i]
		}
	}
	return "", found
}

func readingText(r modbus.Reading) string {
	if r.Err != nil {
		return "not read (" + r.Err.Error() + ")"
	}
	return printable(cmp.Or(r.Value, "not available"))
}

func printReadings(out io.Writer, probe *modbus.Probe, devices []string) error {
	var faults []error
	table, heading := newTable(out), "DEVICE\tPOINT\tADDRESS\tTYPE\tVALUE\n"
	for _, device := range devices {
		readings, err := probe.Points(device)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", device, err))
		}
		for _, r := range readings {
			fmt.Fprintf(table, "%s%s\t%s\t%v\t%v\t%s\n", heading, printable(device), printable(r.Name), r.Address, r.Layout.Type, readingText(r))
			heading = ""
		}
	}
	return errors.Join(append(faults, table.Flush())...)
}

// printRegisters shows each address alone, and then every longer value that can begin at it, in each order.
func printRegisters(out io.Writer, from register.Address, data []byte) error {
	table, count := newTable(out), len(data)/2
	show := func(class register.Class, size int, order register.Order, at int) string {
		return printable(register.Layout{Type: register.Type{Class: class, Size: size}, Order: order}.Show(data[2*at:]))
	}
	if from.Table.Bits() {
		fmt.Fprintln(table, "ADDRESS\tNUMBER\tBOOL")
		for i := range count {
			fmt.Fprintf(table, "%v\t%s\t%s\n", from.Plus(i), from.Plus(i).Number(), show(register.Bool, 1, register.ABCD, i))
		}
		return table.Flush()
	}
	fmt.Fprintln(table, "ADDRESS\tNUMBER\tHEX\tBITS\tUINT16\tINT16\tUINT16 BADC\tINT16 BADC\tTEXT")
	for i := range count {
		word := binary.BigEndian.Uint16(data[2*i:])
		fmt.Fprintf(table, "%v\t%s\t0x%04X\t%016[3]b\t%s\t%s\t%s\t%s\t%s\n", from.Plus(i), from.Plus(i).Number(), word,
			show(register.Unsigned, 1, register.ABCD, i), show(register.Signed, 1, register.ABCD, i),
			show(register.Unsigned, 1, register.BADC, i), show(register.Signed, 1, register.BADC, i), show(register.Text, 1, register.ABCD, i))
	}
	for size := 2; size <= min(count, 4); size += 2 {
		fmt.Fprintf(table, "\nADDRESS\tORDER\tUINT%d\tINT%[1]d\tFLOAT%[1]d\n", 16*size)
		for i := range count - size + 1 {
			for order := register.ABCD; order <= register.DCBA; order++ {
				fmt.Fprintf(table, "%v\t%v\t%s\t%s\t%s\n", from.Plus(i), order,
					show(register.Unsigned, size, order, i), show(register.Signed, size, order, i), show(register.Float, size, order, i))
			}
		}
	}
	return table.Flush()
}
