package sinktest

import (
	"fmt"
	"slices"
)

// awkwardNames are names that some store cannot spell or reserves, beside the names that a careless
// substitution would turn them into.
var awkwardNames = []string{
	"a b", "a_b", "a-b", "a.b", "a,b", "a=b", "a/b", "ab", "a\nb", "a\rb", "a\tb", "a\x00b", `a\nb`, `a\b`, `a\\b`,
	"a%0Ab", "a%x0Ab", "a_0Ab", `a\ b`, `a\,b`, `a\=b`, `a\"b`, `a"b`, `"a"`, "'a'", "`a`", "a`b", "a``b",
	"a", "A", " a", "a ", `a\`, `a\\`, "#a", "a.{b}", "*", "**", "4711", "1e3", "DS18B20-1", "Power", "POWER",
	"Süd 2", "温度", "a\xff", "a\xfe", "a\ufffd", "", "_", "%empty", "null",
	"time", "Time", "time_", "time%field", "time%tag", "timestamp", "root", "select", "_field", "_measurement",
}

func storesAwkwardMeasurements(t *trial) {
	// The mark goes at either end, since some names are awkward only at the start or the end.
	storesApart(t, append(t.marked("%[2]s%[1]s"), t.marked("%[1]s%[2]s")...), func(r *row, name string) { r.Measurement = name })
}

// marked joins the mark with each awkward name but the empty one, which would give the same twice.
func (t *trial) marked(format string) []string {
	var names []string
	for _, name := range awkwardNames {
		if name != "" {
			names = append(names, fmt.Sprintf(format, t.mark, name))
		}
	}
	return names
}

func storesAwkwardTagKeys(t *trial) {
	storesApart(t, awkwardNames, func(r *row, name string) { r.Tags = tags{name: "x"} })
}

func storesAwkwardTagValues(t *trial) {
	const noTag = "no tag"
	storesApart(t, append([]string{noTag, "x\n" + t.mark}, awkwardNames...), func(r *row, name string) {
		if r.Tags["device"] = name; name == noTag {
			r.Tags = nil
		}
	})
}

func storesAwkwardFieldNames(t *trial) {
	storesApart(t, awkwardNames, func(r *row, name string) { r.Fields = fields{name: r.Fields["v"]} })
}

// storesApart writes one value under each name, all at one time, so that merged names overwrite each other.
func storesApart(t *trial, names []string, place func(r *row, name string)) {
	var rows []row
	for i, name := range names {
		r := t.row("d", 0, fields{"v": float64(i)})
		place(&r, name)
		rows = append(rows, r)
	}
	altered := t.store(t.connected(), rows...)

	owners, found := map[string]string{}, make([]int, len(names))
	for _, r := range t.Read(t.T) {
		for field, v := range r.Fields {
			number, ok := v.(float64)
			i := int(number)
			if !ok || i < 0 || i >= len(names) || r.Time != t.at(0) {
				t.Errorf("a stray value: %q", describe([]row{r}))
				continue
			}
			found[i]++
			column := fmt.Sprintf("%s %q", series(r), field)
			if other, taken := owners[column]; taken {
				t.Errorf("%q and %q are both stored as %s", other, names[i], column)
			}
			owners[column] = names[i]
			if altered == 0 && (series(r) != series(rows[i]) || rows[i].Fields[field] == nil) {
				t.Errorf("%q is stored as %s, but no substitution was counted", names[i], column)
			}
		}
	}
	for i, n := range found {
		if n != 1 {
			t.Errorf("the value under %q is stored %d times", names[i], n)
		}
	}
}

func storesTagAndFieldOfOneName(t *trial) {
	s := t.connected()
	// In one record; as a field after it was a tag; and as a tag after it was a field.
	t.store(s, t.row("d", 0, fields{"device": 1.0, "device_": 2.0, "room": 3.0}))
	t.store(s, row{Measurement: t.mark, Tags: tags{"site": "d"}, Fields: fields{"device": 4.0}, Time: t.at(1)})
	t.store(s, row{Measurement: t.mark, Tags: tags{"room": "d"}, Fields: fields{"v": 5.0}, Time: t.at(2)})
	var got []string
	for _, r := range t.Read(t.T) {
		for _, v := range r.Fields {
			for _, tag := range r.Tags {
				got = append(got, fmt.Sprint(v, " under ", tag))
			}
		}
	}
	slices.Sort(got)
	t.compare(got, []string{"1 under d", "2 under d", "3 under d", "4 under d", "5 under d"})
}
