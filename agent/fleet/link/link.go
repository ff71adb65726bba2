// Package link is the protocol between a gateway's link sink and a centre's link input. FORMAT.md describes it.
package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/coder/websocket"
)

// Version is the WebSocket subprotocol that both ends name.
const Version = "edgespool.1"

const (
	// CentreHeader has the id of the central agent that has answered.
	CentreHeader = "Edgespool-Centre"
	// NewHeader is present if that agent knows nothing of the gateway.
	NewHeader = "Edgespool-New"
)

const (
	// Heartbeat is how often an idle gateway reports. Load balancers usually drop a connection after 60 idle seconds.
	Heartbeat = 50 * time.Second
	// Silence is how long the centre waits for a sign of life.
	Silence = 3 * Heartbeat
	// AnswerWithin is the longest that the centre stays silent while it owes an answer.
	AnswerWithin = 10 * time.Second
)

// A Kind says what a message is.
type Kind uint8

// A gateway sends the first four kinds, and the centre the others.
const (
	// Records has a frame of the connection's stream. It is acknowledged once it is on disk.
	Records Kind = iota
	// Report has a frame of the same stream, with the gateway's state. It is answered like a Ping.
	Report
	// Ping asks for a sign of life.
	Ping
	// Subscribe says that the gateway takes commands on this connection.
	Subscribe
	// Ack counts further Records that are on disk. A count of 0 is a sign of life.
	Ack
	// Full says that the centre cannot store at present. The next Ack withdraws it.
	Full
	// Refusal ends the connection, and says in words what is wrong with the first message that has no Ack.
	Refusal
	// Command has a command for a device.
	Command

	kindBits = 3
)

// These two have the numbers of kinds that only the other end sends.
const (
	// Fetch is a gateway's Request for a part of a file.
	Fetch = Command
	// File is the centre's answer, a Part.
	File = Report
)

const (
	// MaxFrame holds any block of records that are not oversized.
	MaxFrame     = 8 << 20
	maxOtherBody = 64 << 10
)

func (k Kind) hasBody() bool { return k == Records || k == Report || k == Refusal || k == Command }

// ErrBroken marks a message that breaks the protocol, as opposed to a connection that was lost.
var ErrBroken = errors.New("broken message")

// Brokenf makes an ErrBroken.
func Brokenf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBroken, fmt.Sprintf(format, args...))
}

// A Header starts a message.
type Header struct {
	Kind Kind
	// N is the size of the body, or the count of an Ack.
	N int
}

// Append appends the message to dst. The body has N bytes, unless the kind has none.
func (h Header) Append(dst, body []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(h.N)<<kindBits|uint64(h.Kind)), body...)
}

// Send writes one message. Only closing the socket interrupts it.
func Send(ws *websocket.Conn, h Header, body []byte) error {
	return ws.Write(context.Background(), websocket.MessageBinary, h.Append(make([]byte, 0, binary.MaxVarintLen32+len(body)), body))
}

// A Message is being read.
type Message struct {
	Header
	rest io.Reader
}

// Next waits for the start of a message. Call Body before the next one, whatever the kind.
func Next(ws *websocket.Conn) (Message, error) {
	_, r, err := ws.Reader(context.Background())
	if err != nil {
		return Message{}, err
	}
	return ReadHeader(r)
}

// ReadHeader reads the header of the message that r holds.
func ReadHeader(r io.Reader) (Message, error) {
	const longest = 4 // Bytes, which hold a size far above MaxFrame.
	var head [longest]byte
	for i := range head {
		if _, err := io.ReadFull(r, head[i:i+1]); err != nil {
			return Message{}, unexpectedEOF(err)
		}
		value, n := binary.Uvarint(head[:i+1])
		if n == 0 {
			continue
		}
		h, limit := Header{Kind(value & (1<<kindBits - 1)), int(value >> kindBits)}, maxOtherBody
		if h.Kind == Records {
			limit = MaxFrame
		}
		if h.N > limit {
			return Message{}, Brokenf("it has %d bytes, and the limit is %d", h.N, limit)
		}
		return Message{h, r}, nil
	}
	return Message{}, Brokenf("it has more than %d bytes", MaxFrame)
}

// ReadStep is how much of a body is read at a time.
const ReadStep = 4 << 10

// Body reads the rest of the message. Unless it is nil, before is called ahead of each ReadStep with the bytes read so
// far. The body grows as its bytes arrive, so a header alone takes little memory.
//
// The WebSocket library takes a lost connection for the end of a message. The size in the header tells them apart.
func (m Message) Body(before func(read int) error) ([]byte, error) {
	var body []byte
	for m.Kind.hasBody() && len(body) < m.N {
		if before != nil {
			if err := before(len(body)); err != nil {
				return nil, err
			}
		}
		from, to := len(body), min(len(body)+ReadStep, m.N)
		if to > cap(body) {
			body = append(make([]byte, 0, min(2*to, m.N)), body...)
		}
		body = body[:to]
		if _, err := io.ReadFull(m.rest, body[from:]); err != nil {
			return nil, unexpectedEOF(err)
		}
	}
	switch _, err := io.ReadFull(m.rest, make([]byte, 1)); {
	case err == nil:
		return nil, Brokenf("it is longer than its header says")
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return body, nil
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
