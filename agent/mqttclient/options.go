package mqttclient

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
)

// Options are the keys of a subscriber with a persistent session.
type Options struct {
	option.BrokerOptions `yaml:",inline"`
	ClientID             string          `yaml:"client_id" help:"Name of the agent's session at the broker. The default is unique, and stays the same as long as the spool and the input's name do."`
	SessionExpiry        option.Duration `yaml:"session_expiry" help:"How long an MQTT 5 broker is asked to queue messages while the agent is away."`
	KeepAlive            option.Duration `yaml:"keep_alive" help:"A broker that is silent for one and a half times this long counts as lost."`
}

// DefaultOptions lack only the URL.
func DefaultOptions() Options {
	return Options{BrokerOptions: option.DefaultBrokerOptions(), SessionExpiry: option.Duration(7 * 24 * time.Hour), KeepAlive: option.Duration(30 * time.Second)}
}

// Dialer checks the options and reads their files. Its errors are option.Faults.
func (o Options) Dialer(defaultClientID string) (*Dialer, error) {
	d := &Dialer{
		Protocol: o.Protocol, ClientID: cmp.Or(o.ClientID, defaultClientID),
		KeepAlive: time.Duration(o.KeepAlive).Truncate(time.Second), SessionExpiry: time.Duration(o.SessionExpiry).Truncate(time.Second),
	}
	var err error
	d.Broker, err = o.Parse()
	faults := option.Faults{err}
	faults.Refuse(!option.IsMQTTText(d.ClientID), "client_id", option.MQTTTextRule)
	faults.Refuse(d.KeepAlive < time.Second || d.KeepAlive > 18*time.Hour, "keep_alive", "must be from 1s to 18h")
	faults.Refuse(d.SessionExpiry < time.Second, "session_expiry", "must be at least 1s, or every broken connection would lose messages")
	d.SessionExpiry = min(d.SessionExpiry, math.MaxUint32*time.Second)
	return d, errors.Join(faults...)
}
