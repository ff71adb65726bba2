// Package modbus is the input that polls Modbus devices over TCP, a serial port, or RTU over TCP.
//
// One input has one line, and one goroutine polls all its devices in turn. A value is stored only if this very poll
// has read it.
package modbus

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/grid-x/serial"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/modbus/line"
	"github.com/edgespool/edgespool/agent/input/modbus/register"
	"github.com/edgespool/edgespool/agent/input/modbus/sunspec"
	"github.com/edgespool/edgespool/agent/process/points"
)

// measurement is that of all records.
const measurement = "modbus"

// Options are the settings of a modbus input.
type Options struct {
	URL    string      `yaml:"url" required:"true" help:"Where the devices are: tcp://HOST:502, a serial port as in rtu:///dev/ttyUSB0 or rtu://COM3, or rtu+tcp://HOST:PORT for an adapter that passes a serial line on unchanged."`
	Points option.Path `yaml:"points" help:"The point list, or a tag export of Kepware. Only SunSpec devices need none."`

	Device  `yaml:",inline"`
	Devices map[string]Device `yaml:"devices" help:"Devices by name, with the settings in which they differ from the input's. Rows of the point list without a device apply to each."`

	Baud     int             `yaml:"baud" help:"The speed of a serial port; by default 9600."`
	Parity   string          `yaml:"parity" enum:"none,even,odd" help:"The parity of a serial port; by default none."`
	StopBits int             `yaml:"stop_bits" help:"The stop bits of a serial port, 1 or 2; by default 1."`
	RS485    *RS485          `yaml:"rs485" help:"Has Linux switch a built-in RS-485 port between sending and receiving. USB adapters do that by themselves."`
	Pause    option.Duration `yaml:"pause" help:"How long to wait after connecting and after each reply, for devices that need a rest."`

	name string
	// dial is that of line.Settings.
	dial func() (net.Conn, error)
	// These are set by Validate.
	list    *points.List
	devices []*deviceSpec
}

// A Device has the settings that the input gives all its devices, and that each can have of its own.
type Device struct {
	UnitID        *int            `yaml:"unit_id" help:"The unit's number on the line, unless the point list gives one; by default 1."`
	Every         option.Duration `yaml:"every" help:"How often a point is polled, unless its row says otherwise; by default 10s."`
	Timeout       option.Duration `yaml:"timeout" help:"How long the device has to answer; by default 1s."`
	Order         string          `yaml:"order" enum:"ABCD,CDAB,BADC,DCBA" help:"The order of a value's bytes, unless its row says otherwise; by default ABCD, the most significant first."`
	Missing       []string        `yaml:"missing" help:"Raw values that mean not available, in quotes, such as 0xFFFF or 0x80000000. Each applies to the points of its size, unless their rows have their own."`
	MaxRegisters  int             `yaml:"max_registers" help:"The most registers in one request; by default 125. A request for coils may have 16 times as many."`
	MaxGap        *int            `yaml:"max_gap" help:"The most unlisted addresses that are read between two points to save a request; by default any number. With 0, none is read."`
	WriteMultiple *bool           `yaml:"write_multiple" help:"Write even one register or coil with function 16 or 15, for devices that lack 6 and 5."`
	RewriteBits   *bool           `yaml:"rewrite_bits" help:"Write a point with bits by reading its register and writing that back, for devices that lack function 22. This undoes what the device changes in the register in between, and writes its other bits once more."`
	SunSpec       *bool           `yaml:"sunspec" help:"Discover the device's SunSpec models, and poll their points."`
	Models        []int           `yaml:"models" help:"The numbers of the SunSpec models to poll; by default all that the device has."`
}

// RS485 are the kernel's settings for a port that switches its direction with RTS.
type RS485 struct {
	RTSLow      bool            `yaml:"rts_low" help:"RTS is low while sending, rather than high."`
	DelayBefore option.Duration `yaml:"delay_before" help:"The time from switching to the first byte, in whole milliseconds."`
	DelayAfter  option.Duration `yaml:"delay_after" help:"The time from the last byte to switching back, in whole milliseconds."`
}

const leastEvery, mostEvery = 10 * time.Millisecond, 24 * time.Hour

var (
	errEvery = errors.New("must be from 10ms to 1d")
	bauds    = []int{300, 600, 1200, 2400, 4800, 9600, 19200, 38400, 57600, 115200, 230400, 460800, 921600}
)

// NewOptions returns the defaults.
func NewOptions() input.Options { return &Options{name: measurement} }

// over returns d with the settings of general where it has none.
func (d Device) over(general Device) Device {
	if d.Missing == nil {
		d.Missing = general.Missing
	}
	if d.Models == nil {
		d.Models = general.Models
	}
	d.UnitID, d.Order = cmp.Or(d.UnitID, general.UnitID, new(1)), cmp.Or(d.Order, general.Order, "ABCD")
	d.Every = cmp.Or(d.Every, general.Every, option.Duration(10*time.Second))
	d.Timeout = cmp.Or(d.Timeout, general.Timeout, option.Duration(time.Second))
	d.MaxRegisters = cmp.Or(d.MaxRegisters, general.MaxRegisters, register.MaxRegisters)
	d.MaxGap = cmp.Or(d.MaxGap, general.MaxGap, new(register.End))
	d.RewriteBits = cmp.Or(d.RewriteBits, general.RewriteBits, new(false))
	d.WriteMultiple, d.SunSpec = cmp.Or(d.WriteMultiple, general.WriteMultiple, new(false)), cmp.Or(d.SunSpec, general.SunSpec, new(false))
	return d
}

