package iotdb

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/sink"
)

// refusals writes rows, and returns what was refused as "record/field", with a ! if that lasts.
func (f *fixture) refusals(rows ...row) (refused []string) {
	f.Helper()
	result := f.write(rows...)
	if result.Verdict != sink.Written || len(result.Deferred) > 0 {
		f.Fatalf("want Written, got %+v", result)
	}
	for _, r := range result.Refusals {
		refused = append(refused, fmt.Sprint(r.Record, "/", r.Field, map[bool]string{true: "!"}[r.Lasting]))
	}
	return refused
}

func (f *fixture) expectRefusals(rows []row, want ...string) {
	f.Helper()
	if got := f.refusals(rows...); !slices.Equal(got, want) {
		f.Errorf("refused %q, want %q", got, want)
	}
}

func TestEdgeBoxRecordsLandWhereItsUsersLook(t *testing.T) {
	db := server(t)
	f := newFixture(t, db, optionsFor(db, "tree"))
	at := start.UnixNano()
	rows := []row{{Measurement: "edgebox", Tags: tags{"site": "Süd 2", "gateway": f.mark, "device": "BMS01"}, Fields: fields{"YC_001": 768.4}, Time: at}}
	t.Cleanup(func() { db.ExecTree(t, "DELETE DATABASE root.`S.C3.BCd.202`") })
	if altered := f.store(rows...); altered != 1 {
		t.Errorf("%d substitutions, want the site's", altered)
	}
	got := db.QueryTree(t, "SELECT YC_001 AS v FROM root.`S.C3.BCd.202`."+f.mark+"_BMS01")
	if len(got) != 1 || got[0].Time != at || got[0].Values["v"] != 768.4 || f.missing(rows...) != nil {
		t.Errorf("read %v", got)
	}
}

func TestLaterRecordsWinFieldByField(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		want := map[string]row{}
		for range 3 {
			var rows []row
			for range 300 {
				// Weeks apart, so that the rows fall into several of the server's time partitions.
				r := f.row(fmt.Sprint("d", random.IntN(3)), random.IntN(20)*100_000, fields{})
				for range 1 + random.IntN(3) {
					n := random.IntN(200)
					r.Fields[fmt.Sprint("f", n)] = []any{random.Float64(), random.Int64(), random.IntN(2) == 0, fmt.Sprint(random.Int())}[n%4]
				}
				rows = append(rows, r)
				key := fmt.Sprint(r.Tags, r.Time)
				if _, ok := want[key]; !ok {
					want[key] = row{Measurement: r.Measurement, Tags: r.Tags, Fields: fields{}, Time: r.Time}
				}
				maps.Copy(want[key].Fields, r.Fields)
			}
			f.store(rows...)
			if missing := f.missing(rows...); missing != nil {
				f.Errorf("records %v are reported missing", missing)
			}
		}
		f.expect(slices.Collect(maps.Values(want))...)
	})
}

func TestABatchTakesOneRoundTripAndConflictsTwoMore(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		batch := func(second int, odd fields) (rows []row) {
			for i := range 40 {
				r := f.row(fmt.Sprint("d", i), second, fields{"u": 1.5, "v": 2.5, "w": 3.5})
				if r.Measurement += fmt.Sprint(i % 2); i%4 == 1 {
					maps.Copy(r.Fields, odd)
				}
				rows = append(rows, r)
			}
			return rows
		}
		f.store(batch(0, nil)...)
		if trips, _ := f.link.during(func() { f.store(batch(1, nil)...) }); trips != 1 {
			f.Errorf("a batch of known series took %d round trips", trips)
		}
		var want []string
		for i := 1; i < 40; i += 4 {
			want = append(want, fmt.Sprint(i, "/u!"), fmt.Sprint(i, "/w!"))
		}
		if trips, _ := f.link.during(func() { f.expectRefusals(batch(2, fields{"u": "off", "w": true}), want...) }); trips > 3 {
			f.Errorf("conflicts in ten devices took %d round trips", trips)
		}
	})
}

func TestOneFieldWithTwoKindsInABatch(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		old := f.row("a", 0, fields{"known": 1.5})
		f.store(old)
		f.expectRefusals([]row{
			f.row("a", 1, fields{"known": "off", "fresh": "on"}),
			f.row("a", 2, fields{"known": 2.5, "fresh": 2.5}),
			f.row("a", 3, fields{"known": int64(3)}),
			f.row("a", 3, fields{"known": false}),
		}, "0/known!", "1/fresh!", "3/known!")
		f.expect(old, f.row("a", 1, fields{"fresh": "on"}), f.row("a", 2, fields{"known": 2.5}), f.row("a", 3, fields{"known": 3.0}))
	})
}

