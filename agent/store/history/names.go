package history

import (
	"cmp"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
)

// Names select readings by exact names. One that is empty selects all.
type Names struct {
	Tenant  string `json:"tenant,omitempty"`
	Gateway string `json:"gateway,omitempty"`
	// Device is a device's whole name, as in north/rack-7, or only its tag `device`. One without that tag goes by its topic.
	Device      string `json:"device,omitempty"`
	Measurement string `json:"measurement,omitempty"`
	Point       string `json:"point,omitempty"`
}

// Select returns the selection of these names, at all times.
func (n Names) Select() (sel Selection) {
	if n.Point != "" {
		sel.Field = func(name string) bool { return name == n.Point }
	}
	if n != (Names{Point: n.Point}) {
		sel.Series = n.HasSeries
	}
	return sel
}

// HasSeries reports whether a series has all the names but that of the point.
func (n Names) HasSeries(series record.Series) bool {
	tag := func(key string) string {
		value, _ := series.Tag(key)
		return value
	}
	return (n.Measurement == "" || n.Measurement == series.Measurement()) &&
		(n.Device == "" || n.Device == cmp.Or(tag(record.DeviceTag), tag("topic")) || n.Device == fleet.DeviceOf(series)) &&
		(n.Gateway == "" || n.Gateway == tag(fleet.GatewayTag)) &&
		(n.Tenant == "" || n.Tenant == cmp.Or(tag(fleet.TenantTag), fleet.DefaultTenant))
}
