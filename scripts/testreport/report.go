package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// An event is a line of `go test -json`. One without a Test concerns its whole package.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type report struct {
	out io.Writer
	// running holds the output so far of all that has not ended, by package and test.
	running         map[string]map[string][]string
	passed          int
	failed, skipped []string
	// explained marks the packages whose failure is already counted under one of their tests.
	explained map[string]bool
}

func newReport(out io.Writer) *report {
	return &report{out: out, running: map[string]map[string][]string{}, explained: map[string]bool{}}
}

func (r *report) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(r.out, format, args...)
}

func (r *report) read(events io.Reader) {
	lines := bufio.NewReader(events)
	for {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) == nil {
			r.add(e)
		} else {
			r.printf("%s", line)
		}
		if err != nil {
			return
		}
	}
}

func (r *report) add(e event) {
	if r.running[e.Package] == nil {
		r.running[e.Package] = map[string][]string{}
	}
	tests := r.running[e.Package]
	switch e.Action {
	case "build-output":
		r.printf("%s", e.Output)
	case "run":
		tests[e.Test] = nil
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			tests[e.Test] = append(tests[e.Test], e.Output)
		}
	case "pass", "fail", "skip":
		if e.Test == "" {
			r.endPackage(e)
		} else {
			r.endTest(e)
		}
	}
}

func (r *report) endTest(e event) {
	output, name := r.running[e.Package][e.Test], e.Package+" "+e.Test
	delete(r.running[e.Package], e.Test)
	switch e.Action {
	case "pass":
		r.passed++
	case "skip":
		r.skipped = append(r.skipped, name+": "+skipReason(output))
	case "fail":
		r.printf("%s", strings.Join(output, ""))
		r.failed = append(r.failed, name)
		r.explained[e.Package] = true
	}
}

func (r *report) endPackage(e event) {
	tests := r.running[e.Package]
	switch e.Action {
	case "pass":
		r.printf("ok  \t%s\t%.1fs\n", e.Package, e.Elapsed)
	case "fail":
		// Tests that were cut off by a time-out or a crash get no event of their own.
		for _, test := range slices.Sorted(maps.Keys(tests)) {
			if test != "" {
				r.endTest(event{Action: "fail", Package: e.Package, Test: test})
			}
		}
		r.printf("%s", strings.Join(tests[""], ""))
		if !r.explained[e.Package] {
			r.failed = append(r.failed, e.Package)
		}
	}
	delete(r.running, e.Package)
}

// skipReason is the last thing that a test logged.
func skipReason(output []string) string {
	for _, line := range slices.Backward(output) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--- SKIP") {
			return line
		}
	}
	return "no reason given"
}

// finish prints the summary and tells whether the run was good.
func (r *report) finish(forbidSkips bool) bool {
	r.printf("\n")
	for _, name := range r.failed {
		r.printf("FAILED  %s\n", name)
	}
	for _, name := range r.skipped {
		r.printf("SKIPPED %s\n", name)
	}
	badSkips := forbidSkips && len(r.skipped) > 0
	if badSkips {
		r.printf("Under CI=true no test may be skipped.\n")
	}
	r.printf("%d passed, %d failed, %d skipped\n", r.passed, len(r.failed), len(r.skipped))
	return len(r.failed) == 0 && !badSkips
}
