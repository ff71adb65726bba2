package main

import (
	"strings"
	"testing"
)

func TestReportAccountsForEveryWayARunEnds(t *testing.T) {
	const skip = `{"Action":"output","Package":"p","Test":"TestA","Output":"    a_test.go:9: no broker\n"}
{"Action":"output","Package":"p","Test":"TestA","Output":"--- SKIP: TestA (0.00s)\n"}
{"Action":"skip","Package":"p","Test":"TestA"}
{"Action":"pass","Package":"p"}`
	for name, tc := range map[string]struct {
		events, shows, totals string
		ci, ok                bool
	}{
		"a package without tests is no skip": {
			events: `{"Action":"pass","Package":"p","Test":"TestA"}
{"Action":"pass","Package":"p"}
{"Action":"skip","Package":"q"}`,
			ci: true, ok: true, shows: "ok  \tp", totals: "1 passed, 0 failed, 0 skipped",
		},
		"a skip gives its reason": {
			events: skip, ok: true, shows: "p TestA: a_test.go:9: no broker", totals: "0 passed, 0 failed, 1 skipped",
		},
		"a skip fails CI": {
			events: skip, ci: true, shows: "no test may be skipped", totals: "0 passed, 0 failed, 1 skipped",
		},
		"a failure counts once": {
			events: `{"Action":"output","Package":"p","Test":"TestA","Output":"got 1, want 2\n"}
{"Action":"fail","Package":"p","Test":"TestA"}
{"Action":"fail","Package":"p"}`,
			shows: "got 1, want 2", totals: "0 passed, 1 failed, 0 skipped",
		},
		"a time-out blames the test that was running": {
			events: `{"Action":"output","Package":"p","Test":"TestA","Output":"panic: test timed out\n"}
{"Action":"fail","Package":"p"}`,
			shows: "panic: test timed out\n\nFAILED  p TestA", totals: "0 passed, 1 failed, 0 skipped",
		},
		"a package that does not build is a failure": {
			events: `{"Action":"build-output","ImportPath":"p","Output":"undefined: x\n"}
{"Action":"fail","Package":"p"}`,
			shows: "undefined: x", totals: "0 passed, 1 failed, 0 skipped",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			r := newReport(&out)
			r.read(strings.NewReader(tc.events))
			ok := r.finish(tc.ci)
			if got := out.String(); ok != tc.ok || !strings.Contains(got, tc.shows) || !strings.HasSuffix(got, tc.totals+"\n") {
				t.Errorf("got %v and:\n%s\nwant %v, %q and %q", ok, got, tc.ok, tc.shows, tc.totals)
			}
		})
	}
}
