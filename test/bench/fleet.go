//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	amqpsink "github.com/edgespool/edgespool/sinks/amqp"
	"github.com/edgespool/edgespool/sinks/postgres"
	"github.com/edgespool/edgespool/test/servers"
)

// The fleet: each device reports its fields every ten seconds.
const (
	fleetGateways, fleetDevices, fleetFields = 20, 20, 12
	fleetPoints                              = fleetGateways * fleetDevices * fleetFields
	idleCount                                = 300
	// copyConnections is as many as the sink uses, and copyRows as many as its batch has.
	copyConnections, copyRows = 2, 100_000
)

// A traffic says how gateways pack their readings.
type traffic struct {
	name string
	// perMessage counts the records of a message, and readings those of each device.
	perMessage, readings int
}

// fleetCosts lets one central agent store what waits in RabbitMQ, and then a bare COPY store as much in the same tables.
// The agent's time runs from the start of its process.
func fleetCosts(b *bench) {
	rates := newTable("One central agent and a bare COPY, in values a second", "Traffic", "Agent", "COPY", "Agent / COPY, %")
	costs := newTable("What a value costs the centre", "Traffic", "Agent, µs", "RabbitMQ, µs", "PostgreSQL, µs", "PostgreSQL for COPY, µs", "Bytes on the wire", "Bytes in PostgreSQL", "Agent's peak, MiB")
	idle := newTable("What a gateway costs RabbitMQ", "Gateways", "KiB for each")
	b.within("fleet", func(s *scope) {
		broker, db := servers.StartRabbitMQ(s), servers.StartPostgres(s)
		s.try("fleet: idle gateways", func(s *scope) { idle.add(idleCount, s.idleGateways(broker)) })
		for i, t := range []traffic{{"backlog, 1,000 records a message", 1000, 1000}, {"live, 20 records a message", 20, 600}, {"live, 1 record a message", 1, 40}} {
			var agent, bare, share samples
			var last centreCost
			for round := range b.rounds {
				s.try("fleet: "+t.name, func(s *scope) {
					last = s.centre(broker, db, fmt.Sprintf("bench%d_%d", i, round), t)
					agent, bare, share = append(agent, last.rate), append(bare, last.bareRate), append(share, 100*last.rate/last.bareRate)
				})
			}
			if len(share) == 0 {
				continue
			}
			rates.add(t.name, agent, bare, share)
			costs.add(t.name, last.agent, last.broker, last.db, last.bareDB, last.wire, last.stored, last.peak)
			if t.perMessage > 1 {
				b.atLeast("central agent, % of a bare COPY: "+t.name, share.median(), 70)
			}
		}
	})
	rates.print()
	costs.print()
	idle.print()
}

// A centreCost is by value. Processor times are in microseconds.
type centreCost struct{ rate, bareRate, agent, broker, db, bareDB, wire, stored, peak float64 }

