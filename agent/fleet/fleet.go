// Package fleet is what gateways and the centre say to each other, whatever carries it: where a record comes from,
// reports of state, commands and queries.
//
// A carrier only moves messages. At a gateway it implements Uplink, which Serve drives. At the centre it hands
// blocks to a Receiver, and implements Dispatcher.
package fleet

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/edgespool/edgespool/agent/record"
)

// The centre adds these tags to every record from a gateway.
const (
	TenantTag  = "edgespool_tenant"
	GatewayTag = "edgespool_gateway"
)

// originTag keeps the gateways apart whose records one centre forwards to another.
const originTag = "edgespool_origin"

// DefaultTenant is that of a gateway or a query that names none.
const DefaultTenant = "default"

// MaxDevice is the length of the longest name under which a device can be owned and asked for.
const MaxDevice = 512

// NameRule says what IsName accepts.
const NameRule = "has up to 64 ASCII letters, digits, _ and -, and starts with a letter or digit"

var name = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

// IsName reports whether text can name a tenant, a gateway or a command: it is one word of a routing key.
func IsName(text string) bool { return len(text) <= 64 && name.MatchString(text) }

// A Gateway is one agent among those of a tenant.
type Gateway struct{ Tenant, Name string }

// Mark returns the series with the gateway's tags. Another gateway that the series names becomes its origin.
func (g Gateway) Mark(series record.Series) record.Series {
	tags := []record.Tag{{Key: TenantTag, Value: g.Tenant}, {Key: GatewayTag, Value: g.Name}}
	tenant, _ := series.Tag(TenantTag)
	if name, has := series.Tag(GatewayTag); has && (Gateway{cmp.Or(tenant, g.Tenant), name}) != g {
		if tenant != "" && tenant != DefaultTenant {
			name = tenant + "." + name
		}
		if earlier, has := series.Tag(originTag); has {
			name += "/" + earlier
		}
		tags = append(tags, record.Tag{Key: originTag, Value: name})
	}
	return series.Retag(nil, tags...)
}

// Unmark takes the tags of the gateway off again.
func Unmark(series record.Series) record.Series {
	return series.Retag([]string{TenantTag, GatewayTag})
}

// Rename returns the series with this device in place of its own.
func Rename(series record.Series, device string) record.Series {
	return series.Retag(deviceLevels(series), record.Tag{Key: record.DeviceTag, Value: device})
}

// deviceLevels returns the tags whose values name the series' device.
func deviceLevels(series record.Series) []string {
	has := func(key string) bool {
		value, _ := series.Tag(key)
		return value != ""
	}
	switch {
	case has("group") && has("node"):
		return []string{"group", "node", record.DeviceTag}
	case has("bridge") && series.Measurement() == "tasmota_zigbee":
		return []string{"bridge", record.DeviceTag}
	case has(record.DeviceTag):
		return []string{"site", "gateway", record.DeviceTag}
	}
	return nil
}

// DeviceOf names the device of a series as presence does, or is empty if the tags name none.
func DeviceOf(series record.Series) string {
	var parts []string
	for _, key := range deviceLevels(series) {
		if value, _ := series.Tag(key); value != "" {
			parts = append(parts, value)
		}
	}
	if device := strings.Join(parts, "/"); len(device) <= MaxDevice {
		return device
	}
	return ""
}
