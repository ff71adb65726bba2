package servers

import (
	"encoding/binary"
	"fmt"
	"os"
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

// TrimLogs cuts off the entries that a Kill left half written, and returns how many there were. Version 1.6.7 does
// that too, but goes on writing at the old end of the file, and at its next start discards all that follows the hole.
func (db *InfluxDB) TrimLogs(t TB) (torn int) {
	t.Helper()
	const header = 5 // A type, and the length of the rest.
	paths, err := filepath.Glob(filepath.Join(db.process.dir, "wal", "*", "*", "*", "*.wal"))
	must(t, err)
	for _, path := range paths {
		log, err := os.ReadFile(path)
		must(t, err)
		rest := log
		for len(rest) >= header && int(binary.BigEndian.Uint32(rest[1:])) <= len(rest)-header {
			rest = rest[header+binary.BigEndian.Uint32(rest[1:]):]
		}
		if len(rest) > 0 {
			must(t, os.Truncate(path, int64(len(log)-len(rest))))
			torn++
		}
	}
	return torn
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
