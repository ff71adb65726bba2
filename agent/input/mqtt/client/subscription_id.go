package client

import (
	"bytes"

	"github.com/mochi-mqtt/server/v2/packets"
)

// SubscriptionID names the one subscription that the message came by. It is 0 if the broker names none,
// or several.
func (p *Publish) SubscriptionID() int {
	// paho's decoder keeps only the last of several identifiers.
	var properties packets.Properties
	if _, err := properties.Decode(packets.Publish, bytes.NewBuffer(p.properties)); err != nil || len(properties.SubscriptionIdentifier) != 1 {
		return 0
	}
	return properties.SubscriptionIdentifier[0]
}
