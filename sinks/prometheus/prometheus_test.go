package prometheus

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/sinktest"
	"github.com/edgespool/edgespool/test/servers"
)

type fields = map[string]any

func options(url string, token option.Secret) *Options {
	o := NewOptions().(*Options)
	o.Hook.URL, o.Token = option.Secret(url), token
	return o
}

// guard is a proxy that wants the token "right", and counts the requests.
func guard(t *testing.T, target string, requests *atomic.Int32) string {
	u, _ := url.Parse(target)
	proxy := httputil.NewSingleHostReverseProxy(u)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Header.Get("Authorization") != "Bearer right" {
			http.Error(w, "who is "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// rows undoes the naming of metrics.
func rows(samples []servers.Sample) []recordtest.Row {
	byKey := map[string]recordtest.Row{}
	for _, s := range samples {
		tags := maps.Clone(s.Labels)
		measurement, _, _ := strings.Cut(tags[nameLabel], "_")
		measurement = cmp.Or(tags[measurementLabel], measurement)
		field := cmp.Or(tags[fieldLabel], strings.TrimPrefix(tags[nameLabel], measurement+"_"))
		maps.DeleteFunc(tags, func(name, _ string) bool { return name == nameLabel || name == measurementLabel || name == fieldLabel })
		key := fmt.Sprintf("%q %q %v", measurement, tags, s.Time)
		if _, known := byKey[key]; !known {
			byKey[key] = recordtest.Row{Measurement: measurement, Tags: tags, Fields: fields{}, Time: s.Time.UnixNano()}
		}
		byKey[key].Fields[field] = s.Value
	}
	return slices.Collect(maps.Values(byKey))
}

func TestConformance(t *testing.T) {
	t.Parallel()
	db := servers.StartPrometheus(t, "0s")
	address := guard(t, db.URL, new(atomic.Int32))
	sinktest.Suite{Networked: true, Overwrites: true, NumbersOnly: true, Precision: time.Millisecond, New: func(_ *testing.T, mark string) sinktest.Destination {
		return sinktest.Destination{Options: options(address, "right"), Denied: options(address, sinktest.WrongSecret), Read: func(t *testing.T) []recordtest.Row {
			return rows(servers.Samples(t, db.URL, `{__name__=~".*`+mark+`.*"}`))
		}}
	}}.Run(t)
}

func row(device string, at time.Time, values fields) recordtest.Row {
	return recordtest.Row{Measurement: "m", Tags: map[string]string{"device": device}, Fields: values, Time: at.UnixNano()}
}

func reasons(result sink.Result) (texts []string) {
	for _, r := range result.Refusals {
		texts = append(texts, fmt.Sprintf("%d/%s %.14s", r.Record, r.Field, r.Reason))
	}
	slices.Sort(texts)
	return texts
}

func values(samples []servers.Sample) (all []float64) {
	for _, s := range samples {
		all = append(all, s.Value)
	}
	slices.Sort(all)
	return all
}

func TestWhatPrometheusCannotTakeIsRefusedAndNothingElse(t *testing.T) {
	t.Parallel()
	for _, window := range []string{"0s", "2h"} {
		db, now, requests := servers.StartPrometheus(t, window), time.Now().Truncate(time.Second), new(atomic.Int32)
		s := sinktest.Connect(t, options(guard(t, db.URL, requests)+"/api/v1/write", "right"))
		if _, err := s.Traits().Check(t.Context()); err != nil {
			t.Error(err)
		}
		batch := recordtest.Batch(
			row("a", now, fields{"v": 1.0, "on": true, "text": "x", "big": int64(1<<53 + 1), "u": uint64(math.MaxUint64)}),
			row("a", now.Add(time.Microsecond), fields{"v": int64(2)}), row("a", now.Add(-time.Second), fields{"v": uint64(3)}), row("a", now.Add(time.Hour), fields{"v": 9.0}))
		batch.Records[1].Crowding = record.SharesMillisecond
		for range 2 { // As if the first confirmation had been lost.
			want := []string{"0/big Prometheus has", "0/text Prometheus can", "0/u Prometheus has", "3/ more than ten "}
			if got := s.Write(t.Context(), batch); got.Verdict != sink.Written || !slices.Equal(reasons(got), want) {
				t.Errorf("%s: got %+v", window, got)
			}
		}
		if got := s.Write(t.Context(), recordtest.Batch(row("a", now, fields{"v": 9.0}))); got.Verdict != sink.Refused || got.Err.Error() != refusesTwin {
			t.Errorf("%s: another value for a time gave %+v", window, got)
		}

		var backlog []recordtest.Row
		for n := range 500 {
			backlog = append(backlog, row("b", now.Add(-5*time.Hour+time.Duration(n)*time.Second), fields{"v": 9.0}))
		}
		requests.Store(0)
		got := s.Write(t.Context(), recordtest.Batch(append(backlog, row("b", now.Add(-time.Minute), fields{"v": 4.0}), row("b", now, fields{"v": 5.0}))...))
		if got.Verdict != sink.Written || len(got.Refusals) != len(backlog) || got.Refusals[0].Reason != refusesOld || requests.Load() > 15 {
			t.Errorf("%s: an old backlog took %d requests and gave %v, %v and %d refusals", window, requests.Load(), got.Verdict, got.Err, len(got.Refusals))
		}
		if stored := values(servers.Samples(t, db.URL, `{__name__!=""}`)); !slices.Equal(stored, []float64{1, 1, 2, 3, 4, 5}) {
			t.Errorf("%s: it has %v", window, stored)
		}
	}
}

// A gateway that is the server's only writer can send hours of backlog, whatever else is in the batch.
func TestOneOldSampleDoesNotCostTheBacklogBehindIt(t *testing.T) {
	t.Parallel()
	db, outage := servers.StartPrometheus(t, "0s"), time.Now().Add(-10*time.Hour)
	s := sinktest.Connect(t, options(db.URL, ""))
	if got := s.Write(t.Context(), recordtest.Batch(row("a", outage, fields{"v": 1.0}))); got.Verdict != sink.Written {
		t.Fatalf("got %+v", got)
	}
	// The limit is an hour before the outage, and so lies between the second and the third of these.
	var backlog []recordtest.Row
	for _, minutes := range []time.Duration{-300, -70, -55, -50, -45, 10, 100, 200, 400, 590} {
		backlog = append(backlog, row("b", outage.Add(minutes*time.Minute), fields{"v": 2.0}))
	}
	got := s.Write(t.Context(), recordtest.Batch(backlog...))
	if got.Verdict != sink.Written || !slices.Equal(reasons(got), []string{"0/v older than Pro", "1/v older than Pro"}) {
		t.Errorf("got %+v", got)
	}
	if stored := servers.Samples(t, db.URL, `m_v{device="b"}`); len(stored) != 8 {
		t.Errorf("it has %v", stored)
	}
}

func TestVictoriaMetricsLosesNothingInSilence(t *testing.T) {
	t.Parallel()
	db, now := servers.StartVictoriaMetrics(t, "-retentionPeriod=2d", "-maxLabelValueLen=100"), time.Now()
	s := sinktest.Connect(t, options(db.URL, ""))
	twin := row("a", now, fields{"c": 2.5})
	twin.Measurement = "m_b"
	got := s.Write(t.Context(), recordtest.Batch(
		row("a", now, fields{"b_c": 1.5, "text": "x"}), twin, row("a", now.Add(-72*time.Hour), fields{"v": 9.0}), row("a", now.Add(-time.Hour), fields{"v": 3.5}),
		row(strings.Repeat("a", 101), now, fields{"v": 9.0})))
	if got.Verdict != sink.Written || !slices.Equal(reasons(got), []string{"0/text Prometheus can", "2/ older than the", "4/ a tag is longe"}) {
		t.Errorf("got %+v", got)
	}
	stored := db.Values(t, 2)
	for deadline := time.Now().Add(time.Minute); len(stored["m_b_c"]) < 2 && time.Now().Before(deadline); {
		stored = db.Values(t, 2)
	}
	if slices.Sort(stored["m_b_c"]); fmt.Sprint(stored) != "map[m_b_c:[1.5 2.5] m_v:[3.5]]" {
		t.Errorf("it has %v", stored)
	}
}

func TestOnlyARefusalOfTheContentCanBlameARecord(t *testing.T) {
	for status, want := range map[int]sink.Verdict{200: sink.Retry, 302: sink.Retry, 400: sink.Suspect, 404: sink.Retry, 409: sink.Suspect, 413: sink.TooLarge, 429: sink.Retry, 500: sink.Retry} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", status) }))
		defer server.Close()
		if got := sinktest.Connect(t, options(server.URL, "")).Write(t.Context(), recordtest.Batch(row("a", time.Now(), fields{"v": 1.0}))); got.Verdict != want {
			t.Errorf("%d gave %+v", status, got)
		}
	}
}

func TestASampleThatThanosRefusesIsNotSentForEver(t *testing.T) {
	for text, want := range map[string]error{"add 1 samples: out of order sample": errOld, "add 1 samples: duplicate sample for timestamp": errTwin} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, text, http.StatusConflict) }))
		defer server.Close()
		got := sinktest.Connect(t, options(server.URL, "")).Write(t.Context(), recordtest.Batch(row("a", time.Now(), fields{"v": 1.0})))
		if got.Verdict != sink.Refused || !errors.Is(got.Err, want) {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}
