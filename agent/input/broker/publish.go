package broker

import (
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/edgespool/edgespool/agent/input"
)

// publishOwn gives the agent's messages to the subscribers, but not to the spool.
func (b *broker) publishOwn(publications ...input.Publication) error {
	for _, p := range publications {
		header := packets.FixedHeader{Type: packets.Publish, Retain: p.Retain, Remaining: len(p.Topic) + len(p.Payload)}
		if p.AtLeastOnce {
			header.Qos = 1
		}
		b.publish(&packets.Packet{FixedHeader: header, TopicName: p.Topic, Payload: p.Payload}, "")
	}
	return nil
}
