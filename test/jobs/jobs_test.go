package jobs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// localBroker has the replacements for a broker on the gateway.
func localBroker(address string) []string {
	return []string{"127.0.0.1:1883", address, "-h 127.0.0.1", flags("-h", "-p", address)}
}

func requireShort(p *page) {
	p.Helper()
	if config := p.text("Configuration", "yaml"); strings.Count(config, "\n") > 15 {
		p.Errorf("the configuration has more than 15 lines:\n%s", config)
	}
}

func TestEdgeBoxToIoTDB(t *testing.T) {
	t.Parallel()
	broker, redis := servers.StartMosquitto(t, servers.MosquittoOptions{}), servers.StartRedis(t, servers.RedisOptions{})
	db := borrowIoTDB(t, "root.Station_HZ")
	toDB, toRedis := link.New(t, db.Addr), link.New(t, redis.Addr)
	p := readPage(t, "jobs/edgebox.md", append(localBroker(broker.Addr), "iotdb.example:6667", toDB.Addr, "your-password", db.Password,
		"redis.example:6379", toRedis.Addr, "-h redis.example", flags("-h", "-p", redis.Addr))...)
	requireShort(p)
	gateway, edgeBox := p.newFolder("Configuration"), devices.Connect(t, broker.URL)
	alarms := edgeBox.Listen("alarm/#")
	query := p.text("Send and see", "sql")
	stored := func() ([]servers.Row, error) { return db.TryQueryTree(query + " ALIGN BY DEVICE") }
	const first = "2024-06-10T06:13:20Z Device=root.Station_HZ.EB0001_BMS01 YC_001=768.4 YC_002=81i YX_001=true"

	gateway.follow("Types and alarm points")
	gateway.follow("Configuration")
	gateway.follow("Send and see")
	gateway.awaitRows(stored, first)
	gateway.awaitText(p.text("Send and see", "text"), alarms)

	toDB.Cut()
	toRedis.Cut()
	gateway.Kill()
	edgeBox.Publish("edgeData/Station_HZ.EB0001",
		devices.EdgeBoxPayload(`[{"object":"BMS01","timestamp":1718000001000,"metrics":{"YC_001":770,"YC_002":"82","YX_001":0}}]`))
	gateway.start()
	gateway.awaitText(`alarm/Station_HZ.EB0001 {..."point":"YX_001","timestamp":1718000001000,"value":false}`, alarms)
	gateway.awaitWaiting("history")
	toDB.Restore(t)
	gateway.awaitRows(stored, first, "2024-06-10T06:13:21Z Device=root.Station_HZ.EB0001_BMS01 YC_001=770 YC_002=82i YX_001=false")

	tryTheReadyFileForEdgeBox(t, db)
}

