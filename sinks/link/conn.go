package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/link"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

const (
	// pingAfter is a little over the usual time between reports, which then serve as pings.
	pingAfter = link.Heartbeat + 2*time.Second
	// waitingCommands is how many may wait for the gateway to look at them.
	waitingCommands = 64
)

// A receipt gets nil once the centre has stored a frame, or the centre's refusal of it. It has room for one.
type receipt chan error

// A conn is one connection, with the stream of records that began with it.
type conn struct {
	ws      *websocket.Conn
	env     sink.Env
	host    string
	timeout time.Duration
	// open ends with the connection, and its cause says why. done is closed once no receipt can change.
	open     context.Context
	cut      context.CancelCauseFunc
	done     chan struct{}
	commands chan fleet.Delivery

	// requests counts the Fetch messages, and parts has the last answer.
	requests byte
	parts    chan link.Part

	// sending keeps the frames on the wire in the order of their encoding.
	sending turn
	encoder *record.StreamEncoder

	mu      sync.Mutex
	unacked []receipt
	// answered is closed when the centre is next heard. It is nil, and silence is stopped, while no answer is due.
	answered      chan struct{}
	silence, idle *time.Timer
	full          bool
}

func newConn(open context.Context, cut context.CancelCauseFunc, ws *websocket.Conn, u *uplink) *conn {
	c := &conn{
		ws: ws, env: u.env, host: u.target.Host, timeout: time.Duration(u.options.Timeout), open: open, cut: cut,
		done: make(chan struct{}), commands: make(chan fleet.Delivery, waitingCommands), sending: make(turn, 1), encoder: record.NewStreamEncoder(),
		parts: make(chan link.Part, 1),
	}
	ws.SetReadLimit(-1) // Each kind of message has its own.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silence = time.AfterFunc(c.timeout, func() { cut(fmt.Errorf("no answer from %s for %v", c.host, c.timeout)) })
	c.silence.Stop()
	c.idle = time.AfterFunc(pingAfter, func() { _ = c.send(link.Ping, nil, nil) }) // A failure cuts the connection.
	go c.run()
	return c
}

func (c *conn) run() {
	defer close(c.done)
	var err error
	for err == nil {
		err = c.receive()
	}
	c.lose(err)
	_ = c.ws.CloseNow()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silence.Stop()
	c.idle.Stop()
	c.setFull(false)
}

func (c *conn) lose(err error) {
	// The library's own words help nobody.
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	} else if !errors.Is(err, link.ErrBroken) {
		err = errors.New("the other end has closed it")
	}
	c.cut(fmt.Errorf("the connection to %s was lost: %w", c.host, err))
}

// send sends a message, whose body encode makes unless it is nil. Only Records have a receipt. After an error the
// connection has ended.
func (c *conn) send(kind link.Kind, encode func(*record.StreamEncoder) []byte, r receipt) error {
	if err := c.sending.take(c.open); err != nil {
		return err
	}
	defer c.sending.release()
	var body []byte
	if encode != nil {
		body = encode(c.encoder)
	}
	c.mu.Lock()
	if r != nil {
		c.unacked = append(c.unacked, r)
	}
	if c.open.Err() == nil {
		c.idle.Reset(pingAfter)
		if kind != link.Subscribe {
			c.expectAnswer()
		}
	}
	c.mu.Unlock()
	if err := link.Send(c.ws, link.Header{Kind: kind, N: len(body)}, body); err != nil {
		c.lose(err)
		return context.Cause(c.open)
	}
	return nil
}

func (c *conn) expectAnswer() {
	if c.answered == nil {
		c.answered = make(chan struct{})
		c.silence.Reset(c.timeout)
	}
}

// await returns nil once the receipt's frame is stored.
func (c *conn) await(r receipt) (refused bool, err error) {
	select {
	case err = <-r:
	case <-c.done:
		if len(r) == 0 {
			return false, context.Cause(c.open)
		}
		err = <-r
	}
	return err != nil, err
}

// awaitAnswer returns nil once the centre has been heard after the last message to it.
func (c *conn) awaitAnswer(ctx context.Context) error {
	c.mu.Lock()
	answered := c.answered
	c.mu.Unlock()
	if answered == nil {
		return nil
	}
	select {
	case <-answered:
		return nil
	case <-c.open.Done():
		return context.Cause(c.open)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conn) receive() error {
	m, err := link.Next(c.ws)
	if err != nil {
		return err
	}
	body, err := m.Body(nil)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch m.Kind {
	case link.Ack:
		if m.N > len(c.unacked) {
			return link.Brokenf("it acknowledges more than was sent")
		}
		for _, r := range c.unacked[:m.N] {
			r <- nil
		}
		c.unacked = c.unacked[m.N:]
		c.setFull(false)
	case link.Full:
		c.setFull(true)
	case link.Refusal:
		err := fmt.Errorf("%s refused a message: %.300q", c.host, body)
		c.cut(err) // This comes first, or the writer's next frame could take this connection.
		if len(c.unacked) > 0 {
			c.unacked[0] <- err
		}
		return err
	case link.File:
		if err := c.takePart(body); err != nil {
			return err
		}
	case link.Command:
		c.deliver(link.DecodeCommand(body))
		return nil // It proves nothing of the way to the centre.
	default:
		return link.Brokenf("a centre sends none of kind %d", m.Kind)
	}
	if c.answered != nil {
		close(c.answered)
	}
	c.answered = nil
	if c.silence.Stop(); len(c.unacked) > 0 {
		c.expectAnswer()
	}
	return nil
}

// setFull only warns. The writes wait, since sending their records again would cost bytes and help nothing.
func (c *conn) setFull(full bool) {
	if full == c.full {
		return
	}
	text := ""
	if c.full = full; full {
		text = "the centre cannot store records at present, so they wait here; run edgespool status at the centre"
	}
	c.env.Warn("centre", text)
}

func (c *conn) isFull() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.full
}

// deliver never waits, or acknowledgements would wait behind it. The centre shows a dropped command as unanswered.
func (c *conn) deliver(command *fleet.Command, err error) {
	settle := func(disposition fleet.Disposition) {
		if disposition == fleet.Requeue {
			c.deliver(command, err)
		}
	}
	select {
	case c.commands <- fleet.Delivery{Command: command, Err: err, Settle: settle}:
	default:
		c.env.Log.Warn("dropping a command, as too many are waiting")
	}
}
