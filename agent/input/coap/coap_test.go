package coap

import (
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/pion/dtls/v3"
	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/udp/coder"
	"go.uber.org/goleak"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/inputtest"
	"github.com/edgespool/edgespool/agent/input/listener"
	"github.com/edgespool/edgespool/test/servers"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const key = "a-key-of-16-bytes"

type rig struct {
	*inputtest.Rig
	options *Options
}

func start(t *testing.T, adjust func(*Options)) *rig {
	o := NewOptions().(*Options)
	o.Listen = servers.FreeAddr(t)
	adjust(o)
	return &rig{inputtest.Listen(t, o, o.Listen, "#"), o}
}

func (r *rig) restart() {
	r.Input.Stop()
	r.Input = inputtest.Start(r.T, r.options, r.Intake, "#")
}

type device struct {
	t *testing.T
	net.Conn
}

func (r *rig) dial() device {
	conn, err := net.Dial("udp", r.options.Listen)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = conn.Close() })
	return device{r.T, conn}
}

func datagram(code codes.Code, id int32, path, payload string, options ...message.Option) []byte {
	m := message.Message{Type: message.Confirmable, Code: code, MessageID: id, Payload: []byte(payload)}
	m.Options, _, _ = m.Options.SetPath(make([]byte, 100), path)
	for _, o := range options {
		m.Options = m.Options.Add(o)
	}
	buffer := make([]byte, 2000)
	n, _ := coder.DefaultCoder.Encode(m, buffer)
	return buffer[:n]
}

// expect sends a datagram, unless it is nil, and requires an answer with this code.
func (d device) expect(want codes.Code, datagram []byte) message.Message {
	d.t.Helper()
	if datagram != nil {
		_, _ = d.Write(datagram)
	}
	_ = d.SetReadDeadline(time.Now().Add(inputtest.Patience))
	buffer, answer := make([]byte, 2000), message.Message{Options: make(message.Options, 0, 4)}
	n, err := d.Read(buffer)
	if err == nil {
		_, err = coder.DefaultCoder.Decode(buffer[:n], &answer)
	}
	if err != nil || answer.Code != want {
		d.t.Fatalf("got %v %q (%v), want %v", answer.Code, answer.Payload, err, want)
	}
	return answer
}

func TestAPlatformDeviceStaysLoggedInUntilItsPasswordChanges(t *testing.T) {
	r := start(t, func(o *Options) { o.Devices, o.MaxClients = map[string]option.Secret{"7": "pw"}, 2 })
	d, data := r.dial(), datagram(codes.GET, 12345, "/data", "23")
	var texts []string
	for _, answer := range []message.Message{
		d.expect(codes.Unauthorized, data),
		d.expect(codes.Unauthorized, datagram(codes.GET, 12345, "/auth", `{"username":"admin","password":"x","device_id":"7"}`)),
		d.expect(codes.Content, datagram(codes.GET, 12345, "/auth", `{"username":"admin","password":"pw","device_id":7}`)),
		d.expect(codes.Content, data),
	} {
		texts = append(texts, string(answer.Payload))
	}
	if got := strings.Join(texts, " "); got != "你没有认证，请认证 安全认证信息异常 安全认证成功 数据处理成功" {
		t.Errorf("the answers are %s", got)
	}
	for range 10 {
		r.dial().expect(codes.Unauthorized, data)
	}
	d.expect(codes.Forbidden, datagram(codes.POST, 1, "/devices/8", "1"))
	r.restart()
	d.expect(codes.Content, data)
	// It gives every request the same id, so equal readings must not pass for repeats.
	if m := r.Messages(); len(m) != 2 || m[1].Topic != "devices/7" || m[0].Key+m[1].Key != "" {
		t.Fatalf("got %+v", m)
	}
	r.Input.Stop()
	r.options.Devices["7"] = "new"
	r.restart()
	d.expect(codes.Unauthorized, data)
}

