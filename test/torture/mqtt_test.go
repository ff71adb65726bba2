//go:build linux

package torture

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// startMosquitto starts a broker that never drops a message.
func startMosquitto(t *testing.T) (broker *servers.Mosquitto, restart trouble) {
	broker = servers.StartMosquitto(t, servers.MosquittoOptions{Persistence: true, Config: []string{"max_queued_messages 0"}})
	return broker, stops("broker restarts", broker)
}

// viaMosquitto has the agent subscribe to a broker through a tap and a link.
func viaMosquitto(protocol string) func(*testing.T, *ledger) *sender {
	return func(t *testing.T, l *ledger) *sender {
		broker, restart := startMosquitto(t)
		way := link.New(t, broker.Addr)
		p := &publisher{addr: broker.Addr, ledger: l}
		tap := link.TapMQTT(t, way.Addr, func(publish []byte) {
			if m, ok := messageIn(publish); ok {
				l.advance(m, acknowledged)
			}
		})
		return &sender{
			name: "mqtt" + protocol[:1], input: fmt.Sprintf(`{type: mqtt, url: "tcp://%s", protocol: "%s"}`, tap, protocol),
			link: way, send: p.send, subscribes: true, troubles: []trouble{restart},
		}
	}
}

// toEmbeddedBroker has a device with a lasting session publish straight to the agent.
func toEmbeddedBroker(t *testing.T, l *ledger) *sender {
	listen := servers.FreeAddr(t)
	way := link.New(t, listen)
	p := &publisher{addr: way.Addr, ledger: l, toAgent: true}
	return &sender{name: "broker", input: fmt.Sprintf(`{type: broker, listen: "%s"}`, listen), link: way, send: p.send}
}

// A publisher speaks MQTT 3.1.1 packet by packet, since the ledger must know just what is sent again.
type publisher struct {
	addr   string
	ledger *ledger
	// toAgent makes it send again what was not acknowledged. Mosquitto would pass that on as a new message.
	toAgent bool

	lastID   uint16
	inFlight []flight
}

type flight struct {
	id      uint16
	message message
}

const publisherWindow = 200

func (p *publisher) send(ctx context.Context, feed <-chan message) {
	conn, err := net.Dial("tcp", p.addr)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	in := bufio.NewReader(conn)
	connect := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	connect.ProtocolName, connect.ProtocolVersion, connect.ClientIdentifier, connect.CleanSession = "MQTT", 4, "devices", !p.toAgent
	if connect.Write(conn) != nil {
		return
	}
	if _, err := packets.ReadPacket(in); err != nil {
		return
	}
	acks := make(chan uint16, publisherWindow)
	go readAcks(in, acks)

	if !p.toAgent {
		p.inFlight = nil
	}
	for _, f := range p.inFlight {
		f.publish(conn, true)
	}
	for {
		next := feed
		if len(p.inFlight) == publisherWindow {
			next = nil
		}
		select {
		case m := <-next:
			p.lastID = p.lastID%0xffff + 1
			p.inFlight = append(p.inFlight, flight{p.lastID, m})
			if p.toAgent {
				p.ledger.advance(m, owed)
			}
			flight{p.lastID, m}.publish(conn, false)
		case id, open := <-acks:
			if !open {
				return
			}
			p.landed(id)
		}
	}
}

func (p *publisher) landed(id uint16) {
	i := slices.IndexFunc(p.inFlight, func(f flight) bool { return f.id == id })
	if i < 0 {
		panic(fmt.Sprintf("packet %d was acknowledged, but is not in flight", id))
	}
	if p.toAgent {
		p.ledger.advance(p.inFlight[i].message, acknowledged)
	} else {
		p.ledger.advance(p.inFlight[i].message, owed)
	}
	p.inFlight = slices.Delete(p.inFlight, i, i+1)
}

func (f flight) publish(to io.Writer, again bool) {
	packet := packets.NewControlPacket(packets.Publish).(*packets.PublishPacket)
	packet.Qos, packet.Dup, packet.MessageID, packet.TopicName, packet.Payload = 1, again, f.id, f.message.topic(), f.message.payload()
	_ = packet.Write(to) // The reader notices a broken connection.
}

func readAcks(from io.Reader, acks chan<- uint16) {
	defer close(acks)
	for {
		packet, err := packets.ReadPacket(from)
		if err != nil {
			return
		}
		if ack, ok := packet.(*packets.PubackPacket); ok {
			acks <- ack.MessageID
		}
	}
}
