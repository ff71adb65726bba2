package servers

import (
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	defer StopShared()
	m.Run()
}

// verdict records how a call ended its test.
type verdict struct {
	*testing.T
	text string
}

func (v *verdict) Fatalf(format string, args ...any) { v.end("failed: "+format, args) }
func (v *verdict) Skipf(format string, args ...any)  { v.end("skipped: "+format, args) }

func (v *verdict) end(format string, args []any) {
	v.text = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func verdictOf(t *testing.T, call func(TB)) string {
	v, done := &verdict{T: t}, make(chan struct{})
	go func() {
		defer close(done)
		call(v)
	}()
	<-done
	return v.text
}

func wantRows(t *testing.T, got []Row, want ...Row) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func TestMissingServerSkipsWithItsReasonButFailsInCI(t *testing.T) {
	defer func(dir string) { cacheDir = dir }(cacheDir)
	cacheDir = t.TempDir()
	must(t, os.WriteFile(cacheDir+"/influxdb.missing", []byte("no such package\n"), 0o600))
	for ci, want := range map[string]string{"": "skipped: ", "true": "failed: "} {
		t.Setenv("CI", ci)
		got := verdictOf(t, func(t TB) { StartInfluxDB(t, InfluxDBOptions{}) })
		if !strings.HasPrefix(got, want) || !strings.HasSuffix(got, "no such package") {
			t.Errorf("CI=%q: got %q, want %q and the reason", ci, got, want)
		}
	}
}

func TestFailureToStartShowsTheLog(t *testing.T) {
	fetched(t, "mosquitto", "mosquitto")
	got := verdictOf(t, func(t TB) { StartMosquitto(t, MosquittoOptions{Config: []string{"no_such_key 1"}}) })
	if !strings.HasPrefix(got, "failed: ") || !strings.Contains(got, "no_such_key") {
		t.Errorf("got %q, want a failure that quotes the broker", got)
	}
}
