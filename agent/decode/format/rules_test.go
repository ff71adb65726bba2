package format_test

import (
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/internal/number"
)

type names = map[string]string

func open(t testing.TB, options route.Options) *formattest.Route {
	return formattest.Open(t, json.NewOptions(), options)
}

func TestADeclaredTypeTakesWhatFitsExactly(t *testing.T) {
	for declared, cases := range map[string]names{
		"DOUBLE":   {`1`: "1", `"52.5"`: "52.5", `"52,5"`: "", `" 1"`: "", `true`: "", `"1e999"`: ""},
		"float":    {`"+21.5"`: "21.5", `"-000.50"`: "-0.5", `"000"`: "0", `"+-1"`: "", `"--1"`: "", `"+"`: "", `"00x1F"`: "", `""`: ""},
		"int64":    {`"007"`: "7i", `"+009007199254740993"`: "9007199254740993i", `"-010"`: "-10i", `"01.5"`: ""},
		"integer":  {`9007199254740993`: "9007199254740993i", `"-9223372036854775808"`: "-9223372036854775808i", `9223372036854775808`: "", `2.0`: "2i", `1.5e1`: "15i", `1.5`: "", `-0`: "0i", `1e-999999999999`: ""},
		"INT32":    {`2147483647`: "2147483647i", `2147483648`: ""},
		"unsigned": {`18446744073709551615`: "18446744073709551615u", `18446744073709551616`: "", `-1`: ""},
		"boolean":  {`1`: "true", `"0"`: "false", `"TRUE"`: "true", `false`: "false", `2`: "", `"on"`: ""},
		"string":   {`1.50`: `"1.50"`, `-0.05`: `"-0.05"`, `1e3`: `"1e3"`, `true`: `"true"`, `""`: `""`},
	} {
		r := open(t, route.Options{Types: names{"v": declared}})
		for sent, stored := range cases {
			want := "json ok=1,v=" + stored
			if stored == "" {
				want = "json ok=1 [field_dropped=1]"
			}
			r.Expect(t, names{`{"v":` + sent + `,"ok":1}`: want})
		}
	}
}

func TestAValueThatDoesNotFitKeepsItsMessage(t *testing.T) {
	r := open(t, route.Options{Types: names{"v": "integer"}})
	if result := r.Send([]byte(`{"v":1.5,"ok":1}`)); result.Records != 1 || !strings.Contains(fmt.Sprint(result.Partial), `field "v" is declared integer, but is "1.5"`) {
		t.Errorf("beside a sound value: %+v", result)
	}
	r.Expect(t, names{`{"v":1.5}`: "error: a value does not fit its declared type"})
}

func TestARoundedIntegerIsCountedAndPointedOut(t *testing.T) {
	r := open(t, route.Options{})
	r.Expect(t, names{
		`{"n":9007199254740993}`: "json n=9.007199254740992e+15 [integer_rounded=1]",
		`{"m":9007199254740994}`: "json m=9.007199254740994e+15",
	})
	if named := r.RoundedFields(); len(named) != 1 || !strings.HasPrefix(named[0], `"n" of route`) {
		t.Errorf("rounded fields: %q", named)
	}
}

func TestRulesReferToTheFormatsNames(t *testing.T) {
	open(t, route.Options{
		Measurement: "m", TagKeys: []string{"sn"}, Keep: []string{"c*", "t", "k"}, Drop: []string{"c*_raw"},
		Types: names{"c*": "string", "c_*": "integer", "c_2": "boolean"}, Scale: map[string]float64{"t": 0.1, "c_0": 1000},
		Offset: map[string]float64{"t": -40, "k": -273.15}, Rename: names{"t": "k", "k": "t", "sn": "serial"},
	}).Expect(t, names{
		`{"sn":7,"c":[1.5,2,1],"c1_raw":1,"cx":1,"other":1}`: `m,serial=7 c_0=1500i,c_1=2i,c_2=true,cx="1"`,
		`{"t":"635","k":293.15}`:                             "m k=23.5,t=20",
		`{"t":"off","k":1e308}`:                              "m t=1e+308 [field_dropped=1]",
		`{"sn":7,"other":1}`:                                 "",
	})
}

func TestScalingGivesTheFloatNearestToTheDecimalResult(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		draw := func(name string) (text string, exact *big.Rat, f float64) {
			exact = big.NewRat(rapid.Int64Range(1, 99999).Draw(rt, name), rapid.SampledFrom([]int64{1, -10, 1000}).Draw(rt, "divisor"))
			f, _ = exact.Float64()
			return exact.FloatString(3), exact, f
		}
		text, value, _ := draw("value")
		_, scale, scaleSetting := draw("scale")
		_, offset, offsetSetting := draw("offset")
		r := open(t, route.Options{Scale: map[string]float64{"v": scaleSetting}, Offset: map[string]float64{"v": offsetSetting}})
		want, _ := value.Add(value.Mul(value, scale), offset).Float64()
		if got := r.Spell(`{"v":` + text + `}`); got != fmt.Sprint("json v=", want) {
			rt.Fatalf("got %s, want %v", got, want)
		}
	})
}

