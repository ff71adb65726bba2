// Package servers starts real brokers and databases for tests and benchmarks.
//
// Every server listens on loopback, on reserved ports, keeps its data in a temporary folder, and is
// killed when its test ends. Stop or Kill followed by Start brings it back on the same ports and data.
//
// The programs come from scripts/fetch-servers. If one is missing its test is skipped with the
// reason, or fails under CI=true.
package servers

// TB is the part of testing.TB that this package needs, so that a benchmark program can supply its own.
// Fatalf and Skipf must not return.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// A Row is one row of a query's result.
type Row struct {
	// Time is in nanoseconds since 1970, or 0 if the result has no time column.
	Time int64
	// Values holds the other columns as int64, float64, bool or string (and uint64 for an unsigned
	// number beyond int64). Null cells are left out.
	Values map[string]any
	// Measurement and the Tags of a GROUP BY are set by InfluxDB 1 only.
	Measurement string
	Tags        map[string]string
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