func TestNoValueIsCastIntoAnother(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		f.exec("CREATE ALIGNED TIMESERIES $.a(d DOUBLE, s STRING, x TEXT, f FLOAT, i INT32, day DATE)",
			"CREATE TABLE $ (device STRING TAG, d DOUBLE, s STRING, x TEXT, f FLOAT, i INT32, day DATE)")
		f.expectRefusals([]row{
			f.row("a", 0, fields{"d": int64(1 << 53), "s": "text", "x": "text", "f": 768.4, "i": int64(-7)}),
			f.row("a", 1, fields{"d": int64(1<<53 + 1), "s": 1.5, "x": true, "f": 1.0 / 3, "i": int64(1 << 31), "day": int64(1)}),
			f.row("a", 2, fields{"d": int64(math.MaxInt64), "f": 1e300, "i": 1.5}),
			f.row("a", 3, fields{"f": int64(5)}),
		}, "1/d", "1/day!", "1/f", "1/i", "1/s!", "1/x!", "2/d", "2/f", "2/i!")
		f.expect(
			f.row("a", 0, fields{"d": float64(1 << 53), "s": "text", "x": "text", "f": float64(float32(768.4)), "i": int64(-7)}),
			f.row("a", 3, fields{"f": 5.0}))
	})
}

func TestATypeThatSomeoneChangesIsFollowed(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		f.store(f.row("a", 0, fields{"v": 1.5, "w": 1.5}))
		f.exec("DELETE TIMESERIES $.a.v", "ALTER TABLE $ DROP COLUMN v")
		f.exec("INSERT INTO $.a(time, v) ALIGNED VALUES (1, true)", "ALTER TABLE $ ADD COLUMN v BOOLEAN")
		f.expectRefusals([]row{f.row("a", 1, fields{"v": 2.5, "w": 2.5}), f.row("b", 1, fields{"w": 2.5})}, "0/v!")
		if missing := f.missing(f.row("a", 1, fields{"w": 2.5})); missing != nil {
			f.Error("the field beside the conflict is missing")
		}
		f.exec("DELETE TIMESERIES $.a.v", "ALTER TABLE $ DROP COLUMN v")
		f.store(f.row("a", 2, fields{"v": 3.5}))
	})
}

func TestNamesThatOthersUseDifferentlyCostOnlyThemselves(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		f.exec("INSERT INTO $(time, b) VALUES (1, 1.5)", "CREATE TABLE $ (device STRING TAG, v STRING TAG)")
		f.exec("INSERT INTO $.a.v(time, x) VALUES (1, 1.5)", "ALTER TABLE $ ADD COLUMN site STRING FIELD")
		rows := []row{f.row("a", 0, fields{"v": 1.5, "w": 2.5}), f.row("b", 0, fields{"w": 2.5}), f.row("c", 0, fields{"w": 2.5})}
		rows[1].Tags["site"] = "north"
		f.expectRefusals(rows, "0/v!", "1/")
		if missing := f.missing(f.row("a", 0, fields{"w": 2.5}), rows[2]); missing != nil {
			f.Errorf("records %v are missing", missing)
		}
	})
}

func TestOnlyRecordsOlderThanTheTTLAreRefused(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		f.exec("SET TTL TO $.** 86400000", "CREATE TABLE $ (device STRING TAG) WITH (TTL=86400000)")
		var (
			rows, young []row
			want        []string
		)
		bound := time.Now().Add(-24 * time.Hour).Truncate(time.Second)
		for device, ages := range [][2]int{{-300, 100}, {-50, 0}, {0, 50}, {-1, 0}, {0, 1}, {-1, 1}, {5, 9}, {-9, -5}} {
			for age := ages[0]; age < ages[1]; age++ {
				r := f.row(fmt.Sprint("d", device), 0, fields{"v": float64(age)})
				if r.Time = bound.Add(time.Duration(age) * time.Second).Add(-time.Second).UnixNano(); age < 0 {
					want = append(want, fmt.Sprint(len(rows), "/"))
				} else {
					r.Time += int64(time.Hour)
					young = append(young, r)
				}
				rows = append(rows, r)
			}
		}
		if trips, _ := f.link.during(func() { f.expectRefusals(rows, want...) }); trips > 8 {
			f.Errorf("took %d round trips", trips)
		}
		f.expect(young...)

		// In a table, one old row must not pass unnoticed behind the young rows of other devices.
		for device := range 6 {
			old := f.row(fmt.Sprint("d", device), 0, fields{"v": 1.5})
			old.Time = bound.Add(-time.Second).UnixNano()
			f.expectRefusals(append([]row{old}, young...), "0/")
		}
	})
}

// at returns a row of the device "a", some nanoseconds after the start.
func (f *fixture) at(nanoseconds int64, values fields) row {
	r := f.row("a", 0, values)
	r.Time += nanoseconds
	return r
}

