package edgebox

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/route"
)

type names = map[string]string

const series = "edgebox,device=d,gateway=EB1,site=HZ "

var packer, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed)

func pack(text string) string {
	var packed bytes.Buffer
	packer.Reset(&packed)
	_, _ = packer.Write([]byte(text))
	_ = packer.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func points(metrics string) string { return pack(`[{"object":"d","metrics":{` + metrics + `}}]`) }

func open(t testing.TB, env route.Env, own Options, options route.Options) *formattest.Route {
	own.Limit, options.Topic = NewOptions().(*Options).Limit, "edgeData/+"
	r := formattest.OpenIn(t, env, &own, options)
	r.Message.Topic = "edgeData/HZ.EB1"
	return r
}

func alarms(r *formattest.Route) (fields []string) {
	rec := &r.Batch.Records[0]
	turn := r.Lock("in", r.Message.Topic, nil)
	defer turn.Unlock()
	for i := range turn.AlarmPoints(rec) {
		fields = append(fields, rec.Shape.Fields[i].Name)
	}
	slices.Sort(fields)
	return fields
}

func TestItemsBecomeRecords(t *testing.T) {
	open(t, route.Env{}, Options{}, route.Options{}).Expect(t, names{
		points(`"a":"52.5","b":"52.5 V","c":true,"e":[1]`):                       series + `a=52.5,b="52.5 V",c=true,e_0=1`,
		pack(`[{"metrics":{"a":1},"x":{},"timestamp":1718000000,"object":"d"}]`): series + "a=1 @2024-06-10T06:13:20Z",
		pack(`[{"metrics":{"a":1},"timestamp":"1718000000000","object":"d"}]`):   series + "a=1 @2024-06-10T06:13:20Z",
		pack(`[{"object":"d"},{"object":"d","metrics":null}]`):                   "",
		points(`"a":"12E4567"`):                                   series + `a="12E4567"`,
		pack(`{}`):                                                "error: the payload is not a JSON array",
		pack(`[{"object":7,"metrics":{"a":1}}]`):                  `error: an item has no "object"`,
		pack(`[{"object":"d","metrics":[]}]`):                     `error: an item's "metrics"`,
		pack(`[{"object":"d","timestamp":-1,"metrics":{"a":1}}]`): series + "a=1,edgespool_device_time=-1 [time_replaced=1]",
		pack(strings.Repeat(" ", 16<<20) + "[]"):                  "error: the payload inflates to more than max_inflated",
		`[]`:                                                      "error: the payload is not Base64",
	})
}

func TestTheTopicNamesSiteAndGateway(t *testing.T) {
	r := open(t, route.Env{}, Options{}, route.Options{})
	for level, want := range (names{"Süd 2.a.b": "edgebox,device=d,gateway=a.b,site=Süd 2 a=1", "HZ": "error: the topic", ".a": "error: the topic", "HZ.": "error: the topic"}) {
		r.Message.Topic = "edgeData/" + level
		r.Expect(t, names{points(`"a":1`): want})
	}
}

func TestAlarmPointsAreThoseOfTheSiteAndOfEverySite(t *testing.T) {
	r := open(t, route.Env{}, Options{AlarmPoints: map[string][]string{"*": {"a"}, "HZ": {"b"}}}, route.Options{Measurement: "m", Rename: names{"b": "door"}})
	for level, want := range map[string][]string{"HZ.EB1": {"a", "door"}, "SH.EB1": {"a"}} {
		r.Message.Topic = "edgeData/" + level
		if r.Spell(points(`"a":1,"b":1,"c":1`)); !slices.Equal(alarms(r), want) {
			t.Errorf("%s: %q", level, alarms(r))
		}
	}
}

const items = `[{"object":"d","timestamp":1718000000000,"metrics":{"YC_1":768.4,"YX_1":"1"}},{"object":"e","metrics":{"YC_1":"1"}}]`

func TestDecodingAllocatesNothingPerPoint(t *testing.T) {
	r := open(t, route.Env{}, Options{}, route.Options{Types: names{"YX_*": "boolean"}})
	payload := []byte(pack("[" + strings.Repeat(items[1:len(items)-1]+",", 500) + `{"object":"d"}]`))
	if n := testing.AllocsPerRun(5, func() { r.Send(payload) }); n > 4 || r.Batch.Points() != 1500 {
		t.Errorf("%v allocations for %d points", n, r.Batch.Points())
	}
}

func FuzzDecode(f *testing.F) {
	r := open(f, route.Env{}, Options{}, route.Options{Types: names{"YX_*": "boolean"}})
	f.Add(items)
	f.Fuzz(func(t *testing.T, text string) {
		r.Check(t, []byte(text))
		r.Check(t, []byte(pack(text)))
	})
}
