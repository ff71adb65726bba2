package jsonlines_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/sinks/jsonlines"
	"github.com/edgespool/edgespool/sinks/sinktest"
)

func TestSpelling(t *testing.T) {
	batch := recordtest.Batch(
		recordtest.Row{Measurement: "m", Time: 1718000000_250_000_000, Tags: map[string]string{"b": "{", "c": "<\n>"}, Fields: map[string]any{
			"a": 20.0, "b": 1e21, "c": math.Copysign(0, -1), "d": int64(20), "e": uint64(math.MaxUint64), "f": true, "g": "\"\\\t",
		}},
		recordtest.Row{Measurement: "m\xff", Fields: map[string]any{"v\xfe": "caf\xe9"}},
	)
	var e jsonlines.Encoder
	for i, want := range []string{
		`{"measurement":"m","tags":{"b":"{","c":"<\n>"},"fields":{"a":20.0,"b":1e+21,"c":-0.0,"d":20,"e":18446744073709551615,` +
			`"f":true,"g":"\"\\\u0009"},"time":"2024-06-10T06:13:20.25Z"}`,
		`{"measurement":"m%xFF","tags":{},"fields":{"v%xFE":"caf%xE9"},"time":"1970-01-01T00:00:00Z"}`,
	} {
		if got := string(e.AppendRecord(nil, batch, i)); got != want || e.Altered != 3*i {
			t.Errorf("%d altered in\n     %s\nwant %s", e.Altered, got, want)
		}
	}
}

func TestValuesReadBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, number := rapid.String().Draw(t, "text"), rapid.Float64().Draw(t, "number")
		batch := recordtest.Batch(recordtest.Row{Fields: map[string]any{"s": text, "f": number}})
		line := new(jsonlines.Encoder).AppendRecord(nil, batch, 0)
		var got recordtest.Row
		err := json.Unmarshal(line, &struct{ Fields *map[string]any }{&got.Fields})
		if err != nil || got.Fields["s"] != text || got.Fields["f"] != number || strings.Contains(string(line), "\n") {
			t.Fatalf("%s reads as %v (%v)", line, got.Fields, err)
		}
	})
}

func encodeAll(e *jsonlines.Encoder, line []byte, batch *record.Batch) []byte {
	for i := range batch.Len() {
		line = e.AppendRecord(line[:0], batch, i)
	}
	return line
}

func TestKnownNamesCostNoAllocation(t *testing.T) {
	var (
		e    jsonlines.Encoder
		line []byte
	)
	batch := sinktest.Readings(20, 14, 100)
	if allocations := testing.AllocsPerRun(3, func() { line = encodeAll(&e, line, batch) }); allocations > 0 {
		t.Errorf("%v allocations for a batch", allocations)
	}
}

func BenchmarkAppendRecord(b *testing.B) {
	var (
		e    jsonlines.Encoder
		line []byte
	)
	sinktest.Benchmark(b, func(_ *testing.B, batch *record.Batch) { line = encodeAll(&e, line, batch) })
}
