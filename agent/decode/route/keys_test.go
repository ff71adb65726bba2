package route_test

import (
	"cmp"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/format/ignore"
	"github.com/edgespool/edgespool/agent/decode/format/influx"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/format/value"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/record"
)

func loadRoutes(t testing.TB, routes string) ([]route.Options, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "site.yaml")
	if err := os.WriteFile(path, []byte("routes: ["+routes+"]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.LoadRoutes(path, config.Catalog{Formats: map[string]func() format.Options{
		"json": json.NewOptions, "value": value.NewOptions, "influx": influx.NewOptions, "ignore": ignore.NewOptions,
	}})
}

// A keyCase has routes as a user writes them, and what they make of each payload.
type keyCase struct {
	name, routes, topic string
	// sample is a usual payload, which must allocate nothing, and gives want.
	sample, want string
	others       names
}

func (c keyCase) open(t testing.TB) *formattest.Route {
	t.Helper()
	routes := c.routes
	if routes[0] != '{' {
		routes = "{topic: t, format: json, " + routes + "}"
	}
	options, err := loadRoutes(t, routes)
	if err != nil {
		t.Fatal(err)
	}
	r, err := route.New(options, route.Env{})
	if err != nil {
		t.Fatal(err)
	}
	return &formattest.Route{Router: r, Message: format.Message{Topic: cmp.Or(c.topic, "t"), Received: formattest.Received.UnixNano()}}
}

func wrapped(text string) string {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	return base64.StdEncoding.EncodeToString(encoder.EncodeAll([]byte(text), nil))
}

// at is 1718000000, but for its seconds, which are 20.
const at = " @2024-06-10T06:13:"

