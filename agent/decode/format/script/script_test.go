package script

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/internal/script"
)

type names = map[string]string

const (
	at = " @2024-06-10T06:13:20Z"
	// echo returns its payload, so that a test can write the result in its place.
	echo = `function main(text) { return JSON.parse(text) }`
	// patient keeps a busy machine from failing a test.
	patient = option.Duration(script.MaxTimeout)
)

func open(t testing.TB, source string, options route.Options) *formattest.Route {
	return formattest.Open(t, &Options{Script: source, Timeout: patient}, options)
}

const platformScript = `
var result = [];
function main(nc) {
    var parts = nc.split(",");
    var dataRows = [{"Name": "Temperature", "Value": parts[0]}, {"Name": "Mode", "Value": parts[1]}];
    result.push({"Time": 1718000000, "DeviceUid": "7", "IdentificationCode": "meter-2", "DataRows": dataRows, "Nc": nc});
    return result;
}`

func TestAPlatformScriptRunsUnchanged(t *testing.T) {
	const times = "push_time=1718000000i,storage_time=1782907200i" + at
	for series, options := range map[string]route.Options{
		"MQTT_7_meter-2":      {InputTypes: names{"in": "broker"}},
		"HTTP_7_meter-2":      {InputTypes: names{"in": "http"}},
		"WebSocket_7_meter-2": {InputTypes: names{"in": "websocket"}},
		"m,device_uid=7,identification_code=meter-2": {Measurement: "m"},
		"MQTT_7_meter-2,topic=a/b":                   {TopicTag: new(true)},
	} {
		options.Topic = "a/+"
		r := open(t, platformScript, options)
		r.Message.Topic = "a/b"
		r.Expect(t, names{
			"23,auto": series + ` Mode="auto",Temperature=23,` + times,
			"n/a":     series + ` Temperature="n/a",` + times,
		})
	}
	open(t, platformScript, route.Options{Types: names{"Temperature": "float"}}).Expect(t, names{
		"n/a,1": "MQTT_7_meter-2 Mode=1," + times + " [field_dropped=1]",
	})
}

func TestAScriptSeesTheTopicAndTheBytes(t *testing.T) {
	r := open(t, `function main(text, m) {
		const frame = new DataView(m.bytes.buffer)
		return {tags: {room: m.topic.split("/")[1]}, time: new Date(m.received - 1000),
			fields: {volts: frame.getUint16(0) / 10, total: frame.getBigUint64(2), dead: 0 / 0}}
	}`, route.Options{Topic: "a/+", Types: names{"total": "unsigned"}})
	r.Message.Topic = "a/b"
	r.Expect(t, names{
		"\x08\xfd\xff\xff\xff\xff\xff\xff\xff\xff": "script,room=b,topic=a/b total=18446744073709551615u,volts=230.1 @2026-07-01T11:59:59Z [value_omitted=1]",
		"\x08": "error: the script threw: line 4: RangeError",
	})
}

func TestResultsBecomeRecordsOrAClearError(t *testing.T) {
	const returns = "error: the script returns "
	open(t, echo, route.Options{}).Expect(t, names{
		`[{"measurement":"m","tags":{"a":1,"b":null},"fields":{"c":[1,"2"]},"time":1718000000000},null,{"fields":{"d":true}}]`: `m,a=1 c_0=1,c_1="2"` + at + "; script d=true",
		`[{"DeviceUid":7,"IdentificationCode":"7","DataRows":[{"Value":1.5,"Name":"a"}],"Extra":1}]`:                           "MQTT_7_7 a=1.5,push_time=1782907200i,storage_time=1782907200i",
		`[{"DeviceUid":7,"DataRows":[]}]`:       "",
		"\ufeff[]":                              "",
		`null`:                                  "",
		`[]`:                                    "",
		`21.5`:                                  returns + "a record that is not an object",
		`{"temperature":1}`:                     returns + `a record with an unknown key: "temperature"`,
		`{"fields":{"a":1},"Time":1718000000}`:  returns + `a record with an unknown key: "Time"`,
		`{"tags":{}}`:                           returns + "a record without",
		`{"fields":[1]}`:                        returns + "fields that are not an object",
		`{"fields":{"a":1},"tags":{"a":[]}}`:    returns + "a tag that is not text",
		`{"fields":{"a":1},"time":"noon"}`:      "error: the time is neither",
		`{"DataRows":[{"Name":"a","Value":1}]}`: returns + `"DataRows" without a "DeviceUid"`,
		`{"DeviceUid":1,"DataRows":[{"name":"a"}]}`: returns + `one of "DataRows" without`,
	})
	open(t, `function main(text) { if (text) return {fields: {a: 1}, time: Date.parse(text)} }`, route.Options{}).Expect(t, names{
		"": returns + "nothing", "noon": returns + "a time that is NaN",
	})
	open(t, `function main(text) { return {fields: {a: 1}, time: new Date(text)} }`, route.Options{}).Expect(t, names{
		"2024-06-10T06:13:20Z": "script a=1" + at, "noon": returns + "a time that is NaN",
	})
}

func TestTextThatIsNotUTF8ComesBackAsTheScriptSeesIt(t *testing.T) {
	open(t, `function main(text) { return {fields: {same: text, cut: text.split(",")[0]}} }`, route.Options{}).Expect(t, names{
		"21\xb0\xb0C":                    "script cut=\"21\ufffd\ufffdC\",same=\"21\ufffd\ufffdC\"",
		"21\xb0\xb0C,in the boiler room": "script cut=\"21\ufffd\ufffdC\",same=\"21\ufffd\ufffdC,in the boiler room\"",
	})
	open(t, platformScript, route.Options{}).Expect(t, names{
		"23,auto,in \xb0C as measured": `MQTT_7_meter-2 Mode="auto",Temperature=23,push_time=1718000000i,storage_time=1782907200i` + at,
	})
}

func TestAScriptFileIsReadAsEditorsSaveIt(t *testing.T) {
	const source = "// x\r\nfunction main() { return {fields: {a: 1}} }\r\n"
	for _, content := range []string{source, "\ufeff" + source, "\xff\xfe" + strings.Join(strings.Split(source, ""), "\x00") + "\x00"} {
		path := filepath.Join(t.TempDir(), "meter.js")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		formattest.Open(t, &Options{ScriptFile: option.Path(path), Timeout: patient}, route.Options{}).Expect(t, names{"": "script a=1"})
	}
}

func TestValidateBlamesTheKey(t *testing.T) {
	for want, o := range map[string]Options{
		"script: give either": {}, "script: line 2: ": {Script: "\n)"}, "script_file: open ": {ScriptFile: "absent.js"}, "timeout: ": {Script: echo},
	} {
		if err := o.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzResults(f *testing.F) {
	open(f, echo, route.Options{}).Fuzz(f, `[{"measurement":"m","tags":{"a":1},"fields":{"c":[1]},"time":"2024-06-10T06:13:20Z"}]`,
		`{"Time":1,"DeviceUid":"7","IdentificationCode":"a","DataRows":[{"Name":"a","Value":"1"}]}`)
}

func TestAScriptsWrongTimeBecomesAField(t *testing.T) {
	open(t, echo, route.Options{}).Expect(t, names{
		`{"fields":{"v":1},"time":5}`:  "script edgespool_device_time=5,v=1 [time_replaced=1]",
		`{"fields":{"v":1},"time":-5}`: "script edgespool_device_time=-5,v=1 [time_replaced=1]",
	})
}
