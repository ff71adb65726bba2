package link

import (
	"errors"
	"net"
	"slices"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/access"
)

// Options are the keys of a link input.
type Options struct {
	Listen         string                   `yaml:"listen" help:"Address to listen on, such as :8443 for every interface. One that other machines can reach needs tls or behind_tls_proxy."`
	TLS            option.TLS               `yaml:"tls" help:"Certificate and key, and the authority of the gateways' certificates."`
	BehindTLSProxy bool                     `yaml:"behind_tls_proxy" help:"Listen without TLS although other machines can reach the address, because a load balancer in front ends TLS."`
	Gateways       map[string]option.Secret `yaml:"gateways" help:"The gateways' names with their tokens, each as plain text or a bcrypt hash."`
	ByCertificate  []string                 `yaml:"by_certificate" renew:"true" help:"Names of the gateways that log in with a certificate for that name, signed by tls.ca."`
	Sites          map[string][]string      `yaml:"sites" renew:"true" help:"Gateways' names, each with the values of the tag site that are its own. A record with another gateway's site is kept, with the tag edgespool_claimed_site in its place."`
	Configs        option.Path              `yaml:"configs" renew:"true" help:"Folder of the gateways' signed configurations, each named GATEWAY.yaml. A gateway can fetch only its own, and the files that go with it."`
	MaxClients     int                      `yaml:"max_clients" help:"The most connections at once."`
}

// NewOptions returns the defaults.
func NewOptions() input.Options { return &Options{Listen: "127.0.0.1:8443", MaxClients: 10_000} }

// Validate implements input.Options.
func (o *Options) Validate() error {
	_, tlsErr := o.TLS.Server()
	// Every client has to log in here, so only the address's form is left to check.
	faults := option.Faults{tlsErr, access.Options{AllowAnonymous: true}.ValidateListen("listen", o.Listen)}
	host, _, err := net.SplitHostPort(o.Listen)
	faults.Refuse(err == nil && !access.IsLoopback(host) && o.TLS == (option.TLS{}) && !o.BehindTLSProxy, "listen",
		"other machines can reach "+o.Listen+"; add tls with cert and key, or set behind_tls_proxy: true if a load balancer ends TLS")
	for name, token := range o.Gateways {
		faults.Refuse(!fleet.IsName(name), "gateways."+name, "a name "+fleet.NameRule)
		faults = append(faults, access.ValidatePassword("gateways."+name, token))
	}
	for _, name := range o.ByCertificate {
		faults.Refusef(!fleet.IsName(name), "by_certificate", "a name %s, unlike %q", fleet.NameRule, name)
	}
	faults.Refuse(len(o.ByCertificate) > 0 && o.TLS.CA == "", "by_certificate", "needs tls.ca, the authority that signs the gateways' certificates")
	faults.Refuse(o.MaxClients < 1, "max_clients", "must be at least 1")
	return errors.Join(faults...)
}

// Traits implements input.Options.
func (o *Options) Traits() input.Traits {
	return input.Traits{NoRoutes: true, Admits: o.admits, Renew: func(running input.Input, _ []string) error { return running.(*server).renew(o) }}
}

func (o *Options) admits(gateway string) bool {
	return o.Gateways[gateway] != "" || slices.Contains(o.ByCertificate, gateway)
}
