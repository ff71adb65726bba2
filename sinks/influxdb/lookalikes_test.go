package influxdb

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"reflect"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/status/warning"
	"github.com/edgespool/edgespool/test/servers"
)

func TestVictoriaMetricsGetsNothingThatItWouldSpoil(t *testing.T) {
	db := servers.StartVictoriaMetrics(t, "-retentionPeriod=10d")
	aged := func(age time.Duration, values fields) row {
		return row{Measurement: "m", Fields: values, Time: time.Now().Add(-age).UnixNano()}
	}
	for version := 1; version <= 2; version++ {
		o := options(version, db.URL)
		o.Org = "o"
		s := open(t, o)
		if err := s.Connect(t.Context()); err != nil {
			t.Fatal(err)
		}
		crowded := aged(0, fields{"v": 4.0})
		crowded.Tags = tags{}
		for i := range 30 {
			crowded.Tags[fmt.Sprint("t", i)] = "x"
		}
		result := write(t, s, sink.Refused,
			aged(0, fields{"v": 1.0, "power": "ON"}), aged(11*day, fields{"v": 2.0}), aged(-3*day, fields{"v": 3.0}), crowded, aged(9*day, fields{"v": 5.0}))
		expectRefusals(t, result, "0/power", "1/", "2/", "3/")
		expectText(t, result.Refusals[1].Reason, "-retentionPeriod")
		write(t, s, sink.Written, aged(9*day, fields{fmt.Sprint("v", version): 5.5, fmt.Sprint("on", version): true}))
	}
	want := map[string][]float64{"m_v1": {5.5}, "m_on1": {1}, "m_v2": {5.5}, "m_on2": {1}}
	if got := db.Values(t, len(want)); !reflect.DeepEqual(got, want) {
		t.Errorf("stored %v, want %v", got, want)
	}

	// Behind a proxy that passes only the write path, its retention cannot be known.
	target, _ := url.Parse(db.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	warnings := new(warning.Set)
	s := openWith(t, options(1, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/write" {
			http.NotFound(w, r)
			return
		}
		proxy.ServeHTTP(w, r)
	})), sink.Env{Dial: new(net.Dialer).DialContext, Warnings: warnings})
	if err := s.Connect(t.Context()); err != nil {
		t.Fatal(err)
	}
	expectRefusals(t, write(t, s, sink.Refused, aged(0, fields{"v": 1.0, "power": "ON"})), "0/power")
	expectText(t, warnings.List(), "retention")
}

const day = 24 * time.Hour

func TestQuestDBGetsNoFieldThatItWouldDiscard(t *testing.T) {
	refusals := refusedByQuestDB(recordtest.Batch(
		row{Measurement: "m", Tags: tags{"room": "a"}, Fields: fields{"Room": 1.0, "Power": 2.0, "power": 3.0, "volts": 4.0}},
		row{Measurement: "m", Fields: fields{"Timestamp": 1.0, "pm2.5": 2.0, "room": 3.0}},
	))
	expectRefusals(t, sink.Result{Refusals: refusals}, "0/Room", "0/power", "1/Timestamp", "1/pm2.5")
}
