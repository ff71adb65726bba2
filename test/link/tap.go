package link

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/edgespool/edgespool/test/servers"
)

// TapMQTT returns the address of a proxy between the agent and a broker. For each of the agent's acknowledgements,
// whether or not it then reaches the broker, acknowledged gets the body of the PUBLISH packet that it answers.
// All messages must have QoS 1.
func TapMQTT(t servers.TB, broker string, acknowledged func(publish []byte)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("open the tap: %v", err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			agent, err := listener.Accept()
			if err != nil {
				return
			}
			go tap(agent, broker, acknowledged)
		}
	}()
	return listener.Addr().String()
}

func tap(agent net.Conn, addr string, acknowledged func([]byte)) {
	defer agent.Close()
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer broker.Close()
	var delivered sync.Map // By packet identifier.
	go func() {
		// Only this half closes, so that the agent's last acknowledgements are still seen.
		defer func() { _ = agent.(*net.TCPConn).CloseWrite() }()
		relay(agent, broker, packets.Publish, func(body []byte) {
			delivered.Store(binary.BigEndian.Uint16(body[2+binary.BigEndian.Uint16(body):]), body)
		})
	}()
	relay(broker, agent, packets.Puback, func(body []byte) {
		id := binary.BigEndian.Uint16(body)
		publish, ok := delivered.LoadAndDelete(id)
		if !ok {
			panic(fmt.Sprintf("the agent acknowledged packet %d, which this connection does not owe", id))
		}
		acknowledged(publish.([]byte))
	})
}

// relay copies MQTT packets of either version until from ends, and first shows those of one kind to see.
func relay(to io.Writer, from io.Reader, kind byte, see func(body []byte)) {
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	defer out.Flush()
	for {
		first, err := in.ReadByte()
		if err != nil {
			return
		}
		length, err := binary.ReadUvarint(in)
		if err != nil {
			return
		}
		body := make([]byte, length)
		if _, err := io.ReadFull(in, body); err != nil {
			return
		}
		if first>>4 == kind {
			see(body)
		}
		// The other direction notices a broken connection.
		_, _ = out.Write(append(binary.AppendUvarint([]byte{first}, length), body...))
		if in.Buffered() == 0 {
			_ = out.Flush()
		}
	}
}
