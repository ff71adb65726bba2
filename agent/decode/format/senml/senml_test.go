package senml

import (
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/route"
)

func plain(t testing.TB) *formattest.Route { return formattest.Open(t, NewOptions(), route.Options{}) }

const (
	ow      = "senml,device=urn:dev:ow:10e2073a01080063 "
	history = "senml,device=urn:dev:ow:10e2073a0108006 "
	// The readings of the second example of section 5.1.2, and of section 6.
	currents = history + "voltage=120.1 @2010-06-08T18:01:16.001Z; " + history + "current=1.2 @2010-06-08T18:01:11.001Z; " +
		history + "current=1.3 @2010-06-08T18:01:12.001Z; " + history + "current=1.4 @2010-06-08T18:01:13.001Z; " +
		history + "current=1.5 @2010-06-08T18:01:14.001Z; " + history + "current=1.6 @2010-06-08T18:01:15.001Z; " +
		history + "current=1.7 @2010-06-08T18:01:16.001Z"
	// The first readings of sections 5.1.3 and 5.1.4.
	positions = ow + "%RH=20,lat=60.07965,lon=24.30621 @2011-10-31T13:24:24Z; " + ow + "%RH=20.3 @2011-10-31T13:25:24Z"
)

// The keys are the examples of RFC 8428, section 5.1.
var examples = map[string]string{
	`[{"n":"urn:dev:ow:10e2073a01080063","u":"Cel","v":23.1}]`: ow + "Cel=23.1",

	`[{"bn":"urn:dev:ow:10e2073a01080063:","n":"voltage","u":"V","v":120.1},{"n":"current","u":"A","v":1.2}]`: ow + "current=1.2,voltage=120.1",

	`[{"bn":"urn:dev:ow:10e2073a0108006:","bt":1.276020076001e+09,"bu":"A","bver":5,"n":"voltage","u":"V","v":120.1},
	{"n":"current","t":-5,"v":1.2},{"n":"current","t":-4,"v":1.3},{"n":"current","t":-3,"v":1.4},
	{"n":"current","t":-2,"v":1.5},{"n":"current","t":-1,"v":1.6},{"n":"current","v":1.7}]`: currents,

	`[{"bn":"urn:dev:ow:10e2073a01080063","bt":1.320067464e+09,"bu":"%RH","v":20},
	{"u":"lon","v":24.30621},{"u":"lat","v":60.07965},{"t":60,"v":20.3}]`: positions,

	`[{"n":"urn:dev:ow:10e2073a01080063","u":"%RH","t":1.320067464e+09,"v":20},
	{"n":"urn:dev:ow:10e2073a01080063","u":"lon","t":1.320067464e+09,"v":24.30621},
	{"n":"urn:dev:ow:10e2073a01080063","u":"lat","t":1.320067464e+09,"v":60.07965},
	{"n":"urn:dev:ow:10e2073a01080063","u":"%RH","t":1.320067524e+09,"v":20.3}]`: positions,

	`[{"bn":"urn:dev:ow:10e2073a01080063:","n":"temp","u":"Cel","v":23.1},{"n":"label","vs":"Machine Room"},
	{"n":"open","vb":false},{"n":"nfc-reader","vd":"aGkgCg"}]`: ow + `label="Machine Room",nfc-reader="aGkgCg",open=false,temp=23.1`,

	`[{"bn":"2001:db8::2/","bt":1.320078429e+09,"n":"temperature","u":"Cel","v":25.2},{"n":"humidity","u":"%RH","v":30},
	{"bn":"2001:db8::1/","n":"temperature","u":"Cel","v":12.3},{"n":"humidity","u":"%RH","v":67}]`: "" +
		"senml,device=2001:db8::2 humidity=30,temperature=25.2 @2011-10-31T16:27:09Z; " +
		"senml,device=2001:db8::1 humidity=67,temperature=12.3 @2011-10-31T16:27:09Z",

	`[{"bn":"urn:dev:ow:10e2073a01080063:"},{"n":"temp","u":"Cel","v":23.1},{"n":"heat","u":"/","v":1},{"n":"fan","u":"/","v":0}]`: ow + "fan=0,heat=1,temp=23.1",
}

// inCBOR is the example of section 6.
const inCBOR = `87 a7 21 781b'urn:dev:ow:10e2073a0108006:' 22 fb41d303a15b001062 23 61'A' 20 05 00 67'voltage' 01 61'V' 02 fb405e066666666666
	a3 00 67'current' 06 24 02 fb3ff3333333333333  a3 00 67'current' 06 23 02 fb3ff4cccccccccccd
	a3 00 67'current' 06 22 02 fb3ff6666666666666  a3 00 67'current' 06 21 02 f93e00
	a3 00 67'current' 06 20 02 fb3ff999999999999a  a3 00 67'current' 06 00 02 fb3ffb333333333333`

