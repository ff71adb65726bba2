package broker

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/budget"
	it "github.com/edgespool/edgespool/agent/input/inputtest"
	"github.com/edgespool/edgespool/test/servers"
)

func TestAWebSocketFrameThatIsCutAltersNoMessage(t *testing.T) {
	s := newSite(t, func(o *Options) { o.WebSocketListen = servers.FreeAddr(t) })
	conn, err := net.Dial("tcp", s.options.WebSocketListen)
	if err != nil {
		t.Fatal(err)
	}
	p := it.NewPeer(t, conn)
	_, _ = io.WriteString(p, "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"+
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
	_, _ = p.Read(make([]byte, 1000))

	// The second message spans two reads, and the link breaks in the packet after it.
	payload := strings.Repeat("1", 3000)
	message := string(it.Packet(it.Publish, it.Text("a"), payload))
	body := []byte(string(it.Packet(it.Connect, it.Text("MQTT"), "\x04\x02\x00\x00", it.Text("d"))) + strings.Repeat(message, 3))
	for i := range body {
		body[i] ^= 1
	}
	_, _ = io.WriteString(p, "\x82\xfe"+it.Uint16(len(body))+"\x01\x01\x01\x01"+string(body[:7000]))
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, p)
	for _, m := range s.in.AwaitMessages(t, 1) {
		if string(m.Payload) != payload {
			t.Errorf("a message ends in %q", m.Payload[len(m.Payload)-5:])
		}
	}
}

func TestAWebSocketWriteIsNotFailedByTheDeadlineOfTheLast(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ws, err := websocket.Accept(w, r, nil); err == nil {
			_, _ = io.Copy(io.Discard, websocket.NetConn(t.Context(), ws, websocket.MessageBinary))
			_ = ws.CloseNow()
		}
	}))
	defer server.Close()
	ws, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // Dial owns the body.
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ws.CloseNow() }()
	synctest.Test(t, func(t *testing.T) {
		stream := websocket.NetConn(t.Context(), ws, websocket.MessageBinary)
		l := newLink(new(accept.Socket), stream, budget.NewPool(0))
		if err := l.writeAll([]byte{it.Pingresp, 0}); err != nil {
			t.Fatal(err)
		}
		// The library's timer may run just after the next write has set its own deadline.
		time.Sleep(writeTime)
		synctest.Wait()
		if _, err := stream.Write([]byte{it.Pingresp, 0}); err != nil {
			t.Error(err)
		}
	})
}
