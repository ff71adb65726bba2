package broker

import (
	"maps"
	"strings"
	"sync/atomic"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// parents makes up for mochi's tree, which does not find a/+/# for the topic a/b. Such subscriptions are also in this
// tree, which is asked for a/b/.
type parents struct {
	tree *mochi.TopicsIndex
	used atomic.Bool
}

func missesParent(f string) bool { return strings.HasSuffix(f, "+/#") }

func (p *parents) subscribe(id string, sub packets.Subscription) {
	if missesParent(sub.Filter) {
		p.used.Store(true)
		p.tree.Subscribe(id, sub)
	}
}

// complete adds the subscribers to a topic that mochi has not found.
func (p *parents) complete(found *mochi.Subscribers, name string) {
	if !p.used.Load() {
		return
	}
	more := p.tree.Subscribers(name + "/")
	maps.Copy(found.Shared, more.Shared)
	for id, sub := range more.Subscriptions {
		if other, ok := found.Subscriptions[id]; ok {
			maps.Copy(other.Identifiers, sub.Identifiers)
			sub = other.Merge(sub)
		}
		found.Subscriptions[id] = sub
	}
}
