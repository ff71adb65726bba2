package file

import (
	"strings"
	"syscall"
	"testing"

	"github.com/edgespool/edgespool/agent/sink"
)

// A limit on file size makes the kernel take part of a write and refuse the rest, as a full disk does.
func TestAWriteCutShortLeavesNoTornLine(t *testing.T) {
	for _, format := range []string{"jsonl", "influx"} {
		r := newRig(t, func(o *Options) { o.Format = format })
		r.write("a")

		var usual syscall.Rlimit
		must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
		must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: usual.Max}))
		result := r.try(strings.Repeat("line\n", 300_000))
		must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
		if result.Verdict != sink.Retry || !strings.Contains(result.Err.Error(), "file too large") {
			t.Errorf("got %+v", result)
		}

		r.connect()
		r.write("b")
		r.expect("ab")
	}
}
