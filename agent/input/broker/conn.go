package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/mqtt/ack"
	"github.com/edgespool/edgespool/agent/internal/nagle"
)

// A conn is one client's connection. Its fields belong to the goroutine on which mochi reads and calls
// the hooks, unless they are set before the session is shared.
type conn struct {
	*link
	broker *broker
	// accepted is the connection below any WebSocket.
	accepted net.Conn
	// running ends when the agent stops.
	running context.Context
	// gone is closed once the connection has released its session.
	gone chan struct{}

	client *mochi.Client
	// id is the one that the client gave. client.ID names its session.
	id      string
	user    string
	session *session
	will    *packets.Packet
	// replays are the subscriptions of the current SUBSCRIBE that are due retained messages.
	replays []packets.Subscription

	stream  input.Stream
	message input.Message
	answers answers
	// unreleased counts the messages at QoS 2 that this connection has brought and not released.
	unreleased int
	// refusing says that a message was not taken, so no later one may be acknowledged.
	refusing bool
	tasks    sync.WaitGroup
}

func connOf(cl *mochi.Client) *conn { return cl.Net.Conn.(*conn) }

// serve runs a connection to its end.
func (b *broker) serve(ctx context.Context, accepted, stream net.Conn) {
	c := &conn{link: newLink(accept.SocketOf(accepted), stream, b.memory), broker: b, accepted: accepted, running: ctx, gone: make(chan struct{})}
	c.answers.link = c.link
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-c.alive.Done():
		case <-time.After(accept.StopTimeout):
			_ = c.Close()
		}
	})
	defer stop()

	c.logEnd(c.converse())
	_ = c.Close()
	_ = stream.Close()
	c.large = nil // A lasting session keeps mochi's client, and that keeps c.
	c.memory.Release()
	if c.stream != nil {
		c.stream.Close()
	}
	if c.session != nil {
		b.sessions.detach(c)
	}
	c.tasks.Wait()
	close(c.gone)
}

func (c *conn) converse() (err error) {
	defer func() {
		// mochi's decoder indexes past the end of some truncated packets.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", packets.ErrMalformedPacket, cause)
		}
	}()
	if !accept.Handshake(c.running, c.broker.env, c.Conn, loginTime) {
		return nil
	}
	return c.broker.server.EstablishConnection("", c)
}

// logEnd logs why a connection ended, if the operator should know.
func (c *conn) logEnd(err error) {
	code, isCode := errors.AsType[packets.Code](err)
	switch {
	case c.stalled.Load():
		c.broker.env.Note("senders_stalled", "a client was disconnected: it stalled in a large packet, and others needed the memory", "from", c.from())
	case errors.Is(err, errTooLarge):
		c.broker.env.Note("packets_too_large", "a client was disconnected", "from", c.from(), "error", err)
	case isCode && code.Code >= packets.ErrUnspecifiedError.Code && code != packets.ErrBadUsernameOrPassword:
		c.broker.env.Note("protocol_errors", "a client was disconnected", "from", c.from(), "error", err)
	}
}

func (c *conn) from() netip.Addr { return accept.Peer(c.socket).Addr().Unmap() }

// start opens the stream to the intake, once CONNACK has been sent.
func (c *conn) start() {
	properties := &c.client.Properties
	var options input.StreamOptions
	if sessionExpiry(c.client) > 0 || !properties.Clean {
		// Trust the publisher's flag, not our table: its session outlasts a restart of the agent.
		options.Session, options.Resumed = c.client.ID, !properties.Clean
	}
	if properties.ProtocolVersion == 5 {
		options.Window = receiveMaximum
	}
	if c.will != nil && !c.broker.allowsWill(c.will, c.session) {
		c.will = nil // Refusing the connection for it would cost the client's readings.
	}
	c.stream = c.broker.env.Intake.Open(options)
	c.tasks.Go(c.acknowledge)
	c.session.outbox.connect(c)
}

