package broker

import (
	"crypto/tls"
	"errors"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/access"
	"github.com/edgespool/edgespool/agent/input/mqtt/primary"
)

// Options are the keys of a broker input.
type Options struct {
	Listen          string            `yaml:"listen" help:"Address for MQTT clients, such as :1883 for every interface. Any address but loopback needs a way to log in, or allow_anonymous."`
	WebSocketListen string            `yaml:"websocket_listen" help:"Address for MQTT over WebSocket; none by default."`
	TLS             option.TLS        `yaml:"tls" help:"Certificate and key. With them, both listeners speak only TLS."`
	Access          access.Options    `yaml:",inline"`
	ByCertificate   []string          `yaml:"by_certificate" renew:"true" help:"Users that log in with a certificate for their name, signed by tls.ca, in place of a password. In a name, * stands for any text."`
	Topics          map[string]Topics `yaml:"topics" renew:"true" help:"Users' names, each with the topics that it is limited to. In a name, * stands for any text. By default every client may use every topic."`
	MaxClients      int               `yaml:"max_clients" help:"The most connections at once, and the most sessions kept for absent clients."`
	Host            primary.Options   `yaml:",inline"`
}

// NewOptions returns the defaults.
func NewOptions() input.Options { return &Options{Listen: "127.0.0.1:1883", MaxClients: 2000} }

// Validate implements input.Options.
func (o *Options) Validate() error {
	_, err := o.TLS.Server()
	// A list of certificates says who may come in, as a list of users does.
	who := access.Options{AllowAnonymous: o.Access.Explicit() || len(o.ByCertificate) > 0}
	faults := option.Faults{err, o.Host.Validate(), o.Access.Validate(), o.validateTopics(), who.ValidateListen("listen", o.Listen)}
	faults.Refuse(len(o.ByCertificate) > 0 && o.TLS.CA == "", "by_certificate", "needs tls.ca, the authority that signs the clients' certificates")
	if o.WebSocketListen != "" {
		faults = append(faults, who.ValidateListen("websocket_listen", o.WebSocketListen))
	}
	faults.Refuse(o.MaxClients < 1, "max_clients", "must be at least 1")
	return errors.Join(faults...)
}

// Traits implements input.Options.
func (o *Options) Traits() input.Traits { return input.Traits{Publishes: true, Renew: o.renew} }

func (o *Options) renew(running input.Input, _ []string) error {
	config, err := o.TLS.Server()
	if err != nil {
		return err
	}
	if len(o.ByCertificate) > 0 && o.Access.Explicit() {
		config.ClientAuth = tls.VerifyClientCertIfGiven // The others have passwords, or need none.
	}
	b := running.(*broker)
	b.policy.Store(newPolicy(o))
	b.gate.Replace(o.Access, nil, config)
	return nil
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) {
	b, err := newBroker(o, env)
	if err != nil {
		return nil, err
	}
	if b.plain, err = b.listen(o.Listen); err != nil {
		return nil, err
	}
	if o.WebSocketListen != "" {
		if b.web, err = b.listen(o.WebSocketListen); err != nil {
			_ = b.plain.Close()
			return nil, err
		}
	}
	return b, nil
}
