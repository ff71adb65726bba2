package drain_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/drain/thin"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/store/history"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

func TestWhatADeadbandSends(t *testing.T) {
	const big = int64(1) << 60
	for name, tc := range map[string]struct {
		band       string
		given, got []any
	}{
		"a move from the value that was sent": {"0.5", []any{10.0, 10.4, 9.6, 10.5, 10.75, 10.5}, []any{10.0, 10.75}},
		"any change":                          {"0", []any{1.5, 1.5, 1.25, 1.25}, []any{1.5, 1.25}},
		"a share of the smaller value":        {"10%", []any{100.0, 109.0, 90.5, 99.0}, []any{100.0, 90.5}},
		"a share around zero":                 {"50%", []any{0.0, 0.0, 1e-9, -1e-9, 0.0}, []any{0.0, 1e-9, -1e-9, 0.0}},
		"integers that no float tells apart":  {"1", []any{big, big + 1, big + 2, -big}, []any{big, big + 2, -big}},
		"the ends of the integers":            {"5", []any{int64(math.MaxInt64), int64(math.MinInt64)}, []any{int64(math.MaxInt64), int64(math.MinInt64)}},
		"a change of text or boolean":         {"100", []any{"a", "a", "NaN", "NaN", true, true, false}, []any{"a", "NaN", true, false}},
		"a change of type":                    {"100", []any{1.0, int64(1), int64(2), "2", 2.0}, []any{1.0, int64(1), "2", 2.0}},
		"all of a field that no list has":     {"points", []any{1.0, 1.0}, []any{1.0, 1.0}},
	} {
		t.Run(name, func(t *testing.T) {
			withThinRig(t, func(r *thinRig) {
				r.deadband(tc.band)
				r.start()
				r.series("d", time.Now(), tc.given...)
				r.expectSent("d", "v", tc.got...)
			})
		})
	}
}

func TestAListsDeadbandComesFirstAndOnlyChosenFieldsGo(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.options.Only.Fields = []string{"cell_*", "raw"}
		r.options.Thin.Deadband = thin.Deadbands{"cell_*": {Amount: 10}}
		r.options.Thin.Listed = func(_ record.Series, field string) (thin.Band, bool) { return thin.Band{Amount: 1}, field == "cell_2" }
		r.start()
		for i := range 3 {
			f := float64(i)
			r.add(reading("d", time.Now().Add(time.Duration(i)), map[string]any{"cell_1": f, "cell_2": f, "raw": 0.0, "other": f}))
		}
		r.add(reading("none", time.Now(), map[string]any{"other": 1.0}))
		r.expectSent("d", "cell_1", 0.0)
		r.expectSent("d", "cell_2", 0.0, 2.0)
		r.expectSent("d", "raw", 0.0, 0.0, 0.0)
		r.expectSent("d", "other")
		if b := r.books(); b.Taken != 3 || r.drain.Status().Thinning != (thin.Points{In: 9, Out: 6}) {
			t.Errorf("the books are %+v, and the points %+v", b, r.drain.Status().Thinning)
		}
	})
}

func TestOnlyFieldsIsReadBackByAFieldThatWasSent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.db.traits.ReadBack, r.options.Only.Fields = forgetful{r.db}, []string{"b"}
		r.start()
		r.add(100)
		r.pass(time.Minute)
		r.start()
		r.pass(time.Minute)
		r.expect(delivered(100), func(c cell) bool { return c.field == "b" })
		r.db.crash(30, func(string) bool { return true })
		r.pass(2 * time.Minute)
		r.expect(delivered(100), func(c cell) bool { return c.field == "b" })
	})
}

func TestAnAlarmsReadingPassesTheDeadbandAlsoAfterAnOutageAndAKill(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("5")
		r.setDown(true)
		r.start()
		now := time.Now()
		r.series("d", now, 59.0, 59.5)
		var alarms record.Batch
		alarms.AppendAlarm(new(record.Shapes), &record.Alarm{
			State: record.Raised, Origin: record.FromRule, Subject: record.NewSeries("m", []record.Tag{{Key: "device", Value: "d"}}), Field: "v", Time: now.Add(2 * time.Second),
		})
		r.must(r.tryAdd([]row{reading("d", now.Add(2*time.Second), map[string]any{"v": 60.5})}, queue.AppendBlocks(nil, &r.encoder, queue.Alarms, &alarms, 0, 0)...))
		r.series("d", now.Add(3*time.Second), 61.0)
		r.kill()
		r.setDown(false)
		r.expectSent("d", "v", 59.0, 60.5)
		if left := r.spool.Reader(queue.DeadbandReader("db")).Pending(); len(left) > 0 {
			t.Errorf("the alarms %v are still kept", left)
		}
	})
}

