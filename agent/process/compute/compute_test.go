package compute_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/format/influx"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/process/compute"
)

// result returns the field ~r of a message's last record as formattest spells it, or "none".
func result(r *formattest.Route, payload string) string {
	_, rest, found := strings.Cut(r.Spell(payload), "~r=")
	if !found {
		return "none"
	}
	value, _, _ := strings.Cut(rest, " ")
	return value
}

func formula(t testing.TB, text, declared string) *formattest.Route {
	options := route.Options{Compute: map[string]string{"~r": text}, Types: map[string]string{"big*": "integer", "huge": "unsigned"}, TimeField: []string{"ts"}}
	if declared != "" {
		options.Types["~r"] = declared
	}
	return formattest.Open(t, json.NewOptions(), options)
}

func TestAFormulaGivesTheRightValueOrNone(t *testing.T) {
	const payload = `{"a":7,"b":2,"zero":0,"tenth":0.1,"on":true,"s":"run","big":9223372036854775807,"big2":9223372036854775800,` +
		`"huge":18446744073709551615,"x.y":3,"x-y z":4,"max":5}`
	for _, tc := range [][3]string{
		{"a / b", "3.5"}, {"a / 3", "2.3333333333333335"}, {"int(-a / b)", "-3"}, {"floor(-a / b)", "-4"}, {"ceil(a / b)", "4"}, {"-a % b", "-1"},
		{"tenth + 0.2", "0.3"}, {"tenth * 3 == 0.3", "true"}, {"0.3 / tenth", "3"}, {"round(1.005 * on, 2)", "1.01"}, {"round(-a / b)", "-4"},
		{"round(a / 3, 2)", "2.33"}, {"b ^ -2", "0.25"}, {"-b ** 2", "-4"}, {"SQRT(a + b)", "3"}, {"abs(b - a)", "5"}, {"max(a, max, 9)", "9"},
		{"a / zero", "none"}, {"zero / zero", "none"}, {"a % zero", "none"}, {"sqrt(-a)", "none"}, {"ln(zero)", "none"}, {"10 ^ (a * 100)", "none"},
		{"min(a / zero, 1)", "none"}, {"a / zero > 1", "none"}, {"(a / zero) ?? -1", "-1"}, {"zero == 0 ? 0 : a / zero", "0"}, {"a > 9 ? a : nil", "none"},
		{"a + absent", "none"}, {"a + (absent ?? 1)", "8"}, {"a > 1 or absent", "true"}, {"a > 1 and absent", "none"}, {"a + s", "none"},
		{"big - big2", "7"}, {"big + big", "1.8446744073709552e+19"}, {"big * -big", "-8.507059173023462e+37"}, {"huge - 1", "none"},
		{"big - 1", "9223372036854775806i", "integer"}, {"big + 1", "none", "integer"}, {"a / b", "none", "integer"}, {"a > b", "1i", "integer"},
		{"bitand(big, 0xFFFFFFFF00) + 4294967296", "1103806594816i", "integer"}, {"bitshl(a, 16) + bitshr(a, 1)", "458755"}, {"bitand(tenth, 1)", "none"},
		{`s == "run" ? "on" : "off"`, `"on"`}, {"not on", "false"}, {`x.y + point("x-y z") + $env["x-y z"]`, "11"},
		{"not (a > 9)", "true"}, {"(not on) + a", "7"}, {"1 < a < 9", "true"}, {"a / zero ?? 1", "none"}, {`s == "é" or s == "a//b"`, "false"},
		{"max(on, 0.5)", "1"}, {"min(on, 1.5)", "1"}, {"min(a, not on)", "0"}, {"max(on, on)", "1"},
		{"zero + 040_000_000_000", "40000000000i", "integer"},
	} {
		if got := result(formula(t, tc[0], tc[2]), payload); got != tc[1] {
			t.Errorf("%s gives %s, not %s", tc[0], got, tc[1])
		}
	}
}

func TestArithmeticAgreesWithFractions(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	number := func() string {
		return fmt.Sprintf("%de-%d", (random.Int64N(2e14)-1e14)>>random.IntN(47), random.IntN(7))
	}
	for operator, exact := range map[string]func(z, x, y *big.Rat) *big.Rat{"+": (*big.Rat).Add, "-": (*big.Rat).Sub, "*": (*big.Rat).Mul, "/": (*big.Rat).Quo} {
		r := formula(t, "a "+operator+" b", "")
		for range 2000 {
			a, b := number(), number()
			x, _ := new(big.Rat).SetString(a)
			y, _ := new(big.Rat).SetString(b)
			if y.Sign() == 0 {
				continue
			}
			want, _ := exact(new(big.Rat), x, y).Float64()
			var got float64
			if _, err := fmt.Sscan(result(r, fmt.Sprintf(`{"a":%s,"b":%s}`, a, b)), &got); err != nil || math.Abs(got-want) > 1e-15*math.Abs(want) {
				t.Fatalf("%s %s %s gives %v, not %v: %v", a, operator, b, got, want, err)
			}
		}
	}
}

func TestAFaultOfAFormulaIsFoundAtTheStart(t *testing.T) {
	for text, want := range map[string]string{
		"a +": "cannot be read", "sqr(a)": `"sqr" is no function`, "abs(a, b)": "takes one value", "1 + 2": "uses no point",
		`"a b" * c`: `write point("a b")`, "last(a + b)": "takes the name of a point", "last(a, 5)": "a time in quotes", "a in [1]": "no operator in",
		"r + 1": "depends on itself", "old + 1": `is stored as "new"`, "secret + 1": "the route drops it", strings.Repeat("(", 9000): "longer than",
		"not a > 5": "write not (a > b)", "b and !a == 3": "write ! (a == b)", "a // 10": "no operator //", "nil == a": "nil is no number",
		strings.Repeat("(", 18) + "a" + strings.Repeat(" ?: b)", 18): "nested too deeply",
	} {
		options := route.Options{Topic: "t", Compute: map[string]string{"r": text}, Rename: map[string]string{"old": "new"}, Drop: []string{"secret"}}
		if err := options.Validate(); err == nil || !strings.HasPrefix(err.Error(), "compute.r: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: %v", text, err)
		}
	}
}