func TestOnlyARetransmissionHasTheSameKey(t *testing.T) {
	r := start(t, func(*Options) {})
	d := r.dial()
	for _, id := range []int32{0, 0, 1} {
		d.expect(codes.Changed, datagram(codes.POST, id, "/a", "1"))
	}
	r.dial().expect(codes.Changed, datagram(codes.POST, 0, "/a", "1"))
	if m := r.Messages(); m[0].Key == "" || m[0].Key != m[1].Key || m[0].Key == m[2].Key || m[0].Key == m[3].Key {
		t.Fatalf("got %+v", m)
	}
}

func TestADeviceThatCountsItsIDsAnewRepeatsNothing(t *testing.T) {
	r := start(t, func(*Options) {})
	d := r.dial()
	for _, id := range []int32{1, 2, 1, 2} {
		d.expect(codes.Changed, datagram(codes.POST, id, "/a", "1"))
	}
	if m := r.Messages(); m[2].Key+m[3].Key != "" {
		t.Fatalf("got %+v", m)
	}
}

func TestBlocksAreJoinedOnceAndInOrder(t *testing.T) {
	r := start(t, func(o *Options) { o.MaxMessage = 40 })
	d, full := r.dial(), strings.Repeat("x", 16)
	part := func(id int32, block uint32, payload string) []byte {
		return datagram(codes.POST, id, "/a", payload, number(message.Block1, block))
	}
	d.expect(codes.RequestEntityIncomplete, part(1, 0x18, full))
	for range 2 {
		d.expect(codes.Continue, part(2, 0x08, full))
	}
	for range 2 {
		d.expect(codes.Continue, part(3, 0x18, full))
	}
	for range 2 {
		d.expect(codes.Changed, part(4, 0x20, "end"))
	}
	d.expect(codes.Continue, part(5, 0x08, full))
	d.expect(codes.RequestEntityIncomplete, part(6, 0x20, "end"))
	d.expect(codes.Continue, part(7, 0x08, full))
	d.expect(codes.Continue, part(8, 0x18, full))
	d.expect(codes.RequestEntityTooLarge, part(9, 0x28, full))
	d.expect(codes.Continue, part(10, 0x08, full)) // Left unfinished.
	if m := r.Messages(); len(m) != 1 || string(m[0].Payload) != full+full+"end" {
		t.Fatalf("got %+v", m)
	}
}

func TestACriticalOptionThatIsTooLongIsRefused(t *testing.T) {
	r := start(t, func(*Options) {})
	d := r.dial()
	d.expect(codes.BadOption, datagram(codes.POST, 1, "/a", strings.Repeat("1", 16), message.Option{ID: message.Block1, Value: []byte{0, 0, 0, 8}}))
	d.expect(codes.BadOption, datagram(codes.POST, 2, "/a", "1", message.Option{ID: message.URIPath, Value: []byte(strings.Repeat("b", 256))}))
	d.expect(codes.Changed, datagram(codes.POST, 3, "/a", "1", message.Option{ID: message.NoResponse, Value: []byte{0, 26}}))
}

func TestWithoutASyncOrRoomTheAnswerIsBusy(t *testing.T) {
	r := start(t, func(o *Options) { o.Timeout = option.Duration(50 * time.Millisecond) })
	d := r.dial()
	r.Hold()
	d.expect(codes.ServiceUnavailable, datagram(codes.POST, 1, "/a", "1"))
	r.SetBusy(true)
	if answer := d.expect(codes.ServiceUnavailable, datagram(codes.POST, 2, "/a", "1")); !answer.Options.HasOption(message.MaxAge) {
		t.Error("it names no time to try again")
	}
	for _, sent := range [][]byte{datagram(codes.POST, 3, "/a", "1", number(message.NoResponse, 26)), datagram(codes.Empty, 4, "", "")} {
		if answer := d.expect(codes.Empty, sent); answer.Type != message.Reset {
			t.Errorf("got %v, want a reset", answer.Type)
		}
	}
}

func (r *rig) newSession(local string) (*dtls.Conn, net.PacketConn) {
	socket, err := net.ListenPacket("udp", local)
	if err != nil {
		r.Fatal(err)
	}
	conn, err := dtls.ClientWithOptions(socket, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(r.options.Listen)), dtls.WithPSKIdentityHint([]byte("7")),
		dtls.WithPSK(func([]byte) ([]byte, error) { return []byte(key), nil }), dtls.WithCipherSuites(dtls.TLS_PSK_WITH_AES_128_CCM_8))
	if err != nil {
		r.Fatal(err)
	}
	return conn, socket
}

