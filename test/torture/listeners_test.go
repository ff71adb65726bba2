//go:build linux

package torture

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	coap "github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/udp/coder"

	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// retryAfter spaces a device's tries.
const retryAfter = 100 * time.Millisecond

// eachDevice gives every device a goroutine, and a queue of its own messages that closes when ctx ends.
func eachDevice(device func(context.Context, chan message)) func(context.Context, <-chan message) {
	return func(ctx context.Context, feed <-chan message) {
		var (
			queues  [devices]chan message
			running sync.WaitGroup
		)
		defer running.Wait()
		for i := range queues {
			queues[i] = make(chan message, 8)
			defer close(queues[i])
			running.Go(func() { device(ctx, queues[i]) })
		}
		for {
			select {
			case m := <-feed:
				select {
				case queues[m%devices] <- m:
				case <-ctx.Done():
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// insist tries a message until the agent has answered for it. The input must recognise the repeats.
func (l *ledger) insist(ctx context.Context, m message, try func() (answered bool)) {
	l.advance(m, owed)
	for ctx.Err() == nil {
		if try() {
			l.advance(m, acknowledged)
			return
		}
		time.Sleep(retryAfter)
	}
}

func overHTTP(t *testing.T, l *ledger) *sender {
	listen := servers.FreeAddr(t)
	way := link.New(t, listen)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: devices}}
	t.Cleanup(client.CloseIdleConnections)
	post := func(ctx context.Context, m message) bool {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+way.Addr+"/"+m.topic(), bytes.NewReader(m.payload()))
		request.Header.Set("Idempotency-Key", strconv.Itoa(int(m)))
		reply, err := client.Do(request)
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		_, _ = io.Copy(io.Discard, reply.Body)
		return reply.StatusCode == http.StatusOK || reply.StatusCode == http.StatusBadRequest && m.cutOff()
	}
	return &sender{
		name: "http", input: fmt.Sprintf(`{type: http, listen: "%s"}`, listen), link: way,
		send: eachDevice(func(ctx context.Context, queue chan message) {
			for m := range queue {
				l.insist(ctx, m, func() bool { return post(ctx, m) })
			}
		}),
	}
}

func overCoAP(t *testing.T, l *ledger) *sender {
	listen := servers.FreeAddr(t)
	return &sender{
		name: "coap", input: fmt.Sprintf(`{type: coap, listen: "%s"}`, listen),
		send: eachDevice(func(ctx context.Context, queue chan message) {
			conn, err := net.Dial("udp", listen)
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			for m := range queue {
				l.insist(ctx, m, func() bool { return confirm(conn, m) })
			}
		}),
	}
}

// confirm sends the same datagram at every try.
func confirm(conn net.Conn, m message) bool {
	request := coap.Message{Type: coap.Confirmable, Code: codes.POST, MessageID: int32(uint16(m / devices)), Payload: m.payload()}
	request.Options, _, _ = request.Options.SetPath(make([]byte, 64), m.topic())
	buffer := make([]byte, 1024)
	n, _ := coder.DefaultCoder.Encode(request, buffer)
	_, err := conn.Write(buffer[:n])
	for _ = conn.SetReadDeadline(time.Now().Add(3 * retryAfter)); err == nil; {
		answer := coap.Message{Options: make(coap.Options, 0, 8)}
		if n, err = conn.Read(buffer); err == nil {
			_, err = coder.DefaultCoder.Decode(buffer[:n], &answer)
		}
		if err == nil && answer.MessageID == request.MessageID && answer.Code != codes.Empty {
			return answer.Code == codes.Changed || answer.Code == codes.BadRequest && m.cutOff()
		}
	}
	return false
}

// A dialogue is a connection on which each message gets one answer, in order.
type dialogue struct {
	say   func(payload []byte) error
	hear  func() (string, error)
	close func()
}

// converse sends ahead of the answers, and never sends a message again: these inputs would store it again.
func (l *ledger) converse(dial func(ctx context.Context, first message) (*dialogue, error)) func(context.Context, <-chan message) {
	return eachDevice(func(ctx context.Context, queue chan message) {
		for m := range queue {
			d, err := dial(ctx, m)
			if err != nil {
				continue
			}
			for open := true; open && l.exchange(d, m, queue); {
				m, open = <-queue
			}
			d.close()
		}
	})
}

// exchange sends a message with all that wait behind it, and reports whether the connection is still good.
func (l *ledger) exchange(d *dialogue, first message, queue chan message) bool {
	burst := []message{first}
	for range len(queue) {
		burst = append(burst, <-queue)
	}
	for _, m := range burst {
		_ = d.say(m.payload()) // Earlier ones may still be answered.
	}
	for _, m := range burst {
		answer, err := d.hear()
		if stored := answer == "ok" || strings.HasPrefix(answer, "error: ") && m.cutOff(); err != nil || !stored {
			return false
		}
		l.advance(m, acknowledged)
	}
	return true
}

func overTCP(t *testing.T, l *ledger) *sender {
	listen := servers.FreeAddr(t)
	way := link.New(t, listen)
	return &sender{
		name: "tcp", input: fmt.Sprintf(`{type: tcp, listen: "%s", device_topic: "torture/{device}"}`, listen), link: way,
		send: l.converse(func(ctx context.Context, first message) (*dialogue, error) {
			conn, err := net.Dial("tcp", way.Addr)
			if err != nil {
				return nil, err
			}
			lines, forget := bufio.NewReader(conn), context.AfterFunc(ctx, func() { _ = conn.Close() })
			d := &dialogue{
				say:   func(payload []byte) error { _, err := conn.Write(append(payload, '\n')); return err },
				hear:  func() (string, error) { line, err := lines.ReadString('\n'); return strings.TrimSpace(line), err },
				close: func() { forget(); _ = conn.Close() },
			}
			_ = d.say([]byte("uid:" + first.device())) // The answer tells.
			if answer, _ := d.hear(); answer != "ok" {
				d.close()
				return nil, fmt.Errorf("the login was answered with %q", answer)
			}
			return d, nil
		}),
	}
}

func overWebSocket(t *testing.T, l *ledger) *sender {
	listen := servers.FreeAddr(t)
	way := link.New(t, listen)
	return &sender{
		name: "websocket", input: fmt.Sprintf(`{type: websocket, listen: "%s"}`, listen), link: way,
		send: l.converse(func(ctx context.Context, first message) (*dialogue, error) {
			conn, _, err := websocket.Dial(ctx, "ws://"+way.Addr+"/"+first.topic(), nil) //nolint:bodyclose // Dial owns the body.
			if err != nil {
				return nil, err
			}
			return &dialogue{
				say:   func(payload []byte) error { return conn.Write(ctx, websocket.MessageText, payload) },
				hear:  func() (string, error) { _, answer, err := conn.Read(ctx); return string(answer), err },
				close: func() { _ = conn.CloseNow() },
			}, nil
		}),
	}
}
