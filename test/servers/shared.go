package servers

import (
	"fmt"
	"slices"
	"sync"
)

var shared struct {
	sync.Mutex
	db       *IoTDB
	rabbitMQ *RabbitMQ
	postgres *Postgres
	failure  string
	cleanups []func()
}

// SharedIoTDB returns this test binary's IoTDB on its defaults, started on first use. Do not stop it.
// It has room for nine databases, so tests should share one, each under a path or table of its own.
func SharedIoTDB(t TB) *IoTDB {
	t.Helper()
	return share(t, &shared.db, func(t TB) *IoTDB { return StartIoTDB(t, IoTDBOptions{}) })
}

func share[Server any](t TB, server **Server, start func(TB) *Server) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.failure != "" {
		t.Fatalf("a shared server failed to start in an earlier test: %s", shared.failure)
	}
	if *server == nil {
		*server = start(sharedTB{t})
	}
	return *server
}

// StopShared ends the shared servers. Call it from TestMain, after the tests and before any check for
// leaked goroutines. Without it only Linux ends the server with the test binary.
func StopShared() {
	shared.Lock()
	defer shared.Unlock()
	for _, cleanup := range slices.Backward(shared.cleanups) {
		cleanup()
	}
	shared.db, shared.rabbitMQ, shared.postgres, shared.cleanups = nil, nil, nil, nil
}

// sharedTB lets a server outlive the test that starts it. It is used with shared locked.
type sharedTB struct{ TB }

func (sharedTB) Cleanup(f func()) { shared.cleanups = append(shared.cleanups, f) }

// Fatalf remembers the failure so that later tests do not each wait for it.
func (t sharedTB) Fatalf(format string, args ...any) {
	t.Helper()
	shared.failure = fmt.Sprintf(format, args...)
	t.TB.Fatalf("%s", shared.failure)
}
