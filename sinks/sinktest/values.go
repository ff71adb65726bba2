package sinktest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
)

func storesEveryKind(t *trial) {
	floats := []float64{0, 20, -20.5, 0.001, 1.0 / 3, 1e-7, 1e21, 123456789012345.6, math.MaxFloat64, math.SmallestNonzeroFloat64}
	integers := []int64{0, -1, 20, 1<<53 + 1, math.MaxInt64, math.MinInt64}
	var rows []row
	for i, f := range floats {
		rows = append(rows, t.row("a", i, fields{"f": f, "i": integers[i%len(integers)], "b": i%2 == 0, "s": fmt.Sprint("text ", i)}))
	}
	// Fields come and go, times fall, and tags vary; a gap must not be filled with a zero or a neighbour.
	rows = append(rows,
		t.row("b", 2, fields{"f": 1.5}),
		t.row("b", 1, fields{"i": int64(7)}),
		t.row("a", -1, fields{"s": "late", "extra": true}),
		row{Measurement: t.mark + "_bare", Fields: fields{"f": 2.5}, Time: t.at(0)},
		row{Measurement: t.mark + "_tagged", Tags: tags{"site": "north", "rack": "r1"}, Fields: fields{"f": 3.5}, Time: t.at(0)},
	)
	if altered := t.store(t.connected(), rows...); altered != 0 {
		t.Errorf("%d plain names or values count as altered", altered)
	}
	t.expect(rows...)
}

func storesUnsigned(t *trial) {
	var (
		rows      []row
		got, want []string
	)
	for i, u := range []uint64{0, 7, math.MaxInt64, math.MaxInt64 + 1, math.MaxUint64} {
		rows, want = append(rows, t.row("a", i, fields{"u": u})), append(want, fmt.Sprint(t.at(i), " ", u))
	}
	altered := t.store(t.connected(), rows...)
	for _, r := range t.Read(t.T) {
		for name, v := range r.Fields {
			got = append(got, fmt.Sprint(r.Time, " ", v))
			if _, text := v.(string); (text || name != "u") && altered == 0 {
				t.Errorf("%s=%#v is a substitution that was not counted", name, v)
			}
		}
	}
	slices.Sort(got)
	t.compare(got, want)
}

func storesAwkwardStrings(t *trial) {
	s := t.connected()
	var rows []row
	for i, text := range []string{
		"", " ", `"`, `\`, `\\`, `a\`, `\"`, `\n`, "a\nb", "a\r\n", "\n" + t.mark + " v=1 1\n", `",x="`, "a,b=c d", "\t", "'; --",
		"Süd 温度 🌡", "null", "1.5", "true", "%x0A", strings.Repeat("long ", 12_000),
	} {
		rows = append(rows, t.row("a", i, fields{"s": text, "z": 1.0}))
	}
	t.store(s, rows...)
	t.expect(rows...)

	const broken = "caf\xe9 ok"
	altered := t.store(s, t.row("b", -1, fields{"s": broken}))
	stored := t.Read(t.T)
	i := slices.IndexFunc(stored, func(r row) bool { return r.Time == t.at(-1) })
	if i < 0 {
		t.Fatal("a string that is not UTF-8 was lost")
	}
	text, _ := stored[i].Fields["s"].(string)
	if text != broken && (altered == 0 || !strings.HasPrefix(text, "caf") || !strings.HasSuffix(text, " ok")) {
		t.Errorf("%q was stored as %q, with %d substitutions counted", broken, text, altered)
	}
}

func storesWideRecord(t *trial) {
	wide := t.row("a", 0, fields{})
	for i := range cmp.Or(t.Width, 1000) {
		wide.Fields[fmt.Sprintf("cell_%04d", i)] = float64(3000+i) / 1000
	}
	t.store(t.connected(), wide)
	t.expect(wide)
}

func resendsHarmlessly(t *trial) {
	rows := []row{t.row("a", 0, fields{"v": 1.5, "s": "x"}), t.row("a", 1, fields{"v": 2.5}), t.row("b", 0, fields{"v": 3.5})}
	s := t.connected()
	t.store(s, rows...)
	t.store(s, rows[1:]...)
	t.connect(s)
	t.store(s, rows...)
	got := describe(t.Read(t.T))
	if !t.Overwrites {
		got = slices.Compact(got)
	}
	t.compare(got, describe(rows))
}

func writesConcurrently(t *trial) {
	s := t.connected()
	var (
		all     []row
		writers sync.WaitGroup
	)
	for writer := range max(s.Traits().InFlight, 1) {
		var rows []row
		for i := range 60 {
			rows = append(rows, t.row(fmt.Sprint("d", i%4), 60*writer+i, fields{"v": float64(i), fmt.Sprint("w", writer): int64(i)}))
		}
		all = append(all, rows...)
		writers.Go(func() {
			for part := range slices.Chunk(rows, 20) {
				t.store(s, part...)
			}
		})
	}
	writers.Wait()
	t.expect(all...)
}
