package rabbit

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

// method is a frame of the class "connection".
func method(id byte, arguments string) []byte {
	frame := binary.BigEndian.AppendUint32([]byte{1, 0, 0}, uint32(4+len(arguments)))
	return append(append(append(frame, 0, 10, 0, id), arguments...), 0xce)
}

// standIn takes any login, and then says without end that its alarm is over.
func standIn(conn net.Conn, flooding chan<- struct{}) {
	skipFrame := func() {
		var head [7]byte
		_, _ = io.ReadFull(conn, head[:])
		_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head[3:]))+1)
	}
	const start, tune, openOK, unblocked = 10, 30, 41, 61
	_, _ = io.CopyN(io.Discard, conn, 8)
	_, _ = conn.Write(method(start, "\x00\x09\x00\x00\x00\x00\x00\x00\x00\x05PLAIN\x00\x00\x00\x05en_US"))
	skipFrame()
	_, _ = conn.Write(method(tune, "\x00\x00\x00\x02\x00\x00\x00\x3c"))
	skipFrame()
	skipFrame()
	_, err := conn.Write(method(openOK, "\x00"))
	for notices := bytes.Repeat(method(unblocked, ""), 300); err == nil; {
		_, err = conn.Write(notices)
		select {
		case flooding <- struct{}{}:
		default:
		}
	}
	close(flooding)
}

type failingConn struct {
	net.Conn
	fails atomic.Bool
}

func (c *failingConn) Write(p []byte) (int, error) {
	if c.fails.Load() {
		return 0, errors.New("the cable is out")
	}
	return c.Conn.Write(p)
}

func TestAWriteFailsWhileNoticesOfAnAlarmArrive(t *testing.T) {
	for range 50 {
		near, far := net.Pipe()
		socket, flooding := &failingConn{Conn: near}, make(chan struct{})
		go standIn(far, flooding)
		o := Options{URL: "amqp://127.0.0.1"}
		c, err := o.Dial(t.Context(), func(context.Context, string, string) (net.Conn, error) { return socket, nil }, "test")
		if err != nil {
			t.Fatal(err)
		}
		<-flooding
		socket.fails.Store(true)
		if _, err := c.NewPublisher(1); err == nil {
			t.Error("a channel has opened")
		}
		<-c.Ended()
		if err := c.Explain(nil); !strings.Contains(err.Error(), "the cable is out") {
			t.Errorf("got %v", err)
		}
		c.Close()
	}
}