func TestEarlierValuesGoByTheReadingsTimes(t *testing.T) {
	type step struct {
		second       int
		fields, want string
	}
	for text, steps := range map[string][]step{
		"last(v) * last(i)": {
			{10, `"v":230`, "none"}, {20, `"i":2`, "460"}, {30, `"v":231`, "462"}, {35, `"other":1`, "none"},
			// A late reading uses no value from after its time, and replaces none.
			{25, `"v":100`, "200"}, {15, `"v":100`, "none"}, {16, `"v":5,"i":5`, "25"}, {40, `"i":3`, "693"},
		},
		`v * last(i, "1m")`:         {{0, `"i":2`, "none"}, {50, `"i":2`, "none"}, {100, `"v":3`, "6"}, {111, `"v":3`, "none"}},
		"e - previous(e)":           {{1, `"e":10`, "none"}, {2, `"e":10.3`, "0.3"}, {2, `"e":10.3`, "none"}, {3, `"e":10.3`, "0"}, {1, `"e":9`, "none"}},
		`(previous("~r") ?? 0) + n`: {{1, `"n":1`, "1"}, {3, `"n":2`, "3"}, {3, `"n":2`, "none"}, {2, `"n":7`, "none"}, {4, `"n":1`, "4"}},
		`last(s) == "run" ? v : 0`:  {{1, `"s":"run"`, "none"}, {2, `"t":"xyz","v":5`, "5"}, {3, `"s":"off"`, "0"}},
	} {
		r := formula(t, text, "")
		for i, s := range steps {
			if got := result(r, fmt.Sprintf(`{"ts":%d,%s}`, 1_700_000_000+s.second, s.fields)); got != s.want {
				t.Errorf("%s, step %d: %s, not %s", text, i, got, s.want)
			}
		}
	}
}

func TestATimeInTheFutureDoesNotMakeAllOthersLate(t *testing.T) {
	clock := formattest.Received.UnixNano()
	options := route.Options{Compute: map[string]string{"~r": "v * last(i)"}, TimeField: []string{"ts"}}
	r := formattest.OpenIn(t, route.Env{Memory: compute.LoadMemory(nil, func() int64 { return clock })}, json.NewOptions(), options)
	now := formattest.Received.Unix()
	result(r, fmt.Sprintf(`{"ts":%d,"i":1}`, now+3600))
	result(r, fmt.Sprintf(`{"ts":%d,"i":2}`, now-2))
	if got := result(r, fmt.Sprintf(`{"ts":%d,"v":3}`, now-1)); got != "6" {
		t.Errorf("got %s", got)
	}
}

func TestRecordsOfOneSeriesAndTimeCountAsOne(t *testing.T) {
	r := formattest.Open(t, influx.NewOptions(), route.Options{Compute: map[string]string{"w": "v * i"}})
	r.Expect(t, map[string]string{
		"m v=2\nm i=3\nn s=\"x\"\nm,k=a v=1": `m v=2; m i=3,w=6; n s="x"; m,k=a v=1 [formula_no_value=1]`,
		"m v=2,i=3\nm v=4,i=5":               "m i=3,v=2,w=6; m i=5,v=4,w=20",
		"m v=2,i=3,w=5":                      "m i=3,v=2,w=5 [formula_no_value=1]",
	})
}

func TestFormulasAllocateNothing(t *testing.T) {
	formula(t, "round(last(v) * i / 3, 2)", "").ExpectNoAllocations(t, []byte(`{"v":230.5,"i":4,"s":"x"}`))
}

func TestTheMemoryStaysWithinItsRoomAndWritesOnlyChanges(t *testing.T) {
	memory, stored := compute.LoadMemory(nil, formattest.Received.UnixNano), route.MemoryStore{}
	memory.Keep(10_000, nil)
	r := formattest.OpenIn(t, route.Env{Memory: memory}, json.NewOptions(), route.Options{Topic: "{device}", Compute: map[string]string{"~r": "v * last(i)"}})
	save := func() int {
		changes := map[string][]byte{}
		memory.Save(changes, false)
		for key, value := range changes {
			stored.Store(key, value)
		}
		return len(changes)
	}
	for device := range 1000 {
		r.Message.Topic = fmt.Sprint(device)
		r.Send([]byte(`{"i":2}`))
		save()
	}
	r.Message.Received++
	if got := result(r, `{"i":2,"v":4}`); got != "8" || save() != 0 || len(stored) > 200 || len(stored) < 100 {
		t.Errorf("got %s, with %d values stored", got, len(stored))
	}
}

func FuzzFormula(f *testing.F) {
	f.Add(`a / b ^ 2 % 3 > 1 ? last("s") : round(previous(a, "1m") ?? 4294967296, 2)`)
	f.Fuzz(func(t *testing.T, text string) {
		options := route.Options{Topic: "t", Compute: map[string]string{"r": text}}
		if options.Validate() == nil {
			r := formattest.Open(t, json.NewOptions(), options)
			for _, payload := range []string{`{"a":-7.5,"b":0,"s":"x"}`, `{"a":1e300,"b":9e18,"s":true}`} {
				if r.Send([]byte(payload)); strings.Contains(formattest.Spell(&r.Batch), "Inf") && !strings.Contains(text, "Inf") {
					t.Fatal(formattest.Spell(&r.Batch))
				}
			}
		}
	})
}
