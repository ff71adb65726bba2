package broker

import (
	"context"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	it "github.com/edgespool/edgespool/agent/input/inputtest"
	"github.com/edgespool/edgespool/test/servers"
)

// mosquittoClient finds one that is installed, or that came with the fetched broker.
func mosquittoClient(t testing.TB, program string) string {
	for _, name := range []string{program, "../../../.cache/servers/mosquitto/conda/bin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skipf("%s is missing: install Mosquitto's clients", program)
	return ""
}

func (s *site) mosquitto(program, stdin string, args ...string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), it.Patience)
	defer cancel()
	host, port, _ := net.SplitHostPort(s.options.Listen)
	command := exec.CommandContext(ctx, mosquittoClient(s.t, program), append([]string{"-h", host, "-p", port}, args...)...)
	command.Stdin = strings.NewReader(stdin)
	out, err := command.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func TestMosquittosClientsAtEveryVersionAndQoS(t *testing.T) {
	for _, version := range []string{"31", "311", "5"} {
		for _, qos := range []string{"0", "1", "2"} {
			t.Run(version+" QoS "+qos, func(t *testing.T) {
				s := newSite(t)
				subscriber := []string{"-V", version, "-q", "2", "-t", "a/#", "-c", "-i", "sub"}
				s.mosquitto("mosquitto_sub", "", append(subscriber, "-E")...)
				s.mosquitto("mosquitto_pub", "", "-V", version, "-q", qos, "-t", "a/b", "-r", "-m", "21.5", "--repeat", "50")
				if m := s.in.AwaitMessages(t, 50)[49]; m.Topic != "a/b" || string(m.Payload) != "21.5" || m.Retained {
					t.Errorf("got %+v", m)
				}
				n := 51
				if qos == "0" { // Not queued, so only the retained one.
					n = 1
				}
				if out := s.mosquitto("mosquitto_sub", "", append(subscriber, "-C", strconv.Itoa(n))...); out != strings.Repeat("21.5\n", n) {
					t.Errorf("the subscriber got %q", out)
				}
			})
		}
	}
}

func TestMQTT5PropertiesReachSubscribers(t *testing.T) {
	s := newSite(t)
	s.mosquitto("mosquitto_pub", "{}", "-V", "5", "-q", "1", "-t", "a", "-r", "-s", "-D", "publish", "response-topic", "r", "-D", "publish", "user-property", "k", "v")
	if out := s.mosquitto("mosquitto_sub", "", "-V", "5", "-t", "a", "-C", "1", "-D", "subscribe", "subscription-identifier", "7", "-F", "%R %P %S %p"); out != "r k:v 7 {}\n" {
		t.Errorf("got %q", out)
	}
}

func TestPahoOverEveryTransportWithAPassword(t *testing.T) {
	certs := servers.NewCerts(t)
	for _, schemes := range [][2]string{{"tcp", "ws"}, {"ssl", "wss"}} {
		s := newSite(t, func(o *Options) {
			o.WebSocketListen, o.Access.Users = servers.FreeAddr(t), map[string]option.Secret{"u": "p"}
			if schemes[0] == "ssl" {
				o.TLS = option.TLS{CA: option.Path(certs.CAFile), Cert: option.Path(certs.ServerCertFile), Key: option.Path(certs.ServerKeyFile)}
			}
		})
		for i, url := range []string{schemes[0] + "://" + s.options.Listen, schemes[1] + "://" + s.options.WebSocketListen + "/mqtt"} {
			login := func(o *paho.ClientOptions) { o.SetUsername("u").SetPassword("p").SetTLSConfig(certs.ClientTLS()) }
			client, large, echo := it.Paho(t, url, login), strings.Repeat("x", 300<<10), make(chan string, 4)
			it.Finish(t, client.Subscribe(url, 1, func(_ paho.Client, m paho.Message) { echo <- string(m.Payload()) }))
			it.Finish(t, client.Publish(url, 2, false, large), client.Publish(url, 1, false, large))
			it.Await(t, "the echoes", func() bool { return len(echo) == 2 })
			if <-echo != large || string(s.in.Messages()[2*i].Payload) != large {
				t.Errorf("%s altered a message", url)
			}
			wrong := paho.NewClientOptions().AddBroker(url).SetProtocolVersion(4)
			login(wrong)
			if token := paho.NewClient(wrong.SetPassword("hunter2")).Connect(); token.Wait() && token.Error() == nil {
				t.Errorf("%s took a wrong password", url)
			}
		}
		if s.in.Counted("logins_refused") != 2 || strings.Contains(s.running.Log(), "hunter2") {
			t.Error("refusals must be counted, without their password")
		}
	}
}