func (r *rig) shakeHands(local string) (device, net.PacketConn) {
	conn, socket := r.newSession(local)
	r.Cleanup(func() { _ = conn.Close() })
	return device{r.T, conn}, socket
}

func TestASessionThatHasEndedLeavesNothingBehind(t *testing.T) {
	r := start(t, func(o *Options) { o.Devices, o.PSK = map[string]option.Secret{"7": key}, true })
	const sessions = 300
	objectsAfterSessions := func() int {
		for range sessions {
			conn, _ := r.newSession("127.0.0.1:0")
			device{t, conn}.expect(codes.Empty, datagram(codes.Empty, 1, "", ""))
			_ = conn.SetReadDeadline(time.Time{})
			_ = conn.Close()
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapObjects)
	}
	before := objectsAfterSessions()
	if grown := objectsAfterSessions() - before; grown > 2*sessions {
		t.Errorf("%d sessions have left %d objects", sessions, grown)
	}
}

func TestADeviceThatRestartsShakesHandsAgainFromItsPort(t *testing.T) {
	r := start(t, func(o *Options) { o.Devices, o.PSK = map[string]option.Secret{"7": key}, true })
	local := servers.FreeAddr(t)
	d, socket := r.shakeHands(local)
	d.expect(codes.Changed, datagram(codes.POST, 1, "/", "1"))
	_ = socket.Close() // The session ends without a word.
	d, _ = r.shakeHands(local)
	d.expect(codes.Forbidden, datagram(codes.POST, 2, "/devices/8", "2"))

	r.Hold()
	_, _ = d.Write(datagram(codes.POST, 3, "/", "3"))
	if m := r.AwaitMessages(t, 2)[1]; m.Topic != "devices/7" {
		t.Errorf("got %+v", m)
	}
	r.Input.Stop()
	d.expect(codes.Changed, nil)
}

func TestHandshakesThatNeverFinishAreLimitedAndEnd(t *testing.T) {
	r := start(t, func(o *Options) {
		o.Devices, o.PSK, o.Timeout = map[string]option.Secret{"7": key}, true, option.Duration(8*time.Second)
	})
	// The first byte of a ClientHello, and no more.
	begun := []byte("\x16\xfe\xfd\x00\x00\x00\x00\x00\x00\x00\x00\x00\x0d" + "\x01\x00\x00\x40\x00\x00\x00\x00\x00\x00\x00\x01\xfe")
	inputtest.Await(t, "the limit", func() bool {
		_, _ = r.dial().Write(begun)
		return r.Counted("handshakes_deferred") > 0
	})
	d, _ := r.shakeHands("127.0.0.1:0")
	d.expect(codes.Changed, datagram(codes.POST, 1, "/", "1"))
}

func FuzzRequests(f *testing.F) {
	f.Add(datagram(codes.GET, 1, "/auth", `{"device_id":"7"}`), datagram(codes.GET, 1, "/data", "1"))
	f.Add(datagram(codes.POST, 1, "/a", strings.Repeat("x", 16), number(message.Block1, 8)), datagram(codes.PUT, 2, "/a", "x", number(message.Block1, 16)))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		l, _ := listener.New(&NewOptions().(*Options).Options, input.Env{Name: "in", Log: slog.New(slog.DiscardHandler), Intake: inputtest.NewIntake(), Filters: []string{"#"}})
		s, p := &server{Listener: l, peers: newPeers(l)}, newPeer(netip.MustParseAddrPort("192.0.2.1:1"))
		for _, sent := range [][]byte{first, second} {
			answer := s.answer(t.Context(), p, sent)
			if answer == nil {
				continue
			}
			_, err := coder.DefaultCoder.Decode(answer, &message.Message{Options: make(message.Options, 0, 4)})
			if err != nil || string(answer[2:4]) != string(sent[2:4]) || len(answer) > 20+maxReason {
				t.Fatalf("%x was answered with %x: %v", sent, answer, err)
			}
		}
	})
}
