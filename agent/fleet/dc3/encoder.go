package dc3

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

// An Encoder publishes a gateway's records as the messages of a DC3 driver.
type Encoder struct {
	Dialect Dialect
	Gateway fleet.Gateway
	IDs     Options
}

// Exchange is the one that takes the readings.
func (*Encoder) Exchange() string { return ValueExchange }

// RepeatsDevices is true, because DC3 lets a device's state time out.
func (*Encoder) RepeatsDevices() bool { return true }

// PublishState sends each record of a state as a report, with the properties of m.
func (e *Encoder) PublishState(publisher *rabbit.Publisher, state *record.Batch, m amqp.Publishing) (err error) {
	for i := 0; i < state.Len() && err == nil; i++ {
		err = e.publishReport(publisher, state, i, m)
	}
	return err
}

// PublishRecords sends each field of a reading as a point value, and any other record as a report.
func (e *Encoder) PublishRecords(publisher *rabbit.Publisher, batch *record.Batch, result *sink.Result) error {
	var (
		route   = e.Dialect.route(PointValue, e.Gateway.Tenant+application)
		body    bytes.Buffer
		encoder = json.NewEncoder(&body)
	)
	for i := range batch.Records {
		r := &batch.Records[i]
		// A driver's event that has come through this agent has no report of ours.
		if m := r.Series.Measurement(); fleet.IsEvent(m) && m != fleet.Event {
			if err := e.publishReport(publisher, batch, i, amqp.Publishing{DeliveryMode: amqp.Persistent}); err != nil {
				return err
			}
			continue
		}
		device, listed := e.IDs.Devices[fleet.DeviceOf(r.Series)]
		if !listed {
			result.Refusals = append(result.Refusals, sink.Refusal{Record: i, Reason: "the record's device is not under dc3.devices"})
			continue
		}
		v := Value{
			SchemaVersion: 1, DriverNode: e.Gateway.Name, Sequence: int64(r.Number) + 1, FencingToken: cmp.Or(device.FencingToken, 1),
			TenantID: ID(e.Gateway.Tenant), DriverID: e.IDs.DriverID, DeviceID: device.ID, CreateTime: formatTime(r.Time),
		}
		for j, value := range batch.Values(i) {
			field := r.Shape.Fields[j].Name
			if v.PointID = cmp.Or(device.Points[r.Series.Measurement()+"."+field], device.Points[field]); v.PointID == 0 {
				result.Refusals = append(result.Refusals, sink.Refusal{Record: i, Field: field, Reason: "the field is not among its device's points under dc3.devices"})
				continue
			}
			text, asNumber := formatValue(batch, value)
			if !utf8.ValidString(text) {
				result.Altered++
			}
			v.MessageID, v.RawValue, v.CalValue, v.NumValue = newMessageID(e.Gateway, r, field, text), &text, &text, asNumber
			body.Reset()
			if err := encoder.Encode(&v); err != nil {
				return rabbit.ErrTooLarge
			}
			m := amqp.Publishing{ContentType: rabbit.JSONType, DeliveryMode: amqp.Persistent, Body: body.Bytes()}
			if err := publisher.Publish(route, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// publishReport sends record i, which is no reading, with the properties of m.
func (e *Encoder) publishReport(publisher *rabbit.Publisher, batch *record.Batch, i int, m amqp.Publishing) error {
	from := source{Gateway: e.Gateway, Driver: e.IDs.DriverID, Device: e.IDs.Devices[fleet.DeviceOf(batch.Records[i].Series)].ID}
	kind, body := encodeReport(from, batch, i)
	if body == nil {
		return nil
	}
	m.ContentType, m.Body = rabbit.JSONType, body
	return publisher.Publish(e.Dialect.route(kind, from.Tenant+application), m)
}

func formatValue(batch *record.Batch, v record.Value) (text string, asNumber *float64) {
	switch v.Kind() {
	case record.String:
		return string(batch.Text(v)), nil
	case record.Float:
		return string(v.AppendFloat(nil)), new(v.Float())
	}
	return fmt.Sprint(batch.Any(v)), new(number.AsFloat(v))
}

// newMessageID is a UUID of version 8, made only of what the intake has fixed. So every resend has the same,
// also that of a replayed dead letter, and a second value for the same time has another.
func newMessageID(g fleet.Gateway, r *record.Record, field, value string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d %q %q %s", g.Tenant, g.Name, r.Time, field, value, string(r.Series)))
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
