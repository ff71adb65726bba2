package format

import (
	"fmt"

	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
)

// An Owner is a device that has proved that it sent a message. It cannot give its records another's name.
type Owner struct {
	ID string
	// Listed are all devices that can prove themselves.
	Listed map[string]bool
	// Relays says that another tag has the ID, so that the device tag is free for unlisted devices behind it.
	Relays bool
}

// SetOwner follows the message's topic tags.
func (b *Builder) SetOwner(o Owner) {
	b.owner = o
	b.ownerInTopic = b.namesOwner(b.routeTags)
}

// Sender is for a payload that says which device holds the connection, other than in a tag.
func (b *Builder) Sender(id []byte) {
	if b.owner.Listed[string(id)] && string(id) != b.owner.ID {
		b.failAsAnother(id, "")
	}
	b.ownerInRecord = string(id) == b.owner.ID
}

// checkOwner makes sure that the record names its owner, and fails it if it names another device. Overwriting that
// name instead would merge the readings of the devices behind a gateway.
func (b *Builder) checkOwner() error {
	if named := b.namesOwner(b.tags); !named && !b.ownerInTopic && !b.ownerInRecord && !b.owner.Relays {
		b.tags = wire.AppendText(wire.AppendText(b.tags, record.DeviceTag), b.owner.ID)
	}
	return b.outcome.Err
}

// namesOwner fails the message if tags name a device that the owner may not.
func (b *Builder) namesOwner(tags []byte) (named bool) {
	for len(tags) > 0 {
		var key, value []byte
		key, tags = cutText(tags)
		switch value, tags = cutText(tags); {
		case string(key) != record.DeviceTag:
		case string(value) == b.owner.ID:
			named = true
		case b.owner.Listed[string(value)]:
			b.failAsAnother(value, "")
		case !b.owner.Relays:
			b.failAsAnother(value, "; for a gateway, call its level of the route {gateway}")
		}
	}
	return named
}

func (b *Builder) failAsAnother(id []byte, remedy string) {
	b.fail(fmt.Errorf("a device cannot write as another: %q names %q%s", b.owner.ID, Excerpt(id), remedy))
}
