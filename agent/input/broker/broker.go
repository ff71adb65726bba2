// Package broker is the input that is itself an MQTT broker.
//
// mochi speaks the protocol and keeps the subscriptions. Its hooks hand every message to us, because its
// own delivery acknowledges before the sync, bounds queues by count and not by bytes, resends out of
// order, and stalls a subscriber that fills its Receive Maximum. Its event loop is never started: it
// copies every session and retained message each second.
package broker

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/access"
	"github.com/edgespool/edgespool/agent/input/budget"
	"github.com/edgespool/edgespool/agent/input/mqtt/primary"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

// receiveMaximum is the window of an MQTT 5 publisher.
const receiveMaximum = 1000

type broker struct {
	options *Options
	env     input.Env
	gate    access.Gate
	policy  atomic.Pointer[policy]
	server  *mochi.Server

	plain, web net.Listener // web may be nil.
	limit      accept.Limit
	// memory is for the packets above smallPacket.
	memory *budget.Pool

	sessions *sessions
	parents  parents
	retained *retained
	host     *primary.Host // Usually nil.
	// subscribed is set at the first subscription. Until then, publish skips the search for subscribers.
	subscribed atomic.Bool
}

func newBroker(o *Options, env input.Env) (*broker, error) {
	capabilities := mochi.NewDefaultServerCapabilities()
	capabilities.ReceiveMaximum = receiveMaximum
	capabilities.MaximumClientWritesPending = 0
	capabilities.TopicAliasMaximum = 0
	capabilities.MaximumSessionExpiryInterval = uint32(maxSessionExpiry / time.Second)
	capabilities.Compatibilities.NoInheritedPropertiesOnAck = true
	b := &broker{
		options: o, env: env, limit: accept.Limit{Env: env, MaxClients: o.MaxClients},
		// mochi logs whole packets, passwords included.
		server: mochi.New(&mochi.Options{Capabilities: capabilities, Logger: slog.New(slog.DiscardHandler), ClientNetReadBufferSize: 4 << 10}),
		memory: env.Pool(),
	}
	if err := o.renew(b, nil); err != nil {
		return nil, err
	}
	b.sessions = newSessions(b)
	b.parents.tree = mochi.NewTopicsIndex()
	b.retained = loadRetained(env)
	b.host = o.Host.Open(env.Intake)
	env.Outbox.Enable()
	return b, b.server.AddHook(&hooks{broker: b}, nil)
}

// Run implements input.Input.
func (b *broker) Run(ctx context.Context) {
	b.env.Listening(b.plain.Addr())
	var tasks sync.WaitGroup
	tasks.Go(func() { b.env.Outbox.Serve(ctx, b.publishOwn) })
	if b.host != nil {
		b.host.NewWill() // Only its new timestamp is needed: nodes lose this broker when they lose the agent.
		tasks.Go(func() { b.host.Announce(ctx, b.publishOwn) })
	}
	if b.web != nil {
		tasks.Go(func() { b.acceptWebSockets(ctx) })
	}
	accept.Each(ctx, b.plain, func(conn net.Conn) { b.serve(ctx, conn, conn) })
	tasks.Wait()
	b.sessions.stop()
}

// publish retains a message and queues it for its subscribers.
func (b *broker) publish(pk *packets.Packet, from string) {
	var m *message
	if pk.FixedHeader.Retain {
		m = newMessage(pk)
		b.retained.keep(m)
	}
	if !b.subscribed.Load() {
		return
	}
	found := b.server.Topics.Subscribers(pk.TopicName)
	b.parents.complete(found, pk.TopicName)
	if len(found.Shared) > 0 {
		// A member that may not have the message must not take it from its group.
		for _, members := range found.Shared {
			maps.DeleteFunc(members, func(id string, _ packets.Subscription) bool {
				s := b.sessions.find(id)
				return s == nil || !b.mayReceive(s, pk.TopicName)
			})
		}
		found.SelectShared()
		found.MergeSharedSelected()
	}
	for id, sub := range found.Subscriptions {
		s := b.sessions.find(id)
		if s == nil || sub.NoLocal && id == from {
			continue
		}
		if m == nil {
			m = newMessage(pk)
		}
		b.deliver(s, newDelivery(m, sub, pk.FixedHeader.Retain && sub.RetainAsPublished))
	}
}

func (b *broker) deliver(s *session, d delivery) {
	if b.mayReceive(s, d.topic) && !s.outbox.add(d) {
		b.env.Note("deliveries_dropped", "a subscriber is too far behind and misses messages; the spool still gets them", "client", s.clientID)
	}
}

// allowsWill counts a will that it refuses.
func (b *broker) allowsWill(will *packets.Packet, from *session) bool {
	allowed := b.mayPublish(from, will.TopicName)
	if !allowed {
		b.noteRefusal("a will is dropped: its user may not publish to that topic", from, will.TopicName)
	}
	return allowed
}

func (b *broker) noteRefusal(text string, from *session, name string) {
	b.env.Note("publishes_refused", text, "user", from.user, "client", from.clientID, "topic", wire.Clip(name, maxFilterLength))
}

// publishWill publishes a will and submits it like any other message. Nobody could resend it, so it does not wait for
// room.
func (b *broker) publishWill(will *packets.Packet, from *session) {
	if !b.allowsWill(will, from) {
		return
	}
	b.publish(will, from.id)
	stream := b.env.Intake.Open(input.StreamOptions{})
	defer stream.Close()
	_, _ = stream.Submit(&input.Message{Topic: will.TopicName, Payload: will.Payload})
}