func TestTheLargestPayloadIsTakenAgainAndAgain(t *testing.T) {
	s := newSite(t)
	client, payload := it.Paho(t, s.url()), make([]byte, input.MaxPayload)
	it.Finish(t, client.Publish("a", 1, false, payload), client.Publish("a", 1, false, payload))
	if got := len(s.in.Messages()[1].Payload); got != len(payload) {
		t.Errorf("got %d bytes", got)
	}
}

func TestAForeignWebPageCannotUseAnOpenLoopbackBroker(t *testing.T) {
	s := newSite(t, func(o *Options) { o.WebSocketListen = servers.FreeAddr(t) })
	for origin, allowed := range map[string]bool{"https://page.example": false, "http://localhost:3000": true} {
		conn, err := paho.NewWebsocket("ws://"+s.options.WebSocketListen, nil, it.Patience, http.Header{"Origin": {origin}}, nil)
		if (err == nil) != allowed {
			t.Errorf("%s: %v", origin, err)
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}

func TestOptionsGuardEveryListener(t *testing.T) {
	o := NewOptions().(*Options)
	o.Listen, o.WebSocketListen = ":1883", ":8080"
	if err := o.Validate(); err == nil || strings.Count(err.Error(), "allow_anonymous") != 2 {
		t.Errorf("got %v", err)
	}
}

func inUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapInuse + stats.StackInuse
}

func TestAnAbsentClientKeepsNoHalfPacket(t *testing.T) {
	s, packet := newSite(t), it.Packet(it.Publish, it.Text("a"), "\x00", strings.Repeat("x", input.MaxPayload))
	before := inUse()
	for i := range 10 {
		p, _ := s.join(strconv.Itoa(i), 0, lasting)
		_, _ = p.Write(packet[:len(packet)-1])
		_ = p.Conn.(*net.TCPConn).CloseWrite()
		p.Expect(it.Ended)
	}
	if grown := (int64(inUse()) - int64(before)) >> 20; grown > 16 {
		t.Errorf("ten sessions hold %d MiB", grown)
	}
}

func TestAThousandDevicesFitInLittleMemory(t *testing.T) {
	s, before := newSite(t), inUse()
	for i := range 1000 {
		name := strconv.Itoa(i)
		p, _ := s.join(name, clean|retainedWill, "", "\x00", it.Text("tele/"+name+"/LWT"), it.Text("Offline"))
		subscribe(p, "cmnd/"+name+"/#")
		send(p, it.QoS1|it.Retain, 1, "tele/"+name+"/LWT", "Online")
		p.ExpectID(it.Puback, 1)
	}
	grown := (int64(inUse()) - int64(before)) >> 20
	if t.Logf("%d MiB, both ends included", grown); grown > 72 {
		t.Fail()
	}
}

func BenchmarkPublish(b *testing.B) {
	for _, size := range []int{4, 15 << 10} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			const window = 100
			p := newSite(b).device("d")
			var packets []byte
			for id := 1; id <= window; id++ {
				packets = append(packets, it.Packet(it.Publish|it.QoS1, it.Text("a/b"), it.Uint16(id), "\x00", strings.Repeat("1", size))...)
			}
			b.ResetTimer()
			for i := 0; i < b.N; i += window {
				_, _ = p.Write(packets)
				for range window {
					p.Expect(it.Puback)
				}
			}
		})
	}
}
