package script

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// patient keeps a busy machine from failing a test.
const patient = time.Minute

func runner(t testing.TB, source string) *Runner {
	t.Helper()
	program, err := Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return program.NewRunner(patient)
}

func TestResultsComeBackAsJSON(t *testing.T) {
	for expression, want := range map[string]string{
		`{b: 1, a: [true, null, undefined, "x"]}`:                                     `{"b":1,"a":[true,null,null,"x"]}`,
		`[0, 0.1, -1718000000000, 1e21, 1e-7, 2**53]`:                                 `[0,0.1,-1718000000000,1e+21,1e-07,9.007199254740992e+15]`,
		`[NaN, 1/0, 9007199254740993n]`:                                               `[nan,nan,9007199254740993]`,
		`"a\"\\\n°\ud83d"`:                                                            `"a\"\\\u000a°` + "\ufffd" + `"`,
		`new Date(1718000000000)`:                                                     `"2024-06-10T06:13:20.000Z"`,
		`[new Date("noon"), {}, Object.create(null), new (class {})]`:                 `[nan,{},{},{}]`,
		`new Int16Array([1, -2])`:                                                     `[1,-2]`,
		`new (class { v = 1 })`:                                                       `{"v":1}`,
		`new Uint8Array(2) instanceof Uint8Array`:                                     `true`,
		`Uint8Array.from([3, 1]).sort().slice(1)`:                                     `[3]`,
		`[3, 1].sort().map(n => "0".repeat(n)).join()`:                                `"0,000"`,
		`new DataView(new ArrayBuffer(4)).getUint32(0)`:                               `0`,
		`[Math.max.apply(null, "1,3".split(",")), "a".repeat(2e6).split(",").length]`: `[3,1]`,
		`[JSON.stringify({a: [new Date(0)], b() {}}), JSON.stringify({a: 1, b: 2}, ["b"], 1), JSON.stringify({a: 1}, (k, v) => k ? v + 1 : v)]`:     `["{\"a\":[\"1970-01-01T00:00:00.000Z\"]}","{\u000a \"b\": 2\u000a}","{\"a\":2}"]`,
		`(n => [1 << n, 1n << BigInt(n), 2 ** -n, -64 >> n, n <<= n])(3)`:                                                                           `[8,8,0.125,-8,24]`,
		`["a b".repeat(2e5).replace(/x/g, "y").length, "a-b".replaceAll("-", "$&$&"), "a1".match(/\d/g), [[1], [[2]]].flat(), [...new Set("aab")]]`: `[600000,"a--b",["1"],[1,[2]],["a","b"]]`,
		`(o => JSON.stringify(o.self = o, ["a"]))({a: [1]})`:                                                                                        `"{\"a\":[1]}"`,
		`Object.keys({length: 4e9})`:                          `["length"]`,
		`Object.keys(Array.prototype)`:                        `[]`,
		`JSON.parse('["\\"' + "[".repeat(999) + '"]').length`: `1`,
	} {
		if got, err := runner(t, "function main() { return "+expression+" }").Call(); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", expression, got, err, want)
		}
	}
}

func TestArgumentsArePlainValuesAndCopies(t *testing.T) {
	payload := []byte{1, 2}
	got, err := runner(t, `const main = (s, b, j, m) => { b[0] = 9; return [s, b, j.a, m, Array.isArray(m.list)] }`).
		Call("é", payload, JSON(`{"a":1.5}`), map[string]any{"list": []any{1.5, int64(2), true}})
	if want := `["é",[9,2],1.5,{"list":[1.5,2,true]},true]`; err != nil || string(got) != want || payload[0] != 1 {
		t.Errorf("got %s, %v, and the payload is %v", got, err, payload)
	}
}

func TestACallSeesNothingOfEarlierOnes(t *testing.T) {
	r := runner(t, `var rows = []
		function main(v) { rows.push(v); seen = typeof seen + typeof kept + typeof Map; globalThis.kept = Map = 1; if (v == "bad") throw "no"; return [rows, seen] }`)
	for range callsPerMachine {
		_, _ = r.Call("bad")
		if got, err := r.Call("a"); err != nil || string(got) != `[["a"],"undefinedundefinedfunction"]` {
			t.Fatalf("got %s, %v", got, err)
		}
	}
}

func TestCompileNamesTheLine(t *testing.T) {
	for source, want := range map[string]string{
		"\ufefffunction main() {\r\n\r\n  return 1 +;\r\n}": "line 3: ",
		"function main() {}\n})(function(){":                "line 2: ",
		"let a\nlet a\nfunction main() {}":                  "line 2: ",
		"function main() {}\nmissing()":                     "line 2: ReferenceError",
		"function parse() {} // no line end":                "defines no function main",
		"function main() { return '\xe9' }":                 "not UTF-8",
		strings.Repeat(" ", MaxSource+1):                    "larger than 256 KiB",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", source, err, want)
		}
	}
}