func TestTimesAreReadAsTheRouteSays(t *testing.T) {
	const second, replaced = "@2024-06-10T06:13:20", "[time_replaced=1]"
	for layout, cases := range map[string]names{
		"auto": {
			`1718000000`: second + "Z", `"1718000000.25"`: second + ".25Z", `1.718e12`: second + "Z", `1718000000000001`: second + ".000001Z",
			`1718000000123456789`: second + ".123456789Z", `"2024-06-10t06:13:20z"`: second + "Z", `"2024-06-10 08:13:20,5"`: second + ".5Z",
			`"2024-06-10T01:13:20 -0500"`: second + "Z", `"2024-06-10 06:13:20 UTC"`: second + "Z", `"2024-06-10T08:13"`: "@2024-06-10T06:13:00Z",
			`0`: replaced, `""`: replaced, `"0000-00-00 00:00:00"`: replaced, `null`: "",
			`"2024-02-30T00:00:00Z"`: "error: the time is neither", `"10/06/2024"`: "error: the time is neither", `true`: "error: the time is neither",
		},
		"unix_ms":             {`1718000000000`: second + "Z", `"soon"`: "error: the time is not a number"},
		"02.01.2006 15:04:05": {`"10.06.2024 08:13:20"`: second + "Z", `"2024-06-10"`: "error: the time does not match"},
		"20060102150405":      {`20240610081320`: second + "Z"},
		"2006-01-02 15:04:05 MST": {
			`"2024-06-10 08:13:20 CEST"`: second + "Z", `"2024-06-10 08:13:20 PDT"`: "error: the time does not match",
			`"2024-06-10 06:13:20 UTC"`: second + "Z", `"2024-06-10 06:13:20 GMT"`: second + "Z",
			`"2024-06-10 08:13:20 GMT+2"`: second + "Z", `"2024-06-10 01:13:20 GMT-5"`: second + "Z",
		},
		"2006-01-02 15:04:05 -0700 MST": {`"2024-06-10 09:13:20 +0300 GMT+3"`: second + "Z", `"2024-06-10 06:13:20 +0000 WET"`: second + "Z"},
	} {
		r := open(t, route.Options{TimeField: []string{"ts"}, TimeFormat: layout, Timezone: "Europe/Berlin"})
		for sent, want := range cases {
			if !strings.HasPrefix(want, "error") {
				want = strings.TrimSpace("json v=1 " + want)
			}
			r.Expect(t, names{`{"v":1,"ts":` + sent + `}`: want})
		}
	}
}

func TestAZoneMayBeInAnyLetterCase(t *testing.T) {
	for written, want := range map[string]string{"europe/berlin": "Europe/Berlin", "AMERICA/NEW YORK": "America/New_York", "utc": "UTC"} {
		// Some file systems find the zone under the name as it is written.
		if zone, err := format.ParseZone(written); err != nil || !strings.EqualFold(zone.String(), want) {
			t.Errorf("%s gives %v, %v", written, zone, err)
		}
	}
}

func TestAZoneMayBeAnOffsetAsPeopleWriteIt(t *testing.T) {
	for written, want := range map[string]string{"UTC+8": "+08:00", "gmt -3": "-03:00", "+5:30": "+05:30", "UTC+0800": "+08:00", "GMT": "+00:00"} {
		zone, err := format.ParseZone(written)
		if err != nil || formattest.Received.In(zone).Format("-07:00") != want {
			t.Errorf("%s gives %v, %v", written, zone, err)
		}
	}
}

func TestLocalTimesComeBackThroughEveryChangeOfTheClocks(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "+05:45"} {
		zone, err := format.ParseZone(name)
		if err != nil {
			t.Fatal(err)
		}
		r := open(t, route.Options{TimeField: []string{"ts"}, Timezone: name})
		for at := formattest.Received; at.Before(formattest.Received.AddDate(1, 0, 0)); at = at.Add(20 * time.Minute) {
			_, before := at.Add(-36 * time.Hour).In(zone).Zone()
			if _, after := at.Add(36 * time.Hour).In(zone).Zone(); before == after && at.YearDay() != 1 {
				continue
			}
			r.Message.Received = at.Add(3 * time.Second).UnixNano()
			r.Expect(t, names{at.In(zone).Format(`{"ts":"2006-01-02T15:04:05",`) + `"v":1}`: "json v=1 @" + at.Format(time.RFC3339)})
		}
	}
}

func TestBothReadersOfTheEpochRuleAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64().Draw(t, "n")
		want, err := format.Epoch(fmt.Append(nil, n), format.AnyUnit)
		if got := format.EpochOf(n); err != nil || got.Kind != want.Kind || got.Kind != format.Wrong && got != want ||
			math.Abs(got.Seconds()-want.Seconds()) > 1e-15*math.Abs(want.Seconds()) {
			t.Fatalf("got %v; want %v, %v", got, want, err)
		}
	})
}

func FuzzNumbersAreReadExactly(f *testing.F) {
	for _, seed := range []string{"-12.50e1", "9223372036854775807", "0.1e-2", "2024-06-10 06:13:20 +02"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		format.ParseISO([]byte(text))
		if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); !number.Valid([]byte(text)) || len(exponent) > 3 {
			return
		}
		exact, _ := new(big.Rat).SetString(text)
		got, ok := number.Whole([]byte(text))
		if whole := exact.IsInt() && exact.Num().IsInt64(); ok != whole || ok && got != exact.Num().Int64() {
			t.Fatalf("got %d, %v", got, ok)
		}
	})
}
