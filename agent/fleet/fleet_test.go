package fleet

import (
	"testing"

	"github.com/edgespool/edgespool/agent/record"
)

func TestGatewaysStayApartThroughSeveralCentres(t *testing.T) {
	meter := record.NewSeries("power", []record.Tag{{Key: record.DeviceTag, Value: "meter"}})
	north, region, country := Gateway{DefaultTenant, "north"}, Gateway{DefaultTenant, "region"}, Gateway{DefaultTenant, "country"}
	for want, hops := range map[string][]Gateway{
		"":             {north, north},
		"north":        {north, region},
		"acme.north":   {{"acme", "north"}, north},
		"region/north": {north, region, country},
	} {
		series := meter
		for _, hop := range hops {
			series = hop.Mark(series)
		}
		origin, _ := series.Tag(originTag)
		if gateway, _ := series.Tag(GatewayTag); origin != want || gateway != hops[len(hops)-1].Name {
			t.Errorf("%v gives %s, want the origin %q", hops, series.String(), want)
		}
	}
}

func TestAZigbeeSensorIsNamedWithItsBridge(t *testing.T) {
	tags := []record.Tag{{Key: "bridge", Value: "hall"}, {Key: record.DeviceTag, Value: "0x2916"}}
	for measurement, want := range map[string]string{"tasmota_zigbee": "hall/0x2916", "strain": "0x2916"} {
		if got := DeviceOf(record.NewSeries(measurement, tags)); got != want {
			t.Errorf("the device of %s is %q, want %q", measurement, got, want)
		}
	}
}