var keyCases = []keyCase{
	{"levels name the measurement and field", `{topic: "{site}/{kind}/{name}", format: value, measurement: "{kind}", field: "{name}"}`, "north/pump/rpm",
		"1450", "pump,site=north rpm=1450", names{"stuck": `pump,site=north rpm_string="stuck"`, "true": "pump,site=north rpm_bool=true"}},
	{"keys refer to the named field", `{topic: "t/{name}", format: value, field: "{name}", scale: {power: 0.1}, rename: {power: kw}}`, "t/power",
		"15", "value kw=1.5", names{"+015": "value kw=1.5", "err": `value kw_string="err"`}},
	{"the rest of a topic", `{topic: "N/{id}/{path...}", format: json, field: "{path}", time_field: ts, drop: "*_max"}`, "N/1/Dc/0/Voltage",
		`{"value":52.25,"min":0,"max":60,"ts":1718000000}`, "json,id=1 Dc/0/Voltage=52.25,Dc/0/Voltage_min=0" + at + "20Z",
		names{`{"value":null}`: "", `{"value":[1,2]}`: "json,id=1 Dc/0/Voltage_0=1,Dc/0/Voltage_1=2"}},
	{"a field inside an envelope", `{topic: "t/{name}", format: json, field: "{name}", records: r, columns: value, tag_keys: id, inherit: "*_u"}`, "t/id",
		`{"id":"a","u":"V","r":[1,2]}`, `json,id=a id_u="V",id_value=1; json,id=a id_u="V",id_value=2`, nil},
	{"levels in a tag", `{topic: "{a}/{b}/{rest...}", format: value, tags: {part: "{a}:{b}", b: "{b}"}}`, "relay/0/x/y",
		"1", "value,b=0,part=relay:0,rest=x/y value=1", nil},

	{"a base and offsets", `records: r, time_field: ts, time_offset_field: dt, time_offset_unit: 1ms`, "",
		`{"r":[{"v":1},{"dt":-500,"v":2},{"dt":"1.5","v":3}],"ts":1718000000}`, "json v=1" + at + "20Z; json v=2" + at + "19.5Z; json v=3" + at + "20.0015Z",
		names{`{"r":{"dt":"x","v":1}}`: "error: the value of time_offset_field is not a number", `{"r":{"dt":1e30,"v":1}}`: "error: the offset or interval"}},
	{"an age", `time_offset_field: age, time_offset_unit: -1m`, "", `{"age":2,"v":1}`, "json v=1 @2026-07-01T11:58:00Z", nil},
	{"an interval", `records: s, time_field: ts, interval: 2ms, tag_keys: id, missing: {g: -99}`, "",
		`{"ts":1718000000,"s":[{"g":1},{"g":null},{},{"g":-99},{"g":2}]}`, "json g=1" + at + "20Z; json g=2" + at + "20.008Z", names{
			`{"ts":1718000000,"s":[{"id":"a","g":1},{"id":"b","g":2},{"id":"a","g":3}]}`: "json,id=a g=1" + at + "20Z; json,id=b g=2" + at + "20Z; json,id=a g=3" + at + "20.002Z",
			`{"s":[{"g":1},{"g":2}]}`: "json g=1 @2026-07-01T11:59:59.998Z; json g=2 @2026-07-01T12:00:00Z",
		}},
	{"the time of the last sample", `arrays: "*", time_field: ts, interval_field: step, time_of: last`, "",
		`{"ts":1718000000,"step":5,"x":[1,2],"y":[3,4],"battery":9}`, "json battery=9" + at + "20Z; json x=1,y=3" + at + "15Z; json x=2,y=4" + at + "20Z",
		names{`{"x":[1,2]}`: "error: the samples have no interval"}},
	{"the newest first", `columns: v, interval: -1s`, "", `[1,null,3]`, "json v=1 @2026-07-01T12:00:00Z; json v=3 @2026-07-01T11:59:58Z", nil},
	{"the time as a key", `records: "{ts}", time_field: ts, tag_keys: id`, "",
		`{"1718000000":{"v":1},"id":"a","2024-06-10T06:13:21Z":{"v":2}}`, "json,id=a v=1" + at + "20Z; json,id=a v=2" + at + "21Z",
		names{`{"no1":{"v":1}}`: "error: the time is neither"}},
	{"keys as name and time", `records: "{name}.{ts}", time_field: ts, columns: "{name}"`, "",
		`{"a":{"1718000000":1,"1718000001":2},"b":{"1718000000":3}}`, "json a=1" + at + "20Z; json a=2" + at + "21Z; json b=3" + at + "20Z", nil},
	{"arrays side by side", `arrays: [ts, v], time_field: ts`, "", `{"v":[1.5,2.5],"ts":[1718000000000,1718000000500]}`, "json v=1.5" + at + "20Z; json v=2.5" + at + "20.5Z",
		names{`{"v":[1,2],"ts":[1718000000]}`: `error: the arrays differ in length: "v" and "ts"`, `{"v":[],"ts":[]}`: "", `{"v":1,"ts":1718000000}`: "json v=1" + at + "20Z"}},
	{"date and time apart", `date_field: date, time_field: time, timezone: "+01:00"`, "", `{"time":"07:13:20","date":"2024-06-10","v":1}`, "json v=1" + at + "20Z",
		names{`{"time":"07:13:20","v":1}`: "error: the time is neither", `{"v":1}`: "json v=1"}},
	{"a history", `records: up, history: log, time_field: [ts, received], tag_keys: up_id`, "",
		`{"received":1718000009,"up":{"v":3,"log":[{"ts":1718000000,"v":1},{"ts":1718000001,"v":2}]}}`, "json v=3" + at + "29Z; json v=1" + at + "20Z; json v=2" + at + "21Z",
		names{`{"up":{"log":[1,2]}}`: "json log_0=1,log_1=2", `{"up":{"received":1718000009,"ts":1718000000,"v":1}}`: "json v=1" + at + "20Z"}},

	{"rows", `records: r, columns: [ts, a, b], time_field: ts`, "", `{"r":[[1718000000,1,2],[1718000001,null,4,5]]}`, "json a=1,b=2" + at + "20Z; json b=4,column_3=5" + at + "21Z",
		names{`{"r":[null,1,2]}`: "json a=1,b=2"}},
	{"rows under a header", `records: t.rows, columns_key: names`, "", `{"t":[{"rows":[[1,2]],"names":["a","b"]},{"names":["c"],"rows":[3,4]}]}`, "json a=1,b=2; json c=3; json c=4",
		names{`{"t":[{"names":["a"],"rows":[1]},{"rows":[2]}]}`: "error: the payload does not name its columns", `{"t":{"names":[{}],"rows":[1]}}`: "error: the name of a column"}},
	{"a column named beside its rows", `records: points, columns: [ts, "{name}"], time_field: ts`, "",
		`[{"points":[[1718000000,1]],"name":"a"},{"name":"b","points":[[1718000001,2]]}]`, "json a=1" + at + "20Z; json b=2" + at + "21Z",
		names{`{"points":[[1718000000,1]]}`: "error: the payload does not name its column"}},
	{"pairs with their own times", `name_key: id, value_key: v, time_field: t`, "",
		`[{"id":"a","v":1,"t":1718000000},{"id":"b","v":2,"t":1718000000},{"id":"c","v":3,"t":1718000001},{"id":"d","v":4}]`, "json a=1,b=2" + at + "20Z; json c=3" + at + "21Z; json d=4", nil},

	{"a map", `map: {state: {"ON": true, "OFF": false}, mode: {1: heat, true: 2}, "*": {m: 1, M: 2}}, tag_keys: id`, "",
		`{"state":"on","mode":1.0,"x":"M","y":"m","id":"m"}`, `json,id=m mode="heat",state=true,x=2,y=1`, names{`{"state":"Toggle","mode":true}`: `json mode=2,state="Toggle"`}},
	{"a bare value's map", `{topic: t, format: value, missing: {value: [unavailable, -1]}, map: {value: {"on": 1, 1: 5}}, from_json: value, strip_unit: value}`, "",
		"ON", "value value=1", names{"Unavailable": "", "-1.0": "", "idle": `value value_string="idle"`, `"21.5 °C"`: "value value=21.5", "[1,2]": "value value_0=1,value_1=2"}},
	{"no reading", `missing: {"ai*": [9999.9999, "n/a"]}`, "", `{"ai":[9999.9999,1],"ai3":"N/A","ai4":"9999.99990","x":9999.9999}`, "json ai_1=1,x=9999.9999", names{`{"ai":"n/a"}`: ""}},
	{"hexadecimal", `from_hex: "*", types: {big: unsigned}`, "", `{"a":"01E2","b":"0x0120","c":120,"d":"","big":"FFFFFFFFFFFFFFFF"}`, "json a=482,b=288,big=18446744073709551615u,c=288",
		names{`{"a":"G1","b":"1"}`: "json b=1 [field_dropped=1]", `{"a":"10000000000000000"}`: "error: a value is no hexadecimal number"}},
	{"units", `strip_unit: "*", tag_keys: id, missing: {"*": -999}`, "", `{"id":"12A","h":"44.5%RH","q":"3 m3/h","t":"-999 C","e":"1e3W","n":"+07"}`, "json,id=12A e=1000,h=44.5,n=7,q=3",
		names{`{"a":"2024-06-10","b":"1.2.3","c":"1,5 V","d":"0xFF","e":"OK","f":"1A2B"}`: `json a="2024-06-10",b="1.2.3",c="1,5 V",d="0xFF",e="OK",f="1A2B"`}},
	{"JSON in a string", `from_json: "*", from_hex: e, time_field: o_ts`, "", `{"n":"1533","l":"[1,2]","e":"\"0474\"","o":"{\"ts\":1718000000,\"v\":true}"}`, "json e=1140,l_0=1,l_1=2,n=1533,o_v=true" + at + "20Z",
		names{`{"a":"[1,","b":"word","c":"null"}`: `json a="[1,",b="word"`, `{"l":"[1]","l_0":2}`: "json l_0=1,l_0__ec4ae4=2 [name_clash=1]"}},
	{"records in a string", `records: body.r, time_field: ts`, "", `{"body":"{\"r\":[{\"v\":1},{\"v\":2}]}","ts":1718000000}`, "json v=1" + at + "20Z; json v=2" + at + "20Z",
		names{`{"body":"{\"r\":[{"}`: "error: the JSON is cut off", `{"body":"none"}`: "error: the payload has nothing at the path"}},
	{"patterns in rename", `rename: {"port[*]/*_data": "p*_*", "x_*": "*", x_1: one}`, "", `{"port[2]/in_data":1,"x_1":2,"x_2":3,"x_":4}`, "json 2=3,one=2,p2_in=1,x_=4", nil},

	{"conditions", `{topic: t, format: json, measurement: a, when: {kind: [data, "log*"], e.id: 7}, unless: {"*.bad": "*"}},
  {topic: t, format: ignore, when: {cmd: "*"}}, {topic: t, format: value, unless: {payload: "{*"}}`, "",
		`{"e":[{"id":1},{"id":7}],"kind":"logs"}`, `a e_0_id=1,e_1_id=7,kind="logs"`, names{
			"5": "value value=5", `{"cmd":{}}`: "", "": "", `{"cmd":null}`: "error: the payload meets the when and unless of no route",
			`{"kind":"data","e":{"id":7,"bad":0}}`: "error: the payload meets", `{"e":1,"ki`: "error: the JSON is cut off",
		}},
	{"damage is not ignored", `{topic: t, format: json, when: {v: "*"}}, {topic: "#", format: ignore}`, "", `{"v":1}`, "json v=1", names{`{"w":1}`: "", "[log] up": "", `{"w":1,`: "error: the JSON is cut off"}},
	{"a condition on a level", `{topic: "{d...}", format: json, measurement: a, unless: {"{d}": "*/set"}}, {topic: "+/+", format: value}`, "lamp/set", "1", "value,topic=lamp/set value=1", nil},
	{"any format unwraps", `{topic: t, format: json, unwrap: [base64, zstd], when: {v: 1}}, {topic: t, format: influx, unwrap: [base64, zstd], max_inflated: 1KiB}`, "",
		wrapped(`{"v":1}`), "json v=1", names{
			wrapped("m v=2"): "m v=2", "": "", "AAAAAAAA": "error: the payload is no valid zstd stream",
			wrapped(strings.Repeat(" ", 2000)): "error: the payload inflates to more than max_inflated",
		}},
}