func TestAFaultCostsOnlyItsCall(t *testing.T) {
	const memory = "needs more than 16 MiB of memory: line 2"
	for body, want := range map[string]string{
		`throw new Error("bad frame")`:              "the script threw: line 2: Error: bad frame",
		`null.x`:                                    "the script threw: line 2: TypeError",
		`JSON.parse("{")`:                           "the script threw: line 2: SyntaxError",
		`throw {toString() { throw 1 }}`:            "line 2: a value that cannot be printed",
		`(function f() { try { f() } catch {} })()`: "nested more than 256 deep: line 2",
		`JSON.parse("[".repeat(8e6))`:               "more than 256 levels deep: line 2",
		`JSON.parse("[" + "{},".repeat(2e5))`:       memory,
		`try { "ab".repeat(1e9) } catch {}`:         memory,
		`"".padEnd(1e9)`:                            memory,
		`"a".repeat(2e6).split("")`:                 memory,
		`",".repeat(2e6).split(",")`:                memory,
		`Math.max.apply(null, new Array(2e7))`:      memory,
		`new Float64Array(1e9)`:                     memory,
		`new Uint8Array({length: 2e9})`:             memory,
		`new ArrayBuffer(2e9)`:                      memory,
		`new Array(4e9).fill(0)`:                    memory,
		`var a = []; a[4e9] = 1; a.join()`:          memory,
		`Array.from({length: 1e9})`:                 memory,
		`return new Array(4e9)`:                     "returns more than 4 MiB",
		`return "a".repeat(5e6)`:                    "returns more than 4 MiB",
		`var a = {}; a.a = a; return a`:             "contains itself",
		`return Promise.resolve(1)`:                 "cannot be async",
		`return new Map([[1, 2]])`:                  "neither a plain object nor an array",
		`return new DataView(new ArrayBuffer(1))`:   "neither a plain object nor an array: [object DataView]",
		`return {a: [1].values()}`:                  "neither a plain object nor an array",
		`return (function*() { yield 1 })()`:        "neither a plain object nor an array",
		`return new Error("bad frame")`:             "neither a plain object nor an array: Error: bad frame",
		`eval("1")`:                                 "eval is not defined",
		`require("fs")`:                             "require is not defined",
		`fetch("/")`:                                "fetch is not defined",
	} {
		r := runner(t, "function main(bad) { if (!bad) return 1;\n"+body+"\n}")
		if _, err := r.Call(true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
		if got, err := r.Call(false); err != nil || string(got) != "1" {
			t.Errorf("after %s: got %s, %v", body, got, err)
		}
	}
}

// Unguarded, each of these would take hundreds of megabytes in one step, for a payload of the largest size or a
// garbled length n.
func TestAPayloadCannotExhaustMemory(t *testing.T) {
	payload := []byte(strings.Repeat("1,", 2<<20))
	for _, body := range []string{
		`JSON.parse("[" + text + "1]")`,
		`JSON.stringify({bytes})`,
		`var a = []; a[n] = 1; JSON.stringify(a)`,
		`text.split(",")`,
		`text.split(/,/)`,
		`text.match(/\d/g)`,
		`text.replace(/,/g, ";")`,
		`text.replaceAll(",", ";")`,
		`[...text.matchAll(/\d/g)]`,
		`[...text]`,
		`[...bytes]`,
		`Array.from(bytes)`,
		`Array.prototype.slice.call(bytes)`,
		`String.fromCharCode.apply(null, bytes)`,
		`Object.entries(bytes)`,
		`[...new Array(n)]`,
		`for (var s = "x"; s.length < n; ) s += s`,
		`1n << BigInt(n)`,
		`var v = 1n; v <<= BigInt(n)`,
		`1n >> -BigInt(n)`,
		`10n ** BigInt(n)`,
		`BigInt.asUintN(n, -1n)`,
	} {
		r := runner(t, "function main(text, bytes, n) { if (!text) return 1;\n"+body+"\n}")
		if _, err := r.Call(string(payload), payload, 3e9); !errors.Is(err, ErrMemory) {
			t.Errorf("%s: got %v", body, err)
		}
		var memory runtime.MemStats
		if runtime.ReadMemStats(&memory); memory.HeapSys > 320<<20 {
			t.Fatalf("%s: the heap has reached %d MiB", body, memory.HeapSys>>20)
		}
		if got, err := r.Call(false); err != nil || string(got) != "1" {
			t.Errorf("after %s: got %s, %v", body, got, err)
		}
	}
}

func TestAnEndlessScriptIsStopped(t *testing.T) {
	for _, body := range []string{
		`for (;;) try { for (;;); } catch {}`,
		`return {get a() { for (;;); }}`,
		`[1].forEach(() => { for (;;); })`,
		`(function again() { Promise.resolve().then(again) })()`,
	} {
		r := runner(t, "function main(bad) { if (!bad) return 1;\n"+body+"\n}")
		r.Timeout = 20 * time.Millisecond
		if _, err := r.Call(true); !errors.Is(err, ErrTimeout) {
			t.Errorf("%s: got %v", body, err)
		}
		r.Timeout = patient
		if got, err := r.Call(false); err != nil || string(got) != "1" {
			t.Errorf("after %s: got %s, %v", body, got, err)
		}
	}
}

func TestAScriptThatHoardsIsStopped(t *testing.T) {
	r := runner(t, "function main() { var kept = []\nfor (;;) kept.push(new Uint8Array(1 << 18)) }")
	_, before, _ := new(heapWatch).read()
	for range 3 {
		if _, err := r.Call(); !errors.Is(err, ErrMemory) || !strings.HasSuffix(err.Error(), "line 2") {
			t.Errorf("got %v", err)
		}
		if size, _, _ := new(heapWatch).read(); size > before+MaxMemory/2 {
			t.Fatalf("the heap had %d bytes, and the next call would start from %d", before, size)
		}
	}
}

// The garbage is ordinary objects. Large buffers come so fast that a busy machine's collector does fall behind.
func TestGarbageIsNoHoard(t *testing.T) {
	if _, err := runner(t, `function main() { for (let i = 0; i < 150000; i++) ({row: [i], name: "n" + i}) }`).Call(); err != nil {
		t.Error(err)
	}
}

func TestAScriptIsNotBlamedForOthersMemory(t *testing.T) {
	r := runner(t, `function main() { others(); return 1 }`)
	r.machine = newMachine(r.program)
	first, kept := r.machine, []byte(nil)
	_ = first.vm.Set("others", func() {
		_, _, goal := new(heapWatch).read()
		for kept = make([]byte, goal+2*MaxMemory); first.stopped.Load() == nil; {
			time.Sleep(time.Millisecond)
		}
	})
	// Only the first machine has the function, so its absence shows that the call was tried again.
	if _, err := r.Call(); err == nil || !strings.Contains(err.Error(), "others is not defined") || kept == nil {
		t.Errorf("got %v", err)
	}
}

func TestACallThatCannotBeInterruptedIsLeftBehind(t *testing.T) {
	r, release := runner(t, "function main() { return 1 }"), make(chan struct{})
	defer close(release)
	r.Timeout = time.Millisecond
	if _, err := r.run(func(*machine) { <-release }); !errors.Is(err, ErrTimeout) {
		t.Errorf("got %v", err)
	}
	r.Timeout = patient
	if got, err := r.Call(); err != nil || string(got) != "1" {
		t.Errorf("the next call: got %s, %v", got, err)
	}
}

func TestPayloadsThatBacktrackCostOnlyThemselves(t *testing.T) {
	r := runner(t, `function main(text) { return /^(?=a)(a+)+$/.test(text) }`)
	for range maxStuck {
		r.Timeout = 10 * time.Millisecond
		if _, err := r.Call(strings.Repeat("a", 60) + "!"); !errors.Is(err, ErrTimeout) {
			t.Fatalf("got %v", err)
		}
		r.Timeout = patient
		if got, err := r.Call("aaa"); err != nil || string(got) != "true" {
			t.Fatalf("the next call: got %s, %v", got, err)
		}
	}
}

func TestASourceMapCommentReadsNoFile(t *testing.T) {
	// The parser would refuse this one, had it read it.
	path := filepath.Join(t.TempDir(), "broken.map")
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	comment := "//# sourceMappingURL=file://" + filepath.ToSlash(path)
	if got, err := runner(t, "function main(c) { return new Function('return 1\\n' + c)() }\n"+comment).Call(comment); err != nil || string(got) != "1" {
		t.Errorf("got %s, %v", got, err)
	}
}

func BenchmarkCall(b *testing.B) {
	r := runner(b, `function main(nc) { return [{fields: JSON.parse(nc)}] }`)
	for b.Loop() {
		if _, err := r.Call(`{"temperature":21.5,"humidity":40}`); err != nil {
			b.Fatal(err)
		}
	}
}
