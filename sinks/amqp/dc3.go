package amqp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

// publishDC3 sends each field of a reading as a point value, and any other record as a report.
func (u *uplink) publishDC3(batch *record.Batch, result *sink.Result) error {
	var (
		o             = u.options
		exchange, key = u.conn.DC3Route(dc3.PointValue, o.Tenant)
		body          bytes.Buffer
		encoder       = json.NewEncoder(&body)
	)
	for i := range batch.Records {
		r := &batch.Records[i]
		if dc3.IsReport(r.Series) {
			if err := u.publishReport(u.conn, u.publisher, batch, i, amqp.Publishing{DeliveryMode: amqp.Persistent}); err != nil {
				return err
			}
			continue
		}
		device, listed := o.DC3.Devices[fleet.DeviceOf(r.Series)]
		if !listed {
			result.Refusals = append(result.Refusals, sink.Refusal{Record: i, Reason: "the record's device is not under dc3.devices"})
			continue
		}
		v := dc3.Value{
			SchemaVersion: 1, DriverNode: o.Gateway, Sequence: int64(r.Number) + 1, FencingToken: cmp.Or(device.FencingToken, 1),
			TenantID: fleet.NumberOf(o.Tenant), DriverID: o.DC3.DriverID, DeviceID: device.ID, CreateTime: dc3.FormatTime(r.Time),
		}
		for j, value := range batch.Values(i) {
			field := r.Shape.Fields[j].Name
			if v.PointID = cmp.Or(device.Points[r.Series.Measurement()+"."+field], device.Points[field]); v.PointID == 0 {
				result.Refusals = append(result.Refusals, sink.Refusal{Record: i, Field: field, Reason: "the field is not among its device's points under dc3.devices", Lasting: true})
				continue
			}
			text, number := spell(batch, value)
			if !utf8.ValidString(text) {
				result.Altered++
			}
			v.MessageID, v.RawValue, v.CalValue, v.NumValue = messageID(u.Gateway(), r, field, text), &text, &text, number
			body.Reset()
			if err := encoder.Encode(&v); err != nil || body.Len() > maxMessage {
				return errTooLarge
			}
			m := amqp.Publishing{ContentType: rabbit.JSONType, DeliveryMode: amqp.Persistent, Body: body.Bytes()}
			if err := u.publisher.Publish(exchange, key, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// publishReport sends record i, which is no reading, with the properties of m.
func (u *uplink) publishReport(conn *rabbit.Conn, publisher *rabbit.Publisher, batch *record.Batch, i int, m amqp.Publishing) error {
	from := dc3.Source{Gateway: u.Gateway(), Driver: u.options.DC3.DriverID, Device: u.options.DC3.Devices[fleet.DeviceOf(batch.Records[i].Series)].ID}
	kind, body := dc3.EncodeReport(from, batch, i)
	switch {
	case body == nil:
		return nil
	case len(body) > maxMessage:
		return errTooLarge
	}
	exchange, key := conn.DC3Route(kind, from.Tenant)
	m.ContentType, m.Body = rabbit.JSONType, body
	return publisher.Publish(exchange, key, m)
}

func spell(batch *record.Batch, v record.Value) (text string, number *float64) {
	switch v.Kind() {
	case record.Float:
		return string(v.AppendFloat(nil)), new(v.Float())
	case record.Int:
		return strconv.FormatInt(v.Int(), 10), new(float64(v.Int()))
	case record.Uint:
		return strconv.FormatUint(v.Uint(), 10), new(float64(v.Uint()))
	case record.Bool:
		if v.Bool() {
			return "true", new(1.0)
		}
		return "false", new(0.0)
	}
	return string(batch.Text(v)), nil
}

// messageID is a UUID of version 8, made only of what the intake has fixed. So every resend has the same,
// also that of a replayed dead letter, and a second value for the same time has another.
func messageID(g fleet.Gateway, r *record.Record, field, value string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d %q %q %s", g.Tenant, g.Name, r.Time, field, value, string(r.Series)))
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
