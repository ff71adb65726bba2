//go:build linux

package torture

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// centreQueue stands where a central agent's queue would.
func centreQueue(broker *servers.RabbitMQ) func(*testing.T) *store {
	const queue, prefix = "audit", "up."
	return func(t *testing.T) *store {
		onChannel := func(use func(*amqp.Channel)) {
			conn, err := amqp.Dial(broker.URL)
			must(t, err)
			defer conn.Close()
			channel, err := conn.Channel()
			must(t, err)
			use(channel)
		}
		onChannel(func(ch *amqp.Channel) {
			must(t, ch.ExchangeDeclare(prefix+rabbit.BlockExchange, amqp.ExchangeTopic, true, false, false, false, nil))
			_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
			must(t, err)
			must(t, ch.QueueBind(queue, "#", prefix+rabbit.BlockExchange, false, nil))
		})
		var got collection
		empty := func(ch *amqp.Channel) {
			for {
				delivery, ok, err := ch.Get(queue, true)
				if must(t, err); !ok {
					return
				}
				var batch record.Batch
				must(t, new(record.Decoder).AppendForeign(&batch, delivery.Body))
				for _, row := range recordtest.Rows(&batch) {
					got.add(row)
				}
			}
		}
		way, restart := link.New(t, broker.Addr), stops("RabbitMQ stops", broker)
		restart.most = 2
		config := fmt.Sprintf(`{type: amqp, url: "amqp://%s", prefix: %s, gateway: soak, report_every: 5s}`, way.Addr, prefix)
		return &store{
			name: "rabbitmq", log: broker.Log, link: way, troubles: []trouble{restart},
			sinks: map[string]storeSink{"amqp": got.sink(config, func() { onChannel(empty) })},
		}
	}
}

func postgres(t *testing.T) *store {
	db := servers.StartPostgres(t)
	query := func(sql string, into []any, each func()) {
		conn, err := pgx.Connect(t.Context(), db.URL+"&search_path=edgespool")
		must(t, err)
		defer conn.Close(t.Context())
		rows, _ := conn.Query(t.Context(), sql) // The rows carry the error.
		_, err = pgx.ForEachRow(rows, into, func() error { each(); return nil })
		must(t, err)
	}
	count := func(from string) (n int) {
		query("SELECT count(*) FROM "+from, []any{&n}, func() {})
		return n
	}
	const values = "history JOIN points ON id = point_id WHERE measurement "
	way := link.New(t, db.Addr)
	return &store{
		name: "postgres", log: db.Log, link: way,
		sinks: map[string]storeSink{"postgres": {
			config:  fmt.Sprintf(`{type: postgres, url: %q}`, strings.Replace(db.URL, db.Addr, way.Addr, 1)),
			untyped: true,
			rows: func() (rows []servers.Row) {
				var row map[string]any
				query(`SELECT jsonb_object_agg(point, coalesce(to_jsonb(text), to_jsonb(number))) || jsonb_build_object('device', device)
					FROM `+values+`= '`+measurement+`' GROUP BY device, time, nanos`,
					[]any{&row}, func() { rows, row = append(rows, servers.Row{Values: row}), nil })
				return rows
			},
			simulated: func() int { return count(values + "IN ('" + strings.Join(simulatedMeasurements, "', '") + "')") },
			alarms:    func() int { return count("events WHERE kind = 'alarm'") },
		}},
		troubles: []trouble{
			stops("PostgreSQL stops", db),
			{name: "PostgreSQL kills", begin: func(*run) func() { db.Kill(); return func() { db.Start(t) } }},
		},
	}
}