func TestALateReadingDoesNotHideThoseThatWereLeftOutAfterIt(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.start()
		now := time.Now()
		r.series("d", now, 10.0, 10.0, 10.9, 9.1)
		r.expectSent("d", "v", 10.0)
		r.kill()
		r.series("d", now.Add(1500*time.Millisecond), 50.0)
		r.expectSent("d", "v", 10.0, 50.0, 10.9, 9.1)
	})
}

func TestFreshReadingsOvertakeAThinnedBacklogWhichStaysThin(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.setDown(true)
		r.db.fate = func([]row) (time.Duration, bool, sink.Result) {
			return time.Second, true, sink.Result{Verdict: sink.Written}
		}
		r.start()
		random, level := rand.New(rand.NewPCG(1, 1)), 0.0
		play := func(seconds int) {
			for range seconds {
				var rows []row
				level += random.NormFloat64() / 4
				for d := range 40 {
					rows = append(rows, reading(fmt.Sprint(d), time.Now(), map[string]any{"v": level + float64(d)}))
				}
				r.add(rows...)
				r.pass(time.Second)
			}
		}
		play(400)
		r.setDown(false)
		play(60)
		r.expectWithinOne()
		r.db.with(func() {
			if slices.IsSortedFunc(r.db.written, func(a, b row) int { return int(a.Time/1e9 - b.Time/1e9) }) || len(r.db.written) > len(r.readings)/8 {
				t.Errorf("%d of %d were sent, or none overtook", len(r.db.written), len(r.readings))
			}
		})
	})
}

func TestAResendIsThinnedAgain(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.start()
		r.series("d", time.Now(), 1.0, 1.1, 1.2, 5.0, 5.1)
		r.expectSent("d", "v", 1.0, 5.0)
		for range 2 {
			r.db.with(func() { clear(r.db.values) })
			r.spool.Reader("db").Requeue(spool.Ranges{{End: 100}})
			r.expectSent("d", "v", 1.0, 5.0)
		}
	})
}

func TestAResendOfManyRecordsSendsNoMoreThanTheyFirstGave(t *testing.T) {
	for name, set := range map[string]func(*thinRig){
		"deadband":  func(r *thinRig) { r.deadband("1") },
		"aggregate": func(r *thinRig) { r.aggregate(10*time.Minute, "count") },
		"fields":    func(r *thinRig) { r.options.Only.Tags = map[string][]string{"device": {"0"}} },
	} {
		t.Run(name, func(t *testing.T) {
			withThinRig(t, func(r *thinRig) {
				set(r)
				r.history, r.db.traits.BatchPoints, r.options.Only.Fields = spool.History{Age: time.Hour, Size: 1 << 30}, 5000, []string{"v"}
				r.start()
				var rows []row
				for i := range 40_000 {
					rows = append(rows, reading(fmt.Sprint(i%100), time.Now().Add(time.Duration(i/100)*time.Second), map[string]any{"v": 1.0, "w": 1.0}))
				}
				r.add(rows...)
				want := r.settle()
				r.db.with(func() { r.db.values, r.db.written = table{}, nil })
				_, err := drain.Resend(t.Context(), r.spool, r.clock, "db", drain.Span{})
				r.must(err)
				r.drain.Wake()
				r.pass(25 * time.Second)
				r.expectTable(r.settle(), want)
				r.db.with(func() {
					if len(r.db.written) != len(want) {
						t.Errorf("%d rows were written for %d", len(r.db.written), len(want))
					}
				})
			})
		})
	}
}

