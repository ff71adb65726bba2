package sinktest

import (
	"context"
	"errors"
	"net"
	"sync"
)

type linkState int

const (
	up     linkState = iota
	down             // Connections break, and new ones are refused.
	silent           // Connections stand, but nothing that the sink sends arrives.
)

// A link is the network between a sink and its destination.
type link struct {
	mu        sync.Mutex
	state     linkState
	conns     []net.Conn
	swallowed chan struct{}
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == down {
		_ = conn.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New("the link is down")}
	}
	l.conns = append(l.conns, conn)
	return &linkConn{conn, l}, nil
}

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A connection that has lost bytes cannot go on.
	if state == down || l.state == silent {
		for _, conn := range l.conns {
			_ = conn.Close()
		}
		l.conns = nil
	}
	l.state = state
}

// nextSwallowed returns a channel that is closed when the silent link next takes bytes.
func (l *link) nextSwallowed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.swallowed = make(chan struct{})
	return l.swallowed
}

func (l *link) swallows() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == silent && l.swallowed != nil {
		close(l.swallowed)
		l.swallowed = nil
	}
	return l.state == silent
}

type linkConn struct {
	net.Conn
	link *link
}

func (c *linkConn) Write(p []byte) (int, error) {
	if c.link.swallows() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
