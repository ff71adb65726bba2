package dc3

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
)

// A Kind is one of DC3's messages from a driver, as its routing key spells it.
type Kind string

// The kinds. All but the first are reports.
const (
	PointValue   Kind = "value.point"
	DriverState  Kind = "state.driver"
	DeviceState  Kind = "state.device"
	DriverAlarm  Kind = "alarm.driver"
	DeviceAlarm  Kind = "alarm.device"
	PointResult  Kind = "point_command_result"
	CustomResult Kind = "command_result"
	Event        Kind = "event"
)

// A report has the keys of all kinds of report.
type report struct {
	TenantID int64 `json:"tenantId"`
	DriverID int64 `json:"driverId,omitempty"`
	DeviceID int64 `json:"deviceId,omitempty"`

	Status           string `json:"status,omitempty"`
	StateDescription string `json:"stateDescription,omitempty"`
	Timeout          int64  `json:"timeout,omitempty"`
	TimeoutUnit      string `json:"timeoutUnit,omitempty"`
	Message          string `json:"message,omitempty"`
	CreateTime       string `json:"createTime,omitempty"`

	CommandID     string            `json:"commandId,omitempty"`
	RecordID      string            `json:"recordId,omitempty"`
	ResponseValue string            `json:"responseValue,omitempty"`
	ResultValues  map[string]string `json:"resultValues,omitempty"`
	ErrorCode     string            `json:"errorCode,omitempty"`
	ErrorMessage  string            `json:"errorMessage,omitempty"`
	FinishedAt    string            `json:"finishedAt,omitempty"`

	EventID     int64             `json:"eventId,omitempty"`
	EventCode   string            `json:"eventCode,omitempty"`
	ParamValues map[string]string `json:"paramValues,omitempty"`
	OccurTime   string            `json:"occurTime,omitempty"`

	SchemaVersion int `json:"schemaVersion,omitempty"`

	// DC3 has no keys for a gateway's name, its backlog or an alarm's rule, and ignores those that it does not know.
	// So a gateway adds its name, and the whole record as a block.
	Gateway string `json:"edgespoolGateway,omitempty"`
	Block   []byte `json:"edgespoolBlock,omitempty"`
}

// A source has the ids of whom a report is from. Device is 0 if it is about no device that has one.
type source struct {
	fleet.Gateway
	Driver, Device int64
}

// encodeReport spells record i. A device without an id has no state in DC3, for which the body is nil.
func encodeReport(from source, batch *record.Batch, i int) (kind Kind, body []byte) {
	var one record.Batch
	one.Copy(batch, i)
	r, fields := &one.Records[0], map[string]any{}
	if from.Device != 0 {
		r.Series = fleet.Rename(r.Series, formatID(from.Device))
	}
	for j, v := range one.Values(0) {
		fields[r.Shape.Fields[j].Name] = one.Any(v)
	}
	text := func(field string) string {
		value, _ := fields[field].(string)
		return value
	}
	m := report{TenantID: ID(from.Tenant), Gateway: from.Name, Block: new(record.Encoder).Append(nil, &one, 0, 1)}
	if r.Series.Measurement() == fleet.CommandResult {
		m.Status, m.ErrorCode, m.ErrorMessage, m.SchemaVersion = text("status"), text("code"), text("message"), 1
		m.FinishedAt = time.Unix(0, r.Time).UTC().Format(time.RFC3339Nano)
		switch kind = PointResult; {
		case text("type") == fleet.Custom:
			kind, m.RecordID, m.ResultValues = CustomResult, text("id"), map[string]string{"response": text("response")}
		case m.Status == fleet.Success:
			m.ResponseValue = cmp.Or(text("value"), text("response"))
			fallthrough
		default:
			m.CommandID = text("id")
		}
		return kind, m.encode()
	}

	m.DriverID, m.DeviceID, m.CreateTime = from.Driver, from.Device, formatTime(r.Time)
	if r.Series.Measurement() == record.AlarmMeasurement {
		a, _ := batch.Alarm(i)
		if kind, m.Message = DriverAlarm, strings.TrimSpace(a.Name+" "+a.State+": "+a.Summary()); from.Device != 0 {
			kind = DeviceAlarm
		}
		return kind, m.encode()
	}
	if m.Status, m.StateDescription = offline, text("reason"); fields["online"] == true {
		m.Status = online
	}
	if r.Series.Measurement() == fleet.GatewayState {
		return DriverState, m.encode()
	}
	if from.Device == 0 {
		return DeviceState, nil
	}
	timeout, _ := fields["timeout_seconds"].(float64)
	m.Timeout, m.TimeoutUnit = cmp.Or(int64(math.Ceil(timeout)), driverTimeout), "SECONDS"
	return DeviceState, m.encode()
}

func (m *report) encode() []byte {
	body, _ := json.Marshal(m) // Numbers and strings always encode.
	return body
}

const (
	online, offline = "online", "offline"
	// driverTimeout is after how many seconds DC3 gives up on a silent driver.
	driverTimeout = 45
)

