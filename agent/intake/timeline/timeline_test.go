package timeline_test

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/intake/timeline"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
)

const (
	ms = time.Millisecond
	us = time.Microsecond
)

var noon = time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC).UnixNano()

// A rig is a timeline with its journal.
type rig struct {
	*timeline.Timeline
	budget  int
	journal [][]byte
	now     int64
}

func newRig(budget int) *rig { return &rig{Timeline: timeline.New(budget), budget: budget, now: noon} }

// restart goes on from the journal, as after a kill.
func (r *rig) restart(snapshot bool) {
	if r.journal = append(r.journal, r.AppendChanges(nil)); snapshot {
		r.journal = [][]byte{r.AppendSnapshot(nil)}
	}
	r.Timeline = timeline.New(r.budget)
	for _, entries := range r.journal {
		r.Replay(&wire.Reader{Rest: entries})
	}
	r.Resume(r.now)
}

// batchOf reads records such as "1s:a=1,b=2", whose time is after noon. One without a time is stamped, and one
// with a ! before it is distinct.
func (r *rig) batchOf(device, message string) *record.Batch {
	var rows []recordtest.Row
	for text := range strings.FieldsSeq(message) {
		at, fields, _ := strings.Cut(text, ":")
		offset, _ := time.ParseDuration(strings.TrimPrefix(at, "!"))
		row := recordtest.Row{Measurement: device, Time: noon + int64(offset), Fields: map[string]any{}}
		for field := range strings.SplitSeq(fields, ",") {
			name, value, _ := strings.Cut(field, "=")
			row.Fields[name] = value
		}
		rows = append(rows, row)
	}
	batch := recordtest.Batch(rows...)
	for i, text := range strings.Fields(message) {
		if batch.Records[i].Distinct = text[0] == '!'; text[0] == ':' {
			batch.Records[i].Time, batch.Records[i].Stamped = r.now, true
		}
	}
	return batch
}

func (r *rig) settle(device, message string, m timeline.Message) (times []time.Duration) {
	batch := r.batchOf(device, message)
	r.Settle(batch, 0, m)
	for _, settled := range batch.Records {
		times = append(times, time.Duration(settled.Time-noon))
	}
	return times
}

func (r *rig) send(device, message string) []time.Duration {
	return r.settle(device, message, timeline.Message{Received: r.now})
}

func TestAReadingHasOnePlace(t *testing.T) {
	for name, tc := range map[string]struct{ messages, want string }{
		"values change within a second":   {"0s:v=1 | 0s:v=2 | 0s:v=3", "0s 1ms 2ms"},
		"resent after the series went on": {"0s:v=1 | 0s:v=2 | 1s:v=3 | 0s:v=2 | 0s:v=1", "0s 1ms 1s 1ms 0s"},
		"a late reading is a new one":     {"0s:v=1 | 1s:v=2 | 0s:v=3 | 0s:v=3", "0s 1s 1ms 1ms"},
		"a batch twice":                   {"0s:v=1 0s:v=2 | 0s:v=1 0s:v=2", "0s 1ms 0s 1ms"},
		"equal samples in a batch":        {"0s:v=1 0s:v=1 0s:v=2 0s:v=1 | 0s:v=1 0s:v=1 0s:v=2 0s:v=1", "0s 1ms 2ms 3ms 0s 1ms 2ms 3ms"},
		"the same message again":          {"0s:v=1 | 0s:v=1", "0s 0s"},
		"on, off, on under a stale time":  {"7ms:v=ON | 7ms:v=OFF | 7ms:v=ON | 7ms:v=ON", "7ms 8ms 9ms 9ms"},
		"and under one in nanoseconds":    {"7ns:v=ON | 7ns:v=OFF | 7ns:v=ON", "7ns 1.000007ms 2.000007ms"},
		"and after the clock went back":   {"9s:v=1 | 0s:v=ON | 0s:v=OFF | 0s:v=ON", "9s 0s 1ms 2ms"},
		"and between stamps":              {"-5s:v=ON | :v=x | -5s:v=OFF | :v=y | -5s:v=ON", "-5s 0s -4.999s 1ms -4.998s"},
		"and beside an old sample":        {"0s:v=1 1s:v=ON | 0s:v=1 1s:v=OFF | 0s:v=1 1s:v=ON", "0s 1s 0s 1.001s 0s 1.002s"},
		"a sliding window":                {"0s:v=1 1s:v=2 | 0s:v=1 1s:v=2 2s:v=3 | 1s:v=2 2s:v=3 3s:v=4", "0s 1s 0s 1s 2s 1s 2s 3s"},
		"a moved reading is in the way":   {"0s:v=1 | 0s:v=2 1ms:v=3", "0s 1ms 1.001ms"},
		"a fast device keeps its pace":    {"0s:v=1 1ms:v=2 1ms:v=3 2ms:v=4", "0s 1ms 1.001ms 2ms"},
		"single fields share a row":       {"0s:a=1 1s:a=2 | 0s:b=1 1s:b=2 | 0s:a=1 1s:a=2", "0s 1s 0s 1s 0s 1s"},
		"groups of fields share a row":    {"0s:a=1,b=1 1s:a=2,b=2 0s:c=1,d=1 0s:e=1", "0s 1s 0s 0s"},
		"one field in common is enough":   {"0s:a=1,b=1 0s:b=2,c=1 0s:c=2", "0s 1ms 2ms"},
		"a distinct reading is kept":      {"!0s:v=1 !1s:v=2 | 0s:v=3 | 0s:v=4", "0s 1s 1ms 2ms"},
		"it stays in a crowded series":    {"!0s:v=1 0s:v=2 !9s:v=3 | !5s:v=4 | !5s:v=4", "0s 1ms 9s 5s 5s"},
		"it yields to a moved reading":    {"!0s:v=1 0s:v=2 | !1ms:v=3", "0s 1ms 2ms"},
		"a device's time meets a stamp":   {":v=1 0s:v=2 | 3ms:v=3 :v=4", "0s 1ms 3ms 1.001ms"},
	} {
		for _, between := range []string{"nothing", "kill", "snapshot"} {
			t.Run(name+", with "+between+" between", func(t *testing.T) {
				r := newRig(1000)
				var got []time.Duration
				for message := range strings.SplitSeq(tc.messages, "|") {
					if got = append(got, r.send("a", message)...); between != "nothing" {
						r.restart(between == "snapshot")
					}
				}
				if text := strings.Trim(fmt.Sprint(got), "[]"); text != tc.want {
					t.Errorf("got %s, want %s", text, tc.want)
				}
			})
		}
	}
}

