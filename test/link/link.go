// Package link puts a network that can be cut, stalled and slowed between the agent and a server.
package link

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"github.com/edgespool/edgespool/test/servers"
)

// A Link forwards TCP connections until its test ends. Its methods are for one goroutine.
//
// Toxiproxy can deadlock when the toxics of a breaking connection change, so a proxy here keeps those it began with.
type Link struct {
	Addr string // 127.0.0.1:PORT

	upstream          string
	proxy             *toxiproxy.Proxy
	requests, replies gate
}

// New returns a sound link to the server at upstream.
func New(t servers.TB, upstream string) *Link {
	t.Helper()
	l := &Link{Addr: servers.FreeAddr(t), upstream: upstream}
	l.Restore(t)
	t.Cleanup(l.Cut)
	return l
}

// Cut breaks every connection, losing what is under way, and refuses new ones.
func (l *Link) Cut() {
	if l.proxy != nil {
		l.proxy.Stop()
	}
	l.Resume()
}

// Restore replaces the link, in whatever state, with a sound one.
func (l *Link) Restore(t servers.TB) {
	t.Helper()
	l.replace(t)
}

// Slow replaces the link with one that has this delay and bandwidth each way.
func (l *Link) Slow(t servers.TB, delay time.Duration, kilobytesPerSecond int) {
	t.Helper()
	l.replace(t,
		fmt.Sprintf(`"type":"latency","attributes":{"latency":%d,"jitter":%d}`, delay.Milliseconds(), delay.Milliseconds()/2),
		fmt.Sprintf(`"type":"bandwidth","attributes":{"rate":%d}`, kilobytesPerSecond))
}

// StallRequests holds back what clients send, and leaves their connections open.
func (l *Link) StallRequests() { l.requests.shut.Store(true) }

// StallReplies holds back what the server sends, and leaves the connections open.
func (l *Link) StallReplies() { l.replies.shut.Store(true) }

// Resume lets through what was held back.
func (l *Link) Resume() {
	l.requests.shut.Store(false)
	l.replies.shut.Store(false)
}

// Held counts the pieces of data that have met a stall.
func (l *Link) Held() int64 { return l.requests.held.Load() + l.replies.held.Load() }

func (l *Link) replace(t servers.TB, settings ...string) {
	t.Helper()
	l.Cut()
	l.proxy = toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "link", l.Addr, l.upstream)
	for stream, g := range map[string]*gate{"upstream": &l.requests, "downstream": &l.replies} {
		for _, setting := range append([]string{`"type":"stall"`}, settings...) {
			added, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"stream":%q,%s}`, stream, setting)))
			if err != nil {
				t.Fatalf("add the toxic %s: %v", setting, err)
			}
			if s, ok := added.Toxic.(*stall); ok {
				s.gate = g
			}
		}
	}
	// A child that was being forked may hold the last listener for a moment.
	deadline := time.Now().Add(time.Minute)
	for err := l.proxy.Start(); err != nil; err = l.proxy.Start() {
		if time.Now().After(deadline) {
			t.Fatalf("open the link: %v", err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

type gate struct {
	shut atomic.Bool
	held atomic.Int64
}

// A stall keeps the data, as TCP does. Toxiproxy's own timeout toxic discards it.
type stall struct{ gate *gate }

func init() { toxics.Register("stall", new(stall)) }

func (s *stall) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	for chunk := range stub.Input {
		if s.gate.shut.Load() {
			s.gate.held.Add(1)
		}
		for s.gate.shut.Load() {
			time.Sleep(5 * time.Millisecond)
		}
		stub.Output <- chunk
	}
}
