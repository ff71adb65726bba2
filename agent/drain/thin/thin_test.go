package thin

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
)

func TestASumIsTheNearestFloatInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 300 {
		terms, exact := make([]float64, 1+random.IntN(40)), new(big.Rat)
		for i := range terms {
			terms[i] = math.Ldexp(random.Float64()-0.5, 1023-random.IntN(1+7*round))
			exact.Add(exact, new(big.Rat).SetFloat64(terms[i]))
		}
		want, _ := exact.Float64()
		means := map[float64]bool{}
		for range 3 {
			random.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
			var s sum
			for _, f := range terms {
				s.add(f)
			}
			means[s.mean(int64(len(terms)))] = true
			if got, _ := s.split(); got != want || len(means) > 1 {
				t.Fatalf("the sum of %v is %v, want %v; the means are %v", terms, got, want, means)
			}
		}
	}
}

func both() []Options {
	minute := option.Duration(time.Minute)
	return []Options{{Deadband: Deadbands{"*": {Amount: 1}}, Heartbeat: minute}, {Aggregate: &Aggregate{Every: minute}}}
}

func feed(t *testing.T, thinner *Thinner, batch, out *record.Batch, now time.Time) {
	out.Reset()
	thinner.Add(Input{Records: batch}, out, now)
	thinner.Tick(now, true)
	if err := thinner.Emit(t.Context(), out, math.MaxInt32, math.MaxInt32); err != nil {
		t.Fatal(err)
	}
	thinner.Release(thinner.Claim())
}

func TestMemoryIsForLiveSeriesAndNamesOnly(t *testing.T) {
	for _, options := range both() {
		thinner, now := New(options, nil), time.Unix(1e9, 0)
		for i := range 5000 {
			now = now.Add(time.Second)
			feed(t, thinner, recordtest.Batch(
				recordtest.Row{Measurement: fmt.Sprint(i), Fields: map[string]any{"v": 1.0}, Time: now.UnixNano()},
				recordtest.Row{Measurement: "inventive", Fields: map[string]any{fmt.Sprint(i): 1.0}, Time: now.UnixNano()},
			), new(record.Batch), now)
		}
		names := 0
		for s := range thinner.live {
			for _, st := range s.stretches {
				names += len(st.columns.names)
			}
			for _, w := range s.windows {
				names += len(w.columns.names)
			}
		}
		if thinner.Live() > 100 || names > 1000 || len(thinner.lots) > 100 {
			t.Errorf("%d series are live, with %d names and %d lots", thinner.Live(), names, len(thinner.lots))
		}
		now = now.Add(forgetAfter + time.Hour)
		feed(t, thinner, new(record.Batch), new(record.Batch), now)
		thinner.Tick(now, true)
		met := thinner.Snapshot(now).Met()
		if id := IDOf(record.NewSeries("7", nil)); len(thinner.known) > 0 || !met(id, Span{1e18 + 8e9, 1e18 + 8e9}) || met(id, Span{now.UnixNano(), math.MaxInt64}) {
			t.Errorf("%d series are still known, or their times are not", len(thinner.known))
		}
	}
}

func TestSteadyReadingsAllocateNothingForEachPoint(t *testing.T) {
	row := recordtest.Row{Measurement: "m", Fields: map[string]any{}}
	for i := range 1000 {
		row.Fields[fmt.Sprint("v", i)] = 3.3
	}
	for _, options := range both() {
		thinner, batch, out := New(options, nil), recordtest.Batch(row), new(record.Batch)
		second := func() {
			batch.Records[0].Time += 1e9
			feed(t, thinner, batch, out, time.Unix(0, batch.Records[0].Time))
		}
		for range 200 {
			second()
		}
		if allocations := testing.AllocsPerRun(300, second); allocations > 10 {
			t.Errorf("a record of 1,000 points takes %v allocations", allocations)
		}
	}
}

func FuzzBand(f *testing.F) {
	for _, seed := range []string{"0.5", " 2 % ", "-1", "NaN", "1e999", "101%", "0,5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var band, again Band
		if band.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, _ := band.MarshalText()
		if again.UnmarshalText(written) != nil || again != band || band.Amount < 0 || band.Percent && band.Amount > 100 {
			t.Errorf("%q gives %+v, and that %+v", text, band, again)
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	thinner, now := New(both()[0], nil), time.Unix(1e9, 0)
	thinner.Recall(&record.Record{Time: math.MinInt64})
	thinner.Recall(&record.Record{Time: math.MaxInt64})
	f.Add([]byte(thinner.Snapshot(now)))
	f.Fuzz(func(t *testing.T, stored []byte) {
		thinner := New(both()[0], nil)
		thinner.Restore(stored, now)
		thinner.Recall(&record.Record{Time: 5})
		if !thinner.Snapshot(now).Met()(IDOf(""), Span{5, 5}) {
			t.Error("a reading is forgotten")
		}
	})
}

func TestReadingsThatWaitForTheirRowDoNotCountAsSaved(t *testing.T) {
	thinner, start := New(both()[1], nil), time.Unix(6000, 0)
	for i, want := range []Points{{}, {}, {}, {In: 6, Out: 2}} {
		now := start.Add(time.Duration(i) * 20 * time.Second)
		row := recordtest.Row{Measurement: "d", Fields: map[string]any{"a": 1.0, "b": 2.0}, Time: now.UnixNano()}
		if feed(t, thinner, recordtest.Batch(row), new(record.Batch), now); thinner.Points != want {
			t.Errorf("after reading %d the points are %+v, want %+v", i, thinner.Points, want)
		}
	}
}
