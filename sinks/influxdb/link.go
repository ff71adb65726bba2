package influxdb

import (
	"fmt"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/sink"
)

// A link decides what a request without an answer means, so that a slow or broken uplink still makes progress.
//
// Buffers on the way take a whole body at once, so the sender cannot see how much has arrived. Any body
// above a packet's size may still have been on its way.
type link struct {
	timeout time.Duration

	mu sync.Mutex
	// stretch doubles the time-out so many times, for a large record that travels alone.
	stretch int
	// cut says that the link broke under a large body; cutBefore, that it has been restored since.
	cut, cutBefore bool
}

const maxStretch = 5

type load struct {
	bytes     int
	divisible bool
}

func (l load) large() bool { return l.bytes > 1400 }

func (l *link) patience(load load) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if load.large() && !load.divisible {
		return l.timeout << l.stretch
	}
	return l.timeout
}

// failed judges a request that had a connection and got no answer.
func (l *link) failed(load load, err error, timedOut bool) sink.Result {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !load.large():
	case !load.divisible:
		// TooLarge would blame the record for the link.
		if timedOut {
			l.stretch = min(l.stretch+1, maxStretch)
		}
	case timedOut || l.cutBefore:
		return sink.Result{Verdict: sink.TooLarge, Err: fmt.Errorf("the link did not carry %d bytes: %w", load.bytes, err)}
	default:
		l.cut = true
	}
	return sink.Result{Err: err}
}

func (l *link) carried(load load, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if load.large() {
		l.cut, l.cutBefore = false, false
		if took < l.timeout/2 {
			l.stretch = 0
		}
	}
}

func (l *link) reconnected() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutBefore = l.cut
}
