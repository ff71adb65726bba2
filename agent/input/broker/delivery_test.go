package broker

import (
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	it "github.com/edgespool/edgespool/agent/input/inputtest"
)

func subscribe(p *it.Peer, filter string) (code byte) {
	p.Send(it.Subscribe, it.Uint16(1), "\x00", it.Text(filter), "\x02")
	return p.Expect(it.Suback)[3]
}

// expectDelivery returns the packet id of a QoS 1 message to the topic "a".
func expectDelivery(t *testing.T, p *it.Peer, flags byte, payload string) string {
	t.Helper()
	body := p.Expect(it.Publish | it.QoS1 | flags)
	if body[:3] != it.Text("a") || body[6:] != payload {
		t.Fatalf("got %.40q, want %.40q", body, payload)
	}
	return body[3:5]
}

func publishAll(p *it.Peer, flags byte, n int, message func(i int) (topic, payload string)) {
	for i := range n {
		topic, payload := message(i)
		send(p, it.QoS1|flags, i+1, topic, payload)
		p.ExpectID(it.Puback, i+1)
	}
}

func numbered(i int) (topic, payload string) { return "a", strconv.Itoa(i) }

func TestASmallReceiveMaximumIsKeptAndDoesNotStall(t *testing.T) {
	s := newSite(t)
	sub, _ := s.join("sub", clean, "\x21\x00\x0a")
	if code := subscribe(sub, "a"); code != 2 {
		t.Fatalf("granted %d", code)
	}
	publishAll(s.device("d"), 0, 200, numbered)
	for i := 0; i < 200; {
		var ids []string
		for ; len(ids) < 10; i++ {
			ids = append(ids, expectDelivery(t, sub, 0, strconv.Itoa(i)))
		}
		expectNothingSent(sub)
		for _, id := range ids {
			sub.Send(it.Puback, id)
		}
	}
}

func TestALastingSubscriberGetsWhatItMissedInOrder(t *testing.T) {
	s := newSite(t)
	sub, _ := s.join("sub", 0, lasting)
	subscribe(sub, "a")
	device := s.device("d")
	publishAll(device, 0, 2, numbered)
	sub.Send(it.Puback, expectDelivery(t, sub, 0, "0"))
	id := expectDelivery(t, sub, 0, "1")
	sub.Send(it.Disconnect)
	sub.Expect(it.Ended)

	sub, resumed := s.join("sub", 0, lasting)
	if !resumed || expectDelivery(t, sub, it.Dup, "1") != id {
		t.Fatal("the session was not resumed")
	}
	sub = s.device("sub") // A clean start.
	publishAll(device, 0, 1, numbered)
	expectNothingSent(sub)
}

func TestAFilterTakesTheParentOfItsLastWildcard(t *testing.T) {
	for _, filters := range [][]string{{"a/+/#"}, {"+/+/#", "a/+/#"}, {"a/+", "a/+/#"}, {"$share/g/a/+/#"}} {
		s := newSite(t)
		sub, _ := s.join("sub", 0, lasting)
		for _, f := range filters {
			subscribe(sub, f)
		}
		device := s.device("d")
		publish := func(names ...string) {
			publishAll(device, 0, len(names), func(i int) (string, string) { return names[i], "1" })
		}
		sub, _ = s.join("sub", 0, lasting)
		publish("a", "a/b", "a/b/c")
		expectTopic(t, sub, "a/b")
		expectTopic(t, sub, "a/b/c")
		expectNothingSent(sub)

		for _, f := range filters {
			sub.Send(it.Unsubscribe, it.Uint16(1), "\x00", it.Text(f))
			sub.Expect(it.Unsuback)
		}
		subscribe(sub, "end")
		publish("a/b", "end")
		expectTopic(t, sub, "end")

		subscribe(sub, filters[len(filters)-1])
		sub = s.device("sub") // A clean start.
		subscribe(sub, "end")
		publish("a/b", "end")
		expectTopic(t, sub, "end")
	}
}

func TestAStuckSubscriberHoldsUpNobodyAndBoundedMemory(t *testing.T) {
	s := newSite(t)
	stuck, _ := s.join("stuck", clean, "\x21\x00\x01")
	subscribe(stuck, "a")
	large := strings.Repeat("x", 1<<20)
	publishAll(s.device("d"), 0, 10, func(int) (string, string) { return "a", large })
	if got := s.in.Counted("deliveries_dropped"); got != 2 {
		t.Errorf("%d dropped, want all beyond 8 MiB", got)
	}
	for range 8 {
		stuck.Send(it.Puback, expectDelivery(t, stuck, 0, large))
	}
	expectNothingSent(stuck)
	publishAll(s.device("d"), 0, 1, numbered)
	expectDelivery(t, stuck, 0, "0")
}

func TestRetainedMessagesSurviveARestart(t *testing.T) {
	s := newSite(t)
	messages := [][2]string{{"a", "old"}, {"a", "new"}, {"cleared", "1"}, {"cleared", ""}, {"grown", "1"}, {"grown", strings.Repeat("x", 2*savedMessage)}}
	device := s.device("d")
	publishAll(device, it.Retain, len(messages), func(i int) (string, string) { return messages[i][0], messages[i][1] })
	_ = device.Close()
	s.running.Stop()
	it.Start(t, s.options, s.in)
	sub := s.device("sub")
	subscribe(sub, "#")
	expectDelivery(t, sub, it.Retain, "new")
	expectNothingSent(sub)
}

func TestRetainedMessagesAndFiltersAreBounded(t *testing.T) {
	s := newSite(t)
	p := s.device("d")
	publishAll(p, it.Retain, 2000, func(i int) (string, string) { return strconv.Itoa(i), strings.Repeat("x", 4000) })
	saved := 0
	for _, key := range s.in.Keys("") {
		saved += len(key) + len(s.in.Load(key))
	}
	if refused := s.in.Counted("retained_refused"); saved > savedBytes || saved < savedBytes/2 || refused < 400 || refused > 600 {
		t.Errorf("%d bytes saved, %d messages refused", saved, refused)
	}
	if code := subscribe(p, strings.Repeat("x", maxFilterLength+1)); code < 0x80 {
		t.Errorf("a long filter got %#x", code)
	}
}

func TestFramerFindsEveryLengthHoweverTheStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var f framer
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 127, 128, 16383, 16384, 70000}), 1, 5).Draw(t, "sizes") {
			packet := it.Packet(it.Publish, strings.Repeat("\xff", size))
			cut := rapid.IntRange(0, len(packet)).Draw(t, "cut")
			if got := max(f.scan(packet[:cut]), f.scan(packet[cut:])); got != size || f != (framer{}) {
				t.Fatalf("got %d, want %d, leaving %+v", got, size, f)
			}
		}
	})
}

func FuzzFramer(f *testing.F) {
	f.Add(it.Packet(it.Publish, "abc"), uint8(1))
	f.Fuzz(func(t *testing.T, stream []byte, at uint8) {
		var whole, parts framer
		cut := min(int(at), len(stream))
		a, b := whole.scan(stream), max(parts.scan(stream[:cut]), parts.scan(stream[cut:]))
		if min(a, maxPacket+1) != min(b, maxPacket+1) {
			t.Fatalf("%d whole, %d in parts", a, b)
		}
	})
}
