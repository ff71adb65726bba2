package mqttclient

import (
	"sync/atomic"
	"time"
)

const (
	// When packets come fast, a read waits at least shortPause, so that it takes many of them at once.
	shortPause, longPause = time.Millisecond, 4 * time.Millisecond
	// smallRead is about a hundred messages of one number.
	smallRead = 2 << 10
	// largeWindow is above the 10, 20 or 32 unacknowledged messages at which some brokers stop sending.
	largeWindow = 100
	// wideWindow takes what a fast broker sends during longPause.
	wideWindow = 250
)

// A pacer decides when to pause before a read. Waking up for a packet costs many times more than
// decoding it, but a pause must never hold up a broker that waits for acknowledgements.
type pacer struct {
	// on is set for a subscriber. A publisher never pauses, since it waits for the acknowledgements that it reads.
	on      bool
	unacked atomic.Int32
	// maxUnacked is the most unacknowledged messages seen so far.
	maxUnacked int32
	dense      bool
	pause      time.Duration
}

func (p *pacer) received() { p.maxUnacked = max(p.maxUnacked, p.unacked.Add(1)) }

func (p *pacer) acknowledged(n int) { p.unacked.Add(-int32(n)) }

func (p *pacer) shouldPause() bool {
	return p.dense && (p.maxUnacked == 0 || p.maxUnacked >= largeWindow && p.unacked.Load() < max(p.maxUnacked, receiveMaximum)*3/4)
}

// noteRead is told of a read of n bytes that began at the given time. The pause grows while reads stay
// small, unless they are small because the broker's window is.
func (p *pacer) noteRead(began time.Time, n int) {
	p.dense = p.on && n < bufferSize/8 && time.Since(began) < max(p.pause, shortPause)/2
	switch {
	case p.maxUnacked < wideWindow || n > 2*smallRead:
		p.pause = shortPause
	case n < smallRead:
		p.pause = min(2*max(p.pause, shortPause), longPause)
	}
}
