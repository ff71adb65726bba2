package history_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/store/history"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

func hour(n int) time.Time { return noon.Add(time.Duration(n) * time.Hour) }

func nothing(int) []recordtest.Row { return nil }

// count returns how many records a scan gives. It calls during after the first batch.
func (r *rig) count(ctx context.Context, sel history.Selection, during func()) (records int, err error) {
	err = r.Scan(ctx, sel, func(batch *record.Batch) bool {
		if records == 0 && during != nil {
			during()
		}
		records += batch.Len()
		return true
	})
	return records, err
}

func TestASearchReadsOnlyThePacksThatItNeeds(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		one := map[string]any{"v": 1.0}
		r.fillHours(5, func(n int) []recordtest.Row {
			rows := []recordtest.Row{row("crooked", time.Unix(int64(n), 0), one), row("crooked", hour(n), one), row("crooked", hour(n).AddDate(50, 0, 0), one), row("stuck", noon, one)}
			if n == 1 {
				rows = append(rows, row("gone", hour(n), one), row("crooked", hour(n), map[string]any{"rare": 1.0}))
			}
			return rows
		})
		packs := r.Spool.Parts(queue.Data, spool.Range{End: 1000})
		// A search then tells of each pack that it has read.
		read := func(search func(history.Selection) error, names history.Names, from, to time.Time) (hours []int) {
			sel := names.Select()
			sel.From, sel.To, sel.Damaged = from, to, func(numbers spool.Range) {
				hours = append(hours, slices.IndexFunc(packs, func(p spool.Part) bool { return p.Numbers.Overlaps(numbers) }))
			}
			r.must(search(sel))
			return slices.Compact(hours)
		}
		for _, path := range r.packs()[:4] {
			r.wipe(path)
		}
		scan := func(sel history.Selection) error { _, err := r.count(r.Context(), sel, nil); return err }
		latest := func(sel history.Selection) error {
			_, _, err := r.Latest(r.Context(), sel, history.Point{}, 5000)
			return err
		}
		var open time.Time
		for name, c := range map[string]struct{ got, want []int }{
			"an hour of all devices":          {read(scan, history.Names{}, hour(2), hour(3)), []int{2}},
			"an hour of the wrong clock":      {read(scan, history.Names{Device: "crooked"}, hour(3), hour(4)), []int{3}},
			"a device that was heard once":    {read(scan, history.Names{Device: "gone"}, open, open), []int{1}},
			"a field that came once":          {read(scan, history.Names{Point: "rare"}, open, open), []int{1}},
			"a device that never was":         {read(scan, history.Names{Device: "nobody"}, open, open), nil},
			"the latest of a steady device":   {read(latest, history.Names{Device: "steady"}, open, open), nil},
			"the latest of a stopped clock":   {read(latest, history.Names{Device: "stuck"}, open, open), nil},
			"the latest of all":               {read(latest, history.Names{}, open, open), []int{1}},
			"the latest before the last hour": {read(latest, history.Names{Device: "steady"}, open, hour(1)), []int{0}},
		} {
			if !slices.Equal(c.got, c.want) {
				r.Errorf("%s read the old hours %v instead of %v", name, c.got, c.want)
			}
		}
	})
}

func TestDamageCostsOnlyItsRecordsAndIsTold(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		r.fillHours(3, nothing)
		r.wipe(r.packs()[0])
		info, err := os.Stat(r.packs()[1])
		r.must(err)
		r.must(os.Truncate(r.packs()[1], info.Size()-20)) // This costs only the index.
		for _, r.TwoCores = range []bool{false, true} {
			page, err := r.Query(r.Context(), fleet.Query{Of: "history", Point: "n7"})
			if err != nil || len(page.Rows) != 60 || !strings.Contains(page.Warning, "30 stored records cannot be read") {
				r.Errorf("got %d rows and the warning %q: %v", len(page.Rows), page.Warning, err)
			}
		}
	})
}

// fillHeads leaves 90 records in three heads, none of them repacked yet.
func (r *rig) fillHeads() {
	for n := range 3 {
		var rows []recordtest.Row
		for minute := range 30 {
			rows = append(rows, r.noise("steady", hour(n).Add(time.Duration(minute)*time.Minute)))
		}
		r.store(rows...)
	}
}

func TestAScanFollowsRecordsThatAreRepackedMeanwhile(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		r.fillHeads()
		got, err := r.count(r.Context(), history.Selection{}, func() {
			// These would never return if the scan held a lock of the spool.
			r.store(r.noise("steady", hour(5)))
			if r.repack(); len(r.packs()) == 0 {
				r.Error("nothing was repacked")
			}
		})
		if got != 90 || err != nil {
			r.Errorf("got %d of 90 records: %v", got, err)
		}
	})
}

func TestAnAgentThatStartsDuringAScanOfItsSpoolIsNoticed(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		r.fillHeads()
		r.must(r.Spool.Close())
		inspected, err := spool.Inspect(spool.Options{Dir: r.dir})
		r.must(err)
		r.must(inspected.Close())
		command := rig{T: r.T, Store: history.Store{Spool: inspected}}
		if got, err := command.count(r.Context(), history.Selection{}, nil); got != 90 || err != nil {
			r.Errorf("got %d of 90 records: %v", got, err)
		}
		if got, err := command.count(r.Context(), history.Selection{}, func() { r.open(); r.repack() }); !errors.Is(err, spool.ErrLocked) {
			r.Errorf("got %d of 90 records: %v", got, err)
		}
	})
}