func TestAResendOfSomeReadingsMisleadsAboutNoOthers(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.start()
		now := time.Now()
		r.series("d", now, 10.0, 10.9, 10.9, 9.1, 10.9)
		r.series("d", now.Add(1500*time.Millisecond), 50.0)
		r.series("e", now, 10.0, 10.9, 9.1)
		r.settle()
		r.db.with(func() { delete(r.db.values, cell{"d", "v", now.Add(2 * time.Second).UnixNano()}) })
		r.spool.Reader("db").Requeue(spool.Ranges{{First: 2, End: 4}, {First: 8, End: 9}})
		r.expectWithinOne()
	})
}

func TestThinnedRowsThatTheDatabaseForgetsAreSentAgain(t *testing.T) {
	for name, set := range map[string]func(*thinRig){
		"deadband":  func(r *thinRig) { r.deadband("0") },
		"aggregate": func(r *thinRig) { r.aggregate(2*time.Second, "last") },
	} {
		t.Run(name, func(t *testing.T) {
			withThinRig(t, func(r *thinRig) {
				set(r)
				r.db.traits.ReadBack = r.db
				r.start()
				r.series("d", time.Now(), 1.0, 1.0, 2.0, 2.0, 3.0, 3.0)
				r.settle()
				written := 0
				interrupt := func() {
					r.setDown(true)
					r.pass(2 * time.Minute)
					r.setDown(false)
					r.pass(time.Minute)
				}
				interrupt()
				if r.db.with(func() { written = len(r.db.written) }); written != 3 {
					t.Errorf("%d rows were written, though none was lost", written)
				}
				for _, fault := range []func(){interrupt, r.kill} {
					r.series("d", time.Now().Truncate(time.Minute).Add(time.Minute), 4.0, 4.0, 5.0, 5.0)
					want := r.settle()
					r.db.with(func() {
						last := r.db.written[len(r.db.written)-1]
						for field := range last.Fields {
							delete(r.db.values, cell{"d", field, last.Time})
						}
					})
					fault()
					r.expectTable(r.settle(), want)
				}
			})
		})
	}
}

func TestRefusedAndDeferredThinnedRecordsAreKeptAndCounted(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.db.fate = func(rows []row) (time.Duration, bool, sink.Result) {
			if result := refusing(sink.Suspect, func(r row) bool { return r.Fields["v"] == 66.0 })(rows); result.Verdict != sink.Written {
				return 0, false, result
			}
			return 0, true, deferringD3(rows)
		}
		r.start()
		r.series("d3", time.Now(), 1.0, 1.5)
		r.series("bad", time.Now(), 66.0)
		for i := range 30 {
			r.series("d", time.Now(), float64(10*i))
			r.pass(10 * time.Second)
		}
		r.db.with(func() { r.db.fate = nil })
		r.expectSent("d3", "v", 1.0)
		if b := r.books(); b != (drain.Books{Taken: 33, Delivered: 31, Thinned: 1, DeadLetters: 1}) {
			t.Errorf("the books are %+v", b)
		}
	})
}

func TestAnIntervalGoesWhenItsSeriesMovesOnOrFallsSilent(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.aggregate(time.Hour)
		r.start()
		hour := time.Now().Truncate(time.Hour)
		rows := func() (n int) {
			r.db.with(func() { n = len(r.db.written) })
			return n
		}
		r.series("d", hour.Add(time.Hour-2*time.Second), 1.0, 2.0, 7.0)
		if r.pass(28 * time.Second); rows() != 1 || r.books().Waiting == 0 {
			t.Errorf("%d rows were sent, and the books are %+v", rows(), r.books())
		}
		if r.pass(4 * time.Second); rows() != 2 || r.books() != (drain.Books{Taken: 3, Delivered: 2, Thinned: 1}) {
			t.Errorf("%d rows were sent, and the books are %+v", rows(), r.books())
		}
		r.series("d", hour.Add(time.Hour+time.Minute), 9.0)
		r.expectTable(r.settle(), table{{"d", "v_mean", hour.UnixNano()}: 1.5, {"d", "v_mean", hour.Add(time.Hour).UnixNano()}: 8.0})
	})
}

