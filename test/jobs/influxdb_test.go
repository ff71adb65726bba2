package jobs

import (
	"testing"

	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// A remoteDB is an InfluxDB as installed, with no database yet, behind an uplink.
type remoteDB struct {
	*servers.InfluxDB
	uplink *link.Link
}

func startRemoteDB(t *testing.T) *remoteDB {
	t.Helper()
	db := servers.StartInfluxDB(t, servers.InfluxDBOptions{})
	return &remoteDB{db, link.New(t, db.Addr)}
}

// with adds the server's addresses to a page's other replacements. Only the agent goes over the uplink.
func (db *remoteDB) with(pairs ...string) []string {
	return append(pairs, "db.example:8086", db.uplink.Addr, "-host db.example", flags("-host", "-port", db.Addr))
}

func (db *remoteDB) all(database, measurement string) func() ([]servers.Row, error) {
	return func() ([]servers.Row, error) { return db.TryQuery(database, "SELECT * FROM "+measurement) }
}
