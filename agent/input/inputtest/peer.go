package inputtest

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/mochi-mqtt/server/v2/packets"
)

// Paho connects paho's 3.1.1 client, until the test ends.
func Paho(t testing.TB, url string, adjust ...func(*paho.ClientOptions)) paho.Client {
	t.Helper()
	options := paho.NewClientOptions().AddBroker(url).SetProtocolVersion(4).SetAutoReconnect(false)
	for _, f := range adjust {
		f(options)
	}
	client := paho.NewClient(options)
	Finish(t, client.Connect())
	t.Cleanup(func() { client.Disconnect(1000) })
	return client
}

// Finish waits for paho's operations to succeed.
func Finish(t testing.TB, tokens ...paho.Token) {
	t.Helper()
	for _, token := range tokens {
		if !token.WaitTimeout(Patience) || token.Error() != nil {
			t.Fatalf("an MQTT operation failed or did not end: %v", token.Error())
		}
	}
}

// A Peer is either end of an MQTT connection, driven packet by packet.
type Peer struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

// NewPeer takes over conn until the test ends.
func NewPeer(t testing.TB, conn net.Conn) *Peer {
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Patience))
	return &Peer{Conn: conn, t: t, in: bufio.NewReader(conn)}
}

// Packet spells a packet from its first byte and the parts of its body.
func Packet(first byte, body ...string) []byte {
	var rest, packet bytes.Buffer
	for _, part := range body {
		rest.WriteString(part)
	}
	(&packets.FixedHeader{Remaining: rest.Len()}).Encode(&packet)
	packet.Bytes()[0] = first
	return append(packet.Bytes(), rest.Bytes()...)
}

// Uint16 spells a number, such as a packet id.
func Uint16(n int) string { return string([]byte{byte(n >> 8), byte(n)}) }

// Text spells a string with its length.
func Text(s string) string { return Uint16(len(s)) + s }

// Send writes a Packet.
func (p *Peer) Send(first byte, body ...string) {
	p.t.Helper()
	if _, err := p.Write(Packet(first, body...)); err != nil {
		p.t.Fatal(err)
	}
}

// Next reads a packet. Its first byte is 0 if the connection has ended.
func (p *Peer) Next() (first byte, body string) {
	p.t.Helper()
	first, err := p.in.ReadByte()
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // bufio passes it on unwrapped.
		p.t.Fatal("gave up waiting for a packet")
	}
	if err != nil {
		return 0, ""
	}
	length, _, err := packets.DecodeLength(p.in)
	b := make([]byte, length)
	if err == nil {
		_, err = io.ReadFull(p.in, b)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	return first, string(b)
}

// Expect returns the body of the next packet, which must start with first.
func (p *Peer) Expect(first byte) string {
	p.t.Helper()
	got, body := p.Next()
	if got != first {
		p.t.Fatalf("got packet %#x %q, want %#x", got, body, first)
	}
	return body
}

// ExpectID is Expect for a packet whose body is just a packet id.
func (p *Peer) ExpectID(first byte, id int) {
	p.t.Helper()
	if body := p.Expect(first); body != Uint16(id) {
		p.t.Fatalf("packet %#x has the body %q, want the id %d", first, body, id)
	}
}

// The first bytes of packets. Publish has QoS 0; Ended stands for the end of the connection.
const (
	Ended       = 0x00
	Connect     = 0x10
	Connack     = 0x20
	Publish     = 0x30
	Retain      = 0x01
	QoS1        = 0x02
	QoS2        = 0x04
	Dup         = 0x08
	Puback      = 0x40
	Pubrec      = 0x50
	Pubrel      = 0x62
	Pubcomp     = 0x70
	Subscribe   = 0x82
	Suback      = 0x90
	Unsubscribe = 0xa2
	Unsuback    = 0xb0
	Pingreq     = 0xc0
	Pingresp    = 0xd0
	Disconnect  = 0xe0
)
