package csv

import (
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/route"
)

func open(t testing.TB, o Options) *formattest.Route {
	return formattest.Open(t, &o, route.Options{TimeField: []string{"time"}, TagKeys: []string{"id"}})
}

const readings = "csv,id=007 t=21.5 @2024-06-10T06:13:20Z; csv,id=1.10 t=-1234.125 @2024-06-10T06:13:21Z"

var spellings = []string{
	"time,id,t\n1718000000,007,21.5\n1718000001,1.10,-1234.125\n",
	"\xef\xbb\xbftime,id,t\r\n1718000000,007,21.5\r\n1718000001,1.10,-1234.125",
	"time,id,t\r1718000000,007,21.5\r1718000001,1.10,-1234.125\r",
	"time;id;t\n1718000000;007;21,5\n1718000001;1.10;-1234,125\n",
	"time;id;t\n1718000000;007;21,5\n1718000001;1.10;-1.234,125\n",
	"time;id;t\n1718000000;007;21,5\n1718000001;1.10;\u22121\u00a0234,125\n",
	"time\tid\tgap\tt\n1718000000\t007\t\t+021.5\n1718000001\t1.10\t\t-1.234125E3\n",
	`"time","id","t"` + "\n" + `"1718000000","007","21.5"` + "\n" + `"1718000001","1.10","-1,234.125"`,
	"TIME , Id , t ,\n 1718000000, \"007\", 21.5,\n\n  \n1718000001, 1.10, -1234.125,\n,,,\n",
	"Boiler, hall 2\n\ntime;id;t\n1718000000;007;21,5\n1718000001;1.10;-1234,125\n",
	"Report,,\nSerial,1234,\nSite,North,\n,,\ntime,id,t\n1718000000,007,21.5\n1718000001,1.10,-1234.125\n",
	"sep=|\n# time|id|t\n1718000000|007|21.5\n1718000001|1.10|-1234.125\n",
	"time,id,t\n1718000000,007,21.5\ntime,id,t\n1718000001,1.10,-1234.125\n\x00\x00",
}

func TestEverySpellingOfATableGivesTheSameRecords(t *testing.T) {
	r := open(t, Options{})
	wide := "\xff\xfe" + strings.Join(strings.Split(spellings[0], ""), "\x00") + "\x00"
	for _, table := range append([]string{wide}, spellings...) {
		r.Expect(t, map[string]string{table: readings})
	}
}

func TestCellsHaveTheTypeThatTheyLookLike(t *testing.T) {
	open(t, Options{}).Expect(t, map[string]string{
		"a,b,c,d\nTRUE,\"x, \"\"y\"\"\n z\",.5,0042": `csv a=true,b="x, \"y\"\n z",c=0.5,d=42`,
		"a,b,c,d,e\n,n/a,#DIV/0!,NaN,1":              "csv e=1 [value_omitted=1]",
		"a,b,c,d\n192.168.100.200,1.2.3,01E2,12 345": `csv a="192.168.100.200",b="1.2.3",c="01E2",d="12 345"`,
		"a;b\n1,234;0,5":                             "csv a=1.234,b=0.5",
		"a;b\n1.234;5":                               "csv a=1.234,b=5",
		"a;b;c\n1.234;1.000,5;1.000.000":             "csv a=1234,b=1000.5,c=1e+06",
		"a,b\n\"1,234\",\"1,000.5\"":                 "csv a=1234,b=1000.5",
		",a\n0,5":                                    "csv a=5,column_0=0",
		"a\n1\n2":                                    "csv a=1; csv a=2",
		"a,b,c\n1,2":                                 "csv a=1,b=2",
		"a,b\n":                                      "",
		" \n":                                        "",
	})
	typed := formattest.Open(t, NewOptions(), route.Options{Types: map[string]string{"a": "string", "b": "integer"}})
	typed.Expect(t, map[string]string{"a,b\n007,007": `csv a="007",b=7i`, "a,b\n12E4567,1e3": `csv a="12E4567",b=1000i`})
	formattest.Open(t, NewOptions(), route.Options{FromHex: []string{"a"}}).Expect(t, map[string]string{"a,b\n1E400,1": "csv a=123904,b=1"})
}

func TestTextAndTagsKeepTheirSpelling(t *testing.T) {
	options := route.Options{Types: map[string]string{"a": "string"}, TagKeys: []string{"id"}}
	table, pairs := formattest.Open(t, NewOptions(), options), formattest.Open(t, &Options{NameKey: "name"}, options)
	for _, cell := range []string{"+4930123", "007", "00.50", "1.10", ".5", "1,5", "1,234", "1.000.000", "1'000", "\u22121", "1E3", "TRUE", "INF"} {
		table.Expect(t, map[string]string{"id;a;b\n" + cell + ";" + cell + ";+2,5": "csv,id=" + cell + ` a="` + cell + `",b=2.5`})
		pairs.Expect(t, map[string]string{"value;name\n" + cell + ";a\n+2,5;b": `csv a="` + cell + `",b=2.5`})
	}
	// Text says nothing about the decimal mark.
	table.Expect(t, map[string]string{"a;b\n1,5;1.234": `csv a="1,5",b=1.234`, "a;b\nn/a;1": "csv b=1"})
	options.Scale = map[string]float64{"a": 2}
	formattest.Open(t, NewOptions(), options).Expect(t, map[string]string{"a;b\n1,5;1": `csv a="3.0",b=1`})
}

