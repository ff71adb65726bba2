package coap

import (
	"errors"
	"net"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/access"
	"github.com/edgespool/edgespool/agent/input/listener"
)

// minKey is the length that a pre-shared key needs: whoever records a handshake can guess at leisure.
const minKey = 16

// Options are the keys of a coap input.
type Options struct {
	listener.Options `yaml:",inline"`
	PSK              bool `yaml:"psk" help:"Speak only DTLS, with the names of devices and users as identities and their passwords as pre-shared keys. A key is plain text of 16 bytes or more."`
}

// NewOptions returns the defaults.
func NewOptions() input.Options { return &Options{Options: listener.Defaults("127.0.0.1:5683")} }

// Validate implements input.Options.
func (o *Options) Validate() error {
	faults := option.Faults{o.Options.Validate()}
	if !o.PSK {
		return faults[0]
	}
	faults.Refuse(o.TLS != option.TLS{}, "psk", "use either psk or tls; a second input can offer the other")
	faults.Refuse(len(o.Accounts().Users) == 0 || o.Access.AllowAnonymous, "psk", "needs devices or users, whose passwords are the keys, and admits nobody anonymous")
	for section, accounts := range map[string]map[string]option.Secret{"users.": o.Access.Users, "devices.": o.Devices} {
		for name, key := range accounts {
			faults.Refusef(len(key) < minKey || access.IsHash(key), section+name, "with psk, give the key itself and not a hash, of at least %d bytes", minKey)
		}
	}
	return errors.Join(faults...)
}

// Traits implements input.Options.
func (o *Options) Traits() input.Traits {
	traits := o.Options.Traits()
	traits.UDP = true
	return traits
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) {
	l, err := listener.New(&o.Options, env)
	if err != nil {
		return nil, err
	}
	bound, err := net.ListenPacket("udp", o.Listen)
	if err != nil {
		return nil, err
	}
	s := &server{Listener: l, socket: bound.(*net.UDPConn), peers: newPeers(l), jobs: make(chan *peer)}
	// A fleet that wakes on the minute sends all at once. The system may grant less.
	_ = s.socket.SetReadBuffer(2 << 20)
	if o.PSK || l.Gate.Keys().TLS != nil {
		s.sessions = newSessions(s, o.PSK)
	} else {
		s.peers.restore()
	}
	return s, nil
}