func TestTwoGatewaysAndACentreWithACommand(t *testing.T) {
	t.Parallel()
	rabbitMQ, postgres := servers.StartRabbitMQ(t), servers.StartPostgres(t)
	database, err := url.Parse(postgres.URL)
	must(t, err)
	account := database.User
	password, _ := account.Password()
	database.User = nil
	uplink, northAddr, southAddr := link.New(t, rabbitMQ.Addr), servers.FreeAddr(t), servers.FreeAddr(t)
	p := readPage(t, "jobs/fleet.md", "amqps://rabbitmq.example", "amqp://${RABBITMQ}", `":1883"`, "${LISTEN}",
		"postgres://db.example/plant?sslmode=verify-full", database.String(),
		"-h north.example", flags("-h", "-p", northAddr), "-h south.example", flags("-h", "-p", southAddr))
	open := func(heading, broker string, env ...string) *folder {
		f := p.newFolder(heading, append(env, "RABBITMQ="+broker, "AMQP_USERNAME=guest", "AMQP_PASSWORD=guest")...)
		f.follow(heading)
		return f
	}
	centre := open("The centre", rabbitMQ.Addr, "POSTGRES_USERNAME="+account.Username(), "POSTGRES_PASSWORD="+password)
	north := open("Each gateway", uplink.Addr, "LISTEN="+northAddr)
	open("Each gateway", rabbitMQ.Addr, "LISTEN="+southAddr, "GATEWAY=south")
	heater := devices.Connect(t, "tcp://plug:plug-password@"+northAddr)
	heard := heater.PlayPlug("heater")
	centre.follow("Send and see")
	centre.follow("Switch a plug")
	centre.do(step{"edgespool assign south pump", "warning: no gateway named pump has reported yet..."})

	uplink.Cut()
	heater.Publish("tele/heater/SENSOR", `{"Time":"2024-06-10T06:05:00","ENERGY":{"Power":1980.5}}`)
	north.awaitWaiting("centre")
	centre.Run(t, "send", "write", "heater", "power", "OFF", "--id", "late", "--expires-in", "1ms", "--wait", "0")
	uplink.Restore(t)
	await := func(want, columns string, query ...string) {
		t.Helper()
		centre.eventually(func() error {
			var page fleet.Page
			must(t, json.Unmarshal([]byte(centre.Run(t, append([]string{"query", "--json"}, query...)...)), &page))
			var got []string
			for _, text := range page.Rows {
				var row map[string]any
				must(t, json.Unmarshal(text, &row))
				for column := range strings.FieldsSeq(columns) {
					got = append(got, fmt.Sprint(row[column]))
				}
			}
			if strings.Join(got, " ") != want {
				return fmt.Errorf("%v gives %v, want %s", query, got, want)
			}
			return nil
		})
	}
	const values = "time gateway point value"
	await("2024-06-10T06:00:00Z north energy_power 0 2024-06-10T06:05:00Z north energy_power 1980.5", values, "history", "--device", "heater")
	await("2024-06-10T06:00:00Z south energy_power 750", values, "history", "--device", "pump")
	await("EXPIRED", "status", "commands", "--id", "late")
	if got := heard(); got != "Power=ON" {
		t.Errorf("the plug has heard %q", got)
	}

	centre.Stop(t)
	tryTheReadyFilesForRabbitMQ(t, rabbitMQ, "POSTGRES_URL="+database.String(), "POSTGRES_USERNAME="+account.Username(), "POSTGRES_PASSWORD="+password)
}

func TestASparkplugNodeOverTLS(t *testing.T) {
	t.Parallel()
	certs, db := servers.NewCerts(t), startRemoteDB(t)
	broker := servers.StartMosquitto(t, servers.MosquittoOptions{TLS: certs, Users: map[string]string{"historian": "your-password", "gw": "node"}})
	toBroker := link.New(t, broker.TLSAddr)
	p := readPage(t, "jobs/sparkplug.md", db.with("broker.example:8883", toBroker.Addr)...)
	requireShort(p)
	gateway := p.newFolder("Configuration")
	authority, err := os.ReadFile(certs.CAFile)
	must(t, err)
	gateway.save("ca.pem", string(authority))
	node := devices.StartEdgeNode(t, devices.EdgeNodeOptions{URL: "mqtts://gw:node@" + broker.TLSAddr, PrimaryHost: "historian", CAFile: certs.CAFile})
	node.Await("waiting")
	gateway.follow("Configuration")
	node.Await("born")
	node.Do(1)
	gateway.follow("Send and see")

	db.uplink.Cut()
	node.Do(2)
	gateway.WaitStatus(t, "it has the second value", func(s agentproc.Status) bool { return s.Messages.Records == 2 })
	toBroker.Cut()
	node.Await("offline")
	node.Do(3)
	node.Await("kept")
	gateway.awaitWaiting("db")
	toBroker.Restore(t)
	db.uplink.Restore(t)
	gateway.awaitRows(db.all("plant", "sparkplug"),
		"2023-11-14T22:13:20.001Z Flow=-1i device=pump group=plant node=gw",
		"2023-11-14T22:13:20.002Z Flow=-2i device=pump group=plant node=gw",
		"2023-11-14T22:13:20.003Z Flow=-3i device=pump group=plant node=gw")
}

// startWebhook also returns a function that gives the texts of the notices so far.
func startWebhook(t *testing.T) (address string, notices func() string) {
	var (
		mu    sync.Mutex
		texts string
	)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var notice struct{ Text string }
		if r.URL.Path == "/alarms" && json.NewDecoder(r.Body).Decode(&notice) == nil {
			mu.Lock()
			defer mu.Unlock()
			texts += notice.Text + "\n"
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), func() string {
		mu.Lock()
		defer mu.Unlock()
		return texts
	}
}