// timeUnits are Java's, in seconds.
var timeUnits = map[string]float64{"NANOSECONDS": 1e-9, "MICROSECONDS": 1e-6, "MILLISECONDS": 1e-3, "SECONDS": 1, "MINUTES": 60, "HOURS": 3600, "DAYS": 86400}

// decodeReport appends the record of a report, which is the same as if a gateway had sent it in a block.
func decodeReport(kind Kind, body []byte, batch *record.Batch, shapes *record.Shapes) error {
	var m report
	if err := json.Unmarshal(body, &m); err != nil {
		return fmt.Errorf("the message is no DC3 report: %w", err)
	}
	// DC3's reports name no node, and its results and events not even a driver.
	sender := fleet.Gateway{Tenant: formatID(m.TenantID), Name: cmp.Or(m.Gateway, "driver")}
	if m.Gateway == "" && m.DriverID > 0 {
		sender.Name += "-" + formatID(m.DriverID)
	}
	if m.TenantID <= 0 || !fleet.IsName(sender.Name) {
		return errors.New("the report lacks a positive tenantId, or names no valid gateway")
	}
	var err error
	first := batch.Len()
	if m.Block != nil {
		err = new(record.Decoder).AppendForeign(batch, m.Block)
	} else {
		err = m.appendTo(kind, batch, shapes)
	}
	for i := first; i < batch.Len(); i++ {
		batch.Records[i].Series = sender.Mark(batch.Records[i].Series)
	}
	return err
}

// appendTo reads DC3's own keys.
func (m *report) appendTo(kind Kind, batch *record.Batch, shapes *record.Shapes) error {
	if m.DeviceID <= 0 && (kind == DeviceState || kind == DeviceAlarm || kind == Event) || m.DriverID <= 0 && (kind == DriverState || kind == DeviceState) {
		return errors.New("the report lacks a positive deviceId or driverId")
	}
	// DC3 asks for none of the times.
	at := time.Now()
	if given := cmp.Or(m.CreateTime, m.FinishedAt, m.OccurTime); given != "" {
		nanos, err := parseTime("the report's time", given)
		if err != nil {
			return err
		}
		at = time.Unix(0, nanos)
	}
	series := func(measurement string) record.Series {
		if m.DeviceID <= 0 {
			return record.NewSeries(measurement, nil)
		}
		return fleet.DeviceSeries(measurement, formatID(m.DeviceID))
	}
	var fields fleet.Fields
	add := func(name string, value any) { fields = append(fields, fleet.Field{Name: name, Value: value}) }
	switch kind {
	case DriverState, DeviceState:
		measurement, timeout, status := fleet.GatewayState, float64(driverTimeout), strings.ToLower(m.Status)
		if kind == DeviceState {
			// These are DC3's defaults.
			measurement, timeout = fleet.DeviceState, float64(cmp.Or(m.Timeout, 15))*timeUnits[strings.ToUpper(cmp.Or(m.TimeoutUnit, "MINUTES"))]
		}
		if status == "" || timeout <= 0 {
			return errors.New("the state lacks its status, or has no valid timeout and timeoutUnit")
		}
		add("online", status == online)
		add("reason", strings.TrimSuffix(status+": "+m.StateDescription, ": "))
		add("timeout_seconds", timeout)
		fields.AppendTo(batch, shapes, series(measurement), at)
	case DriverAlarm, DeviceAlarm:
		// DC3 never clears an alarm, so it is kept as an event and not among those that are raised.
		add("name", "alarm")
		add("message", m.Message)
		fields.AppendTo(batch, shapes, series(fleet.Event), at)
	case PointResult, CustomResult:
		c := &fleet.Command{ID: cmp.Or(m.CommandID, m.RecordID)}
		if c.ID == "" || m.Status == "" {
			return errors.New("the result lacks its id or status")
		}
		result := fleet.Result{Status: strings.ToUpper(m.Status), Code: m.ErrorCode, Message: m.ErrorMessage, Response: m.ResponseValue}
		if len(m.ResultValues) > 0 {
			values, _ := json.Marshal(m.ResultValues) // Strings always encode.
			result.Response = string(values)
		}
		result.Ran, result.Repeat = result.Status == fleet.Success, result.Status == fleet.Duplicate
		result.Fields(c).AppendTo(batch, shapes, series(fleet.CommandResult), at)
	case Event:
		if m.RecordID == "" || m.EventID <= 0 {
			return errors.New("the event lacks its recordId or eventId")
		}
		add("name", cmp.Or(m.EventCode, formatID(m.EventID)))
		add("id", m.RecordID)
		add("message", m.Message)
		for _, name := range slices.Sorted(maps.Keys(m.ParamValues)) {
			add("param_"+name, m.ParamValues[name])
		}
		fields.AppendTo(batch, shapes, series(fleet.Event), at)
	default:
		return errors.New("the routing key names no DC3 report")
	}
	return nil
}
