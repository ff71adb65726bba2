package clock

import "time"

// Host is the clock of the machine that the agent runs on.
var Host System = host{time.Now()}

type host struct{ started time.Time }

func (h host) Now() (wall int64, steady time.Duration) {
	now := time.Now()
	return now.UnixNano(), now.Sub(h.started)
}

// processBoot stands in for the machine's boot where the system does not tell of it.
func (h host) processBoot() (id string, began int64) {
	wall, steady := h.Now()
	return h.started.Format(time.RFC3339Nano), wall - int64(steady)
}