func TestAScriptedMeterOverTCPWithAnAlarmNotice(t *testing.T) {
	t.Parallel()
	db, listen := startRemoteDB(t), servers.FreeAddr(t)
	hook, notices := startWebhook(t)
	toHook := link.New(t, hook)
	p := readPage(t, "jobs/meter.md", db.with(`":8094"`, listen, "127.0.0.1:8094", listen, "https://hooks.example", "http://"+toHook.Addr)...)
	gateway := p.newFolder("Configuration")
	gateway.follow("Configuration")
	gateway.follow("Send and see")
	gateway.awaitText(p.text("Send and see", "text"), notices)

	db.uplink.Cut()
	toHook.Cut()
	gateway.follow("In an outage")
	gateway.powerCut()
	db.uplink.Restore(t)
	toHook.Restore(t)
	gateway.awaitText("CLEARED warning overvoltage: meter device=meter-7 volts = 231.2 V ...", notices)

	gateway.save("meter.js", `function main(text) { return {measurement: "meter", time: parseInt(text), fields: {fault: text.split(";")[1]}} }`)
	gateway.Run(t, "reload")
	gateway.Run(t, "dlq", "replay")
	gateway.awaitRows(db.all("meters", "meter"),
		"2024-06-10T06:13:20Z device=meter-7 volts=230.1 watts=1520",
		"2024-06-10T06:13:30Z device=meter-7 volts=258.4 watts=1490",
		"2024-06-10T06:13:40Z device=meter-7 fault=E4",
		"2024-06-10T06:13:50Z device=meter-7 volts=231.2 watts=1505")
}

func TestDataCarriedOutOnAStick(t *testing.T) {
	t.Parallel()
	db, siteAddr, stick := startRemoteDB(t), servers.FreeAddr(t), servers.TempDir(t, "stick")
	p := readPage(t, "jobs/usb.md", "127.0.0.1:1883", "${LISTEN}", "-h 127.0.0.1", flags("-h", "-p", siteAddr), "/media/stick", stick,
		"db.example:8086", "${DB}", "-host db.example", flags("-host", "-port", db.Addr))
	db.uplink.Cut()
	site := p.newFolder("At the site", "LISTEN="+siteAddr, "DB="+db.uplink.Addr)
	site.follow("At the site")
	site.powerCut()
	site.follow("Export")
	office := p.newFolder("At the site", "LISTEN="+servers.FreeAddr(t), "DB="+db.Addr)
	office.follow("At the office")

	// A second visit brings only what is new, and so does a link that comes at last.
	well := devices.Connect(t, "tcp://"+siteAddr)
	well.Publish("wells/w1", `{"time":"2024-07-10T06:00:00Z","level":11.9}`)
	site.do(step{"edgespool spool export --sink db --mark-delivered --output " + stick, "Exported 1 record with 1 point."})
	office.do(step{"edgespool spool import " + stick, "Imported 1 record.\nLeft out 2 records ..."})
	well.Publish("wells/w1", `{"time":"2024-08-10T06:00:00Z","level":11}`)
	db.uplink.Restore(t)
	site.powerCut()
	office.awaitRows(db.all("wells", "well"),
		"2024-06-10T06:00:00Z device=w1 level=12.4", "2024-06-10T06:00:00Z device=w2 level=8.15",
		"2024-07-10T06:00:00Z device=w1 level=11.9", "2024-08-10T06:00:00Z device=w1 level=11")
	if delivered := site.WaitDrained(t, 4).Sinks["db"].Delivered; delivered != 4 {
		t.Errorf("the site counts %d of 4 records as delivered", delivered)
	}
}

func TestQuickStart(t *testing.T) {
	t.Parallel()
	listen := servers.FreeAddr(t)
	p := readPage(t, "quickstart.md", append(localBroker(listen), "edgespool simulate", "edgespool simulate --url "+listen)...)
	gateway := p.emptyFolder()
	for _, s := range p.steps("Quick start") {
		if s.command == "edgespool run" {
			written, err := os.ReadFile(gateway.ConfigFile)
			must(t, err)
			gateway.Configure(t, strings.Replace(string(written), "127.0.0.1:1883", listen, 1))
		}
		gateway.do(s)
	}
	gateway.follow("Send and see")
}
