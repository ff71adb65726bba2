package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

const (
	keepAlive = 2 * time.Minute
	// usualWindow is for a broker that does not say how many messages it takes at once.
	usualWindow, widestWindow = 20, 1000
	largestPacket             = 1<<28 - 1
	largestAnswer             = 64 << 10
	// slowestLink, in bytes a second, gives a large message the time that it needs.
	slowestLink = 500
)

var (
	errLacks5 = errors.New("the broker does not speak MQTT 5")
	errHungUp = errors.New("the broker closed the connection")
)

// A session is one connection that only publishes, for one goroutine at a time.
//
// It uses paho's codecs without its clients: the one for MQTT 5 reports a message's fate only to a call that
// waits for it, which leaves a choice between order and more than one message per round trip.
type session struct {
	socket, stream net.Conn // The stream is the socket, or TLS or WebSocket on it.
	in             *bufio.Reader
	out            []byte
	timeout        time.Duration
	isV5           bool

	window, largest int
	keepAlive       time.Duration
}

func (p *publisher) open(ctx context.Context, isV5 bool) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	socket, err := p.dial(ctx, "tcp", p.broker.Address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	s := &session{socket: socket, timeout: p.timeout, isV5: isV5, window: usualWindow, largest: largestPacket, keepAlive: keepAlive}
	if s.stream, err = p.broker.Layer(ctx, socket); err == nil {
		s.in = bufio.NewReader(s.stream)
		err = s.greet(p.clientID, p.broker.Username, p.broker.Password)
	}
	if !stop() {
		err = fmt.Errorf("no answer to CONNECT: %w", context.Cause(ctx))
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) greet(clientID, username, password string) (err error) {
	var hello bytes.Buffer
	if s.isV5 {
		_, err = (&v5.Connect{
			ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: clientID, CleanStart: true, KeepAlive: uint16(keepAlive / time.Second),
			Username: username, UsernameFlag: username != "", Password: []byte(password), PasswordFlag: password != "", Properties: &v5.Properties{},
		}).WriteTo(&hello)
	} else {
		err = (&v3.ConnectPacket{
			FixedHeader:  v3.FixedHeader{MessageType: v3.Connect},
			ProtocolName: "MQTT", ProtocolVersion: 4, ClientIdentifier: clientID, CleanSession: true, Keepalive: uint16(keepAlive / time.Second),
			Username: username, UsernameFlag: username != "", Password: []byte(password), PasswordFlag: password != "",
		}).Write(&hello)
	}
	if err != nil {
		return err
	}
	s.out = hello.Bytes()
	body, err := s.await(v5.CONNACK, 0)
	if err != nil {
		return fmt.Errorf("%w; check the port, and whether it wants TLS, a client certificate or WebSocket", err)
	}
	return s.accept(body)
}

func (s *session) accept(connack []byte) error {
	if len(connack) < 2 {
		return errors.New("the broker sent a malformed CONNACK")
	}
	answer := v5.Connack{ReasonCode: connack[1], Properties: &v5.Properties{}}
	switch code := answer.ReasonCode; {
	case s.isV5 && (code == v5.ConnackUnsupportedProtocolVersion || len(connack) == 2 && code < v5.ConnackUnspecifiedError):
		return errLacks5
	case code != 0 && v3.ConnErrors[code] != nil:
		return fmt.Errorf("the broker refused the connection: %w", v3.ConnErrors[code])
	case code != 0:
		return fmt.Errorf("the broker refused the connection: %s", reason(code, answer.Reason()))
	case !s.isV5:
		return nil
	}
	if err := answer.Unpack(bytes.NewBuffer(connack)); err != nil {
		return fmt.Errorf("the broker sent a malformed CONNACK: %w", err)
	}
	terms := answer.Properties
	if terms.MaximumQOS != nil && *terms.MaximumQOS == 0 {
		return errors.New("the broker takes only QoS 0, so it would confirm nothing; allow QoS 1 there")
	}
	if s.window = widestWindow; terms.ReceiveMaximum != nil {
		s.window = min(max(int(*terms.ReceiveMaximum), 1), widestWindow)
	}
	if terms.MaximumPacketSize != nil {
		s.largest = int(min(*terms.MaximumPacketSize, largestPacket))
	}
	if terms.ServerKeepAlive != nil && *terms.ServerKeepAlive > 0 {
		s.keepAlive = time.Duration(*terms.ServerKeepAlive) * time.Second
	}
	return nil
}

// reason keeps the name from one of paho's "Name - explanation" texts.
func reason(code byte, text string) string {
	name, _, _ := strings.Cut(text, " - ")
	return strings.TrimSpace(fmt.Sprintf("%s (code %#02x)", strings.ToLower(strings.TrimSuffix(name, ".")), code))
}

// queue adds a PUBLISH of QoS 1 to what await sends, and returns its size: 0 if the broker cannot take it.
// Paho's codecs allocate several times for each.
func (s *session) queue(id uint16, topic string, payload []byte, retain bool) (size int) {
	start, length := len(s.out), 2+len(topic)+2+len(payload)
	kind := v5.PUBLISH<<4 | 1<<1
	if retain {
		kind |= 1
	}
	if s.isV5 {
		length++
	}
	out := binary.AppendUvarint(append(s.out, kind), uint64(length))
	if size = len(out) - start + length; size > s.largest || len(topic) > 0xffff {
		return 0
	}
	out = binary.BigEndian.AppendUint16(append(binary.BigEndian.AppendUint16(out, uint16(len(topic))), topic...), id)
	if s.isV5 {
		out = append(out, 0) // No properties.
	}
	out = append(out, payload...)
	s.out = out
	return size
}

// await returns the body of the next packet, which lasts until the next call. Unless that has come already,
// it first sends what is queued. The bytes of underway may have to reach the broker before it answers.
func (s *session) await(want byte, underway int) ([]byte, error) {
	if s.in.Buffered() == 0 {
		_ = s.stream.SetDeadline(time.Now().Add(s.timeout + time.Duration(underway/slowestLink)*time.Second))
		if len(s.out) > 0 {
			if _, err := s.stream.Write(s.out); err != nil {
				return nil, explain(err)
			}
		}
		if s.out = s.out[:0]; cap(s.out) > 1<<20 {
			s.out = nil
		}
	}
	first, err := s.in.ReadByte()
	if err != nil {
		return nil, explain(err)
	}
	kind := first >> 4
	if kind != want && kind != v5.DISCONNECT {
		return nil, errors.New("the reply is not what an MQTT broker sends")
	}
	size, err := binary.ReadUvarint(s.in)
	if err != nil {
		return nil, explain(err)
	}
	if size > largestAnswer {
		return nil, fmt.Errorf("the broker sent an answer of %d bytes", size)
	}
	if int(size) > s.in.Size() {
		s.in = bufio.NewReaderSize(s.in, largestAnswer)
	}
	body, err := s.in.Peek(int(size))
	_, _ = s.in.Discard(len(body))
	switch {
	case err != nil:
		return nil, explain(err)
	case kind == v5.DISCONNECT && size > 0:
		return nil, fmt.Errorf("%w: %s", errHungUp, reason(body[0], (&v5.Disconnect{ReasonCode: body[0]}).Reason()))
	case kind == v5.DISCONNECT:
		return nil, errHungUp
	}
	return body, nil
}

// explain marks the errors by which the other side ended the connection.
func explain(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && !op.Timeout() && !errors.Is(err, net.ErrClosed) {
		return fmt.Errorf("%w: %w", errHungUp, op.Err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	return err
}

func (s *session) ping() error {
	s.out = append(s.out, v5.PINGREQ<<4, 0)
	_, err := s.await(v5.PINGRESP, 0)
	return err
}

func (s *session) disconnect() {
	_ = s.stream.SetDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = s.stream.Write([]byte{v5.DISCONNECT << 4, 0}) // Only a courtesy.
	s.close()
}

func (s *session) close() {
	_ = s.socket.Close() // First, so that the layers above cannot wait for the peer.
	if s.stream != nil {
		_ = s.stream.Close()
	}
}