func TestAggregatesOfOtherKindsThanFloats(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.aggregate(time.Minute, "mean", "max", "sum")
		r.start()
		now := time.Now()
		r.series("text", now, "a", "b")
		r.series("flag", now, true, false, false, false)
		r.series("exact", now, int64(1<<60+1), int64(1<<60+2))
		r.series("over", now, uint64(math.MaxUint64), uint64(1))
		r.series("huge", now, math.MaxFloat64, math.MaxFloat64)
		r.series("cancel", now, 1e300, 1e-300, 1.0, -1e300, -1.0)
		at := now.UnixNano()
		r.expectTable(r.settle(), table{
			{"text", "v_last", at}: "b",
			{"flag", "v_mean", at}: 0.25, {"flag", "v_max", at}: true, {"flag", "v_sum", at}: int64(1),
			{"exact", "v_mean", at}: float64(1 << 60), {"exact", "v_max", at}: int64(1<<60 + 2), {"exact", "v_sum", at}: int64(1<<61 + 3),
			{"over", "v_mean", at}: float64(1 << 63), {"over", "v_max", at}: uint64(math.MaxUint64), {"over", "v_sum", at}: float64(1 << 64),
			{"huge", "v_mean", at}: math.MaxFloat64, {"huge", "v_max", at}: math.MaxFloat64,
			{"cancel", "v_mean", at}: 2e-301, {"cancel", "v_max", at}: 1e300, {"cancel", "v_sum", at}: 1e-300,
		})
	})
}

// noise adds readings that do not compress, so that the spool's files roll.
func (r *thinRig) noise(random *rand.Rand, records int) error {
	rows := make([]row, records)
	for i := range rows {
		rows[i] = reading("noise", time.Now().Add(time.Duration(i)), map[string]any{"v": random.Float64()})
	}
	return r.tryAdd(rows)
}

func TestLateReadingsCorrectARowForAnHourAndNeverSpoilItAfterwards(t *testing.T) {
	for name, offset := range map[string]time.Duration{"right": 0, "behind": -400 * 24 * time.Hour, "ahead": 8 * time.Hour} {
		t.Run("a clock that is "+name, func(t *testing.T) {
			withThinRig(t, func(r *thinRig) {
				r.maxSize, r.options.Only.Tags = 1<<20, map[string][]string{"device": {"d"}}
				r.aggregate(time.Minute, "sum")
				r.start()
				random, start := rand.New(rand.NewPCG(1, 1)), time.Now().Add(offset)
				idle := func(d time.Duration) {
					for until := time.Now().Add(d); time.Now().Before(until); r.pass(25 * time.Minute) {
						r.must(r.noise(random, 3000))
						r.series("d", time.Now().Add(offset+time.Minute), 0.0)
						r.settle()
						r.close()
						r.start()
					}
				}
				r.series("d", start, 1.0, 2.0)
				idle(50 * time.Minute)
				r.series("d", start.Add(time.Second), 2.0, 4.0)
				first := cell{"d", "v_sum", start.UnixNano()}
				if got := r.settle()[first]; got != 7.0 {
					t.Errorf("the corrected sum is %v", got)
				}
				idle(4 * time.Hour)
				if r.spool.Stored(queue.Data).Contains(1) {
					t.Fatal("the spool still holds the first reading")
				}
				for i, v := range []float64{8, 16} {
					at := start.Add(time.Duration(10+i) * time.Second)
					r.series("d", at, v)
					if got := r.settle(); got[first] != 7.0 || got[cell{"dtrue", "v_sum", at.UnixNano()}] != v {
						t.Errorf("the first row has %v, and the marked one %v", got[first], got[cell{"dtrue", "v_sum", at.UnixNano()}])
					}
				}
				if marked := r.settle().byPoint()[cell{"dtrue", "v_sum", 0}]; len(marked) != 2 {
					t.Errorf("the marked rows are %v", marked)
				}
			})
		})
	}
}

func TestALongIntervalDoesNotKeepASmallSpoolFull(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.maxSize = 1 << 20
		r.aggregate(24*time.Hour, "count")
		r.start()
		random, refused := rand.New(rand.NewPCG(1, 1)), 0
		for range 100 {
			if r.noise(random, 2000) != nil {
				refused++
			}
			r.pass(2 * time.Second)
		}
		if r.expectSent("noise", "v_count", int64(len(r.readings))); refused > 0 {
			t.Errorf("%d commits found the spool full", refused)
		}
	})
}

func correction(at time.Time, sum float64) row {
	return reading("d", at, map[string]any{"a_sum": sum, "b_sum": 0.0, record.CorrectionMark.Name: true})
}

