package format_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/format/kairosdb"
	"github.com/edgespool/edgespool/agent/decode/format/senml"
	"github.com/edgespool/edgespool/agent/decode/format/tasmota"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/record"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAMessagePastALimitIsRefusedAndLeavesNothingBehind(t *testing.T) {
	r := open(t, route.Options{TagKeys: []string{"id"}})
	before := liveHeap()
	list := func(item string, count int) string { return "[" + strings.Repeat(item+",", count-1) + item + "]" }
	numbered := func(pattern string, count int) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(pattern, i)
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	r.Expect(t, names{
		numbered(`{"id":"%d","a":1}`, 2*format.MaxSeries):                            "error: the message has more than 20000 different series",
		numbered(`{"a%d":1,"b%[1]d":1}`, format.MaxNames):                            "error: the message has more than 25000 different field names",
		list(`{"a":1}`, format.MaxRecords+1):                                         "error: the message has more than 60000 records",
		`{"a":` + list("1", format.MaxValues+1) + "}":                                "error: the message has more than 300000 values",
		`{"a":` + list(list(`{"b":1}`, 1000), 101) + "}":                             "error: a record has more than 25000 fields",
		`{"` + strings.Repeat("k", 4000) + `":` + list("1", 20_000) + "}":            "error: a record takes more than 3 MiB",
		`{"` + strings.Repeat("k", 600) + `":` + list("1", 99_999) + "}":             "error: a record takes more than 3 MiB",
		list(`{"`+strings.Repeat("k", 4000)+`":`+list("1", 100)+"}", 50):             "error: the message's names, tags and strings expand",
		`{"a":"` + strings.Repeat(`\u0001`, 1<<20) + `"}`:                            "error: a record takes more than 3 MiB",
		`{"id":"` + strings.Repeat("t", 10_000) + `","a":` + list("1", 20_000) + "}": "error: a record takes more than 3 MiB",
		`{"id":"` + strings.Repeat("t", 70_000) + `","a":1}`:                         "error: a record's measurement and tags have more than 64 KiB",
		`{"` + strings.Repeat("k", format.MaxNameLength+1) + `":1}`:                  "error: a field name is longer than 4096 bytes",
	})
	r.Expect(t, names{`{"a":1}`: "json a=1"})
	if kept := liveHeap() - before; kept > 8<<20 {
		t.Errorf("%d bytes are kept", kept)
	}
	runtime.KeepAlive(r)
}

const errExpands = "error: the message's names, tags and strings expand"

func TestTextThatAFormatRepeatsCannotFillTheMemory(t *testing.T) {
	for payload, options := range map[string]format.Options{
		`{"n":"` + strings.Repeat("k", 4000) + `"` + strings.Repeat(`,"a":1`, 20_000) + "}":              &json.Options{NameKey: "n"},
		`[{"bu":"` + strings.Repeat("u", 512) + `"}` + strings.Repeat(`,{"n":"a","v":1}`, 140_000) + "]": &senml.Options{UnitFields: true},
	} {
		r := formattest.Open(t, options, route.Options{})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r.Expect(t, names{payload: errExpands})
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; taken > 64<<20 {
			t.Errorf("%T: %d bytes are allocated for a payload of %d", options, taken, len(payload))
		}
	}
}

func TestRecordsWithoutValuesCannotMultiplyTheWork(t *testing.T) {
	gaps := func(name, count int) string {
		return `[{"name":"` + strings.Repeat("k", name) + `","datapoints":[[1,null]` + strings.Repeat(",[1,null]", count) + "]}]"
	}
	formattest.Open(t, kairosdb.NewOptions(), route.Options{}).Expect(t, names{gaps(1<<20, 100): errExpands, gaps(200, 50_000): ""})

	bridge := formattest.Open(t, tasmota.NewOptions(), route.Options{Topic: "tele/#"})
	bridge.Message.Topic = "tele/" + strings.Repeat("d", 60_000) + "/SENSOR"
	bridge.Expect(t, names{`{"ZbReceived":{"a":{}` + strings.Repeat(`,"a":{}`, 1000) + "}}": errExpands})
}

func TestAListThatIsDroppedMayBeOfAnyLength(t *testing.T) {
	r := open(t, route.Options{Drop: []string{"picture_*"}})
	r.Expect(t, names{`{"a":1,"picture":[` + strings.Repeat("7,", 2*record.MaxFields) + `7],"z":2}`: "json a=1,z=2"})
}

func TestADeviceThatInventsNamesCannotFillTheMemory(t *testing.T) {
	r := open(t, route.Options{TagKeys: []string{"id"}})
	before, padding := liveHeap(), strings.Repeat("x", 2000)
	for i := range 20_000 {
		if result := r.Send(fmt.Appendf(nil, `{"id":"%d%s","v%[1]d%[2]s":1,"steady":2}`, i, padding)); result.Records != 1 {
			t.Fatal(result.Err)
		}
	}
	if kept := liveHeap() - before; kept > 20<<20 {
		t.Errorf("%d bytes are kept of 80 MB of names", kept)
	}
	r.Expect(t, names{`{"steady":2,"id":"a"}`: "json,id=a steady=2"})
}

func TestShuffledKeysKeepOneShape(t *testing.T) {
	r := open(t, route.Options{})
	r.Send([]byte(`[{"a":1,"b":2},{"b":3,"a":4}]`))
	if records := r.Batch.Records; records[0].Shape != records[1].Shape || r.Batch.Values(1)[0].Float() != 4 {
		t.Errorf("%v and %v", records[0].Shape, records[1].Shape)
	}
}
