package value

import (
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/route"
)

func open(t testing.TB) *formattest.Route { return formattest.Open(t, NewOptions(), route.Options{}) }

func TestAPayloadIsOneValue(t *testing.T) {
	open(t).Expect(t, map[string]string{
		"\ufeff 21.50\r\n": "value value=21.5",
		"21.5\x00":         "value value=21.5",
		"-1e3":             "value value=-1000",
		"TRUE":             "value value_bool=true",
		"ON":               `value value_string="ON"`,
		"007":              `value value_string="007"`,
		"21,5":             `value value_string="21,5"`,
		"info":             `value value_string="info"`,
		" ":                "",
		"Null":             "",
		"-NaN":             "[value_omitted=1]",
		"Infinity":         "[value_omitted=1]",
		"12E4567":          `value value_string="12E4567"`,
		"21\xb0":           "error: the payload is not UTF-8",
	})
}

func TestTheRoutesKeysReachAValueOfAnyType(t *testing.T) {
	type names = map[string]string
	expect := func(options route.Options, cases names) { formattest.Open(t, NewOptions(), options).Expect(t, cases) }
	expect(route.Options{Types: names{"value": "string"}}, names{"ON": `value value="ON"`, "true": `value value="true"`, "1": `value value="1"`})
	expect(route.Options{Types: names{"value": "string"}}, names{"12E4567": `value value="12E4567"`, "12E45": `value value="12E45"`})
	expect(route.Options{Types: names{"*": "boolean"}}, names{"true": "value value=true", "ON": "error: a value does not fit"})
	expect(route.Options{Keep: []string{"value"}, Rename: names{"value": "t", "value_bool": "on"}},
		names{"1": "value t=1", "closed": `value t_string="closed"`, "true": "value on=true"})
	expect(route.Options{Scale: map[string]float64{"value": 0.1}}, names{"007": "value value=0.7", "closed": `value value_string="closed"`})
	expect(route.Options{Drop: []string{"value"}}, names{"1": "", "closed": ""})
}

func TestDecodingAllocatesNothing(t *testing.T) {
	for _, payload := range []string{"21.5", "ON", "true"} {
		open(t).ExpectNoAllocations(t, []byte(payload))
	}
}

func FuzzDecode(f *testing.F) { open(f).Fuzz(f, "21.5", "true", "-inf") }

func TestDeclaredTextKeepsItsSpelling(t *testing.T) {
	r := formattest.Open(t, NewOptions(), route.Options{Types: map[string]string{"value": "string"}})
	for _, text := range []string{"+4930123", "007", "1.10", "0.0", "-0", "1E3", "true", "True", "FALSE", "INF"} {
		r.Expect(t, map[string]string{text: `value value="` + text + `"`})
	}
}