func TestAtACentreTheLastCorrectionCounts(t *testing.T) {
	for name, tc := range map[string]struct {
		set   func(*thinRig)
		field string
	}{
		"in full":   {func(*thinRig) {}, "a_sum"},
		"deadband":  {func(r *thinRig) { r.deadband("5") }, "a_sum"},
		"aggregate": {func(r *thinRig) { r.aggregate(time.Hour, "min") }, "a_sum_min"},
	} {
		t.Run(name, func(t *testing.T) {
			withThinRig(t, func(r *thinRig) {
				r.db.fate = func([]row) (time.Duration, bool, sink.Result) {
					return time.Second, true, sink.Result{Verdict: sink.Written}
				}
				tc.set(r)
				r.setDown(true)
				r.start()
				at := time.Now()
				r.must(r.noise(rand.New(rand.NewPCG(1, 1)), 2000))
				r.add(reading("d", at, map[string]any{"a_sum": 1.0}))
				r.setDown(false)
				r.start()
				r.add(correction(at, 2), correction(at, 3))
				r.expectSent("d", tc.field, 3.0)
				for c := range r.settle() {
					if strings.HasPrefix(c.field, record.OwnPrefix) {
						t.Fatalf("the database has %v", c)
					}
				}
			})
		})
	}
}

func TestACentresQueriesShowNoMarkOfACorrection(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.setDown(true)
		r.start()
		r.add(correction(time.Now(), 2))
		store, points := history.Store{Spool: r.spool}, 0
		r.must(store.Scan(t.Context(), history.Selection{}, func(batch *record.Batch) bool {
			points += batch.Points()
			return true
		}))
		if points != 2 {
			t.Errorf("a scan gives %d values", points)
		}
	})
}

func TestADryRunCountsWhatTheSinkGets(t *testing.T) {
	for _, aggregates := range []bool{false, true} {
		withThinRig(t, func(r *thinRig) {
			if r.options.Only.Fields = []string{"v", "state"}; aggregates {
				r.aggregate(time.Minute, "min", "max")
			} else {
				r.deadband("0.5")
			}
			r.start()
			p := &plant{thinRig: r, random: rand.New(rand.NewPCG(1, 1)), levels: map[string]float64{}}
			for range 200 {
				r.add(p.measure(time.Now())[:3]...)
				r.pass(time.Second)
			}
			sent := r.settle()
			trial, err := drain.Try(t.Context(), history.Store{Spool: r.spool}, r.options, time.Time{})
			if r.must(err); trial.Raw.Points != uint64(len(r.readings)) || trial.Sent.Points != uint64(len(sent)) || trial.Sent.Bytes >= trial.Raw.Bytes {
				t.Errorf("the trial gives %+v; %d of %d points were sent", trial, len(sent), len(r.readings))
			}
		})
	}
}

func TestADevicesWrongTimeIsNoReading(t *testing.T) {
	feed := func(r *thinRig) {
		r.start()
		for i, v := range []float64{1, 1, 1, 5} {
			r.add(reading("d", time.Now().Add(time.Duration(i)*time.Second), map[string]any{"v": v, record.DeviceTimeField: float64(100 + 10*i)}))
		}
	}
	withThinRig(t, func(r *thinRig) {
		r.deadband("0.5")
		feed(r)
		r.expectSent("d", "v", 1.0, 5.0)
		r.expectSent("d", record.DeviceTimeField, 100.0, 130.0)
	})
	withThinRig(t, func(r *thinRig) {
		r.aggregate(time.Minute)
		at := time.Now()
		feed(r)
		r.expectTable(r.settle(), table{{"d", "v_mean", at.UnixNano()}: 2.0})
	})
}

func TestASinkThatNeverReplacesAValueGetsOneRowOfASlowDevice(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.db.traits.KeepsFirst = true
		r.aggregate(5*time.Minute, "count")
		r.start()
		for range 8 {
			r.series("d", time.Now(), 1.0)
			r.pass(time.Minute)
		}
		r.expectSent("d", "v_count", int64(5), int64(3))
		if b := r.books(); b.Delivered != 2 {
			t.Errorf("the books are %+v", b)
		}
	})
}

