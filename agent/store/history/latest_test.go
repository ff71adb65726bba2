package history_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/store/history"
)

func TestLatestCountsLongSeriesAgainstItsMemory(t *testing.T) {
	withRig(t, 1, func(r *rig) {
		const devices, nameSize = 300, 60 << 10
		for i := range devices {
			r.store(row(fmt.Sprint(i, strings.Repeat("x", nameSize)), noon, map[string]any{"a": 1.0, "b": 2.0}))
		}
		var (
			after history.Point
			found int
		)
		for more := true; more; {
			readings, rest, err := r.Latest(r.Context(), history.Selection{}, after, 10_000)
			r.must(err)
			if held := len(readings) / 2 * nameSize; len(readings) == 0 || held > 9<<20 {
				r.Fatalf("a page has %d readings, whose series take %d bytes", len(readings), held)
			}
			after, found, more = readings[len(readings)-1].Point, found+len(readings), rest
		}
		if found != 2*devices {
			r.Errorf("the pages have %d readings", found)
		}
	})
}
