package rabbit

import (
	"fmt"
	"strings"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
)

// BlockKey is the routing key of a gateway's records. The centre takes the sender from the key, because
// that is what RabbitMQ's topic permissions can hold a user to.
func BlockKey(g fleet.Gateway) string { return "edgespool.r.block." + g.Tenant + "." + g.Name }

// StateKey is that of its reports, which have a queue of their own so that no backlog delays them.
func StateKey(g fleet.Gateway) string { return "edgespool.r.state." + g.Tenant + "." + g.Name }

// SenderOf undoes BlockKey and StateKey.
func SenderOf(key string) (fleet.Gateway, error) {
	words := strings.Split(key, ".")
	if len(words) != 5 || !fleet.IsName(words[3]) || !fleet.IsName(words[4]) {
		return fleet.Gateway{}, fmt.Errorf("the routing key does not end in a tenant and a gateway: %q", key)
	}
	return fleet.Gateway{Tenant: words[3], Name: words[4]}, nil
}

// application follows the tenant in the word of a DC3 routing key that names a service.
const application = "/edgespool"

// dc3Route returns the exchange and the routing key of one of DC3's messages. DC3 gives its tag, which is our
// prefix, to only some of the keys.
func (c *Conn) dc3Route(kind, service string) (exchange, key string) {
	family, _, _ := strings.Cut(kind, ".")
	exchange, key = "dc3.e."+family, "dc3.r."+kind+"."+service
	if kind == customCommand || kind == string(dc3.CustomResult) || kind == string(dc3.Event) {
		key = c.prefix + key
	}
	return exchange, key
}

const pointCommand, customCommand = "point_command", "command"

// DC3Route returns the exchange and the routing key of a message from one of a tenant's gateways.
func (c *Conn) DC3Route(kind dc3.Kind, tenant string) (exchange, key string) {
	return c.dc3Route(string(kind), tenant+application)
}

// DC3KindOf undoes DC3Route. The tenant is empty unless the key is a gateway's: a driver's has no id in it.
func DC3KindOf(key string) (kind dc3.Kind, tenant string) {
	const start = "dc3.r."
	at := strings.LastIndexByte(key, '.') + 1
	if named, ours := strings.CutSuffix(key[at:], application); ours {
		tenant = named
	}
	if from := strings.LastIndex(key[:max(at-1, 0)], start); from >= 0 {
		kind = dc3.Kind(key[from+len(start) : at-1])
	}
	return kind, tenant
}

// CommandRoute returns the exchange and the routing key of a command.
func (c *Conn) CommandRoute(commandType string, to fleet.Gateway) (exchange, key string) {
	kind := pointCommand
	if commandType == fleet.Custom {
		kind = customCommand
	}
	return c.dc3Route(kind, to.Tenant+application+"."+to.Name)
}
