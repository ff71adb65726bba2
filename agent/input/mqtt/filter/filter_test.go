package filter

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/input/topic"
)

func TestCoverWidensNoMoreThanItMust(t *testing.T) {
	for routes, want := range map[string]string{
		"a/b a/c":           "a/b a/c",
		"a/b a/# a/b":       "a/#",
		"a/+/c a/b/+":       "a/+/+",
		"a/b/# a/+":         "a/+/#",
		"# $SYS/# +/uptime": "# $SYS/#",
	} {
		var got []string
		for _, g := range Cover(strings.Fields(routes)) {
			got = append(got, g.Filter)
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", routes, got, want)
		}
	}
}

func TestEveryRoutedTopicMatchesExactlyOneGroup(t *testing.T) {
	levels := func(names ...string) *rapid.Generator[[]string] {
		return rapid.SliceOfN(rapid.SampledFrom(names), 1, 3)
	}
	filter := rapid.Custom(func(t *rapid.T) string {
		f := levels("a", "b", "$s", "+", "+", "#").Draw(t, "levels")
		if i := slices.Index(f, "#"); i >= 0 {
			f = f[:i+1]
		}
		return strings.Join(f, "/")
	})
	rapid.Check(t, func(t *rapid.T) {
		filters := rapid.SliceOfN(filter, 1, 6).Draw(t, "filters")
		groups := Cover(filters)
		for _, parts := range rapid.SliceOfN(levels("a", "b", "c", "$s"), 30, 30).Draw(t, "topics") {
			name, copies := strings.Join(parts, "/"), 0
			for _, g := range groups {
				if topic.Match(g.Filter, name) {
					copies++
				}
			}
			if copies > 1 || copies == 0 && slices.ContainsFunc(filters, func(f string) bool { return topic.Match(f, name) }) {
				t.Fatalf("%s comes %d times from %v", name, copies, groups)
			}
		}
		for _, g := range groups {
			for i, member := range g.Members {
				if !Contains(g.Filter, member) || slices.ContainsFunc(g.Members[:i], func(f string) bool { return Contains(member, f) }) {
					t.Fatalf("%s is out of place in %v", member, g)
				}
			}
		}
	})
}

func TestFiltersOverlapIfSomeTopicFitsBoth(t *testing.T) {
	topics := []string{"a", "b"}
	for i := 0; strings.Count(topics[i], "/") < 3; i++ {
		topics = append(topics, topics[i]+"/a", topics[i]+"/b")
	}
	filter := rapid.StringMatching(`([ab+]/){0,2}[ab+#]`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := filter.Draw(t, "a"), filter.Draw(t, "b")
		if want := slices.ContainsFunc(topics, func(name string) bool { return topic.Match(a, name) && topic.Match(b, name) }); Overlap(a, b) != want {
			t.Fatalf("want %v", want)
		}
	})
}