// Validate implements input.Options. It reads the point list.
func (o *Options) Validate() error {
	o.list, o.devices = nil, nil
	if err := o.validateKeys(); err != nil {
		return err
	}
	return o.loadDevices()
}

func (o *Options) validateKeys() error {
	var faults option.Faults
	endpoint, err := line.ParseURL(o.URL)
	if faults.Add("url", err); err == nil && !endpoint.Serial() {
		const cause = "is only for a serial port; an adapter on the network has its own settings"
		faults.Refuse(o.Baud != 0, "baud", cause)
		faults.Refuse(o.Parity != "", "parity", cause)
		faults.Refuse(o.StopBits != 0, "stop_bits", cause)
		faults.Refuse(o.RS485 != nil, "rs485", cause)
	}
	faults.Refuse(o.Baud != 0 && !slices.Contains(bauds, o.Baud), "baud", "must be a usual speed from 300 to 921600, such as 9600 or 19200")
	faults.Refuse(o.StopBits < 0 || o.StopBits > 2, "stop_bits", "must be 1 or 2")
	faults.Refuse(o.Pause < 0 || o.Pause > option.Duration(10*time.Second), "pause", "must be at most 10s")
	if r := o.RS485; r != nil {
		faults.Refuse(runtime.GOOS != "linux", "rs485", "works only on Linux; elsewhere set the port's mode in its driver")
		faults.Refuse(min(r.DelayBefore, r.DelayAfter) < 0 || max(r.DelayBefore, r.DelayAfter) > option.Duration(100*time.Millisecond), "rs485", "a delay must be at most 100ms")
	}
	o.validate(endpoint, &faults, "")
	for _, name := range slices.Sorted(maps.Keys(o.Devices)) {
		key := "devices." + name
		faults.Refuse(name == "" || strings.Contains(name, "*"), key, "needs a name without a *")
		o.Devices[name].validate(endpoint, &faults, key+".")
	}
	return errors.Join(faults...)
}

func (d Device) validate(endpoint line.Endpoint, faults *option.Faults, prefix string) {
	refuse := func(wrong bool, key, cause string) { faults.Refuse(wrong, prefix+key, cause) }
	if d.UnitID != nil {
		faults.Add(prefix+"unit_id", checkUnit(*d.UnitID, endpoint))
	}
	refuse(!validEvery(time.Duration(d.Every)), "every", errEvery.Error())
	refuse(d.Timeout != 0 && (d.Timeout < option.Duration(10*time.Millisecond) || d.Timeout > option.Duration(time.Minute)), "timeout", "must be from 10ms to 1m")
	refuse(d.MaxRegisters < 0 || d.MaxRegisters > register.MaxRegisters, "max_registers", "must be from 1 to 125")
	refuse(d.MaxGap != nil && *d.MaxGap < 0, "max_gap", "must not be negative")
	refuse(slices.ContainsFunc(d.Missing, func(marker string) bool { return markerSize(marker) == 0 }), "missing", `write each in quotes, with 4, 8 or 16 hexadecimal digits, as in "0xFFFF"`)
	refuse(slices.ContainsFunc(d.Models, func(id int) bool { return !sunspec.Known(id) }), "models", "has a number that is no known SunSpec model")
}

func validEvery(every time.Duration) bool {
	return every == 0 || every >= leastEvery && every <= mostEvery
}

func checkUnit(id int, endpoint line.Endpoint) error {
	switch {
	case id < 0 || id > 255:
		return errors.New("must be a whole number from 0 to 255, without a decimal point")
	case id == 0 && endpoint.RTU():
		return errors.New("on a serial line, 0 addresses all units at once, and none answers")
	}
	return nil
}

// endpoint is the zero value if the url is wrong.
func (o *Options) endpoint() line.Endpoint {
	endpoint, _ := line.ParseURL(o.URL)
	return endpoint
}

func (o *Options) lineSettings() line.Settings {
	s := line.Settings{Endpoint: o.endpoint(), Pause: time.Duration(o.Pause), Dial: o.dial}
	s.Port = serial.Config{BaudRate: cmp.Or(o.Baud, 9600), StopBits: cmp.Or(o.StopBits, 1), Parity: strings.ToUpper(cmp.Or(o.Parity, "none")[:1])}
	if r := o.RS485; r != nil {
		s.Port.RS485 = serial.RS485Config{
			Enabled: true, RtsHighDuringSend: !r.RTSLow, RtsHighAfterSend: r.RTSLow,
			DelayRtsBeforeSend: time.Duration(r.DelayBefore), DelayRtsAfterSend: time.Duration(r.DelayAfter),
		}
	}
	return s
}

// Traits implements input.Options.
func (o *Options) Traits() input.Traits {
	return input.Traits{
		NoRoutes: true, Points: o.list, Line: o.endpoint().Identity(),
		UseName: func(name string) { o.name = name }, CheckDevices: o.checkDevices, CheckPoint: o.checkPoint,
	}
}