func (s *scope) centre(broker *servers.RabbitMQ, db *servers.Postgres, name string, t traffic) (c centreCost) {
	keys := rabbit.Options{URL: option.Secret(broker.URL), Prefix: name}
	conn, err := keys.Dial(s.ctx, new(net.Dialer).DialContext, "bench")
	s.must(err)
	s.must(conn.DeclareCentre())
	conn.Close()
	tables := postgres.NewOptions().(*postgres.Options)
	tables.URL, tables.Schema = option.Secret(db.URL), name
	s.connectSink(tables, drain.NewLink(drain.Options{}))
	sql := s.connectSQL(db, name)
	number := func(query string) (n int64) {
		s.must(sql.QueryRow(s.ctx, query).Scan(&n))
		return n
	}
	run := func(statements string) {
		_, err := sql.Exec(s.ctx, statements)
		s.must(err)
	}
	dir := s.tempDir()
	config := filepath.Join(dir, "config")
	s.must(os.WriteFile(config, fmt.Appendf(nil, "admin: {listen: \"off\"}\ninputs: {fleet: {type: amqp, url: %q, prefix: %s}}\nsinks: {db: {type: postgres, url: %q, schema: %[2]s}}",
		broker.URL, name, db.URL), 0o600))

	// The first reading of each device registers its points, which is not measured.
	start, readings := time.Now().UTC().Truncate(24*time.Hour), s.scaled(t.readings)
	values := int64(readings * fleetPoints)
	stored := func() int64 { return number("SELECT count(*) FROM history") }
	s.publish(keys, start, traffic{perMessage: fleetDevices, readings: 1})
	p := s.spawn(s.agent, "run", "-c", config)
	p.await("the points were known", 100*time.Millisecond, fleetPoints, stored)
	p.end(os.Interrupt)
	start = start.Add(10 * time.Second)

	brokerCPU := treeCPU(broker.PID())
	t.readings = readings
	c.wire = float64(s.publish(keys, start, t)) / float64(values)
	run("CHECKPOINT")
	dbCPU, began := treeCPU(db.PID()), time.Now()
	p = s.spawn(s.agent, "run", "-c", config)
	// Counting history would take the processor from the agent, so that waits until latest is complete.
	end := start.Add(time.Duration(readings-1) * 10 * time.Second).Format(time.RFC3339)
	p.await("latest was complete", 100*time.Millisecond, fleetPoints, func() int64 { return number("SELECT count(*) FROM latest WHERE time = '" + end + "'") })
	var took, dbTook time.Duration
	p.await("all was stored", 50*time.Millisecond, values+fleetPoints, func() int64 {
		took, dbTook = time.Since(began), treeCPU(db.PID())-dbCPU
		return stored()
	})
	each := func(d time.Duration) float64 { return float64(d.Microseconds()) / float64(values) }
	c.rate, c.agent, c.broker, c.db, c.peak = float64(values)/took.Seconds(), each(p.cpu()), each(treeCPU(broker.PID())-brokerCPU), each(dbTook), p.peak()
	p.end(os.Interrupt)
	c.stored = float64(number("SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_partition_tree('history')")) / float64(values+fleetPoints)

	run("TRUNCATE history")
	chunks, conns := copyChunks(start, readings), [copyConnections]*pgx.Conn{}
	for i := range conns {
		conns[i] = s.connectSQL(db, name)
	}
	run("CHECKPOINT")
	var (
		copying sync.WaitGroup
		faults  [copyConnections]error
	)
	dbCPU, began = treeCPU(db.PID()), time.Now()
	for i, conn := range conns {
		copying.Go(func() {
			for j := i; j < len(chunks) && faults[i] == nil; j += len(conns) {
				_, faults[i] = conn.PgConn().CopyFrom(s.ctx, bytes.NewReader(chunks[j]), "COPY history (point_id, time, token, number, nanos, kind) FROM STDIN (FORMAT binary)")
			}
		})
	}
	copying.Wait()
	c.bareRate, c.bareDB = float64(values)/time.Since(began).Seconds(), each(treeCPU(db.PID())-dbCPU)
	if s.must(errors.Join(faults[:]...)); stored() != values {
		s.Fatalf("COPY stored %d of %d values", stored(), values)
	}
	run("DROP SCHEMA " + name + " CASCADE")
	return c
}

func (s *scope) connectSQL(db *servers.Postgres, schema string) *pgx.Conn {
	conn, err := pgx.Connect(s.ctx, db.URL+"&search_path="+schema)
	s.must(err)
	s.Cleanup(func() { _ = conn.Close(s.ctx) })
	return conn
}

func (s *scope) connectSink(options sink.Options, link *drain.Link) sink.Sink {
	to, err := options.Open(sink.Env{Log: slog.New(slog.DiscardHandler), Dial: link.Dial})
	s.must(err)
	s.Cleanup(func() { _ = to.Close() })
	s.must(to.Connect(s.ctx))
	return to
}

func uplinkOptions(keys rabbit.Options, gateway int) sink.Options {
	options := amqpsink.NewOptions().(*amqpsink.Options)
	options.Broker, options.Gateway = keys, fmt.Sprint("gateway", gateway)
	return options
}

