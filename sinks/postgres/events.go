package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
)

// The kinds of event. A gateway's report is only a state, and the last two are only events.
const (
	gatewayEvent = "gateway"
	deviceEvent  = "device"
	alarmEvent   = "alarm"
	commandEvent = "command"
	driverEvent  = "event"
)

// eventKinds has the measurements whose records are no readings.
var eventKinds = map[string]string{
	fleet.GatewayState: gatewayEvent, fleet.DeviceState: deviceEvent, record.AlarmMeasurement: alarmEvent, fleet.CommandResult: commandEvent,
	fleet.Event: driverEvent,
}

// An event is a row of the tables events and states.
type event struct {
	// Key identifies it in events, and Subject in states. Either is empty where it does not belong.
	Key     string         `json:"key,omitempty"`
	Subject string         `json:"subject,omitempty"`
	Tenant  string         `json:"tenant"`
	Gateway string         `json:"gateway"`
	Kind    string         `json:"kind"`
	Device  string         `json:"device"`
	Name    string         `json:"name"`
	State   string         `json:"state"`
	Time    time.Time      `json:"time"`
	Nanos   int64          `json:"nanos"`
	Detail  map[string]any `json:"detail"`
}

func newEvent(s *source, batch *record.Batch, i int, altered *int) event {
	r := &batch.Records[i]
	e := event{Tenant: s.tenant, Gateway: s.gateway, Kind: s.event, Device: s.device, Time: time.Unix(0, r.Time).UTC(), Nanos: r.Time, Detail: map[string]any{}}
	for j, v := range batch.Values(i) {
		value := batch.Any(v)
		if v.Kind() == record.String {
			value = string(spellText(batch.Text(v), altered))
		}
		e.Detail[spell(r.Shape.Fields[j].Name)] = value
	}
	take := func(field string) string {
		text, _ := e.Detail[field].(string)
		delete(e.Detail, field)
		return text
	}
	switch e.Kind {
	case gatewayEvent, deviceEvent:
		if e.State = "offline"; e.Detail["online"] == true {
			e.State = "online"
		}
		delete(e.Detail, "online")
		e.Subject = textDigest(e.Gateway, e.Device)
		// Anything but a number would break the lists.
		if _, number := e.Detail["timeout_seconds"].(float64); !number && (e.Kind == gatewayEvent || e.Detail["timeout_seconds"] != nil) {
			e.Detail["timeout_seconds"] = 0
		}
	case commandEvent:
		e.Name, e.State = take("id"), take("status")
	case driverEvent:
		e.Name = take("name")
	case alarmEvent:
		a, _ := batch.Alarm(i)
		a.Subject = fleet.Unmark(a.Subject)
		e.Name, e.State = spell(a.Name), spell(a.State)
		e.Detail["severity"], e.Detail["origin"], e.Detail["summary"] = spell(a.Severity), spell(a.Origin), string(spellText([]byte(a.Summary()), altered))
		if a.State == record.Raised || a.State == record.Cleared {
			e.Subject = textDigest(e.Gateway, a.Origin, a.Name, a.Host, string(a.Subject), a.Field)
		}
	}
	if e.Kind != gatewayEvent {
		e.Key = textDigest(string(s.series), e.Name, e.State, strconv.FormatInt(r.Time, 10), fmt.Sprint(e.Detail))
	}
	return e
}

func (s *schema) storeEvents(ctx context.Context, tx pgx.Tx, events []event) error {
	if len(events) == 0 {
		return nil
	}
	// A device's state that has a time-out comes again and again, and is an event only if it differs from the one before.
	const columns = "tenant, time, key, gateway, kind, device, name, state, detail"
	if _, err := tx.Exec(ctx, s.sql(`INSERT INTO {s}.events (`+columns+`) SELECT `+columns+` FROM (
			SELECT *, lag(state) OVER (PARTITION BY kind, tenant, subject ORDER BY nanos) AS before FROM json_to_recordset($1) AS (tenant text, time timestamptz,
				key uuid, gateway text, kind text, device text, name text, state text, detail jsonb, subject uuid, nanos bigint) WHERE key IS NOT NULL) given
		WHERE kind <> 'device' OR detail -> 'timeout_seconds' IS NULL OR state IS DISTINCT FROM
			coalesce(before, (SELECT state FROM {s}.states s WHERE (s.kind, s.tenant, s.subject) = (given.kind, given.tenant, given.subject)))
		ORDER BY tenant, time, key ON CONFLICT DO NOTHING`), events); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, s.sql(`INSERT INTO {s}.states AS stored SELECT DISTINCT ON (kind, tenant, subject) * FROM json_populate_recordset(NULL::{s}.states, $1)
		WHERE subject IS NOT NULL ORDER BY kind, tenant, subject, nanos DESC
		ON CONFLICT (kind, tenant, subject) DO UPDATE SET time = excluded.time, nanos = excluded.nanos, state = excluded.state, detail = excluded.detail
		WHERE excluded.nanos > stored.nanos`), events)
	return err
}
