// Package coap is the input that takes messages as CoAP requests over UDP or DTLS.
//
// go-coap reads and writes the datagrams, but its server is not used. With 50 senders and an intake that does
// nothing, that server took 78 µs of CPU for a request of 700 bytes, and this one 18 µs. The difference alone
// is about three times what a message of 50 numbers costs over MQTT. That server also keeps 150 bytes of each request
// for 247 s, without a limit, and answers from them if a message id is known. Some devices give all their
// requests the same id, so their readings would be lost.
package coap

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/input/listener"
	"github.com/edgespool/edgespool/agent/internal/loop"
)

const (
	// maxDatagram is the most that UDP carries, so that none is ever cut short.
	maxDatagram = 64 << 10
	// maxWaiting bounds the bytes of all requests that wait for their turn.
	maxWaiting = 4 << 20
	// maxPeerWaiting bounds the number of one peer's.
	maxPeerWaiting  = 256
	maxSpareWorkers = 64
)

type server struct {
	*listener.Listener
	socket   *net.UDPConn
	peers    *peers
	sessions *sessions // nil without DTLS.
	waiting  atomic.Int64
	// workers answer requests. The spare ones wait on jobs.
	workers sync.WaitGroup
	spare   atomic.Int32
	jobs    chan *peer
}

// Run implements input.Input.
func (s *server) Run(ctx context.Context) {
	s.Listening(s.socket.LocalAddr())
	defer s.socket.Close()
	buffer := make([]byte, maxDatagram)
	context.AfterFunc(ctx, listener.Interrupter(s.socket))
	for ctx.Err() == nil {
		n, from, err := s.socket.ReadFromUDPAddrPort(buffer)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
		case err != nil:
			s.Note("accepts_failed", "cannot read a datagram", "error", err)
			time.Sleep(100 * time.Millisecond)
		case s.sessions != nil:
			s.sessions.receive(ctx, from, buffer[:n])
		default:
			if p := s.peers.find(from); p != nil {
				s.enqueue(ctx, p, buffer[:n])
			}
		}
	}
	s.workers.Wait()
}

// enqueue never waits. A confirmable request that finds no room comes again.
func (s *server) enqueue(ctx context.Context, p *peer, datagram []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.inbox) >= maxPeerWaiting || !s.hold(datagram) {
		s.dropped(p.address)
		return
	}
	p.inbox = append(p.inbox, bytes.Clone(datagram))
	if p.working {
		loop.Wake(p.arrived)
		return
	}
	p.working = true
	select {
	case s.jobs <- p:
	default:
		s.workers.Go(func() { s.runWorker(ctx, p) })
	}
}

// runWorker serves p and then waits for further peers, since growing a new goroutine's stack costs as much as decoding
// a reading.
func (s *server) runWorker(ctx context.Context, p *peer) {
	for p != nil {
		s.work(ctx, p)
		p = nil
		if s.spare.Add(1) <= maxSpareWorkers {
			select {
			case p = <-s.jobs:
			case <-ctx.Done():
			}
		}
		s.spare.Add(-1)
	}
}

func (s *server) dropped(from netip.AddrPort) {
	s.Note("datagrams_dropped", "requests come faster than they can be stored", "from", from.Addr().Unmap())
}

// hold accounts for a datagram that is kept, if there is room. release undoes that.
func (s *server) hold(datagram []byte) bool {
	if s.waiting.Add(weight(datagram)) > maxWaiting {
		s.release(datagram)
		return false
	}
	return true
}

func (s *server) release(datagram []byte) { s.waiting.Add(-weight(datagram)) }

func weight(datagram []byte) int64 { return int64(len(datagram)) + 64 }

// work answers a peer's requests in order, and returns when it has none and is not amid a transfer.
func (s *server) work(ctx context.Context, p *peer) {
	for {
		datagram, more := p.next()
		switch {
		case datagram != nil:
			if answer := s.answer(ctx, p, datagram); answer != nil {
				_, _ = s.socket.WriteToUDPAddrPort(answer, p.address) // A client that hears nothing asks again.
			}
			s.release(datagram)
		case !more:
			return
		default:
			select {
			case <-p.arrived:
			case <-time.After(time.Until(p.transfer.deadline)):
				s.expireTransfer(p)
			case <-p.transfer.stalled:
				s.expireTransfer(p)
			case <-ctx.Done():
				p.endTransfer()
			}
		}
	}
}
