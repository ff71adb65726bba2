package servers

import (
	"crypto/x509"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"software.sslmate.com/src/go-pkcs12"
)

// IoTDBOptions are departures from IoTDB's defaults.
type IoTDBOptions struct {
	// Properties go into iotdb-system.properties, such as "timestamp_precision": "ns" or "wal_mode": "SYNC".
	Properties map[string]string
	// TLS makes the client port speak TLS only.
	TLS *Certs
	// RequireClientCert applies with TLS.
	RequireClientCert bool
	// FullSpeed lets the JVM optimise, for benchmarks. Otherwise it is set to start cheaply.
	FullSpeed bool
}

// IoTDB is a ConfigNode and a DataNode. It has room for nine databases.
type IoTDB struct {
	IoTDBClient
	URL string // iotdb://

	configNode, dataNode *process
}

// StartIoTDB starts a server that lives until the test ends. That takes ten seconds or more, so use
// SharedIoTDB unless the test needs options or stops the server.
func StartIoTDB(t TB, opts IoTDBOptions) *IoTDB {
	t.Helper()
	java, dir := fetched(t, "iotdb", "java"), TempDir(t, "iotdb")
	port, seedPort := FreePort(t), FreePort(t)
	db := &IoTDB{IoTDBClient: IoTDBClient{Addr: loopback(port), Username: "root", Password: "root"}}
	db.URL = "iotdb://" + db.Addr

	properties := map[string]string{
		"dn_rpc_port":         strconv.Itoa(port),
		"cn_internal_port":    strconv.Itoa(seedPort),
		"cn_seed_config_node": loopback(seedPort),
		"dn_seed_config_node": loopback(seedPort),
		"cn_internal_address": "127.0.0.1",
		"dn_internal_address": "127.0.0.1",
		"dn_rpc_address":      "127.0.0.1",
		// By default the server turns read-only on a volume with less than 5 % free.
		"disk_space_warning_threshold": "0.0001",
	}
	for _, key := range []string{
		"cn_consensus_port", "dn_internal_port", "dn_mpp_data_exchange_port",
		"dn_schema_region_consensus_port", "dn_data_region_consensus_port",
	} {
		properties[key] = strconv.Itoa(FreePort(t))
	}
	if opts.TLS != nil {
		db.TLS = opts.TLS.ClientTLS()
		maps.Copy(properties, tlsProperties(t, dir, opts))
	}
	maps.Copy(properties, opts.Properties)
	var lines []string
	for key, value := range properties {
		lines = append(lines, key+"="+value)
	}
	writeLines(t, dir, "iotdb-system.properties", lines)

	node := func(name, class, heap string) *process {
		argv := append([]string{java, "-Xmx" + heap}, javaArgs(t, dir, opts.FullSpeed)...)
		return newProcess(t, name, dir, append(argv, class, "-s")...)
	}
	db.configNode = node("ConfigNode", "org.apache.iotdb.confignode.service.ConfigNode", "512m")
	db.dataNode = node("DataNode", "org.apache.iotdb.db.service.DataNode", "1536m")
	db.Start(t)
	return db
}

// Start brings the server back on the same ports and data, and returns once every region is up.
func (db *IoTDB) Start(t TB) {
	t.Helper()
	must(t, launch(db.ready, db.configNode, db.dataNode))
}

// Stop shuts the server down in good order, so that it keeps all it has confirmed.
func (db *IoTDB) Stop(t TB) {
	t.Helper()
	must(t, db.dataNode.stop())
	must(t, db.configNode.stop())
}

// Kill ends both nodes as a crash would. On its defaults the server then forgets rows that it has confirmed.
func (db *IoTDB) Kill() {
	db.dataNode.kill()
	db.configNode.kill()
}

// StopDataNode keeps what Stop keeps, and the Start after it is quicker.
func (db *IoTDB) StopDataNode(t TB) {
	t.Helper()
	must(t, db.dataNode.stop())
}

// KillDataNode loses what Kill loses, and the Start after it is quicker.
func (db *IoTDB) KillDataNode() { db.dataNode.kill() }

// Log returns what both nodes have logged, in all their runs.
func (db *IoTDB) Log() string { return db.configNode.log() + db.dataNode.log() }

func (db *IoTDB) ready() error {
	nodes, err := db.TryQueryTree("SHOW CLUSTER")
	if err != nil {
		return err
	}
	treeRegions, err := db.TryQueryTree("SHOW REGIONS")
	if err != nil {
		return err
	}
	tableRegions, err := db.TryQueryTable("", "SHOW REGIONS")
	if err != nil {
		return err
	}
	for _, row := range slices.Concat(nodes, treeRegions, tableRegions) {
		if row.Values["Status"] != "Running" {
			return fmt.Errorf("not running yet: %v", row.Values)
		}
	}
	return nil
}

const logback = `<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d{HH:mm:ss.SSS} %level %logger{0} %msg%n%ex{5}</pattern></encoder>
  </appender>
  <root level="warn"><appender-ref ref="out"/></root>
</configuration>`

func javaArgs(t TB, dir string, fullSpeed bool) []string {
	t.Helper()
	args := []string{
		"-cp", filepath.Join(cacheDir, "iotdb", "lib", "*"),
		"-Dlogback.configurationFile=" + writeFile(t, dir, "logback.xml", []byte(logback)),
		"-Dfile.encoding=UTF-8",
		// A killed JVM would leave its unpacked libraries and its counters in the system's temporary folder.
		"-Djava.io.tmpdir=" + dir, "-XX:-UsePerfData",
	}
	if !fullSpeed {
		args = append(args, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	for _, name := range []string{"CONFIGNODE", "IOTDB", "TSFILE"} {
		args = append(args, "-D"+name+"_HOME="+dir, "-D"+name+"_CONF="+dir)
	}
	for _, name := range []string{"util.concurrent", "lang", "util", "nio", "io", "net"} {
		args = append(args, "--add-opens=java.base/java."+name+"=ALL-UNNAMED")
	}
	return args
}

// tlsProperties writes the certificates as the key stores that Java wants.
func tlsProperties(t TB, dir string, opts IoTDBOptions) map[string]string {
	t.Helper()
	const password = "edgespool"
	ca := []*x509.Certificate{opts.TLS.ca.Leaf}
	keys, err := pkcs12.Modern2023.Encode(opts.TLS.server.PrivateKey, opts.TLS.server.Leaf, ca, password)
	must(t, err)
	trust, err := pkcs12.Modern2023.EncodeTrustStore(ca, password)
	must(t, err)
	return map[string]string{
		"enable_thrift_ssl":      "true",
		"thrift_ssl_client_auth": strconv.FormatBool(opts.RequireClientCert),
		"key_store_path":         writeFile(t, dir, "keys.p12", keys),
		"key_store_pwd":          password,
		"trust_store_path":       writeFile(t, dir, "trust.p12", trust),
		"trust_store_pwd":        password,
	}
}
