package mqttclient

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"
	"unicode/utf8"

	paho "github.com/eclipse/paho.mqtt.golang"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
	"golang.org/x/sync/semaphore"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/internal/loop"
)

const (
	// heldMemory bounds the messages that paho holds, which is until they are acknowledged. One of any size fits.
	heldMemory = input.MaxPayload + 1<<20
	// messageOverhead is what a held message takes beyond its topic and payload.
	messageOverhead = 256
)

// A pahoConn is the connection as paho's client sees it. Paho allocates whatever length a packet claims, so
// this cuts payloads short. It also gathers paho's packets into one write, and leaves pings to the Conn.
type pahoConn struct {
	net.Conn
	c *Conn
	// serving is closed when there is a handler. Until then paho gets nothing but the CONNACK.
	serving   chan struct{}
	connected bool
	held      *semaphore.Weighted
	// invalidTopics carries an invalid topic past paho, which gets an empty one instead. Paho would hang up on it, and
	// again at every redelivery.
	invalidTopics chan string

	// Paho still has to read head, and then pass bytes from the stream. The skip bytes after those are dropped.
	head, headBuffer []byte
	pass, skip       int

	// unwritten counts the packets that paho has been asked for and has not written. At 0, written is signalled.
	unwritten atomic.Int32
	written   chan struct{}
}

func newPahoConn(c *Conn) *pahoConn {
	return &pahoConn{
		Conn: c.stream, c: c, held: semaphore.NewWeighted(heldMemory),
		serving: make(chan struct{}), invalidTopics: make(chan string, 1), written: make(chan struct{}, 1),
	}
}

func (p *pahoConn) Read(b []byte) (n int, err error) {
	for err == nil && len(p.head) == 0 && p.pass == 0 {
		err = p.nextPacket()
	}
	if err == nil && len(p.head) > 0 {
		n = copy(b, p.head)
		p.head = p.head[n:]
	} else if err == nil {
		n, err = p.c.in.buffer.Read(b[:min(len(b), p.pass)])
		p.pass -= n
	}
	if err == nil {
		return n, nil
	}
	p.c.fail(err)
	// A call that is handing paho a packet must finish first: if paho stopped now, it would wait for 30 s.
	p.c.mu.Lock()
	defer p.c.mu.Unlock()
	return n, io.EOF // Paho does not stop for net.ErrClosed.
}

func (p *pahoConn) nextPacket() (err error) {
	in := p.c.in
	if !p.connected {
		p.connected = true
		if p.head, err = in.connack(); err == nil && len(p.head) == 4 && p.head[3] != v3.Accepted {
			return fmt.Errorf("%w: %w", ErrRefused, cmp.Or(v3.ConnErrors[p.head[3]], reason(p.head[3], "")))
		}
		return err
	}
	select {
	case <-p.serving:
	case <-p.c.Done():
		return p.c.Err()
	}
	if _, err := in.buffer.Discard(p.skip); err != nil {
		return err
	}
	p.skip = 0
	h, err := in.peek()
	if err != nil {
		return err
	}
	if h.kind == v3.Publish {
		return p.nextMessage(h)
	}
	if p.head, err = in.whole(h); err == nil && h.kind == v3.Pingresp {
		p.c.pingAnswered()
		p.head = nil
	}
	return err
}

func (p *pahoConn) nextMessage(h header) error {
	start, err := p.c.in.start(h)
	if err != nil {
		return err
	}
	topic, id, payloadAt, ok := splitHead(h, start)
	if !ok {
		return errMalformedPublish
	}
	if len(topic) == 0 || !utf8.Valid(topic) || bytes.IndexByte(topic, 0) >= 0 {
		select {
		case p.invalidTopics <- string(topic):
			topic = nil
		case <-p.c.Done():
			return p.c.Err()
		}
	}
	payload := h.size + h.bodySize - payloadAt
	kept := min(payload, input.MaxPayload+1)
	if err := p.held.Acquire(p.c.alive, int64(len(topic)+kept+messageOverhead)); err != nil {
		return err
	}
	if len(id) > 0 {
		p.c.pacer.received()
	}
	head := binary.AppendUvarint(append(p.headBuffer[:0], start[0]), uint64(2+len(topic)+len(id)+kept))
	head = append(append(binary.BigEndian.AppendUint16(head, uint16(len(topic))), topic...), id...)
	p.head, p.headBuffer, p.pass, p.skip = head, head, kept, payload-kept
	_, err = p.c.in.buffer.Discard(payloadAt)
	return err
}

// release says that a message is no longer held.
func (p *pahoConn) release(m paho.Message) {
	p.held.Release(int64(len(m.Topic()) + len(m.Payload()) + messageOverhead))
}

// Write gets one whole packet. A failure ends the connection, of which paho learns from Read.
func (p *pahoConn) Write(packet []byte) (int, error) {
	switch packet[0] >> 4 {
	case v3.Pingreq:
	case v3.Connect, v3.Pubrel, v3.Pubcomp: // Paho sends these unasked.
		_ = p.c.write(packet)
	default:
		if p.c.out = append(p.c.out, packet...); p.unwritten.Add(-1) == 0 {
			loop.Wake(p.written)
		}
	}
	return len(packet), nil
}

// expectWrite comes before each call that makes paho write. It is false if the connection has ended.
func (p *pahoConn) expectWrite() bool {
	p.unwritten.Add(1)
	return p.c.alive.Err() == nil
}

// waitWritten returns nil once paho has no more use for Conn.out.
func (p *pahoConn) waitWritten() error {
	for p.unwritten.Load() > 0 {
		select {
		case <-p.written:
		case <-p.c.Done():
			return p.c.Err()
		}
	}
	return nil
}

// Close is called when paho stops. Any other cause has ended the connection before.
func (p *pahoConn) Close() error {
	p.c.fail(errors.New("the broker sent a malformed packet"))
	return nil
}

// SetDeadline does nothing, since the Conn has its own limits.
func (p *pahoConn) SetDeadline(time.Time) error { return nil }
