package broker

import (
	"fmt"
	"strings"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/edgespool/edgespool/agent/internal/wire"
)

// hooks are mochi's calls to us, in the order of a connection's life.
type hooks struct {
	mochi.HookBase
	broker *broker
}

func (*hooks) ID() string { return "edgespool" }

func (*hooks) Provides(hook byte) bool {
	switch hook {
	case mochi.OnPacketRead, mochi.OnConnectAuthenticate, mochi.OnSessionEstablish, mochi.OnPacketEncode,
		mochi.OnSessionEstablished, mochi.OnACLCheck, mochi.OnPublish, mochi.OnSubscribe, mochi.OnSubscribed,
		mochi.OnUnsubscribed, mochi.OnPacketProcessed:
		return true
	}
	return false
}

// OnPacketRead gets nothing but CONNECT until the connection has its session and its stream.
func (*hooks) OnPacketRead(cl *mochi.Client, pk packets.Packet) (packets.Packet, error) {
	c := connOf(cl)
	switch pk.FixedHeader.Type {
	case packets.Connect:
		if c.client == nil {
			c.client, c.will = cl, takeWill(&pk)
		}
		// mochi refuses an empty password, which MQTT allows.
		pk.Connect.PasswordFlag = len(pk.Connect.Password) > 0
	case packets.Publish:
		// mochi would drop a message to $SYS unanswered, and its sender would wait for ever.
		if !mochi.IsValidFilter(pk.TopicName, true) {
			return pk, fmt.Errorf("%w: its topic has a wildcard or starts with $SYS", packets.ErrRejectPacket)
		}
	case packets.Disconnect:
		if pk.FixedHeader.Remaining == 1 { // mochi does not decode a reason that stands alone.
			pk.ReasonCode = c.lastByte
		}
		if pk.ReasonCode == packets.CodeDisconnect.Code {
			c.will = nil
		}
		c.stream.Answered(true)
	case packets.Pubrel:
		delete(c.session.unreleased, pk.PacketID)
		c.unreleased = max(c.unreleased-1, 0)
	case packets.Pubrec:
		if pk.ReasonCode >= packets.ErrUnspecifiedError.Code {
			pk.FixedHeader.Type = packets.Puback // A refusal ends the exchange, but mochi would send PUBREL.
		} else {
			c.session.outbox.received(pk.PacketID)
		}
	}
	return pk, nil
}

// takeWill moves the will out of a CONNECT. mochi refuses an empty one, and can publish one after the
// client's next connection has said that it is online. An invalid will is left for mochi to refuse.
func takeWill(pk *packets.Packet) *packets.Packet {
	connect := &pk.Connect
	if !connect.WillFlag {
		return nil
	}
	if connect.WillTopic == "" || connect.WillQos > 2 || !mochi.IsValidFilter(connect.WillTopic, true) {
		connect.WillTopic = ""
		return nil
	}
	will := &packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Publish, Qos: connect.WillQos, Retain: connect.WillRetain, Remaining: pk.FixedHeader.Remaining},
		TopicName:   connect.WillTopic, Payload: connect.WillPayload, Properties: connect.WillProperties,
	}
	connect.WillFlag, connect.WillRetain = false, false
	return will
}

func (h *hooks) OnConnectAuthenticate(cl *mochi.Client, pk packets.Packet) bool {
	c := connOf(cl)
	user, err := c.logIn(string(pk.Connect.Username), pk.Connect.Password)
	if err != nil {
		// Not the name: people type their password there.
		h.broker.env.Note("logins_refused", "refused a login", "from", c.from(), "error", err)
		return false
	}
	c.id, c.user = cl.ID, user
	if user != "" || len(h.broker.gate.Keys().Users) > 0 {
		cl.ID = sessionID(user, cl.ID)
	}
	c.loginBy, c.maxSilence = time.Time{}, time.Duration(pk.Connect.Keepalive)*time.Second*3/2
	return true
}

