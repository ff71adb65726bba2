package servers

import (
	"fmt"
	"path/filepath"
)

// InfluxDBOptions are departures from InfluxDB's defaults.
type InfluxDBOptions struct {
	// Databases are created at the first start.
	Databases []string
	// Username, if set, turns authentication on and is created as an administrator.
	Username, Password string
	// TLS makes the server speak HTTPS only.
	TLS *Certs
	// Config holds further lines by section, such as "http": {"max-body-size = 1000"}.
	Config map[string][]string
}

// InfluxDB is an InfluxDB 1.x server.
type InfluxDB struct {
	daemon
	InfluxDBClient
	Addr string // 127.0.0.1:PORT
}

// StartInfluxDB starts a server that lives until the test ends.
func StartInfluxDB(t TB, opts InfluxDBOptions) *InfluxDB {
	t.Helper()
	program, dir := fetched(t, "influxdb", "influxd"), TempDir(t, "influxdb")
	db := &InfluxDB{Addr: FreeAddr(t)}
	db.URL = "http://" + db.Addr

	set := func(key, value string) string { return fmt.Sprintf("%s = %q", key, value) }
	sections := map[string][]string{
		"meta":    {set("dir", filepath.Join(dir, "meta"))},
		"data":    {set("dir", filepath.Join(dir, "data")), set("wal-dir", filepath.Join(dir, "wal")), "query-log-enabled = false"},
		"monitor": {"store-enabled = false"},
		"http":    {set("bind-address", db.Addr), fmt.Sprint("auth-enabled = ", opts.Username != "")},
	}
	if opts.TLS != nil {
		db.URL, db.TLS = "https://"+db.Addr, opts.TLS.ClientTLS()
		sections["http"] = append(sections["http"], "https-enabled = true",
			set("https-certificate", opts.TLS.ServerCertFile), set("https-private-key", opts.TLS.ServerKeyFile))
	}
	for name, lines := range opts.Config {
		sections[name] = append(sections[name], lines...)
	}
	// Debian's build renames the switch for usage reports.
	config := []string{"reporting-disabled = true", "reporting-enabled = false", set("bind-address", FreeAddr(t))}
	for name, lines := range sections {
		config = append(append(config, "["+name+"]"), lines...)
	}

	db.process = newProcess(t, "influxd", dir, program, "-config", writeLines(t, dir, "influxdb.conf", config))
	db.ready = db.ping
	db.Start(t)
	if opts.Username != "" {
		db.Query(t, "", fmt.Sprintf("CREATE USER %q WITH PASSWORD %s WITH ALL PRIVILEGES", opts.Username, influxString(opts.Password)))
		db.Username, db.Password = opts.Username, opts.Password
	}
	for _, name := range opts.Databases {
		db.Query(t, "", fmt.Sprintf("CREATE DATABASE %q", name))
	}
	return db
}
