package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"
)

// farewell is the time that a server gets to take note of a close.
const farewell = 300 * time.Millisecond

// lifetime is that of a channel's keys, which are renewed before it ends.
const lifetime = time.Hour

// A channel is one connection. Its first error ends it.
type channel struct {
	secure *uasc.SecureChannel
	alive  context.Context
	end    context.CancelCauseFunc
	// config is the library's. trusted is the server's certificate, and nil without security.
	config  *uasc.Config
	policy  string
	trusted []byte
}

// verify ends the channel unless it still has the trusted certificate and the chosen policy. The library takes both
// unchecked from the answer that opens the channel, and again from each that renews its keys. It tells of no renewal,
// so this follows every answer: one that came under new keys has come after the change.
//
// The library lends no lock for config, so a renewal can write while this reads. A true server's renewal writes the
// same bytes with the same lengths, so any mix of old and new passes. A false one is caught by the first answer after it.
func (c *channel) verify() error {
	if c.trusted == nil || c.config.SecurityPolicyURI == c.policy && bytes.HasPrefix(c.config.RemoteCertificate, c.trusted) {
		return nil
	}
	c.end(errImpostor)
	return errImpostor
}

func dial(ctx context.Context, url string) (*uacp.Conn, error) {
	size := uint32(uacp.DefaultReceiveBufSize)
	for {
		dialer := uacp.Dialer{ClientACK: &uacp.Acknowledge{ReceiveBufSize: size, SendBufSize: size}}
		conn, err := dialer.Dial(ctx, url)
		if err != nil {
			return nil, err
		}
		// The library takes the server's two buffers for its own, which is right only if they are equal.
		smaller := min(conn.ReceiveBufSize(), conn.SendBufSize())
		if conn.ReceiveBufSize() == conn.SendBufSize() || size != uacp.DefaultReceiveBufSize || smaller >= size {
			return conn, nil
		}
		conn.Close()
		size = smaller
	}
}

// openChannel connects. The channel lasts until ctx ends, unless keep is called before.
func (o *Options) openChannel(ctx context.Context, config *uasc.Config) (c *channel, keep func() bool, err error) {
	config.Lifetime, config.RequestTimeout = uint32(lifetime.Milliseconds()), time.Duration(o.Timeout)
	dialing, cancel := context.WithTimeout(ctx, config.RequestTimeout)
	defer cancel()
	conn, err := dial(dialing, o.url())
	if err != nil {
		return nil, nil, explain(err)
	}
	c, faults := &channel{config: config, policy: config.SecurityPolicyURI, trusted: leafOf(config.RemoteCertificate)}, make(chan error, 1)
	if c.secure, err = uasc.NewSecureChannel(o.url(), conn, config, faults); err != nil {
		conn.Close()
		return nil, nil, err
	}
	c.alive, c.end = context.WithCancelCause(context.Background())
	go func() {
		select {
		case err := <-faults:
			c.end(explain(err))
		case <-c.alive.Done():
		}
		conn.Close()
		c.secure.Close()
	}()
	keep = context.AfterFunc(ctx, func() { c.end(ctx.Err()) })
	if err = c.secure.Open(ctx); err == nil {
		err = c.verify()
	}
	if err != nil {
		c.end(c.blame(err))
		return nil, nil, context.Cause(c.alive)
	}
	return c, keep, nil
}

// blame prefers what has ended the channel to its effect on a request.
func (c *channel) blame(err error) error {
	if c.alive.Err() != nil {
		return context.Cause(c.alive)
	}
	return explain(err)
}

func (c *channel) close() {
	defer time.AfterFunc(farewell, func() { c.end(errClosed) }).Stop()
	c.secure.Close()
	c.end(errClosed)
}

var errClosed = errors.New("the connection is closed")

func send[R ua.Response](ctx context.Context, c *channel, token *ua.NodeID, timeout time.Duration, request ua.Request) (response R, err error) {
	// The library would use up a sequence number, and the server would then hang up.
	if ctx.Err() != nil {
		return response, context.Cause(ctx)
	}
	err = c.secure.SendRequestWithTimeout(ctx, request, token, timeout, func(r ua.Response) error {
		var ok bool
		if response, ok = r.(R); !ok {
			return fmt.Errorf("the server answered a %T with a %T", request, r)
		}
		return c.verify()
	})
	if err != nil {
		err = c.blame(err)
	}
	return response, err
}

// A Status is a status code of the server's, as an error.
type Status ua.StatusCode

func (s Status) Error() string { return StatusName(ua.StatusCode(s)) }

// Unwrap lets errors.Is find the library's constants.
func (s Status) Unwrap() error { return ua.StatusCode(s) }

// explain puts the library's errors into few and steady words.
func explain(err error) error {
	if refusal, ok := errors.AsType[*uacp.Error](err); ok {
		return Status(refusal.ErrorCode)
	}
	code, isStatus := errors.AsType[ua.StatusCode](err)
	switch {
	case code == ua.StatusBadTimeout || errors.Is(err, context.DeadlineExceeded):
		return ErrNoAnswer
	case isStatus:
		return Status(code)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errHungUp
	case exceedsBuffers(err):
		return Status(ua.StatusBadResponseTooLarge)
	case isBroken(err):
		return errBroken
	}
	return err
}

// ErrNoAnswer says that a request has timed out.
var ErrNoAnswer = errors.New("the server does not answer in time")

var (
	errHungUp = errors.New("the server has closed the connection")
	errBroken = errors.New("the connection has broken")
)