func TestKeysGiveTheReadingsThatTheDeviceMeant(t *testing.T) {
	for _, c := range keyCases {
		t.Run(c.name, func(t *testing.T) {
			r := c.open(t)
			for _, r.Message.Replay = range []bool{false, true} {
				r.Expect(t, names{c.sample: c.want})
				r.Expect(t, c.others)
			}
			r.ExpectNoAllocations(t, []byte(c.sample))
		})
	}
}

func FuzzKeys(f *testing.F) {
	var routes []*formattest.Route
	for _, c := range keyCases {
		routes = append(routes, c.open(f))
		f.Add([]byte(c.sample))
		for payload := range c.others {
			f.Add([]byte(payload))
		}
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, r := range routes {
			r.Check(t, payload)
		}
	})
}

func TestEachTopicKeepsItsOwnField(t *testing.T) {
	r := keyCase{routes: `{topic: "t/{name}", format: json, field: "{name}", records: r, map: {b: {1: 2}}}`}.open(t)
	for _, want := range []string{"a=1", "b=2", "a=1", "b=2"} {
		r.Message.Topic = "t/" + want[:1]
		r.Expect(t, names{`{"r":{"value":1}}`: "json " + want})
	}
}

func TestAReplayRenamesByPatternOnce(t *testing.T) {
	old, today := keyCase{routes: "measurement: m"}.open(t), keyCase{routes: `measurement: m, rename: {"*": "x_*"}, types: {a: integer}`}.open(t)
	old.Send([]byte(`{"a":1}`))
	var once, twice record.Batch
	if err := cmp.Or(today.Retyper().Append(&once, &old.Batch, 0), today.Retyper().Append(&twice, &once, 0)); err != nil || formattest.Spell(&twice) != "m x_a=1i" {
		t.Errorf("%v, %s", err, formattest.Spell(&twice))
	}
}