func TestAFrozenClockLosesNothingAndKeepsWholeMilliseconds(t *testing.T) {
	r := newRig(100)
	for i := range 3000 {
		if r.now += int64(10 * time.Second); i%700 == 0 {
			r.restart(i%1400 == 0)
		}
		if got := r.send("a", "0s:v="+strconv.Itoa(i%2))[0]; got != time.Duration(i)*ms {
			t.Fatalf("reading %d is at %v", i, got)
		}
	}
}

func TestABurstStaysWithinItsSecond(t *testing.T) {
	r := newRig(60_000)
	var message strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&message, "%ds:v=%d ", i/10_000, i)
	}
	times := r.send("a", message.String())
	for i := 1; i < len(times); i++ {
		if times[i] <= times[i-1] || int(times[i]/time.Second) != i/10_000 {
			t.Fatalf("reading %d is at %v, after %v", i, times[i], times[i-1])
		}
	}
}

func TestTenMinutesAreRememberedBesideAFastDevice(t *testing.T) {
	r := newRig(2000)
	r.send("slow", "0s:v=1 0s:v=2")
	for s := 1; s <= 600; s++ {
		r.now += int64(time.Second)
		r.send("slow", fmt.Sprintf("%ds:v=%d", s, s))
		for i := range 100 {
			r.send("fast", fmt.Sprintf("%dms:v=%d", 1000*s+10*i, i))
		}
	}
	r.restart(true)
	if got := r.send("slow", "0s:v=2"); got[0] != ms {
		t.Errorf("the resent reading is at %v", got)
	}
	if size := len(r.journal[0]); size > 2000*4/3*8 {
		t.Errorf("the snapshot has %d bytes", size)
	}
}

func TestBeyondItsMemoryACrowdedSeriesGetsASecondRow(t *testing.T) {
	r := newRig(100)
	r.send("crowded", "0s:v=1 0s:v=2")
	r.send("plain", "0s:v=1")
	for s := 1; s < 500; s++ {
		r.send("crowded", fmt.Sprintf("%ds:v=1", s))
		r.send("plain", fmt.Sprintf("%ds:v=1", s))
	}
	r.restart(true)
	if got := r.send("crowded", "0s:v=2 1s:v=7"); !slices.Equal(got, []time.Duration{2 * ms, time.Second + 2*ms}) {
		t.Errorf("the crowded series has them at %v", got)
	}
	if got := r.send("plain", "0s:v=1"); got[0] != 0 {
		t.Errorf("the plain series has it at %v", got)
	}
}

func TestSinksLearnWhichReadingsShareAMillisecond(t *testing.T) {
	r := newRig(1000)
	const message = "300us:v=1 700us:v=2 700500ns:v=3 800us:w=1 1300us:v=4"
	want := []record.Crowding{record.Alone, record.SharesMillisecond, record.SharesMicrosecond, record.Alone, record.Alone}
	for _, turn := range []string{"first", "again"} {
		batch := r.batchOf("a", message)
		r.Settle(batch, 0, timeline.Message{Received: r.now})
		for i, settled := range batch.Records {
			if settled.Crowding != want[i] {
				t.Errorf("%s, record %d has crowding %d", turn, i, settled.Crowding)
			}
		}
		r.restart(false)
	}
}

