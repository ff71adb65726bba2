package mqttclient

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/edgespool/edgespool/agent/input/mqtt/ack"
)

// receiveMaximum is the window that the broker is asked for. A flood is committed every half window, and a commit
// costs as much as a hundred small messages. A wider one would let the broker copy too many large messages at once.
const receiveMaximum = 4000

// mqtt5 uses paho.golang's packets without its client, which takes 11 µs of CPU for a message of one number
// where this takes 4 (BenchmarkPaho and BenchmarkInput in agent/input/mqtt). That client also reports a
// message's fate only to a call that waits for it, so messages in order would need a round trip each.
type mqtt5 struct {
	*Conn
	acks   ack.Encoder
	lastID uint16

	// answered guards answers and ended, and wakes those who wait for them.
	answered sync.Cond
	answers  map[uint16]answer
	ended    bool
}

// An answer has the type of packet that a request expects and, once that has come, its reason code.
type answer struct {
	kind, code byte
	arrived    bool
}

func newMQTT5(c *Conn) protocol {
	return &mqtt5{Conn: c, answered: sync.Cond{L: new(sync.Mutex)}, answers: map[uint16]answer{}}
}

// connect names no Maximum Packet Size: a broker discards larger messages without telling anyone.
func (m *mqtt5) connect(d *Dialer) (Terms, error) {
	m.queue(&v5.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5,
		ClientID: d.ClientID, KeepAlive: uint16(d.KeepAlive / time.Second), CleanStart: d.SessionExpiry == 0,
		Username: d.Broker.Username, UsernameFlag: d.Broker.Username != "",
		Password: []byte(d.Broker.Password), PasswordFlag: d.Broker.Password != "",
		WillFlag: d.Will.Topic != "", WillTopic: d.Will.Topic, WillMessage: d.Will.Payload, WillQOS: qos(d.Will), WillRetain: d.Will.Retain,
		WillProperties: &v5.Properties{},
		Properties: &v5.Properties{
			SessionExpiryInterval: new(uint32(d.SessionExpiry / time.Second)),
			ReceiveMaximum:        new(uint16(receiveMaximum)),
		},
	})
	if err := m.Flush(); err != nil {
		return Terms{}, unanswered(err)
	}
	packet, err := m.in.connack()
	if err != nil {
		return Terms{}, unanswered(err)
	}
	return termsOf(packet, d)
}

func termsOf(connack []byte, asked *Dialer) (Terms, error) {
	if len(connack) == 4 { // As 3.1.1 spells it, without properties.
		if connack[3] < v5.ConnackUnspecifiedError {
			return Terms{}, errNoMQTT5
		}
		connack = []byte{connack[0], 3, connack[2], connack[3], 0}
	}
	read, err := v5.ReadPacket(bytes.NewReader(connack))
	if err != nil {
		return Terms{}, fmt.Errorf("malformed CONNACK: %w", err)
	}
	answer := read.Content.(*v5.Connack)
	switch answer.ReasonCode {
	case v5.ConnackSuccess:
	case v5.ConnackUnsupportedProtocolVersion, v3.ErrRefusedBadProtocolVersion:
		return Terms{}, errNoMQTT5
	default:
		return Terms{}, fmt.Errorf("%w: %w", ErrRefused, reason(answer.ReasonCode, answer.Reason()))
	}
	p := answer.Properties
	terms := Terms{
		Protocol: "5", Resumed: answer.SessionPresent, Window: receiveMaximum, interval: asked.KeepAlive,
		AskedExpiry: asked.SessionExpiry, GrantedExpiry: asked.SessionExpiry,
		SubscriptionIDs: p.SubIDAvailable == nil || *p.SubIDAvailable == 1,
		OnlyQoS0:        p.MaximumQOS != nil && *p.MaximumQOS == 0,
	}
	if p.SessionExpiryInterval != nil {
		terms.GrantedExpiry, terms.NoSession = time.Duration(*p.SessionExpiryInterval)*time.Second, *p.SessionExpiryInterval == 0
	}
	if p.ReceiveMaximum != nil {
		terms.SendWindow = max(int(*p.ReceiveMaximum), 1)
	}
	if p.MaximumPacketSize != nil {
		terms.maxPacket = int(min(*p.MaximumPacketSize, largestPacket))
	}
	if p.ServerKeepAlive != nil && *p.ServerKeepAlive > 0 {
		terms.interval = min(asked.KeepAlive, time.Duration(*p.ServerKeepAlive)*time.Second)
	}
	return terms, nil
}

func (m *mqtt5) serve(handle Handler) {
	var p Publish
	var err error
	for err == nil {
		err = m.receive(&p, handle)
	}
	m.fail(err)
	m.answered.L.Lock()
	defer m.answered.L.Unlock()
	m.ended = true
	m.answered.Broadcast()
}