func TestKeysKeepToTheLimits(t *testing.T) {
	many := func(item string, count int) string { return strings.Repeat(item+",", count) + item }
	for routes, c := range map[string][2]string{
		"columns: v, interval: 1ms":  {"[" + many("1", 70_000) + "]", "the message has more than 60000 records"},
		`arrays: "*"`:                {"{" + many(`"a":[]`, format.MaxNames) + "}", "a record has more than"},
		`from_json: "*"`:             {`{"a":"[` + many("1", 400_000) + `]"}`, "the message has more than 300000 values"},
		"records: r, columns_key: c": {`{"r":[1],"c":["` + strings.Repeat("x", 5000) + `"]}`, "a field name is longer"},
		`map: {"*": {1: ` + strings.Repeat("x", 1000) + `}}`: {`{"a":[` + many("1", 10_000) + "]}", "the message's names, tags and strings expand"},
	} {
		keyCase{routes: routes}.open(t).Expect(t, names{c[0]: "error: " + c[1]})
	}
}

func TestAFaultyKeyIsNamed(t *testing.T) {
	for keys, want := range (names{
		`field: "{name}"`:                  "field: the topic has no level {name}",
		`when: {"{x}": a}`:                 "when.{x}: the topic has no level {x}",
		`unless: {"$.a": 1}`:               "unless.$.a: write keys with dots",
		`when: {a: []}`:                    "when.a: needs a value",
		`unwrap: zip`:                      `unwrap: "zip" is no wrapping`,
		`date_field: d`:                    "date_field: has no effect without time_field",
		`time_of: last`:                    "time_of: has no effect",
		`time_offset_unit: 1ms`:            "time_offset_unit: has no effect",
		`time_field: t, interval_field: t`: "interval_field: \"t\" is another part",
		`interval: 5`:                      "interval: not a duration",
		`map: {a: {b: ""}}`:                "map.a.b: the new value is empty",
		`columns: [a, a]`:                  "columns: two columns",
		`columns_key: c`:                   "columns_key: needs records",
		`name_key: k, arrays: a`:           "name_key: pairs have no",
	}) {
		if _, err := loadRoutes(t, "{topic: t, format: json, "+keys+"}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
	if _, err := loadRoutes(t, `{topic: "{a...}/b/#", format: json}`); err == nil || !strings.Contains(err.Error(), "only one level may stand for several") {
		t.Error(err)
	}
}