func TestAKeptMessageHasAStampThatNoLiveOneGets(t *testing.T) {
	r := newRig(1000)
	var live []time.Duration
	var kept []int64
	for i := range 3000 {
		if r.now += int64(50 * us); i%3 == 0 {
			kept = append(kept, r.Reserve(r.now))
		} else {
			live = append(live, r.send("a", ":v=1")...)
		}
	}
	if kept[0]%int64(ms) != 0 || kept[100]%int64(ms) != 0 {
		t.Errorf("the first are not whole milliseconds: %v", kept[:101])
	}
	r.restart(false)
	slices.Reverse(kept)
	for _, stamp := range kept {
		live = append(live, r.settle("a", ":v=1 :v=1", timeline.Message{Received: stamp, Late: true})...)
	}
	if slices.Sort(live); len(slices.Compact(live)) != 4000 || live[3999] > 2*time.Second {
		t.Errorf("4000 readings have %d places, up to %v", len(slices.Compact(live)), slices.Max(live))
	}
}

func TestAPartlyDecodedMessageReturnsToItsRows(t *testing.T) {
	for name, tc := range map[string]struct{ before, part, after, whole, want string }{
		"stamped":                   {":a=0", ":a=1 :a=2", ":a=3", ":a=1,x=1 :a=2,x=2", "1ms 2ms"},
		"moved":                     {"0s:a=0", "0s:a=1", "0s:a=2", "0s:a=1,x=1", "1ms"},
		"another value is in there": {"", "0s:a=1", "0s:x=5", "0s:a=1,x=1", "1ms"},
	} {
		r := newRig(1000)
		r.send("a", tc.before)
		r.send("a", tc.part)
		m := timeline.Message{Places: r.AppendPlaces(nil), Received: r.Reserve(r.now), Late: true}
		r.send("a", tc.after)
		r.restart(false)
		if got := strings.Trim(fmt.Sprint(r.settle("a", tc.whole, m)), "[]"); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestACrowdedSecondOfTheFirstVersionIsKnown(t *testing.T) {
	// The series `a`, whose last reading in the second of noon was moved by 2 ms.
	r := newRig(1000)
	entry := appendSecond(record.NewSeries("a", nil), noon/1e9, 2)
	r.Replay(&wire.Reader{Rest: entry})
	if got := r.send("a", "0s:v=1"); got[0] != 3*ms {
		t.Errorf("the next reading is at %v", got)
	}
}

func TestAPartThatTheFirstVersionStoredIsCompletedWhereItsRowIsCertain(t *testing.T) {
	for name, tc := range map[string]struct {
		moved   []int64
		partial bool
		want    time.Duration
	}{
		"alone in its second":  {[]int64{0}, true, 0},
		"one of two":           {[]int64{0, 1}, true, 2 * ms},
		"nothing stored of it": {[]int64{0}, false, ms},
	} {
		r := newRig(1000)
		for _, moved := range tc.moved {
			r.Replay(&wire.Reader{Rest: appendSecond(record.NewSeries("a", nil), noon/1e9, moved)})
		}
		m := timeline.Message{Received: noon, Late: true, Partial: tc.partial}
		if got := r.settle("a", "0s:v=1", m); got[0] != tc.want {
			t.Errorf("%s: the reading is at %v, want %v", name, got[0], tc.want)
		}
		if got := r.settle("a", "0s:v=2", m); got[0] <= tc.want {
			t.Errorf("%s: another reading of that second is at %v", name, got[0])
		}
	}
}

func appendSecond(series record.Series, second, moved int64) []byte {
	entry := binary.BigEndian.AppendUint64([]byte{2}, xxhash.Sum64String(string(series)))
	return wire.AppendUint48(binary.AppendVarint(binary.AppendVarint(entry, second), moved), 0)
}

func FuzzReplay(f *testing.F) {
	r := newRig(10)
	r.send("a", "0s:v=1 0s:v=2 5us:w=1 :v=3")
	f.Add(r.AppendChanges(nil), r.AppendPlaces(nil))
	f.Add(r.AppendSnapshot(nil), []byte{1})
	f.Fuzz(func(t *testing.T, entries, places []byte) {
		r := newRig(10)
		r.Replay(&wire.Reader{Rest: entries})
		if got := r.settle("a", "1h:u=1 1h:u=2", timeline.Message{Received: noon, Late: true, Places: places}); got[0] == got[1] {
			t.Errorf("both are at %v", got[0])
		}
	})
}

func TestAMessageOfManySingleValuesTakesLittleMemory(t *testing.T) {
	const records = 60_000
	var message strings.Builder
	for i := range records {
		fmt.Fprintf(&message, "%ds:v=1 ", i)
	}
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	r := newRig(1000)
	batch := r.batchOf("a", message.String())
	before := inUse()
	r.Settle(batch, 0, timeline.Message{Received: r.now})
	if each := (inUse() - before) / records; each > 250 {
		t.Errorf("each record takes %d bytes", each)
	}
	runtime.KeepAlive(r)
	runtime.KeepAlive(batch)
}
