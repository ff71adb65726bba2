// Package fleet is what gateways and the centre agree on: how a record says where it comes from, the records
// of state, commands, and queries. It has no connector, so a slim build has it too.
package fleet

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

// The centre adds these tags to every record from a gateway.
const (
	TenantTag  = "edgespool_tenant"
	GatewayTag = "edgespool_gateway"
)

// DefaultTenant is that of a gateway or a query that names none.
const DefaultTenant = "default"

// The measurements of the records that a gateway makes about itself. The last two have the tag DeviceTag.
const (
	// GatewayState has the fields online, timeout_seconds, backlog, backlog_seconds and version.
	GatewayState = "edgespool_gateway_state"
	// DeviceState has the fields online and reason.
	DeviceState = "edgespool_device_state"
	// CommandResult has the fields of a Result.
	CommandResult = "edgespool_command_result"
)

// DeviceTag names a record's device.
const DeviceTag = "device"

// MaxDevice is the length of the longest name under which a device can be owned and asked for.
const MaxDevice = 512

// NameRule says what IsName accepts.
const NameRule = "has up to 64 ASCII letters, digits, _ and -, and starts with a letter or digit"

var name = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

// IsName reports whether text can name a tenant, a gateway or a command: it is one word of a routing key.
func IsName(text string) bool { return len(text) <= 64 && name.MatchString(text) }

// A Gateway is one agent among those of a tenant.
type Gateway struct{ Tenant, Name string }

// Mark returns the series with the gateway's tags, in place of any that it had.
func (g Gateway) Mark(series record.Series) record.Series {
	tags := make([]record.Tag, 0, 8)
	for key, value := range series.Tags() {
		tags = append(tags, record.Tag{Key: key, Value: value})
	}
	return record.NewSeries(series.Measurement(), append(tags, record.Tag{Key: TenantTag, Value: g.Tenant}, record.Tag{Key: GatewayTag, Value: g.Name}))
}

// DeviceOf names the device of a series as presence does, or is empty if the tags name none.
func DeviceOf(series record.Series) string {
	tag := func(key string) string {
		value, _ := series.Tag(key)
		return value
	}
	var levels []string
	switch {
	case tag("group") != "" && tag("node") != "":
		levels = []string{"group", "node", DeviceTag}
	case tag(DeviceTag) != "":
		levels = []string{"site", "gateway", DeviceTag}
	}
	var parts []string
	for _, key := range levels {
		if value := tag(key); value != "" {
			parts = append(parts, value)
		}
	}
	if device := strings.Join(parts, "/"); len(device) <= MaxDevice {
		return device
	}
	return ""
}

// An Uplink is a sink that leads to the centre.
type Uplink interface {
	Gateway() Gateway
	// ReportEvery is how often the centre expects to hear of this gateway.
	ReportEvery() time.Duration
	// Attend keeps a connection of its own until ctx ends, beside the one that carries the spool.
	Attend(ctx context.Context, a Attendant)
}

// An Attendant is the gateway's side of Uplink.Attend.
type Attendant struct {
	// State returns the gateway's present state, which goes past the spool. It is called once more after the
	// context has ended, and may then return nil.
	State func() *record.Batch
	// Command, unless nil, takes each command in the order of arrival, and must not wait for a device.
	// It calls settle once, from any goroutine.
	Command func(body []byte, settle func(Fate))
}

// A Fate is what a gateway tells the broker of a command.
type Fate uint8

const (
	// Again asks for the command to be delivered once more.
	Again Fate = iota
	// Taken says that a result is sure to follow.
	Taken
	// Unreadable is for a message that is no command.
	Unreadable
)

// Fields are the values of one record that is made now and then, as bool, int64, float64 or string.
type Fields []Field

// A Field is one of Fields.
type Field struct {
	Name  string
	Value any
}

// AppendTo adds the record to a batch.
func (fields Fields) AppendTo(batch *record.Batch, shapes *record.Shapes, series record.Series, at time.Time) {
	names, values := make([]record.Field, len(fields)), make([]record.Value, len(fields))
	for i, field := range fields {
		switch v := field.Value.(type) {
		case bool:
			values[i] = record.BoolValue(v)
		case int64:
			values[i] = record.IntValue(v)
		case float64:
			values[i] = record.FloatValue(v)
		default:
			values[i] = batch.StringValue([]byte(v.(string)))
		}
		names[i] = record.Field{Name: field.Name, Kind: values[i].Kind()}
	}
	copy(batch.Append(record.Record{Series: series, Shape: shapes.Intern(names), Time: at.UnixNano()}), values)
}