func (m *mqtt5) receive(p *Publish, handle Handler) error {
	p.Payload = nil // Lets go of a large payload while we wait.
	h, err := m.in.peek()
	if err != nil {
		return err
	}
	if h.kind != v5.PUBLISH {
		return m.control(h)
	}
	if err := m.in.publish(h, p); err != nil {
		return err
	}
	if p.WantsAck {
		m.pacer.received()
	}
	if h.qos() == 2 { // We never ask for it, but an earlier user of the session may have.
		m.acks.NoteQoS2(p.ID)
	}
	m.replays.classify(p)
	handle(p)
	return nil
}

func (m *mqtt5) control(h header) error {
	packet, err := m.in.whole(h)
	if err != nil {
		return err
	}
	body := packet[h.size:]
	switch {
	case h.kind == v5.PINGRESP:
		m.pingAnswered()
		return nil
	case h.kind == v5.DISCONNECT && len(body) == 0:
		return ErrHungUp
	case h.kind == v5.DISCONNECT:
		return fmt.Errorf("%w: %w", ErrHungUp, reason(body[0], (&v5.Disconnect{ReasonCode: body[0]}).Reason()))
	case h.kind == v5.PUBREL && len(body) >= 2:
		return m.write([]byte{v5.PUBCOMP << 4, 2, body[0], body[1]})
	case h.kind == v5.PUBACK && len(body) == 2, h.kind == v5.UNSUBACK && len(body) >= 2:
		m.noteAnswer(h.kind, body, 0)
		return nil
	case h.kind == v5.PUBACK && len(body) > 2:
		m.noteAnswer(h.kind, body, body[2])
		return nil
	case h.kind == v5.SUBACK && len(body) >= 4: // The code of its one filter follows the properties.
		m.noteAnswer(h.kind, body, body[len(body)-1])
		return nil
	}
	return fmt.Errorf("the broker sent an unexpected packet of type %d", h.kind)
}

func (m *mqtt5) noteAnswer(kind byte, body []byte, code byte) {
	id := binary.BigEndian.Uint16(body)
	m.answered.L.Lock()
	defer m.answered.L.Unlock()
	if m.answers[id].kind == kind {
		m.answers[id] = answer{kind, code, true}
	}
	// A sender that is woken for the last of a run of acknowledgements refills its window in one write.
	if next, _ := m.in.buffer.Peek(min(m.in.buffer.Buffered(), 4)); len(next) < 4 || next[0] != v5.PUBACK<<4 || next[1] != 2 {
		m.answered.Broadcast()
	}
}

func (m *mqtt5) answer(r Request, wait bool) (byte, error) {
	m.answered.L.Lock()
	defer m.answered.L.Unlock()
	for {
		switch a := m.answers[r.id]; {
		case a.arrived:
			delete(m.answers, r.id)
			return a.code, nil
		case m.ended:
			return 0, m.Err()
		case !wait:
			return 0, errPending
		}
		m.answered.Wait()
	}
}

// expect returns a request with a new packet identifier.
func (m *mqtt5) expect(kind byte) Request {
	m.lastID = max(m.lastID+1, 1)
	m.answered.L.Lock()
	defer m.answered.L.Unlock()
	m.answers[m.lastID] = answer{kind: kind}
	return Request{id: m.lastID}
}

func (m *mqtt5) queue(packet io.WriterTo) {
	out := bytes.NewBuffer(m.out)
	if _, err := packet.WriteTo(out); err != nil {
		m.fail(errors.Join(errors.New("a packet cannot be encoded"), err))
	}
	m.out = out.Bytes()
}

func (m *mqtt5) waitQueued() error { return nil }

func (m *mqtt5) acknowledge(ids []uint16) { m.out = m.acks.Append(m.out, ids) }

// publish encodes the packet itself, because paho allocates several times for each.
func (m *mqtt5) publish(p Publication) (r Request) {
	first := v5.PUBLISH<<4 | qos(p)<<1
	if p.Retain {
		first |= 1
	}
	m.out = binary.AppendUvarint(append(m.out, first), uint64(publishLength(p, true)))
	m.out = append(binary.BigEndian.AppendUint16(m.out, uint16(len(p.Topic))), p.Topic...)
	if p.AtLeastOnce {
		r = m.expect(v5.PUBACK)
		m.out = binary.BigEndian.AppendUint16(m.out, r.id)
	}
	m.out = append(append(m.out, 0), p.Payload...) // The 0 is the length of the properties.
	return r
}

func (m *mqtt5) subscribe(s Subscription) Request {
	r := m.expect(v5.SUBACK)
	packet := &v5.Subscribe{
		PacketID: r.id, Properties: &v5.Properties{},
		Subscriptions: []v5.SubOptions{{Topic: s.Filter, QoS: 1, RetainAsPublished: s.asPublished}},
	}
	if s.noReplay {
		packet.Subscriptions[0].RetainHandling = v5.RetainDoNotSend
	}
	if s.ID != 0 {
		packet.Properties.SubscriptionIdentifier = &s.ID
	}
	m.queue(packet)
	return r
}

func (m *mqtt5) unsubscribe(filter string) Request {
	r := m.expect(v5.UNSUBACK)
	m.queue(&v5.Unsubscribe{PacketID: r.id, Topics: []string{filter}, Properties: &v5.Properties{}})
	return r
}
