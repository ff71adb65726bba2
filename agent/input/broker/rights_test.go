package broker

import (
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/edgespool/edgespool/agent/config/option"
	it "github.com/edgespool/edgespool/agent/input/inputtest"
	"github.com/edgespool/edgespool/test/servers"
)

const notAuthorized = 0x87

func limited(o *Options) {
	o.Access.Users = map[string]option.Secret{"one": "p", "two": "p", "office": "p"}
	o.Topics = map[string]Topics{
		"*":      {Publish: []string{"up/{user}/#"}, Subscribe: []string{"down/{user}"}},
		"office": {Publish: []string{"#"}, Subscribe: []string{"#"}},
	}
}

// logIn connects an MQTT 5 client with the password p.
func (s *site) logIn(user string, flags byte, will ...string) *it.Peer {
	s.t.Helper()
	const nameAndPassword = 0xc0
	p, _ := s.join(user, clean|nameAndPassword|flags, "", append(will, it.Text(user), it.Text("p"))...)
	return p
}

func (s *site) storedTopics() (topics []string) {
	for _, m := range s.in.Messages() {
		topics = append(topics, m.Topic)
	}
	return topics
}

func expectTopic(t *testing.T, p *it.Peer, name string) {
	t.Helper()
	if first, body := p.Next(); first&0xf0 != it.Publish || !strings.HasPrefix(body, it.Text(name)) {
		t.Fatalf("got %#x %q, want a message to %s", first, body, name)
	}
}

func TestARefusedMessageIsToldInOrderAndReachesNobody(t *testing.T) {
	s := newSite(t, limited)
	office, one := s.logIn("office", 0), s.logIn("one", 0)
	subscribe(office, "#")
	expectRefusal := func(kind byte, id int) {
		t.Helper()
		if body := one.Expect(kind); body != it.Uint16(id)+"\x87\x00" {
			t.Fatalf("got %q", body)
		}
	}
	send(one, it.QoS1|it.Retain, 1, "up/two/t", "1")
	expectRefusal(it.Puback, 1)

	s.in.Hold()
	send(one, it.QoS1, 2, "up/one/a", "1")
	send(one, it.QoS2, 3, "up/two/t", "1")
	one.Send(it.Publish, it.Text("down/two"), "\x00", "1")
	send(one, it.QoS1, 4, "up/one/b", "1")
	expectNothingSent(one)
	s.in.Sync()
	one.ExpectID(it.Puback, 2)
	expectRefusal(it.Pubrec, 3)
	one.ExpectID(it.Puback, 4)

	expectTopic(t, office, "up/one/a")
	expectTopic(t, office, "up/one/b")
	if got := s.storedTopics(); !slices.Equal(got, []string{"up/one/a", "up/one/b"}) || s.in.Counted("publishes_refused") != 3 || len(s.in.Keys(retainedPrefix)) > 0 {
		t.Errorf("stored %q, counted %d, retained %q", got, s.in.Counted("publishes_refused"), s.in.Keys(retainedPrefix))
	}
}

func TestARefusedMessageDoesNotHoldUpAnOlderClient(t *testing.T) {
	s := newSite(t, limited)
	client := it.Paho(t, s.url(), func(o *paho.ClientOptions) { o.SetUsername("one").SetPassword("p") })
	it.Finish(t, client.Publish("up/two", 1, false, "1"), client.Publish("up/two", 2, false, "1"), client.Publish("up/one", 1, false, "1"))
	if got := s.storedTopics(); !slices.Equal(got, []string{"up/one"}) || s.in.Counted("publishes_refused") != 2 {
		t.Errorf("stored %q", got)
	}
}

func TestASubscriberGetsOnlyItsOwnTopics(t *testing.T) {
	s := newSite(t, limited)
	office, one, two := s.logIn("office", 0), s.logIn("one", 0), s.logIn("two", 0)
	publishAll(office, it.Retain, 1, func(int) (string, string) { return "down/two", "kept" })
	for _, filter := range []string{"down/two", "up/#", "$share/g/down/two"} {
		if code := subscribe(one, filter); code != notAuthorized {
			t.Errorf("%s gives %#x", filter, code)
		}
	}
	subscribe(one, "#")
	subscribe(one, "$share/g/down/+")
	subscribe(two, "$share/g/down/+")
	publishAll(office, 0, 30, func(int) (string, string) { return "down/two", "1" })
	publishAll(office, 0, 1, func(int) (string, string) { return "down/one", "1" })
	expectTopic(t, one, "down/one")
	for range 30 {
		expectTopic(t, two, "down/two")
	}
}

func TestAWillIsLimitedLikeAMessage(t *testing.T) {
	s := newSite(t, limited)
	_ = s.logIn("one", retainedWill, "\x00", it.Text("up/two/lwt"), it.Text("Offline")).Close()
	s.logIn("one", 0) // The earlier connection has ended by now, will included.
	_ = s.logIn("two", retainedWill, "\x00", it.Text("up/two/state"), it.Text("Offline")).Close()
	s.in.AwaitMessages(t, 1)
	if got := s.storedTopics(); !slices.Equal(got, []string{"up/two/state"}) || s.in.Counted("publishes_refused") != 1 {
		t.Errorf("stored %q", got)
	}
}

