package value

import (
	"testing"

	"github.com/edgespool/edgespool/agent/format/formattest"
	"github.com/edgespool/edgespool/agent/route"
)

func open(t testing.TB) *formattest.Route { return formattest.Open(t, NewOptions(), route.Options{}) }

func TestAPayloadIsOneValue(t *testing.T) {
	open(t).Expect(t, map[string]string{
		"\ufeff 21.50\r\n": "value value=21.5",
		"21.5\x00":         "value value=21.5",
		"-1e3":             "value value=-1000",
		"TRUE":             "value value=true",
		"ON":               `value value="ON"`,
		"007":              `value value="007"`,
		"21,5":             `value value="21,5"`,
		"info":             `value value="info"`,
		" ":                "",
		"Null":             "",
		"-NaN":             "[value_omitted=1]",
		"1e999":            "[value_omitted=1]",
		"21\xb0":           "error: the payload is not UTF-8",
	})
}

func TestDecodingAllocatesNothing(t *testing.T) { open(t).ExpectNoAllocations(t, []byte("21.5")) }

func FuzzDecode(f *testing.F) { open(f).Fuzz(f, "21.5", "true", "-inf") }
