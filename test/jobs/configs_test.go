package jobs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/servers"
	"github.com/edgespool/edgespool/test/standin"
)

// readyFolder holds a file of configs/ as it is, which takes its addresses and secrets from env.
func readyFolder(t *testing.T, name string, env ...string) *folder {
	t.Helper()
	config, err := os.ReadFile(filepath.Join("..", "..", "configs", name))
	must(t, err)
	return &folder{page: &page{T: t}, Agent: agentproc.New(t, agentproc.Options{Config: string(config), Env: env})}
}

func (f *folder) saveCopy(name, from string) {
	f.page.Helper()
	text, err := os.ReadFile(from)
	must(f.page.T, err)
	f.save(name, string(text))
}

const (
	kettleReading = `{"Time":"2024-06-10T08:00:00Z","ENERGY":{"Power":1850}}`
	kettleQuery   = "SELECT device, energy_power FROM tasmota_sensor"
)

func TestTheReadyFileForTasmotaToInfluxDB3(t *testing.T) {
	t.Parallel()
	broker, store := servers.StartMosquitto(t, servers.MosquittoOptions{}), servers.StartInfluxDB(t, servers.InfluxDBOptions{})
	db := standin.StartInfluxDB3(t, store.InfluxDBClient, standin.Options{Token: "secret"})
	gateway := readyFolder(t, "tasmota-influxdb3.yaml", "MQTT_URL="+broker.URL, "INFLUX_URL="+db.URL, "INFLUX_TOKEN=secret")
	gateway.Start(t)
	gateway.WaitInputsUp(t)

	devices.Connect(t, broker.URL).Publish("tele/kettle/SENSOR", kettleReading)
	gateway.awaitRows(func() ([]servers.Row, error) { return store.TryQuery("tasmota", kettleQuery) },
		"2024-06-10T08:00:00Z device=kettle energy_power=1850")
}

func TestTheReadyFilesForBothEndsOfALink(t *testing.T) {
	t.Parallel()
	certs, db := servers.NewCerts(t), servers.StartInfluxDB(t, servers.InfluxDBOptions{})
	centreAddr, gatewayAddr, token := servers.FreeAddr(t), servers.FreeAddr(t), strings.Repeat("token", 8)
	centre := readyFolder(t, "link-centre.yaml", "LISTEN="+centreAddr, "NORTH_TOKEN="+token, "INFLUX_URL="+db.URL)
	centre.saveCopy("centre.crt", certs.ServerCertFile)
	centre.saveCopy("centre.key", certs.ServerKeyFile)
	centre.Start(t)
	gateway := readyFolder(t, "link-gateway.yaml", "LISTEN="+gatewayAddr, "PLUG_PASSWORD=secret", "CENTRE_URL=https://"+centreAddr, "TOKEN="+token)
	gateway.saveCopy("centre.crt", certs.CAFile)
	gateway.Start(t)

	devices.Connect(t, "tcp://plug:secret@"+gatewayAddr).Publish("tele/kettle/SENSOR", kettleReading)
	centre.awaitRows(func() ([]servers.Row, error) {
		return db.TryQuery("plant", kettleQuery+" WHERE edgespool_gateway = 'north'")
	}, "2024-06-10T08:00:00Z device=kettle energy_power=1850")
}

// tryTheReadyFileForEdgeBox shares the IoTDB of the job's test, since one is slow to start.
func tryTheReadyFileForEdgeBox(t *testing.T, db *servers.IoTDB) {
	broker := servers.StartMosquitto(t, servers.MosquittoOptions{})
	gateway := readyFolder(t, "edgebox-iotdb.yaml", "MQTT_URL="+broker.URL, "IOTDB_URL=iotdb://"+db.Addr, "IOTDB_PASSWORD="+db.Password)
	gateway.Start(t)
	gateway.WaitInputsUp(t)

	devices.Connect(t, broker.URL).Publish("edgeData/Station_A.EB0002",
		devices.EdgeBoxPayload(`[{"object":"PCS01","timestamp":1718000000000,"metrics":{"YC_001":768.4}}]`))
	gateway.awaitRows(func() ([]servers.Row, error) {
		return db.TryQueryTree("SELECT YC_001 FROM root.Station_A.EB0002_PCS01 ALIGN BY DEVICE")
	}, "2024-06-10T06:13:20Z Device=root.Station_A.EB0002_PCS01 YC_001=768.4")
}

// tryTheReadyFilesForRabbitMQ shares the servers of the job's test, whose own centre must have stopped.
func tryTheReadyFilesForRabbitMQ(t *testing.T, rabbitMQ *servers.RabbitMQ, database ...string) {
	broker, gatewayAddr := []string{"AMQP_URL=amqp://" + rabbitMQ.Addr, "AMQP_USERNAME=guest", "AMQP_PASSWORD=guest"}, servers.FreeAddr(t)
	centre := readyFolder(t, "rabbitmq-centre.yaml", slices.Concat(broker, database)...)
	centre.start()
	readyFolder(t, "rabbitmq-gateway.yaml", append(broker, "LISTEN="+gatewayAddr, "PLUG_PASSWORD=secret", "GATEWAY=east")...).start()

	devices.Connect(t, "tcp://plug:secret@"+gatewayAddr).Publish("tele/kettle/SENSOR", kettleReading)
	centre.do(step{"edgespool query history --device kettle", "2024-06-10T08:00:00Z kettle ... energy_power 1850 east ..."})
}
