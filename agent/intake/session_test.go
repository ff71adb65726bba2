package intake

import "testing"

func TestASenderThatReusesIdentifiersIsNotTrustedWithinAWideWindow(t *testing.T) {
	const window = 4000
	var s session
	s.connect(false, window)
	for range 2 {
		for id := 1; id <= window; id++ {
			s.seen(fingerprint(id)<<48, false, window)
		}
	}
	if s.connect(true, window); s.has(fingerprint(window/2)<<48, true) {
		t.Error("an equal message under a reused identifier passes for a repeat")
	}
}
