package presence

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
)

// Options are the key `presence`.
type Options struct {
	SilentAfter  option.Duration            `yaml:"silent_after" help:"How long a device may send nothing before it counts as silent. By default that is 15m, or longer for one that always reports less often, and there is no limit for one that says when it goes offline."`
	Devices      map[string]option.Duration `yaml:"devices" help:"The same limit by device name or pattern; * stands for any text, and the longest pattern wins."`
	ForgetAfter  option.Duration            `yaml:"forget_after" help:"How long a silent device stays listed."`
	MaxDevices   int                        `yaml:"max_devices" help:"The most devices that are listed. Beyond it, those heard only once are forgotten first, and then the longest unheard."`
	ValuesMemory option.Size                `yaml:"values_memory" help:"Memory for the latest values of all devices, at about 24 bytes each; 0 keeps none. It has no effect on what is stored."`
}

// DefaultOptions returns the defaults.
func DefaultOptions() Options {
	return Options{ForgetAfter: option.Duration(30 * 24 * time.Hour), MaxDevices: 20_000, ValuesMemory: 16 << 20}
}

// Validate reports what is wrong as option.Faults.
func (o *Options) Validate() error {
	const second, tooShort = option.Duration(time.Second), "must be at least 1s"
	var faults option.Faults
	faults.Refuse(o.SilentAfter != 0 && o.SilentAfter < second, "silent_after", tooShort)
	for _, pattern := range slices.Sorted(maps.Keys(o.Devices)) {
		faults.Refuse(o.Devices[pattern] < second, "devices."+pattern, tooShort)
	}
	faults.Refuse(o.ForgetAfter < second, "forget_after", tooShort)
	faults.Refuse(o.MaxDevices < 1 || o.MaxDevices > 1_000_000, "max_devices", "must be from 1 to 1,000,000")
	faults.Refuse(o.ValuesMemory > 1<<30, "values_memory", "must be at most 1GiB")
	return errors.Join(faults...)
}

// limitOf returns the silence that is configured for a device, or 0.
func (t *Table) limitOf(name string) time.Duration {
	if limit, ok := t.ownLimit(name); ok {
		return time.Duration(limit)
	}
	return time.Duration(t.options.SilentAfter)
}