func (h *hooks) OnSessionEstablish(cl *mochi.Client, _ packets.Packet) {
	h.broker.sessions.attach(connOf(cl))
}

func (*hooks) OnPacketEncode(_ *mochi.Client, pk packets.Packet) packets.Packet {
	switch pk.FixedHeader.Type {
	case packets.Connack:
		pk.Properties.MaximumPacketSize = maxPacket
	case packets.Pubrel, packets.Pubcomp: // mochi knows nothing of the PUBLISH or PUBREC that we sent, and would say so.
		pk.ReasonCode, pk.Properties = packets.CodeSuccess.Code, packets.Properties{}
	}
	return pk
}

func (*hooks) OnSessionEstablished(cl *mochi.Client, _ packets.Packet) { connOf(cl).start() }

// OnACLCheck leaves messages to take, since mochi would answer a refused one out of order or not at all.
func (h *hooks) OnACLCheck(cl *mochi.Client, filter string, write bool) bool {
	return write || h.broker.maySubscribe(connOf(cl).session, filter)
}

// OnPublish answers with the only error after which mochi neither acknowledges nor delivers.
func (*hooks) OnPublish(cl *mochi.Client, pk packets.Packet) (packets.Packet, error) {
	connOf(cl).take(&pk)
	return pk, packets.ErrRejectPacket
}

func (h *hooks) OnSubscribe(cl *mochi.Client, pk packets.Packet) packets.Packet {
	c := connOf(cl)
	h.broker.subscribed.Store(true)
	for i := range pk.Filters {
		sub := &pk.Filters[i]
		if !mochi.IsValidFilter(sub.Filter, false) {
			continue
		}
		if !h.broker.maySubscribe(c.session, sub.Filter) {
			h.broker.env.Note("subscriptions_refused", "a filter takes no topic that its user may receive", "user", c.user, "filter", wire.Clip(sub.Filter, maxFilterLength))
			continue
		}
		// The filter would otherwise keep its whole packet in memory.
		sub.Filter = strings.Clone(sub.Filter)
		isNew, ok := h.broker.sessions.addFilter(c.session, sub.Filter)
		if !ok {
			h.broker.env.Note("subscriptions_refused", "a filter is too long, or there are too many", "from", c.from())
			sub.Filter = "" // Makes mochi refuse it.
		} else if !mochi.IsSharedFilter(sub.Filter) && (sub.RetainHandling == 0 || sub.RetainHandling == 1 && isNew) {
			c.replays = append(c.replays, *sub)
		}
	}
	return pk
}

func (h *hooks) OnSubscribed(cl *mochi.Client, pk packets.Packet, codes []byte) {
	for i, sub := range pk.Filters {
		if codes[i] <= packets.CodeGrantedQos2.Code {
			h.broker.parents.subscribe(cl.ID, sub)
		}
	}
}

// OnUnsubscribed is also called when a session ends.
func (h *hooks) OnUnsubscribed(cl *mochi.Client, pk packets.Packet) {
	for _, sub := range pk.Filters {
		h.broker.parents.tree.Unsubscribe(sub.Filter, cl.ID)
	}
}

func (h *hooks) OnPacketProcessed(cl *mochi.Client, pk packets.Packet, _ error) {
	c := connOf(cl)
	switch pk.FixedHeader.Type {
	case packets.Puback, packets.Pubcomp:
		c.session.outbox.acknowledged(pk.PacketID)
	case packets.Subscribe:
		for _, sub := range c.replays {
			h.broker.retained.each(sub.Filter, func(m *message) { h.broker.deliver(c.session, newDelivery(m, sub.Merge(sub), true)) })
		}
		c.replays = nil
	case packets.Unsubscribe:
		for _, sub := range pk.Filters {
			h.broker.sessions.removeFilter(c.session, sub.Filter)
		}
	}
}
