package listeners_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/coder/websocket"
	"github.com/pion/dtls/v3"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/edgespool/edgespool/test/agentproc"
)

// A device sends one message at a time, and waits for the yes.
type device struct {
	send func(payload string) error
	io.Closer
}

// A dialer connects and logs in. With secure it speaks TLS, or DTLS with a pre-shared key.
type dialer func(addr, id string, secure *tls.Config) (device, error)

var dialers = map[string]dialer{"http": dialHTTP, "tcp": dialTCP, "websocket": dialWebSocket, "coap": dialCoAP}

func dialStream(addr string, secure *tls.Config) (conn net.Conn, err error) {
	if secure != nil {
		conn, err = tls.Dial("tcp", addr, secure)
	} else {
		conn, err = net.Dial("tcp", addr)
	}
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(agentproc.Patience))
}

func expect(got, want string, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return err
}

func dialHTTP(addr, id string, secure *tls.Config) (device, error) {
	conn, err := dialStream(addr, secure)
	answers := bufio.NewReaderSize(conn, 256)
	return device{func(payload string) error {
		_, _ = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Token %s:%s\r\nContent-Length: %d\r\n\r\n%s", id, password, len(payload), payload)
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			return err
		}
		return expect(response.Status, "200 OK", response.Body.Close())
	}, conn}, err
}

func dialTCP(addr, id string, secure *tls.Config) (device, error) {
	conn, err := dialStream(addr, secure)
	if err != nil {
		return device{}, err
	}
	answers := bufio.NewReaderSize(conn, 256)
	d := device{func(payload string) error {
		_, _ = io.WriteString(conn, payload+"\n")
		answer, err := answers.ReadString('\n')
		return expect(answer, "ok\n", err)
	}, conn}
	return d, d.send("uid:" + id + ":" + password)
}

func dialWebSocket(addr, id string, secure *tls.Config) (device, error) {
	conn, err := dialStream(addr, secure)
	if err != nil {
		return device{}, err
	}
	ctx := context.Background()
	client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}}
	ws, _, err := websocket.Dial(ctx, "ws://"+addr+"/?u="+id+"&p="+password, &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial closes it.
	return device{func(payload string) error {
		_ = ws.Write(ctx, websocket.MessageText, []byte(payload))
		_, answer, err := ws.Read(ctx)
		return expect(string(answer), "ok", err)
	}, conn}, err
}

func dialCoAP(addr, id string, secure *tls.Config) (device, error) {
	server, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return device{}, err
	}
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return device{}, err
	}
	var conn net.Conn = fixedPeer{socket.(*net.UDPConn), server}
	if secure != nil {
		session, err := dtls.ClientWithOptions(socket, server, dtls.WithPSKIdentityHint([]byte(id)), dtls.WithCipherSuites(dtls.TLS_PSK_WITH_AES_128_CCM_8),
			dtls.WithPSK(func([]byte) ([]byte, error) { return []byte(password), nil }))
		if err != nil {
			return device{}, err
		}
		ctx, cancel := context.WithTimeout(context.Background(), agentproc.Patience)
		defer cancel()
		if conn, err = session, session.HandshakeContext(ctx); err != nil {
			return device{}, err
		}
	}
	var messageID uint16
	post := func(path, payload string) error {
		messageID++
		return confirm(conn, coapPost(messageID, path, payload))
	}
	d := device{func(payload string) error { return post("data", payload) }, conn}
	return d, post("auth", fmt.Sprintf(`{"device_id":%q,"password":%q}`, id, password))
}

type fixedPeer struct {
	*net.UDPConn
	peer net.Addr
}

func (c fixedPeer) Write(b []byte) (int, error) { return c.WriteTo(b, c.peer) }

// coapPost spells a confirmable request to a path of one short level.
func coapPost(id uint16, path, payload string) []byte {
	return append([]byte{0x40, byte(codes.POST), byte(id >> 8), byte(id), 0xb0 | byte(len(path))}, path+"\xff"+payload...)
}

// confirm sends a request until it is answered, and requires 2.05.
func confirm(conn net.Conn, request []byte) error {
	answer := make([]byte, 256)
	for deadline := time.Now().Add(agentproc.Patience); time.Now().Before(deadline); {
		_, _ = conn.Write(request)
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		for {
			_, err := conn.Read(answer)
			if os.IsTimeout(err) {
				break
			}
			if err != nil || string(answer[2:4]) == string(request[2:4]) {
				return expect(codes.Code(answer[1]).String(), codes.Content.String(), err)
			}
		}
	}
	return errors.New("no answer")
}