// aside returns how a row of the first millisecond is stored when that is taken.
func (f *fixture) aside(offset string, values fields) row {
	r := f.at(0, values)
	r.Tags[offsetName] = offset
	return r
}

func TestTimesFinerThanTheServersOverwriteNothing(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		before1970 := row{Measurement: f.mark, Tags: tags{"device": "a"}, Fields: fields{"v": 0.5}, Time: -1}
		rows := []row{
			before1970, f.at(1_400_000, fields{"v": 6.5}), f.at(2_345, fields{"v": 3.5}), f.at(0, fields{"v": 1.5}),
			f.at(1_000, fields{"v": 2.5}), f.at(500, fields{"w": 1.5}), f.at(2_346, fields{"v": 4.5}),
		}
		for range 2 {
			if altered := f.store(rows...); altered != 6 {
				f.Errorf("%d times count as altered, want 6", altered)
			}
		}
		if missing := f.missing(rows...); missing != nil {
			f.Errorf("records %v would be sent for ever", missing)
		}
		f.store(f.at(900_001, fields{"v": 5.5}))
		before1970.Time = -1e6
		f.expect(before1970, f.at(0, fields{"v": 1.5, "w": 1.5}), f.at(1e6, fields{"v": 6.5}),
			f.aside("1000", fields{"v": 2.5}), f.aside("2000", fields{"v": 3.5}), f.aside("2346", fields{"v": 4.5}), f.aside("900000", fields{"v": 5.5}))
	})
}

func TestAFastDeviceLosesNothingWhereABatchStartsWithinAMillisecond(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		// Two readings a millisecond, of which from and to count.
		span := func(from, to int64) (rows []row) {
			for n := from; n < to; n++ {
				rows = append(rows, f.at(100_000+n*500_000, fields{"v": float64(n)}))
			}
			return rows
		}
		// Fresh data takes turns with a backlog, and then some is sent again.
		for _, rows := range [][]row{span(10, 13), span(0, 3), span(13, 14), span(3, 10), span(5, 8), span(2, 5)} {
			f.store(rows...)
		}
		var want []row
		for n := range int64(14) {
			r := f.at(n/2*1e6, fields{"v": float64(n)})
			if n%2 == 1 {
				r.Tags[offsetName] = "600000"
			}
			want = append(want, r)
		}
		f.expect(want...)
		// The drain asks for a later reading together with the one before it.
		f.store(span(14, 15)...)
		if missing := f.missing(slices.Concat(span(6, 8), span(14, 16))...); !slices.Equal(missing, []int{3}) {
			f.Errorf("missing: %v, want the one that was never written", missing)
		}
	})
}

func TestStampsBetweenTwoMillisecondsAreStoredHoweverTheyAreBatched(t *testing.T) {
	inBothModels(t, func(f *fixture) {
		stamped := func(microseconds ...int64) *record.Batch {
			var rows []row
			for _, n := range microseconds {
				rows = append(rows, f.at(n*1000, fields{"v": float64(n)}))
			}
			batch := recordtest.Batch(rows...)
			for i := range batch.Records {
				batch.Records[i].Stamped = true
			}
			return batch
		}
		for _, batch := range []*record.Batch{stamped(2), stamped(0, 1, 2), stamped(1)} {
			if result := f.Write(f.Context(), batch); result.Verdict != sink.Written || result.Refusals != nil {
				f.Fatalf("got %+v", result)
			}
		}
		f.expect(f.at(0, fields{"v": 0.0}), f.aside("1000", fields{"v": 1.0}), f.aside("2000", fields{"v": 2.0}))
		if f.options.Model == "tree" { // The manual's query for all readings.
			if got := f.db.QueryTree(f.T, "SELECT ** FROM root."+testDatabase+"."+f.mark+".a"); len(got) != 1 || len(got[0].Values) != 3 {
				f.Errorf("read %v", got)
			}
		}
		if missing, err := f.Missing(f.Context(), stamped(2, 3)); err != nil || !slices.Equal(missing, []int{1}) {
			f.Errorf("missing: %v, %v; want the one that was never written", missing, err)
		}
	})
}

func TestADroppedDatabaseBlamesNoRecordAndIsMadeAgain(t *testing.T) {
	db := server(t)
	o := optionsFor(db, "table")
	o.Database = "Edgespool-Dropped"
	f := newFixture(t, db, o)
	drop := func() { db.ExecTable(t, "", `DROP DATABASE "edgespool-dropped"`) }
	r := f.row("a", 0, fields{"v": 1.5})
	f.store(r)
	drop()
	if missing := f.missing(r); len(missing) != 1 {
		t.Error("the record of a dropped database is not missing")
	}
	if result := f.write(r); result.Verdict != sink.Retry {
		t.Errorf("want Retry, got %+v", result)
	}
	f.connect()
	defer drop()
	f.store(r)
}
