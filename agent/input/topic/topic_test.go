package topic

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// matchByLevels is the rule as MQTT words it.
func matchByLevels(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && strings.ContainsAny(filter[:1], "+#") {
		return false
	}
	wanted, levels := strings.Split(filter, "/"), strings.Split(topic, "/")
	for i, want := range wanted {
		if want == "#" {
			return true
		}
		if i == len(levels) || want != "+" && want != levels[i] {
			return false
		}
	}
	return len(wanted) == len(levels)
}

func TestMatchFollowsMQTT(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		filter := rapid.StringMatching(`((a|ab|\$a|\+|)/){0,3}(a|ab|\+|#|/)`).Draw(t, "filter")
		for _, topic := range rapid.SliceOfN(rapid.StringMatching(`((a|ab|\$a|)/){0,3}(a|ab|)`), 30, 30).Draw(t, "topics") {
			if got := Match(filter, topic); got != matchByLevels(filter, topic) {
				t.Fatalf("Match(%q, %q) is %v", filter, topic, got)
			}
		}
	})
}

func TestNamedLevelsAreWildcardsWithAName(t *testing.T) {
	f, err := Parse("{site}/+/{ rack }/#")
	got := maps.Collect(f.Named("Süd 2/x//y"))
	if err != nil || f.Plain() != "+/+/+/#" || !f.HasUnnamedWildcard() || !maps.Equal(got, map[string]string{"site": "Süd 2", "rack": ""}) {
		t.Errorf("%q, %v, %v", f.Plain(), got, err)
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "a/#/b": "last level", "a+": "whole level", "a/b#": "whole level", "a{b}": "named level", "{}": "named level", "{": "named level",
		"{a}/{a}": "two levels", "a\x00": "zero byte", "\xff": "UTF-8", strings.Repeat("a", maxLength+1): "longer",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseAndMatch(f *testing.F) {
	f.Add("a/{b}/+/#", "a/b/c")
	f.Add("+/#", "$SYS")
	f.Fuzz(func(t *testing.T, text, topic string) {
		if filter, err := Parse(text); err == nil && filter.Exact() && filter.Match(topic) != matchByLevels(filter.Plain(), topic) {
			t.Fatalf("Match is %v", filter.Match(topic))
		}
	})
}

func TestANameOfSeveralLevelsMayStandBeforeOthers(t *testing.T) {
	for _, c := range [][3]string{
		{"z/{d...}/up", "z/a/up", "d=a "},
		{"z/{d...}/up", "z/a/up/c/up", "d=a/up/c "},
		{"z/{d...}/up", "z/1/2/3/4/5/6/up", "d=1/2/3/4/5/6 "},
		{"z/{d...}/up", "z/1/2/3/4/5/6/7/up", ""},
		{"z/{d...}/up", "z/up", ""},
		{"z/{d...}/up", "z/a/up/c", ""},
		{"z/{d...}/up", "y/a/up", ""},
		{"{s}/{d...}/status/{c}", "n/a/b/status/x", "s=n d=a/b c=x "},
		{"{d...}/e/+", "a/e/1", "d=a "},
		{"{d...}/e/+", "e/1", ""},
		{"{d...}/e/+", "$SYS/e/1", ""},
	} {
		f, err := Parse(c[0])
		got := ""
		if err == nil && f.Match(c[1]) {
			for name, level := range f.Named(c[1]) {
				got += name + "=" + level + " "
			}
		}
		subscribed := slices.ContainsFunc(f.Subscriptions(), func(plain string) bool { return Match(plain, c[1]) })
		if got != c[2] || f.Exact() || subscribed != (got != "") {
			t.Errorf("%s with %s gives %q (%v) and subscribes to %q", c[0], c[1], got, err, f.Subscriptions())
		}
	}
	for _, text := range []string{"{a...}/{b...}", "{a...}/{a}", "{a...}/b+"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%s is taken", text)
		}
	}
}
