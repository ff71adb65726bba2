package dc3

import (
	"errors"
	"maps"
	"slices"

	"github.com/edgespool/edgespool/agent/config/option"
)

// Options map a gateway's names to DC3's ids.
type Options struct {
	DriverID int64             `yaml:"driver_id" help:"Id of the driver."`
	Devices  map[string]Device `yaml:"devices" help:"The ids of each device, by its name."`
}

// A Device is one entry of Options.Devices.
type Device struct {
	ID           int64            `yaml:"id" required:"true" help:"Id of the device."`
	FencingToken int64            `yaml:"fencing_token" help:"DC3's number for this gateway's ownership of the device; by default 1."`
	Points       map[string]int64 `yaml:"points" required:"true" help:"Id of each point, by FIELD or MEASUREMENT.FIELD."`
}

// Check reports what is wrong with a sink's ids. inUse says whether the sink's encoding is DC3's.
func (o *Options) Check(inUse bool, tenant string) error {
	var faults option.Faults
	if !inUse {
		faults.Refuse(o.DriverID != 0 || len(o.Devices) > 0, "dc3", "has no effect without encoding: dc3")
		return errors.Join(faults...)
	}
	const positive = "must be a positive number"
	faults.Refuse(ID(tenant) == 0, "tenant", "the encoding dc3 needs the tenant's id, a positive number")
	faults.Refuse(o.DriverID <= 0, "dc3.driver_id", positive)
	faults.Refuse(len(o.Devices) == 0, "dc3.devices", "list the devices with their ids")
	for _, name := range slices.Sorted(maps.Keys(o.Devices)) {
		device, key := o.Devices[name], "dc3.devices."+name
		faults.Refuse(device.ID <= 0, key+".id", positive)
		faults.Refuse(device.FencingToken < 0, key+".fencing_token", positive)
		for _, point := range slices.Sorted(maps.Keys(device.Points)) {
			faults.Refuse(device.Points[point] <= 0, key+".points."+point, positive)
		}
	}
	return errors.Join(faults...)
}
