// Package mqtt is the input that subscribes to a broker, with a persistent session at QoS 1.
package mqtt

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/mqtt/primary"
	"github.com/edgespool/edgespool/agent/mqttclient"
)

// Options are the keys of an mqtt input.
type Options struct {
	Client     mqttclient.Options `yaml:",inline"`
	ShareGroup string             `yaml:"share_group" help:"Agents with the same group share the messages between them. Brokers send no retained messages to a group, and Sparkplug cannot be shared."`
	Host       primary.Options    `yaml:",inline"`
}

// NewOptions returns the defaults.
func NewOptions() input.Options { return &Options{Client: mqttclient.DefaultOptions()} }

// Validate implements input.Options.
func (o *Options) Validate() error {
	_, err := o.Client.Dialer("")
	faults := option.Faults{err, o.Host.Validate()}
	faults.Refuse(strings.ContainsAny(o.ShareGroup, "/+#\x00"), "share_group", "is one plain name, without /, + or #")
	faults.Refuse(o.ShareGroup != "" && o.Host.ID != "", "sparkplug_host", "needs all of its nodes' messages, so it cannot be in a share_group")
	return errors.Join(faults...)
}

// Traits implements input.Options.
func (o *Options) Traits() input.Traits {
	return input.Traits{Shared: o.ShareGroup != "", Publishes: true, Check: o.check, Renew: o.renew}
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) {
	dialer, err := o.Client.Dialer(defaultClientID(env))
	if err != nil {
		return nil, err
	}
	env.Log = env.Log.With("broker", dialer.Broker.Address)
	session := dialer.ClientID + "@" + dialer.Broker.Address
	env.Outbox.Enable()
	host := o.Host.Open(env.Intake)
	s := &subscriber{env: env, host: host, dialer: dialer, session: session, subscriptions: newSubscriptions(env, session, o.ShareGroup)}
	s.want(env.Filters)
	return s, nil
}

func (o *Options) renew(running input.Input, filters []string) error {
	s := running.(*subscriber)
	dialer, err := o.Client.Dialer(defaultClientID(s.env))
	if err == nil {
		s.renewed.Store(dialer)
		s.want(filters)
	}
	return err
}

func (s *subscriber) want(filters []string) {
	if s.host != nil {
		filters = append(slices.Clone(filters), s.host.Topic)
	}
	s.subscriptions.want(filters)
}

// defaultClientID is 23 letters and digits, which every broker must accept.
func defaultClientID(env input.Env) string {
	sum := sha256.Sum256([]byte(env.AgentID + "\x00" + env.Name))
	return "edgespool" + hex.EncodeToString(sum[:7])
}