func TestACorrectionThatTheDatabaseForgetsIsSentAgain(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.db.traits.ReadBack = r.db
		r.aggregate(time.Minute, "sum")
		r.start()
		at := time.Now()
		r.series("d", at, 1.0)
		r.settle()
		r.series("d", at.Add(time.Second), 2.0)
		r.expectSent("d", "v_sum", 3.0)
		r.db.with(func() { r.db.values[cell{"d", "v_sum", at.UnixNano()}] = 1.0 })
		r.setDown(true)
		r.pass(2 * time.Minute)
		r.setDown(false)
		r.pass(time.Minute)
		r.expectSent("d", "v_sum", 3.0)
	})
}

func TestLateReadingsOfSeveralIntervalsHaveEachSentInFullOnce(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.start()
		start := time.Now()
		for i := range 120 {
			r.series("d", start.Add(time.Duration(i)*10*time.Second), 1.0)
		}
		r.settle()
		for i := range 10 {
			r.series("d", start.Add(time.Duration(i%2)*10*time.Minute+time.Duration(10*i+5)*time.Second), 9.0)
			r.pass(2 * time.Second)
		}
		r.expectWithinOne()
		if sent := r.drain.Status().Thinning; sent.Out > sent.In {
			t.Errorf("%d points were sent of %d", sent.Out, sent.In)
		}
	})
}

func TestFrequentLateReadingsAndKillsCostLittleMoreThanNoDeadband(t *testing.T) {
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.start()
		var sent atomic.Int64
		p, late := newPlant(r, 0), map[int][]row{}
		r.db.fate = func(rows []row) (time.Duration, bool, sink.Result) {
			sent.Add(int64(len(rows)))
			return 0, true, sink.Result{Verdict: sink.Written}
		}
		const seconds = 1200
		for i := range seconds {
			due := i
			if p.random.IntN(100) < 3 {
				due += p.random.IntN(300)
			}
			late[due] = append(late[due], reading("d", time.Now(), map[string]any{"v": p.walk("v", 0.3)}))
			if len(late[i]) > 0 {
				r.add(late[i]...)
			}
			if r.pass(time.Second); i%400 == 399 {
				r.kill()
			}
		}
		r.expectWithinOne()
		// A reading may go once for the deadband, and once more for all the late ones before it.
		if given := len(r.readings); int(sent.Load()) > given+given/4 {
			t.Errorf("%d points were sent of %d", sent.Load(), given)
		}
	})
}

func TestADeadbandThatWaitsForAnUnreadableFileSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	withThinRig(t, func(r *thinRig) {
		r.deadband("1")
		r.history = spool.History{Age: 24 * time.Hour, Size: 1 << 30}
		r.start()
		start := time.Now().Add(-time.Hour)
		r.series("a", start, 1.0, 1.1, 1.2, 1.3)
		r.settle()
		r.close()
		r.start()
		r.pass(2 * time.Minute)
		packs, _ := filepath.Glob(filepath.Join(r.dir, "*.pack"))
		pack, aside := packs[0], r.dir+".aside"
		r.must(os.Rename(pack, aside))
		r.must(os.Symlink(pack, pack))

		r.series("a", start.Add(time.Second/2), 9.0)
		r.pass(time.Second)
		r.series("b", time.Now(), 1.0)
		r.pass(time.Minute)
		if status := r.drain.Status(); status.State != drain.Down || !strings.Contains(status.LastError, filepath.Base(pack)) {
			r.Errorf("with %d records waiting, the drain is %+v", r.books().Waiting, status)
		}
		r.must(os.Rename(aside, pack))
		r.expectWithinOne()
	})
}

func TestACorrectionDoesNotOvertakeItsDeferredRow(t *testing.T) {
	t.Parallel()
	// The database recovers at each point of the pause between two tries.
	for wait := 30 * time.Second; wait < 40*time.Second; wait += time.Second {
		withThinRig(t, func(r *thinRig) {
			r.aggregate(10*time.Second, "count")
			r.db.fate = func(rows []row) (time.Duration, bool, sink.Result) { return 0, true, deferringD3(rows) }
			r.start()
			start := time.Now().Add(-time.Hour)
			r.series("d3", start, 1.0, 2.0)
			r.pass(time.Minute)
			r.series("d3", start.Add(3*time.Second), 3.0)
			r.pass(wait)
			r.db.with(func() { r.db.fate = nil })
			r.expectSent("d3", "v_count", int64(3))
		})
	}
}
