package kairosdb

import (
	"encoding/json"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/route"
)

func open(t testing.TB) *formattest.Route { return formattest.Open(t, NewOptions(), route.Options{}) }

func TestSeriesBecomeRecords(t *testing.T) {
	open(t).Expect(t, map[string]string{
		`[{"tags":{"t":"x"},"datapoints":[[null,"]\"é"]],"name":"a"},{"name":"b","value":2,"tags":{"t":"x"}},{"name":"c","value":3,"tags":{"t":"y"}}]`: `kairosdb,t=x a="]\"é"; kairosdb,t=x b=2; kairosdb,t=y c=3`,
		`[{"datapoints":[[1718000000,1,null],[null,{"a":2},3.0]],"tags":{"h":"\u00e9"},"name":"\u006e"}]`:                                              `kairosdb,h=é n=1 @2024-06-10T06:13:20Z; kairosdb,h=é n_a=2,n_quality=3i`,
		`[{"name":"n","value":1,"attributes":{"a":1.50,"b":true,"c":null,"d":[1],"e":"","f":" "}}]`:                                                    `kairosdb,a=1.50,b=true n=1`,
		`[{"name":"n","value":1,"tags":{"a":"x"},"attributes":{"b":"y"},"datapoints":[[0,2]]}]`:                                                        `kairosdb,b=y n=2 [time_replaced=1]`,
		`[{"name":"a","value":1,"tags":{"t":"x"}},{"name":"b","value":"on"}]`:                                                                          `kairosdb,t=x a=1; kairosdb b="on"`,
		`[{"name":"n","datapoints":[[1718000000,null]]},{"name":"n","datapoints":[]},{"name":"m","value":1}]`:                                          `kairosdb m=1`,
	})
}

func TestATimeMayBeQuoted(t *testing.T) {
	const want = "kairosdb n=1 @2024-06-10T06:13:20Z"
	open(t).Expect(t, map[string]string{
		`[{"name":"n","datapoints":[["1718000000000",1]]}]`:                want,
		`[{"name":"n","timestamp":"1718000000","value":1}]`:                want,
		`[{"name":"n","timestamp":"2024-06-10T08:13:20+02:00","value":1}]`: want,
		`[{"name":"n","timestamp":"0","value":1}]`:                         "kairosdb n=1 [time_replaced=1]",
	})
}

func TestAMalformedSeriesFailsItsMessage(t *testing.T) {
	open(t).Expect(t, map[string]string{
		`{"messageId":"1"}`:                             "error: the payload is neither",
		`7`:                                             "error: the payload is neither",
		`{"body":{}}`:                                   `error: the "body" is not an array`,
		`[1]`:                                           "error: a series is not",
		`[{"name":" ","value":1}]`:                      `error: a series has no "name"`,
		`[{"name":1,"value":1}]`:                        `error: a series' "name" is not`,
		`[{"name":"n"}]`:                                "error: a series has neither",
		`[{"name":"n","value":1,"tags":[]}]`:            "error: a series' tags",
		`[{"name":"n","datapoints":[[]]}]`:              "error: a datapoint is not [",
		`[{"name":"n","datapoints":[[1]]}]`:             "error: a datapoint is not [",
		`[{"name":"n","datapoints":[[1,2,3,4]]}]`:       "error: a datapoint is not [",
		`[{"name":"n","datapoints":[1,2]}]`:             "error: a datapoint is not an array",
		`[{"name":"n","datapoints":[[1,2,2.5]]}]`:       "error: a quality is not",
		`[{"name":"n","datapoints":[[1,2,"3"]]}]`:       "error: a quality is not",
		`[{"name":"n","datapoints":[["today",2]]}]`:     "error: the time is not a number",
		`[{"name":"n","datapoints":[[1718000000,1],[17`: "error: the JSON is cut off",
	})
}

const message = `{"body":[{"attributes":{"host":"a"},"datapoints":[[1718000000000,71.5,3],[1718000001000,[1,2]]],"name":"n"}]}`

func TestDecodingAllocatesNothing(t *testing.T) { open(t).ExpectNoAllocations(t, []byte(message)) }

func FuzzDecode(f *testing.F) {
	r := open(f)
	f.Add([]byte(message))
	f.Add([]byte(`[{"name":"n","timestamp":1,"value":2,"tags":{}},{"tags":{},"datapoints":[[1,"]\""]],"name":"m"}]`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if r.Check(t, payload).Err == nil && !json.Valid(format.TrimText(payload)) {
			t.Fatal("invalid JSON was taken")
		}
	})
}