// publish sends the fleet's readings through the gateways' sinks, and returns their bytes on the wire.
func (s *scope) publish(keys rabbit.Options, start time.Time, t traffic) uint64 {
	var (
		link    = drain.NewLink(drain.Options{})
		sending sync.WaitGroup
		faults  [fleetGateways]error
		fields  []record.Field
	)
	for i := range fleetFields {
		fields = append(fields, record.Field{Name: fmt.Sprint("sensor_", i)})
	}
	shape := new(record.Shapes).Intern(fields)
	for g := range fleetGateways {
		to, random := s.connectSink(uplinkOptions(keys, g), link), rand.New(rand.NewPCG(s.seed, uint64(g)))
		sending.Go(func() {
			var batch record.Batch
			for i, count := 0, t.readings*fleetDevices; i < count && faults[g] == nil; i++ {
				series := record.NewSeries("meter", []record.Tag{{Key: "device", Value: fmt.Sprintf("meter-%d-%d", g, i%fleetDevices)}})
				values := batch.Append(record.Record{Series: series, Shape: shape, Time: start.Add(time.Duration(i/fleetDevices) * 10 * time.Second).UnixNano()})
				for j := range values {
					values[j], _ = record.DecimalValue(int64(200*j+random.IntN(100)), 1)
				}
				if batch.Len() == t.perMessage || i == count-1 {
					faults[g] = to.Write(s.ctx, &batch).Err
					batch.Reset()
				}
			}
		})
	}
	sending.Wait()
	s.must(errors.Join(faults[:]...))
	return link.Bytes()
}

// copyChunks spells as many values in COPY's binary format, in the order of their times.
func copyChunks(start time.Time, readings int) (chunks [][]byte) {
	const header, postgresEpoch = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00", 946684800e6
	be := binary.BigEndian
	for first, count := 0, readings*fleetPoints; first < count; first += copyRows {
		chunk := []byte(header)
		for i := first; i < min(first+copyRows, count); i++ {
			chunk = be.AppendUint16(chunk, 6)
			for _, bits := range []uint64{uint64(i%fleetPoints + 1), uint64(start.UnixMicro() - postgresEpoch + int64(i/fleetPoints)*10e6), 0, math.Float64bits(float64(i%1000) / 10)} {
				chunk = be.AppendUint64(be.AppendUint32(chunk, 8), bits)
			}
			for range 2 {
				chunk = be.AppendUint16(be.AppendUint32(chunk, 2), 0)
			}
		}
		chunks = append(chunks, be.AppendUint16(chunk, math.MaxUint16))
	}
	return chunks
}

// idleGateways returns by how many KiB the broker grows for each gateway's two connections and its queue of commands.
func (s *scope) idleGateways(broker *servers.RabbitMQ) float64 {
	keys, before := rabbit.Options{URL: option.Secret(broker.URL)}, residentKiB(broker.PID())
	for g := range idleCount {
		to := s.connectSink(uplinkOptions(keys, g), drain.NewLink(drain.Options{}))
		conn, err := keys.Dial(s.ctx, new(net.Dialer).DialContext, "bench")
		s.must(err)
		s.Cleanup(conn.Close)
		queue, err := conn.DeclareCommands(to.(fleet.Uplink).Gateway())
		s.must(err)
		_, err = conn.NewPublisher(1)
		s.must(err)
		ch, err := conn.Channel()
		s.must(err)
		_, err = ch.Consume(queue, "", false, true, false, false, nil)
		s.must(err)
	}
	return (residentKiB(broker.PID()) - before) / idleCount
}

func residentKiB(pid int) (kib float64) {
	_, _ = fmt.Sscan(procValue(fmt.Sprintf("/proc/%d/status", pid), "VmRSS"), &kib) // Or else the process has ended.
	return kib
}

// treeCPU is the processor time of a server with its children, those that have ended included.
func treeCPU(pid int) (total time.Duration) {
	const tick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 14 {
		for _, field := range fields[11:15] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * tick
		}
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for field := range strings.FieldsSeq(string(children)) {
		child, _ := strconv.Atoi(field)
		total += treeCPU(child)
	}
	return total
}
