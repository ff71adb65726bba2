package route

import (
	"cmp"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/input/topic"
)

// KeepAlive is a message that devices need now and then, to go on publishing.
type KeepAlive struct {
	Topic       string          `yaml:"topic" required:"true" help:"Topic to publish to. A {name} stands for that level of the route's topic, so each device that has been heard gets its own. An input remembers up to 1,000, each until it has been silent for 30 days."`
	Every       option.Duration `yaml:"every" help:"Time between two messages. Default: 30s."`
	Payload     string          `yaml:"payload" help:"Text to publish."`
	WakePayload *string         `yaml:"wake_payload" help:"Text to publish first, and whenever the device has been silent since the last one. Default: payload."`
}

// Interval returns the time between two messages.
func (k *KeepAlive) Interval() time.Duration { return cmp.Or(time.Duration(k.Every), 30*time.Second) }

func (k *KeepAlive) check(filter *topic.Filter, faults *option.Faults) {
	if k == nil {
		return
	}
	rest := format.Expand(k.Topic, func(name string) string {
		faults.Refusef(!filter.HasName(name), "keep_alive.topic", "the route's topic has no level {%s}", name)
		return "x"
	})
	faults.Refuse(strings.ContainsAny(rest, "+#{}"), "keep_alive.topic", "a topic to publish to has no wildcards; write a level of the route's topic as in {device}")
	faults.Refuse(k.Interval() < time.Second, "keep_alive.every", "must be at least 1s")
}