func TestAScanEndsWithItsContext(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		r.fillHeads()
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		if got, err := r.count(ctx, history.Selection{}, cancel); got != 30 || !errors.Is(err, context.Canceled) {
			r.Errorf("got %d records: %v", got, err)
		}
	})
}

func TestRecordsAreFoundByNumberToo(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		one := map[string]any{"v": 1.0, "w": 2.0}
		r.store(row("a", hour(2), one), row("b", hour(2), one), row("a", hour(1), one), row("a", hour(9), one))
		r.store(row("b", hour(1), one), row("a", hour(1), one))
		sel := history.Names{Device: "a", Point: "w"}.Select()
		sel.To = hour(3)
		var walked []uint64
		r.must(r.Walk(r.Context(), sel, func(batch *record.Batch) error {
			for i, got := range batch.Records {
				if values := batch.Values(i); len(values) == 1 && values[0].Float() == 2 {
					walked = append(walked, got.Number)
				}
			}
			return nil
		}))
		numbers, err := r.Numbers(r.Context(), sel)
		if !slices.Equal(walked, []uint64{1, 3, 6}) || !slices.Equal(numbers, spool.Ranges{{First: 1, End: 4}, {First: 6, End: 7}}) || err != nil {
			r.Errorf("walked %v and found %v: %v", walked, numbers, err)
		}
	})
}

func TestTheSpoolIsWholeSinceItsLastDeletedRecord(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		since := func(device string) time.Time {
			at, err := r.WholeSince(r.Context(), history.Names{Device: device}.HasSeries)
			r.must(err)
			return at
		}
		r.fillHours(1, nothing)
		if at := since("steady"); !at.IsZero() {
			r.Errorf("nothing was deleted, but it is whole only since %v", at)
		}
		r.Spool.SetHistory(spool.History{})
		r.deliver()
		r.repack()
		now, one := time.Now(), map[string]any{"v": 1.0}
		r.store(row("right", now.Add(-time.Second), one), row("ahead", now.Add(time.Hour), one))
		if right, ahead := since("right"), since("ahead"); !right.Equal(now) || !ahead.Equal(now.Add(time.Hour)) {
			r.Errorf("at %v it is whole since %v, and for a clock that is an hour ahead since %v", now, right, ahead)
		}
	})
}

func TestAQueryKeepsTenantsAndEventsApart(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		marked := row("plug", noon, map[string]any{"v": uint64(1<<64 - 1)})
		marked.Tags["site"], marked.Tags[fleet.TenantTag], marked.Tags[fleet.GatewayTag] = "north", "acme", "gw1"
		event := row("plug", noon, map[string]any{"online": true})
		event.Measurement = fleet.DeviceState
		ofDriver := row("plug", noon, map[string]any{"name": "alarm"})
		ofDriver.Measurement = fleet.Event
		r.store(marked, event, ofDriver, row("plug", noon.Add(1), map[string]any{"v": 1.5}))
		const acme = `{"time":"2026-07-01T12:00:00Z","device":"north/plug","measurement":"m","tags":{"device":"plug","site":"north"},"point":"v","value":18446744073709551615,"gateway":"gw1","token":0}`
		for q, want := range map[fleet.Query]string{
			{Of: "Latest"}: `{"time":"2026-07-01T12:00:00.000000001Z","device":"plug","measurement":"m","tags":{"device":"plug"},"point":"v","value":1.5,"gateway":"","token":0}`,
			{Of: "history", Tenant: "acme", Device: "north/plug"}:          acme,
			{Of: "latest", Tenant: "acme", Device: "plug", Gateway: "gw1"}: acme,
		} {
			if page, err := r.Query(r.Context(), q); err != nil || len(page.Rows) != 1 || string(page.Rows[0]) != want {
				r.Errorf("%+v gave %s: %v", q, page.Rows, err)
			}
		}
		for _, q := range []fleet.Query{{Of: "history", After: "x"}, {Of: "history", ID: "1"}, {Of: "latest", Every: 1e9}, {Of: "latest", Limit: 10_001}} {
			if _, err := r.Query(r.Context(), q); !errors.As(err, new(fleet.Misuse)) {
				r.Errorf("%+v gave %v", q, err)
			}
		}
	})
}

func TestLongTextsEndAPageEarly(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		for n := range 30 {
			r.store(row("a", hour(n), map[string]any{strings.Repeat("f", n+1): strings.Repeat("x", 200_000)}))
		}
		for _, of := range []string{"latest", "history"} {
			first, err := r.Query(r.Context(), fleet.Query{Of: of})
			if all := r.ask(fleet.Query{Of: of}); err != nil || len(first.Rows) > 21 || len(all) != 30 {
				r.Errorf("%s has %d rows, %d of them on its first page: %v", of, len(all), len(first.Rows), err)
			}
		}
	})
}

func TestADeviceWithoutItsTagIsFoundByItsTopic(t *testing.T) {
	topic, names := record.Tag{Key: "topic", Value: "nas/disk"}, history.Names{Device: "nas/disk"}
	if !names.HasSeries(record.NewSeries("m", []record.Tag{topic})) {
		t.Error("the topic does not find it")
	}
	if names.HasSeries(record.NewSeries("m", []record.Tag{{Key: record.DeviceTag, Value: "a"}, topic})) {
		t.Error("the topic finds a device of another name")
	}
}