func TestNewTopicsHoldForConnectedClients(t *testing.T) {
	s := newSite(t, limited)
	one := s.logIn("one", 0)
	publishAll(one, 0, 1, func(int) (string, string) { return "up/one", "1" })
	next := *s.options
	next.Topics = map[string]Topics{"*": {Publish: []string{"new/{user}"}}}
	if err := next.renew(s.running.Input, nil); err != nil || !option.SameButSecrets(&next, s.options) {
		t.Fatalf("the broker cannot follow: %v", err)
	}
	send(one, it.QoS1, 2, "up/one", "1")
	one.Expect(it.Puback)
	publishAll(one, 0, 1, func(int) (string, string) { return "new/one", "1" })
	if got := s.storedTopics(); !slices.Equal(got, []string{"up/one", "new/one"}) {
		t.Errorf("stored %q", got)
	}
}

func TestNoNameWidensItsTopics(t *testing.T) {
	p := newPolicy(&Options{Topics: map[string]Topics{"*": {Publish: []string{"up/{user}/#", "all"}, Subscribe: []string{"{user}"}}}})
	for _, user := range []string{"", "+", "#", "two/t", "/", "a+", "$CONTROL"} {
		if r := p.rightsOf(user); !slices.Equal(r.Publish, []string{"all"}) || len(r.Subscribe) > 0 {
			t.Errorf("%q has %+v", user, r.Topics)
		}
	}
}

func TestACertificatesNameIsTheUser(t *testing.T) {
	certs := servers.NewCerts(t)
	start := func(listed string, adjust ...func(*Options)) *site {
		return newSite(t, append(adjust, func(o *Options) {
			o.TLS = option.TLS{CA: option.Path(certs.CAFile), Cert: option.Path(certs.ServerCertFile), Key: option.Path(certs.ServerKeyFile)}
			o.ByCertificate, o.WebSocketListen = []string{listed}, servers.FreeAddr(t)
		})...)
	}
	s := start("cli*", limited)
	for _, url := range []string{"ssl://" + s.options.Listen, "wss://" + s.options.WebSocketListen} {
		// The name in its login counts for nothing.
		client := it.Paho(t, url, func(o *paho.ClientOptions) { o.SetUsername("office").SetTLSConfig(certs.ClientTLS()) })
		it.Finish(t, client.Publish("up/office", 1, false, "1"), client.Publish("up/client", 1, false, "1"))
	}
	withPassword := it.Paho(t, "ssl://"+s.options.Listen, func(o *paho.ClientOptions) {
		o.SetUsername("one").SetPassword("p").SetTLSConfig(&tls.Config{RootCAs: certs.ClientTLS().RootCAs})
	})
	it.Finish(t, withPassword.Publish("up/one", 1, false, "1"))
	if got := s.storedTopics(); !slices.Equal(got, []string{"up/client", "up/client", "up/one"}) {
		t.Errorf("stored %q", got)
	}

	for name, s := range map[string]*site{
		"is not listed":                      start("other"),
		"is not listed, and has no password": start("other", limited),
		"has no topics":                      start("*", func(o *Options) { o.Topics = map[string]Topics{"other": {}} }),
	} {
		plain, err := net.Dial("tcp", s.options.Listen)
		if err != nil {
			t.Fatal(err)
		}
		config := certs.ClientTLS()
		config.ServerName = "localhost"
		p := it.NewPeer(t, tls.Client(plain, config))
		p.Send(it.Connect, it.Text("MQTT"), "\x05\x02\x00\x00\x00", it.Text("d"))
		if answer := p.Expect(it.Connack); answer[1] == 0 {
			t.Errorf("a client that %s came in", name)
		}
	}
}

func TestFaultyTopicsAreNamed(t *testing.T) {
	for want, adjust := range map[string]func(*Options){
		"the only placeholder":    func(o *Options) { o.Topics["one"] = Topics{Publish: []string{"up/{device}"}} },
		`"up/%u"`:                 func(o *Options) { o.Topics["one"] = Topics{Publish: []string{"up/%u"}} },
		"topics.one.subscribe":    func(o *Options) { o.Topics["one"] = Topics{Subscribe: []string{"a/#/b"}} },
		"no such user":            func(o *Options) { o.Topics["ofice"] = Topics{} },
		`"one" has no entry`:      func(o *Options) { delete(o.Topics, "*") },
		"cannot stand for {user}": func(o *Options) { o.Access.Users["a/b"] = "p" },
		"needs tls.ca":            func(o *Options) { o.ByCertificate = []string{"*"} },
	} {
		o := NewOptions().(*Options)
		limited(o)
		adjust(o)
		if err := o.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
