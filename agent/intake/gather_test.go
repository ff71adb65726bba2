package intake

import (
	"testing"
	"time"
)

// gather simulates senders that wait, whose messages take turns on one link. It returns the messages in a
// commit on average, and the longest time that one waited for its commit to begin while the disk was free.
func gather(senders int, gap, roundTrip, syncTime time.Duration) (perCommit float64, delay time.Duration) {
	const step = 10 * time.Microsecond
	var (
		g                                gathering
		coming                           []time.Duration
		open, committing, total, commits int
		first, began, linkFree           time.Duration
	)
	answer := func(now time.Duration, n int) {
		for range n {
			linkFree = max(linkFree+gap, now+roundTrip)
			coming = append(coming, linkFree)
		}
	}
	answer(0, senders)
	for now := time.Duration(0); now < 2*time.Second; now += step {
		for ; len(coming) > 0 && coming[0] <= now; coming = coming[1:] {
			if open++; open == 1 {
				first = now
			}
			g.arrived(now)
		}
		if committing > 0 && now >= began+syncTime {
			g.begin(now, syncTime, committing, open)
			answer(now, committing)
			committing, first = 0, now
		}
		if committing == 0 && open > 0 && now >= g.until {
			total, commits, delay = total+open, commits+1, max(delay, now-first)
			committing, open, began = open, 0, now
		}
	}
	return float64(total) / float64(commits), delay
}

func TestASenderThatIsLeftAloneWaitsOnceAtMost(t *testing.T) {
	var g gathering
	g.begin(0, 0, 50, 0)
	g.begin(time.Millisecond, 0, 1, 0)
	if g.arrived(time.Millisecond); g.until != time.Millisecond {
		t.Errorf("it waits until %v", g.until)
	}
}

func TestBusySendersShareACommitAndALoneOneNeverWaits(t *testing.T) {
	const µs, ms = time.Microsecond, time.Millisecond
	for name, tc := range map[string]struct {
		senders                  int
		gap, roundTrip, syncTime time.Duration
		perCommit                float64
		delay                    time.Duration
	}{
		"one sender":             {1, 0, 100 * µs, ms, 1, 0},
		"one that is far away":   {1, 0, 50 * ms, ms, 1, 0},
		"fifty on a fast disk":   {50, 50 * µs, 100 * µs, 300 * µs, 48, 3 * ms},
		"fifty on a memory card": {50, 100 * µs, 3 * ms, 20 * ms, 48, 9 * ms},
		"a crowd without end":    {1000, 500 * µs, ms, ms, 15, longestGathering},
	} {
		if perCommit, delay := gather(tc.senders, tc.gap, tc.roundTrip, tc.syncTime); perCommit < tc.perCommit || delay > tc.delay {
			t.Errorf("%s: %.1f messages a commit, and a delay of %v", name, perCommit, delay)
		}
	}
}
