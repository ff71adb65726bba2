package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/coder/websocket"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/link"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/budget"
	"github.com/edgespool/edgespool/agent/input/listener"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// ordinaryFrame is what every connection may hold. The rest of a larger frame comes out of input.SharedMemory.
	ordinaryFrame = 32 << 10
	// window is more frames than a gateway usually has on their way, so that the intake groups their commits.
	window = 32
)

// A conn is one connection of a gateway. One goroutine reads it, and another acknowledges.
type conn struct {
	*server
	login  login
	socket net.Conn
	ws     *websocket.Conn
	// running is the input's. open ends with it, or when the connection is cut.
	running, open context.Context
	cut           context.CancelCauseFunc

	stream  input.Stream
	claim   *budget.Claim
	decoder *record.StreamDecoder
	marker  marker
	answers answers
	// unsubscribe is nil unless the gateway takes commands.
	unsubscribe func()
	// fetching names the file that the gateway was last allowed to read.
	fetching string
}

func (s *server) newConn(ctx context.Context, l login, socket net.Conn, ws *websocket.Conn) *conn {
	ws.SetReadLimit(-1) // Each kind of message has its own.
	c := &conn{server: s, login: l, socket: socket, ws: ws, running: ctx, decoder: record.NewStreamDecoder()}
	c.claim = s.memory.NewClaim(listener.Interrupter(socket))
	open, end := context.WithCancelCause(ctx)
	c.open, c.cut = open, func(cause error) {
		end(cause)
		_ = accept.SocketOf(socket).Close()
	}
	return c
}

func (c *conn) serve() {
	defer listener.WatchStop(c.running, c.socket)()
	c.stream = c.env.Intake.Open(input.StreamOptions{Window: window})
	acknowledged := c.startAnswers()
	var err error
	for err == nil {
		err = c.receive()
	}
	if c.unsubscribe != nil {
		c.unsubscribe()
	}
	switch {
	case errors.Is(err, link.ErrBroken):
		c.env.Note("frames_refused", "refused a gateway's message, and closed its connection", "gateway", c.login.gateway, "error", err)
		c.finish(err)
	case errors.Is(err, input.ErrClosed) || c.running.Err() != nil:
		c.finish(nil)
	}
	c.cut(err)
	c.stream.Close()
	<-acknowledged
	_ = c.ws.CloseNow()
	if cause := context.Cause(c.open); errors.Is(cause, errRevoked) {
		c.env.Log.Info("cut off a gateway", "gateway", c.login.gateway, "error", cause)
	} else {
		c.env.Log.Debug("a gateway's connection has ended", "gateway", c.login.gateway, "error", cause)
	}
}

// finish lets the gateway hear of all that was stored, and then of the fault if there is one.
func (c *conn) finish(fault error) {
	c.awaitAcknowledgements()
	socket := accept.SocketOf(c.socket)
	if fault == nil {
		_ = socket.CloseWrite()
	} else {
		text := fmt.Appendf(nil, "%.300s", fault.Error())
		_ = c.send(link.Header{Kind: link.Refusal, N: len(text)}, text)
	}
	// Closing with bytes unread would reset the connection, and that could overtake these last words.
	_ = socket.SetReadDeadline(time.Now().Add(loginTime))
	_, _ = io.Copy(io.Discard, socket)
}

func (c *conn) receive() error {
	listener.SetReadTimeout(c.running, c.socket, link.Silence)
	m, err := link.Next(c.ws)
	if err != nil {
		return err
	}
	if m.Kind == link.Records || m.Kind == link.Report {
		return c.receiveFrame(m)
	}
	body, err := m.Body(nil)
	if err != nil {
		return err
	}
	switch m.Kind {
	case link.Fetch:
		c.env.Roster.Heard(c.login.gateway)
		return c.sendFile(body)
	case link.Ping:
		c.env.Roster.Heard(c.login.gateway)
		return c.sayAlive()
	case link.Subscribe:
		if c.unsubscribe == nil {
			c.unsubscribe = c.env.Roster.Subscribe(c.login.gateway, c)
		}
		return nil
	}
	return link.Brokenf("a gateway sends none of kind %d", m.Kind)
}

func (c *conn) receiveFrame(m link.Message) error {
	c.frameBegins()
	defer c.claim.Release()
	frame, err := m.Body(func(read int) (err error) {
		if c.env.Roster.Heard(c.login.gateway); read >= ordinaryFrame {
			err = c.growClaim()
		}
		listener.SetReadTimeout(c.running, c.socket, link.Silence)
		return err
	})
	if err != nil {
		return err
	}
	c.claim.Complete()
	c.frameArrived()
	if err := c.store(m.Kind, frame); err != nil {
		return err
	}
	if m.Kind == link.Report {
		return c.sayAlive() // At once, so that TCP's own acknowledgement shares the packet.
	}
	c.frameTaken()
	return nil
}

// growClaim waits without a limit, since the frames that wait for a full spool may hold all the memory. Hanging up
// would only make the gateway send its frame again.
func (c *conn) growClaim() error {
	c.claim.Received(link.ReadStep)
	c.answers.needsMemory.Store(true)
	defer c.answers.needsMemory.Store(false)
	return c.claim.Grow(c.open, link.ReadStep, math.MaxInt64)
}

// store waits for as long as the spool is full. Nothing is read meanwhile, which slows the gateway.
func (c *conn) store(kind link.Kind, frame []byte) error {
	var decoded *input.Decoded
	select {
	case decoded = <-c.decoded:
	case <-c.open.Done():
		return context.Cause(c.open)
	}
	defer func() {
		decoded.Records.Reset()
		c.decoded <- decoded
	}()
	batch := &decoded.Records
	if err := c.decoder.Append(batch, frame); err != nil {
		return link.Brokenf("%v", err)
	}
	// A name is sent once, but takes memory and time for each record that has it.
	if end, _ := batch.BlockEnd(0); end < batch.Len() {
		return link.Brokenf("it holds more than a block")
	}
	for i := range batch.Records {
		if batch.Oversized(i) {
			return link.Brokenf("a record is past the limits on its size")
		}
	}
	if c.open.Err() != nil { // The roster may have forgotten a revoked gateway by now.
		return context.Cause(c.open)
	}
	if kind == link.Report {
		fleet.DateStates(batch)
		c.env.Roster.Report(c.login.gateway, batch)
	} else {
		c.env.Roster.Note(c.login.gateway, batch)
	}
	c.mark(batch)

	m := input.Message{Topic: c.login.gateway, Payload: frame, Decoded: decoded, WantsAck: true, ID: uint16(kind)}
	fault, err := input.SubmitWhenReady(c.open, c.env.Intake, c.stream, &m)
	if fault != nil {
		// Without its stream the dead letter here cannot be read, so the gateway has to keep the records.
		return link.Brokenf("%v", fault)
	}
	return err
}

// Dispatch implements fleet.Dispatcher.
func (c *conn) Dispatch(_ context.Context, command *fleet.Command) error {
	body, err := link.EncodeCommand(command)
	if err != nil {
		return fmt.Errorf("%w: %w", fleet.ErrNotSent, err)
	}
	return c.send(link.Header{Kind: link.Command, N: len(body)}, body)
}

// send cuts off a gateway that takes nothing.
func (c *conn) send(h link.Header, body []byte) error {
	stuck := time.AfterFunc(loginTime, func() { c.cut(errors.New("it reads nothing")) })
	defer stuck.Stop()
	err := link.Send(c.ws, h, body)
	if err != nil {
		c.cut(err)
	}
	return err
}
