package jobs

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// A battery reports through an EdgeBox once a second, and remembers what the database should show.
type battery struct {
	edgeBox  *devices.Client
	random   *rand.Rand
	tenths   int
	readings []batteryReading
}

type batteryReading struct {
	at      time.Time
	voltage float64
	fault   bool
}

// report ends with a jump that passes any deadband, so that a test can tell when all has arrived.
func (b *battery) report(seconds int) {
	for left := seconds; left > 0; left-- {
		if b.tenths += b.random.IntN(5) - 2; left == 1 {
			b.tenths += 100
		}
		n := len(b.readings)
		r := batteryReading{time.Unix(1718000000+int64(n), 0), float64(b.tenths) / 10, n/25%2 == 1}
		b.readings = append(b.readings, r)
		b.edgeBox.Publish("edgeData/Store.EB1", devices.EdgeBoxPayload(fmt.Sprintf(
			`[{"object":"BMS01","timestamp":%d,"metrics":{"YC_001":"%d","YX_001":"%d"}}]`, r.at.UnixMilli(), b.tenths, n/25%2)))
	}
}

// follows checks that the rows are true readings, and that drawn as steps they stay within the deadband of all others.
func (b *battery) follows(rows []servers.Row, deadband float64) error {
	voltage, fault := math.Inf(1), any(nil)
	for _, r := range b.readings {
		if len(rows) > 0 && rows[0].Time == r.at.UnixNano() {
			if stored, has := rows[0].Values["voltage"]; has && stored != r.voltage {
				return fmt.Errorf("the database has %v for %+v", stored, r)
			} else if has {
				voltage = r.voltage
			}
			if stored, has := rows[0].Values["fault"]; has {
				fault = stored
			}
			rows = rows[1:]
		}
		if math.Abs(voltage-r.voltage) > deadband+1e-9 || fault != r.fault {
			return fmt.Errorf("the steps are at %v and %v for %+v", voltage, fault, r)
		}
	}
	if len(rows) > 0 {
		return fmt.Errorf("nobody has sent %v", rows[0])
	}
	return nil
}

// countsOn checks that the PLC's counter has no step wider than its deadband allows, and has gone on beyond a time.
func countsOn(rows []servers.Row, deadband int64, beyond time.Time) error {
	var last, lastTime int64
	for _, row := range rows {
		count, has := row.Values["cycles"].(int64)
		if !has {
			continue
		}
		if last > 0 && (count <= last || count > last+deadband+1) {
			return fmt.Errorf("the counter goes from %d to %d", last, count)
		}
		last, lastTime = count, row.Time
	}
	if lastTime <= beyond.UnixNano() {
		return fmt.Errorf("the counter ends with %d, before %v", last, beyond)
	}
	return nil
}

func TestAStorageSiteWithOnePointList(t *testing.T) {
	t.Parallel()
	db, certs, centreAddr := borrowIoTDB(t, "root.Store", "root.edgespool"), servers.NewCerts(t), servers.FreeAddr(t)
	broker, plc := servers.StartMosquitto(t, servers.MosquittoOptions{}), servers.StartAsyncua(t)
	meter := servers.StartPymodbus(t, "tcp", map[int]servers.ModbusUnit{1: {Input: map[int][]uint16{10: {0xe240, 1}}}})
	uplink, toDB := link.New(t, centreAddr), link.New(t, db.Addr)
	// A busy machine may keep the meter and the PLC from answering within the usual time.
	p := readPage(t, "jobs/site.md", "127.0.0.1:1883", broker.Addr, `"tcp://meter.example:502"`, `"`+meter.URL+`", timeout: 1m`,
		"url: opc.tcp://plc.example:4840", "timeout: 1m\n    url: "+plc.URL, "sha256:3f8a1c5e9b7d2046e1a3c5f7092b4d6e8fa0c2e4617395b7d9f1032547698bad", plc.Fingerprint,
		"centre.example:8443", uplink.Addr, `":8443"`, `"`+centreAddr+`"`, "iotdb.example:6667", toDB.Addr, "iotdb-password", db.Password)
	gateway, centre := p.newFolder("The gateway"), p.newFolder("The centre")
	gateway.save("site.csv", p.text("The gateway", "csv"))
	gateway.saveCopy("centre.crt", certs.CAFile)
	centre.saveCopy("centre.crt", certs.ServerCertFile)
	centre.saveCopy("centre.key", certs.ServerKeyFile)
	gateway.follow("The gateway")
	centre.follow("The centre")

	rack := &battery{edgeBox: devices.Connect(t, broker.URL), random: rand.New(rand.NewPCG(1, 2)), tenths: 7500}
	queries := strings.Split(p.text("See the readings", "sql"), "\n")
	// awaitAll returns the rows of the battery, once those of all three devices are right.
	awaitAll := func() (rackRows []servers.Row) {
		t.Helper()
		now := time.Now()
		centre.eventually(func() error {
			var rows [3][]servers.Row
			for i := range rows {
				var err error
				if rows[i], err = db.TryQueryTree(queries[i] + " ALIGN BY DEVICE"); err != nil || len(rows[i]) == 0 {
					return errors.Join(fmt.Errorf("no rows for %s", queries[i]), err)
				}
			}
			for _, row := range rows[1] {
				if row.Values["kwh"] != 1234.56 {
					return fmt.Errorf("the meter has the row %v", row)
				}
			}
			if first := rows[2][0]; first.Values["setpoint"] != 21.5 {
				return fmt.Errorf("the PLC's first row is %v", first)
			}
			rackRows = rows[0]
			return errors.Join(rack.follows(rackRows, 0.5), countsOn(rows[2], 10, now))
		})
		return rackRows
	}
	rack.report(100)
	gateway.follow("See the readings")
	if rows := awaitAll(); len(rows) > 25 {
		t.Errorf("the deadband has let %d of 100 readings through", len(rows))
	}

	uplink.Cut()
	toDB.Cut()
	rack.report(100)
	gateway.awaitWaiting("centre")
	gateway.Kill()
	rack.report(50)
	gateway.start()
	rack.report(50)
	// The setpoint has not changed since before the restart, and its row still counts as matched.
	gateway.follow("See the readings")
	uplink.Restore(t)
	centre.awaitWaiting("db")
	centre.powerCut()
	toDB.Restore(t)
	awaitAll()
	for _, f := range []*folder{gateway, centre} {
		f.WaitStatus(t, "nothing was set aside", func(s agentproc.Status) bool { return s.DeadLetters.Waiting == 0 })
	}
}
