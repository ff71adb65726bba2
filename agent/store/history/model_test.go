package history_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/store/queue"
)

type key struct {
	time          int64
	device, point string
}

// A model has the rows in the order in which they were stored, with their final times.
type model []recordtest.Row

func (m model) readings(q fleet.Query) (keys []key, values map[key]any) {
	values = map[key]any{}
	for _, r := range m {
		at, device := time.Unix(0, r.Time), r.Tags["device"]
		if cmp.Or(q.Device, device) != device || at.Before(q.From) || !q.To.IsZero() && !at.Before(q.To) {
			continue
		}
		for point, value := range r.Fields {
			if cmp.Or(q.Point, point) == point {
				values[key{r.Time, device, point}] = value
			}
		}
	}
	return slices.SortedFunc(maps.Keys(values), compareKeys), values
}

func compareKeys(a, b key) int {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.device, b.device), cmp.Compare(a.point, b.point))
}

func (m model) answer(q fleet.Query) (lines []string) {
	keys, values := m.readings(q)
	if q.Of == "latest" {
		latest := map[key]key{}
		for _, k := range keys {
			latest[key{0, k.device, k.point}] = k
		}
		keys = keys[:0]
		for _, point := range slices.SortedFunc(maps.Keys(latest), compareKeys) {
			keys = append(keys, latest[point])
		}
	}
	if q.Every == 0 {
		for _, k := range keys {
			lines = append(lines, fmt.Sprintf("%v %v", k, values[k]))
		}
		return lines
	}
	counts, numbers := map[key]int{}, map[key][]float64{}
	for _, k := range keys {
		interval := key{record.Truncate(k.time, time.Duration(q.Every)), k.device, k.point}
		counts[interval]++
		switch v := values[k].(type) {
		case float64:
			numbers[interval] = append(numbers[interval], v)
		case int64:
			numbers[interval] = append(numbers[interval], float64(v))
		case bool:
			numbers[interval] = append(numbers[interval], map[bool]float64{true: 1}[v])
		}
	}
	for _, k := range slices.SortedFunc(maps.Keys(counts), compareKeys) {
		figures, sum := make([]any, 4), 0.0
		for _, x := range numbers[k] {
			sum += x
		}
		if all := numbers[k]; all != nil {
			figures = []any{slices.Min(all), slices.Max(all), sum / float64(len(all)), sum}
		}
		lines = append(lines, fmt.Sprintf("%v %d %v", k, counts[k], figures))
	}
	return lines
}

// ask goes through all pages.
func (r *rig) ask(q fleet.Query) (lines []string) {
	for {
		page, err := r.Query(r.Context(), q)
		if err != nil || page.Warning != "" || len(page.Rows) > cmp.Or(q.Limit, 100) || q.After != "" && len(page.Rows) == 0 {
			r.Fatalf("%+v gave %d rows, %v %s", q, len(page.Rows), err, page.Warning)
		}
		for _, text := range page.Rows {
			var got struct {
				Time                       time.Time
				Device, Point              string
				Count                      int
				Value, Min, Max, Mean, Sum any
			}
			r.must(json.Unmarshal(text, &got))
			if k := (key{got.Time.UnixNano(), got.Device, got.Point}); q.Every == 0 {
				lines = append(lines, fmt.Sprintf("%v %v", k, got.Value))
			} else {
				lines = append(lines, fmt.Sprintf("%v %d %v", k, got.Count, []any{got.Min, got.Max, got.Mean, got.Sum}))
			}
		}
		if q.After = page.Next; q.After == "" {
			return lines
		}
	}
}

// The names have one length, so that their series sort as they do.
var devices = []string{"backlog", "crooked", "regular", "stamped", "verbose"}

// invent returns the next row: mostly on time, but also late, repeated, replaced, or from a wrong clock.
func (r *rig) invent(m model, now time.Time) recordtest.Row {
	device, fields := devices[r.random.IntN(len(devices))], map[string]any{}
	switch {
	case len(m) > 0 && r.random.IntN(12) == 0:
		earlier := m[r.random.IntN(len(m))]
		if device, now = earlier.Tags["device"], time.Unix(0, earlier.Time); r.random.IntN(2) == 0 {
			return earlier
		}
	case device == "backlog":
		now = now.Add(-time.Duration(r.random.IntN(1000)) * time.Second)
	case device == "crooked":
		now = []time.Time{now, now.AddDate(-60, 0, 0), now.AddDate(30, 0, 0), noon}[r.random.IntN(4)]
	}
	count := 1 + r.random.IntN(3)
	if device == "verbose" {
		count = 70
	}
	for i := range count {
		n := r.random.IntN(400) - 200
		fields[fmt.Sprint("p", i+r.random.IntN(count/70+2)/2)] = []any{float64(n) / 4, float64(n) / 4, float64(n) / 4, int64(n), n > 0, fmt.Sprint("text ", n%3)}[r.random.IntN(6)]
	}
	return row(device, now, fields)
}

func (r *rig) inventQuery() fleet.Query {
	q := fleet.Query{Of: []string{"latest", "history", "history"}[r.random.IntN(3)]}
	if r.random.IntN(3) > 0 {
		q.Device = devices[r.random.IntN(len(devices))]
	}
	if r.random.IntN(3) > 0 {
		q.Point = fmt.Sprint("p", []int{0, 1, 2, 41}[r.random.IntN(4)])
	}
	if r.random.IntN(3) > 0 {
		q.From = noon.Add(time.Duration(r.random.IntN(2000)-200) * time.Second)
	}
	if r.random.IntN(3) > 0 {
		q.To = cmp.Or(q.From, noon).Add(time.Duration(r.random.IntN(1500)) * time.Second)
	}
	if q.Of == "history" && r.random.IntN(2) == 0 {
		q.Every = option.Duration([]time.Duration{7 * time.Second, time.Minute, time.Hour}[r.random.IntN(3)])
	}
	return q
}

func TestAnswersAreThoseOfAPlainModel(t *testing.T) {
	for seed := range uint64(2) {
		withRig(t, seed, func(r *rig) {
			var m model
			for round := range 8 {
				for range 4 {
					start := len(m)
					for range 40 {
						r.system.Pass(time.Second)
						now, _, _ := r.Clock.Now(r.Spool.Next(queue.Data))
						m = append(m, r.invent(m, time.Unix(0, now)))
					}
					r.store(m[start:]...)
				}
				if round == 2 || round == 5 {
					step := []time.Duration{10 * time.Minute, -3 * time.Minute}[round/5]
					r.system.Step(step)
					r.Clock.Now(r.Spool.Next(queue.Data))
					for i := range m {
						if m[i].Tags["device"] == "stamped" {
							m[i].Time += int64(step)
						}
					}
				}
				if round == 3 {
					r.deliver()
				}
				r.must(r.Spool.Close())
				if r.open(); round < 7 {
					r.repack()
				}
			}
			if len(r.packs()) < 2 {
				r.Fatalf("there are only the packs %v", r.packs())
			}
			for n := range 40 {
				r.TwoCores = n%2 == 1
				q := r.inventQuery()
				want := m.answer(q)
				q.Limit = min(1+len(want)/4+r.random.IntN(len(want)+1), fleet.MaxRows)
				got := r.ask(q)
				for i := range max(len(got), len(want)) {
					if i >= min(len(got), len(want)) || got[i] != want[i] {
						r.Fatalf("seed %d: %+v gave %d rows for %d; from row %d they are %.200s for %.200s", seed, q, len(got), len(want), i, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
					}
				}
			}
		})
	}
}
