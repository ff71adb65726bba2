package servers

import (
	"os"
	"path/filepath"
)

const influxDB3Variable = "EDGESPOOL_TEST_INFLUXDB3"

// HaveInfluxDB3 tells whether EDGESPOOL_TEST_INFLUXDB3 names a binary. InfluxDB 3 has no package to fetch and
// CI allows no skips, so tests add their InfluxDB 3 cases only when this is true.
func HaveInfluxDB3() bool {
	return os.Getenv(influxDB3Variable) != ""
}

// InfluxDB3Options are departures from InfluxDB 3's defaults.
type InfluxDB3Options struct {
	// Auth makes the server demand Token. Without it any token will do.
	Auth bool
	// Args are further arguments to `influxdb3 serve`, such as "--wal-flush-interval=100ms".
	Args []string
}

// InfluxDB3 is an InfluxDB 3 Core server. It creates databases on their first write, and holds five at most.
type InfluxDB3 struct {
	daemon
	InfluxDB3Client
	Addr string // 127.0.0.1:PORT
}

// StartInfluxDB3 starts a server that lives until the test ends.
func StartInfluxDB3(t TB, opts InfluxDB3Options) *InfluxDB3 {
	t.Helper()
	if !HaveInfluxDB3() {
		unavailable(t, "influxdb3", "set "+influxDB3Variable+" to the absolute path of its binary")
	}
	dir := TempDir(t, "influxdb3")
	db := &InfluxDB3{Addr: FreeAddr(t)}
	db.URL, db.Token = "http://"+db.Addr, "apiv3_edgespool_test_token"

	argv := []string{
		os.Getenv(influxDB3Variable), "serve", "--node-id=test", "--http-bind=" + db.Addr,
		"--object-store=file", "--data-dir=" + filepath.Join(dir, "data"), "--disable-telemetry-upload",
	}
	if opts.Auth {
		token := writeFile(t, dir, "token.json", []byte(`{"name":"_admin","token":"`+db.Token+`"}`))
		argv = append(argv, "--admin-token-file="+token)
	} else {
		argv = append(argv, "--without-auth")
	}
	db.process = newProcess(t, "influxdb3", dir, append(argv, opts.Args...)...)
	db.ready = db.ping
	db.Start(t)
	return db
}
