package jobs

import (
	"testing"

	"github.com/edgespool/edgespool/test/servers"
)

func TestMain(m *testing.M) {
	defer servers.StopShared()
	m.Run()
}

// borrowIoTDB returns the server that the jobs share. When the test ends, it deletes the rows below these paths, so
// that the test can run again.
func borrowIoTDB(t *testing.T, paths ...string) *servers.IoTDB {
	t.Helper()
	db := servers.SharedIoTDB(t)
	t.Cleanup(func() {
		for _, path := range paths {
			db.ExecTree(t, "DELETE FROM "+path+".**")
		}
	})
	return db
}
