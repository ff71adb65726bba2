package client

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/edgespool/edgespool/agent/option"
)

// Options are the keys of every connector that is a client of an MQTT broker.
type Options struct {
	URL           option.Secret   `yaml:"url" required:"true" help:"The broker, such as tcp://127.0.0.1:1883. Also mqtts://, ws:// and wss://."`
	Protocol      string          `yaml:"protocol" enum:"auto,5,3.1.1" help:"MQTT version; auto is 5 unless the broker lacks it."`
	Username      string          `yaml:"username" help:"Name to log in with."`
	Password      option.Secret   `yaml:"password" help:"Password to log in with."`
	TLS           option.TLS      `yaml:"tls" help:"Certificates for an mqtts:// or wss:// URL."`
	ClientID      string          `yaml:"client_id" help:"Name of our session at the broker. The default is unique, and stays the same across restarts."`
	SessionExpiry option.Duration `yaml:"session_expiry" help:"How long an MQTT 5 broker is asked to queue messages while we are away."`
	KeepAlive     option.Duration `yaml:"keep_alive" help:"A broker that is silent for one and a half times this long counts as lost."`
}

// DefaultOptions lack only the URL.
func DefaultOptions() Options {
	return Options{Protocol: "auto", SessionExpiry: option.Duration(7 * 24 * time.Hour), KeepAlive: option.Duration(30 * time.Second)}
}

// Dialer checks the options and reads their files. Its errors are option.Faults.
func (o Options) Dialer(defaultClientID string) (*Dialer, error) {
	d := &Dialer{protocol: o.Protocol, hello: hello{
		clientID:      cmp.Or(o.ClientID, defaultClientID),
		keepAlive:     time.Duration(o.KeepAlive).Truncate(time.Second),
		sessionExpiry: time.Duration(o.SessionExpiry).Truncate(time.Second),
	}}
	var faults []error
	check := func(ok bool, key, problem string) {
		if !ok {
			faults = append(faults, option.Faultf(key, "%s", problem))
		}
	}

	var err error
	d.broker, err = option.ParseBroker(o.URL, o.Username, o.Password, o.TLS)
	d.username, d.password, faults = d.broker.Username, d.broker.Password, append(faults, err)
	check(option.IsMQTTText(d.clientID), "client_id", option.MQTTTextRule)
	check(d.password == "" || d.username != "" || o.Protocol == "5", "password", "needs a username, unless protocol is 5")
	check(d.keepAlive >= time.Second && d.keepAlive <= 18*time.Hour, "keep_alive", "must be from 1s to 18h")
	check(d.sessionExpiry >= time.Second, "session_expiry", "must be at least 1s, or every broken connection would lose messages")
	d.sessionExpiry = min(d.sessionExpiry, math.MaxUint32*time.Second)
	return d, errors.Join(faults...)
}
