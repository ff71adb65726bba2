package mqttclient

import (
	"bytes"
	"encoding/binary"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/input"
	it "github.com/edgespool/edgespool/agent/input/inputtest"
)

func (r *reader) next(p *Publish) error {
	h, err := r.peek()
	if err != nil {
		return err
	}
	return r.publish(h, p)
}

func TestReaderAgreesWithPahosEncoder(t *testing.T) {
	size := rapid.SampledFrom([]int{0, 1, 120, 16380, 60000, bufferSize - 12, bufferSize, 3 * bufferSize})
	rapid.Check(t, func(t *rapid.T) {
		var stream bytes.Buffer
		sent := make([]*v5.Publish, 3)
		for i := range sent {
			filler := strings.Repeat("u", min(size.Draw(t, "property"), 60000))
			sent[i] = &v5.Publish{
				Topic: "t" + strings.Repeat("/", min(size.Draw(t, "topic"), 60000)), Payload: bytes.Repeat([]byte{byte(i)}, size.Draw(t, "payload")),
				QoS: 1, PacketID: rapid.Uint16Min(1).Draw(t, "id"), Duplicate: rapid.Bool().Draw(t, "dup"), Retain: rapid.Bool().Draw(t, "retain"),
				Properties: &v5.Properties{User: []v5.User{{Key: filler, Value: filler}}},
			}
			if _, err := sent[i].WriteTo(&stream); err != nil {
				t.Fatal(err)
			}
		}
		r := newReader(iotest.HalfReader(&stream))
		for i, want := range sent {
			var p Publish
			if err := r.next(&p); err != nil || p.Topic != want.Topic || !bytes.Equal(p.Payload, want.Payload) ||
				p.ID != want.PacketID || p.Dup != want.Duplicate || p.Retained != want.Retain {
				t.Fatalf("message %d differs: %v", i, err)
			}
		}
	})
}

func endless(packet []byte) io.Reader {
	rest := packet
	return readerFunc(func(b []byte) (int, error) {
		n := copy(b, rest)
		if rest = rest[n:]; len(rest) == 0 {
			rest = packet
		}
		return n, nil
	})
}

func TestAKnownTopicAllocatesNothing(t *testing.T) {
	for _, size := range []int{4, 15 << 10, 500 << 10} {
		r := newReader(endless(it.Packet(it.Publish|it.QoS1, it.Text("a/b"), it.Uint16(1), "\x00", strings.Repeat("1", size))))
		var p Publish
		if allocs := testing.AllocsPerRun(50, func() { _ = r.next(&p) }); allocs != 0 || len(p.Payload) != size {
			t.Errorf("%d bytes: %v allocations", size, allocs)
		}
	}
}

func TestInventedTopicsAreForgotten(t *testing.T) {
	r := newReader(nil)
	for i := range 2 * topicMemory / topicOverhead {
		r.intern([]byte(strconv.Itoa(i)))
	}
	if len(r.topics) > topicMemory/topicOverhead {
		t.Errorf("%d topics are kept", len(r.topics))
	}
}

// Paho must get a well-formed packet of bounded length, or an error, whatever a broker sends.
func FuzzPacketsForPaho(f *testing.F) {
	f.Add(it.Packet(it.Publish|it.QoS1, it.Text("a"), it.Uint16(1), "1"))
	f.Add(it.Packet(it.Publish, it.Text("\xff"), "1"))
	f.Add([]byte("\x30\xff\xff\xff\x7f\x00\x01a" + strings.Repeat("x", bufferSize)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		p := newPahoConn(&Conn{in: newReader(bytes.NewReader(stream)), alive: t.Context()})
		p.connected = true
		close(p.serving)
		if p.nextPacket() != nil || len(p.head) == 0 {
			return
		}
		length, n := binary.Uvarint(p.head[1:])
		if int(length) != len(p.head)-1-n+p.pass || length > input.MaxPayload+bufferSize {
			t.Fatalf("a packet claims %d bytes, and has %d", length, len(p.head)-1-n+p.pass)
		}
	})
}

func TestAPauseNeverHoldsUpTheBroker(t *testing.T) {
	for _, tc := range []struct {
		maxUnacked, unacked int32
		want                bool
	}{{0, 0, true}, {20, 3, false}, {32, 0, false}, {500, 100, true}, {500, 500, true}, {receiveMaximum, receiveMaximum * 9 / 10, false}} {
		p := pacer{dense: true, maxUnacked: tc.maxUnacked}
		if p.unacked.Store(tc.unacked); p.shouldPause() != tc.want {
			t.Errorf("%+v", tc)
		}
	}
}

func TestAPauseGrowsOnlyWhileAWideWindowBringsLittle(t *testing.T) {
	for _, tc := range []struct {
		maxUnacked int32
		reads      []int
		want       time.Duration
	}{{500, []int{200, 200, 200}, longPause}, {100, []int{200, 200, 200}, shortPause}, {500, []int{200, 200, 8000}, shortPause}} {
		p := pacer{on: true, maxUnacked: tc.maxUnacked}
		for _, n := range tc.reads {
			p.noteRead(time.Now(), n)
		}
		if p.pause != tc.want {
			t.Errorf("%+v: the pause is %v", tc, p.pause)
		}
	}
}

func FuzzPacketsFromABroker(f *testing.F) {
	f.Add(it.Packet(it.Publish|it.QoS1, it.Text("a"), it.Uint16(1), "\x02\x0b\x05", "1"))
	f.Add(it.Packet(it.Connack, "\x00\x00\x03\x13\x00\x01"))
	f.Add(it.Packet(it.Suback, "\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := newReader(bytes.NewReader(stream))
		h, err := r.peek()
		if err != nil {
			return
		}
		var p Publish
		if h.kind == v5.PUBLISH {
			if r.publish(h, &p) == nil && (len(p.Topic)+len(p.Payload) > h.bodySize || p.SubscriptionID() >= 1<<28) {
				t.Fatal("more was read than sent")
			}
		} else if packet, err := r.whole(h); err == nil && h.kind == v5.CONNACK {
			_, _ = termsOf(packet, &Dialer{})
		}
	})
}