func (c *conn) acknowledge() {
	// Nothing answers an acknowledgement at QoS 1, so one that has left may well have arrived.
	answered := sync.OnceFunc(func() { c.stream.Answered(false) })
	ack.Relay(c.running, c.stream, func(ids []uint16) error {
		defer nagle.QuickAck(c.socket)
		err := c.answers.acknowledge(ids)
		if err == nil {
			answered()
		}
		return err
	})
	c.sendDisconnect(packets.ErrServerShuttingDown)
	// Closing with messages unread would reset the connection, and the last acknowledgements with it.
	_ = c.socket.CloseWrite()
}

func (c *conn) sendDisconnect(reason packets.Code) {
	if c.client.Properties.ProtocolVersion == 5 {
		_ = c.writeAll([]byte{packets.Disconnect << 4, 2, reason.Code, 0})
	}
}

// take passes a message to the subscribers and the spool, without waiting for the sync.
func (c *conn) take(pk *packets.Packet) {
	if c.refusing {
		return
	}
	qos, version := pk.FixedHeader.Qos, c.client.Properties.ProtocolVersion
	if !c.broker.mayPublish(c.session, pk.TopicName) {
		c.broker.noteRefusal("a message is refused: its user may not publish to that topic", c.session, pk.TopicName)
		if qos > 0 {
			c.answers.refuse(pk, version)
		}
		return
	}
	if c.woken && c.broker.subscribed.Load() {
		// On a busy machine several connections wake together, in any order. A subscription that another client sent
		// just before this message should have its turn first.
		c.woken = false
		runtime.Gosched()
	}
	if qos < 2 {
		c.broker.publish(pk, c.client.ID)
	} else if c.unreleased++; c.unreleased > receiveMaximum && version == 5 {
		c.broker.env.Note("protocol_errors", "a client was disconnected", "from", c.from(), "error", packets.ErrReceiveMaximum)
		c.refusing = true
		c.closeAfter([]byte{packets.Disconnect << 4, 2, packets.ErrReceiveMaximum.Code, 0})
		return
	}
	c.message = input.Message{
		Topic: pk.TopicName, Payload: pk.Payload, WantsAck: qos > 0, ID: pk.PacketID, Dup: pk.FixedHeader.Dup, Transient: true,
	}
	var hash uint64
	if qos == 2 {
		c.answers.encoder.NoteQoS2(pk.PacketID)
		hash = xxhash.Sum64String(pk.TopicName) ^ xxhash.Sum64(pk.Payload)
		c.message.Repeat = pk.FixedHeader.Dup && c.session.unreleased[pk.PacketID] == hash
	}
	_, err := c.stream.Submit(&c.message)
	c.broker.host.Observe(&c.message, errors.Is(err, input.ErrBusy))
	for c.message.WantsAck && errors.Is(err, input.ErrBusy) && c.awaitRoom() {
		_, err = c.stream.Submit(&c.message)
	}
	if qos > 0 && err == nil {
		c.answers.taken++
	}
	// A message that was not taken will come again, so subscribers get one at QoS 2 only now.
	if qos == 2 && err == nil && !c.message.Repeat {
		if len(c.session.unreleased) < receiveMaximum {
			c.session.unreleased[pk.PacketID] = hash
		}
		c.broker.publish(pk, c.client.ID)
	}
	c.refusing = c.message.WantsAck && err != nil
	c.message = input.Message{}
}

// awaitRoom waits until the spool has room, and returns false if the connection or the agent ends first. The client's
// pings are stuck behind its unread messages, so it sends PINGRESP unasked. That also detects a client that has left.
func (c *conn) awaitRoom() bool {
	interval := writeTime
	if c.maxSilence > 0 {
		interval = min(interval, c.maxSilence/4)
	}
	for c.running.Err() == nil && c.alive.Err() == nil {
		ctx, cancel := context.WithTimeout(c.alive, interval)
		err := c.broker.env.Intake.Ready(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err == nil
		}
		_ = c.writeAll([]byte{packets.Pingresp << 4, 0})
	}
	return false
}