func TestAColumnsTypeFollowsTheTopic(t *testing.T) {
	r := formattest.Open(t, NewOptions(), route.Options{Topic: "{kind}", Field: "{kind}", Types: map[string]string{"phone_a": "string"}})
	for _, c := range [][2]string{{"phone", `csv phone_a="007",phone_b=1`}, {"meter", "csv meter_a=7,meter_b=1"}} {
		r.Message.Topic = c[0]
		r.Expect(t, map[string]string{"a,b\n007,1": c[1]})
	}
}

func TestWhatIsAmbiguousIsRefusedWithItsCause(t *testing.T) {
	open(t, Options{}).Expect(t, map[string]string{
		"a;b\n1;1,234":                         `error: a CSV number is ambiguous: line 2 has "1,234" under "b"`,
		"a;b\n1,5;2\n\n1.234;2":                `error: a CSV number is ambiguous: line 4 has "1.234"`,
		"1718000000,x,21.5\n1718000001,x,22":   "error: the CSV seems to have no header: line 1",
		"21.5;3":                               "error: the CSV seems to have no header",
		"a,b\nV,A\n1,2":                        "error: the CSV has words where numbers are expected: line 2",
		"Site,North\nSerial,12\n\na,b\n1,2":    "error: the CSV has words where numbers are expected: line 4",
		"a,b\nx,21,5\ny,22,5":                  "error: a CSV row has more cells than there are columns: line 2",
		"a,b\n1,\"x\n2,y":                      "error: the CSV has a quote out of place: line 2",
		"a,b\n1,2\n3,\xb0C":                    "error: the CSV is not UTF-8: see line 3",
		"time,a\n45453.2592593,1":              "error: a CSV time is a spreadsheet's count of days: line 2",
		"hello":                                "error: the CSV has one cell",
		"a,b\n" + strings.Repeat(",", 100_000): "error: a CSV row has more than 25000 cells",
		strings.Repeat("a", 4000) + "\n" + strings.Repeat("1\n", 3000): "error: the message's names and values expand",
	})
}

func TestABadRowDoesNotCostTheOthers(t *testing.T) {
	r := open(t, Options{})
	for _, table := range []string{"a,b\n1,2\n3,4,5\n6,7", "a,b\n1,2\n6,7\nEnd of file"} {
		if result := r.Send([]byte(table)); result.Partial == nil || formattest.Spell(&r.Batch) != "csv a=1,b=2; csv a=6,b=7" {
			t.Errorf("%q: %+v, %s", table, result, formattest.Spell(&r.Batch))
		}
	}
}

func TestKeysSettleWhatIsAmbiguous(t *testing.T) {
	for _, c := range []struct {
		options     Options
		table, want string
	}{
		{Options{Columns: []string{"time", "", "t"}}, "1718000000;x;21,5", "csv t=21.5 @2024-06-10T06:13:20Z"},
		{Options{Columns: []string{"a", "b"}}, "A,B\n1,2", "csv a=1,b=2"},
		{Options{Columns: []string{"a"}}, "21,5", "csv a=21.5"},
		{Options{Columns: []string{"a", "b"}, HeaderRows: new(1)}, "x,y\n1,2", "csv a=1,b=2"},
		{Options{Decimal: "comma"}, "a;b\n1,234;1.234", "csv a=1.234,b=1234"},
		{Options{Decimal: "point"}, "a;b\n1,234;1.234", "csv a=1234,b=1.234"},
		{Options{SkipRows: 1, HeaderRows: new(2)}, "TOA5,\"x,y\na,2\nV,A\n1,2", "csv 2=2,a=1"},
		{Options{Delimiter: "space"}, "a   b\n 1  2", "csv a=1,b=2"},
		{Options{Encoding: "windows-1252"}, "\xb0C,b\n1,2", "csv b=2,°C=1"},
		{Options{NameKey: "name"}, "Name,Value\nstate,on\nt,2", `csv state="on",t=2`},
	} {
		open(t, c.options).Expect(t, map[string]string{c.table: c.want})
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	for key, o := range map[string]Options{
		"delimiter": {Delimiter: "."}, "skip_rows": {SkipRows: -1}, "header_rows": {HeaderRows: new(0)}, "value_key": {ValueKey: "v"},
	} {
		if err := o.Validate(); err == nil || !strings.HasPrefix(err.Error(), key) {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestDecodingAllocatesOnlyForRowsAndNotForCells(t *testing.T) {
	r, table := open(t, Options{}), []byte("time,a,b,c,d,e\n1718000000,1.5,2.125,3,ok,true\n")
	r.Send(table)
	if n := testing.AllocsPerRun(20, func() { r.Send(table) }); n > 3 {
		t.Errorf("%v allocations for two rows", n)
	}
}

func FuzzDecode(f *testing.F) { open(f, Options{}).Fuzz(f, spellings...) }
