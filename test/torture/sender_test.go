//go:build linux

package torture

import (
	"context"
	"time"

	"github.com/edgespool/edgespool/test/link"
)

// A sender plays the devices of one kind of input.
type sender struct {
	// name and input are the agent's input, the latter as a YAML flow mapping.
	name, input string
	// link is the way between devices and agent, if that is TCP.
	link *link.Link
	// send connects, and sends what it is fed until the connection breaks or ctx ends. It enters each of the
	// agent's acknowledgements in the ledger.
	send func(ctx context.Context, feed <-chan message)
	// subscribes says that messages are lost until the agent has connected once.
	subscribes bool
	// troubles are the faults that only this sender has.
	troubles []trouble
}

// mostOwed bounds the backlog that builds up outside an agent that is mostly dead.
const mostOwed = 3000

// feed issues so many messages a second, while they are taken, until ctx ends.
func (l *ledger) feed(ctx context.Context, rate int, to chan<- message) {
	ticks := min(rate, 200)
	ticker := time.NewTicker(time.Second / time.Duration(ticks))
	defer ticker.Stop()
	for due := 0; ctx.Err() == nil; due %= ticks {
		<-ticker.C
		for due += rate; due >= ticks && l.count(owed) < mostOwed; due -= ticks {
			select {
			case to <- l.issue():
			case <-ctx.Done():
				return
			}
		}
	}
}

func (s *sender) keepSending(ctx context.Context, feed <-chan message) {
	for ctx.Err() == nil {
		s.send(ctx, feed)
		time.Sleep(10 * time.Millisecond)
	}
}
