package intake

import "time"

const (
	// shortestLull is about what a timer can keep, and a round trip on a wired network.
	shortestLull = time.Millisecond
	// longestGathering bounds what a sender can be made to wait for others.
	longestGathering = 10 * time.Millisecond
)

// A gathering decides when to commit for senders that wait for each answer.
//
// To commit at once would split busy senders into two groups that take turns, one sending while the other
// is synced, and so double the commits. So a commit waits for as many messages as the last one answered,
// while they keep coming. A lone sender never waits: its own message is all that is expected.
type gathering struct {
	expected int
	// lull is the silence that ends the wait: as long as a commit takes, which is what the wait can save.
	lull          time.Duration
	until, latest time.Duration
}

// begin notes that a commit, which took so long, has answered so many waiting senders.
func (g *gathering) begin(now, took time.Duration, answered int) {
	*g = gathering{expected: answered, lull: max(took, shortestLull), until: now, latest: now + longestGathering}
	g.extend(now)
}

// arrived notes the message of a sender that waits.
func (g *gathering) arrived(now time.Duration) {
	if g.expected--; now >= g.until {
		g.expected = 0
	}
	g.extend(now)
}

func (g *gathering) extend(now time.Duration) {
	if g.until = now; g.expected > 0 {
		g.until = min(now+g.lull, g.latest)
	}
}