func TestTheExamplesOfTheRFC(t *testing.T) {
	plain(t).Expect(t, examples)
	plain(t).ExpectBytes(t, map[string]string{
		inCBOR: currents,
		"82 a2 00 61'a' 08 44 6869200a a2 00 61'b' 02 c48221196ab3": `senml a="aGkgCg",b=273.15`,
	})
}

func TestBasesTimesAndSums(t *testing.T) {
	plain(t).Expect(t, map[string]string{
		`[{"n":"a","v":0.2,"bv":0.1},{"n":"b","v":-1e-20},{"n":"c"},{"n":"d","vb":true}]`: "senml a=0.3,b=0.1,c=0.1,d=true",
		`[{"n":"e","s":5},{"n":"p","v":2,"s":0.5,"bs":100},{"n":"q","v":1}]`:              "senml e_sum=5,p=2,p_sum=100.5,q=1,q_sum=100",
		`[{"n":"a","t":-90.5,"v":1},{"n":"a","t":0,"v":2}]`:                               "senml a=1 @2026-07-01T11:58:29.5Z; senml a=2",
		`[{"bt":-60,"n":"a","t":30,"v":1}]`:                                               "senml a=1 @2026-07-01T11:59:30Z",
		`[{"bt":1718000000123,"n":"a","v":1}]`:                                            "senml a=1 @2024-06-10T06:13:20.123Z",
		`[{"v":1,"ut":60,"vendor":{"x":[1]}}]`:                                            "senml value=1",
		`[{"bn":"d:","n":"a","v":1,"vs":null},{"bn":null,"n":"b","v":null,"vb":true}]`:    "senml,device=d a=1,b=true",
		`[{"n":"a","v":NaN},{"n":"b","v":1}]`:                                             "senml b=1 [value_omitted=1]",
		`[{"n":"urn:dev:mac:0024befffe804ff1:temp","v":1}]`:                               "senml,device=urn:dev:mac:0024befffe804ff1 temp=1",
		"\xef\xbb\xbf [{\"v\":1}]\r\n":                                                    "senml value=1",
		`[]`:                                                                              "",
	})
	formattest.Open(t, &Options{UnitFields: true}, route.Options{}).Expect(t, map[string]string{
		`[{"bu":"A","n":"i","v":1},{"n":"u","u":"V","v":2}]`: `senml i=1,i_unit="A",u=2,u_unit="V"`,
	})
}

func TestABaseNameThatRepeatsTheTopicAddsNoTag(t *testing.T) {
	r := formattest.Open(t, NewOptions(), route.Options{Topic: "senml/{device}"})
	r.Message.Topic = "senml/d1"
	r.Expect(t, map[string]string{
		`[{"bn":"d1:","bt":1718000000,"n":"temp","v":12.5},{"n":"hum","v":45.5},{"n":"temp","t":60,"v":13.0},{"n":"door","t":60,"vb":true}]`: "" +
			"senml,device=d1 hum=45.5,temp=12.5 @2024-06-10T06:13:20Z; senml,device=d1 door=true,temp=13 @2024-06-10T06:14:20Z",
	})
}

func TestBadPacksAreRefusedWithTheirCause(t *testing.T) {
	plain(t).Expect(t, map[string]string{
		`[{"n":"a","v":1,"scale_":10}]`:               "error: a SenML field must be understood",
		`[{"bver":11,"n":"a","v":1}]`:                 "error: the SenML version is unknown",
		`[{"n":"a","v":"1"}]`:                         "error: a SenML field has the wrong type: v is a string",
		`[{"n":"a","v":1,"vb":true}]`:                 "error: a SenML record has more than one value",
		`[{"n":"a","sv":"x"}]`:                        "error: a SenML record has neither a value nor a sum",
		`{"e":[{"n":"a","v":1}]}`:                     "error: a SenML pack is not an array",
		`[1]`:                                         "error: a SenML record is not an object",
		`[{"n":"a","v":1}`:                            "error: the JSON is cut off",
		"\x81\xa1":                                    "error: invalid CBOR: it is cut off",
		`[{"bn":"` + strings.Repeat("n", 600) + `"}]`: "error: a SenML name or unit has more than",
	})
}

func TestDecodingAllocatesNothing(t *testing.T) {
	plain(t).ExpectNoAllocations(t, []byte(formattest.Bytes(t, inCBOR)))
	plain(t).ExpectNoAllocations(t, []byte(`[{"bn":"d:","bv":0.1,"n":"a","v":1,"s":2},{"n":"b","vs":"x"}]`))
}

func FuzzDecode(f *testing.F) {
	seeds := []string{formattest.Bytes(f, inCBOR), `[{"bv":1e308,"bs":1,"bt":1e999,"t":-1e999,"v":1e308}]`}
	for example := range examples {
		seeds = append(seeds, example)
	}
	formattest.Open(f, &Options{UnitFields: true}, route.Options{}).Fuzz(f, seeds...)
}
