package amqp

import (
	"errors"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

const encodingBlocks = "blocks"

// Options are the keys of an amqp sink.
type Options struct {
	Broker      rabbit.Options  `yaml:",inline"`
	Gateway     string          `yaml:"gateway" required:"true" help:"This gateway's name at the centre; no other of the tenant may have it."`
	Tenant      string          `yaml:"tenant" help:"The customer to whom this gateway belongs; with the encoding dc3, the tenant's id."`
	Encoding    string          `yaml:"encoding" enum:"blocks,dc3" help:"Compressed blocks of records, or IoT DC3's messages."`
	ReportEvery option.Duration `yaml:"report_every" help:"How often the gateway's state is reported. After three times that, it counts as offline."`
	DC3         dc3.Options     `yaml:"dc3" help:"The ids that the encoding dc3 needs."`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{Tenant: fleet.DefaultTenant, Encoding: encodingBlocks, ReportEvery: option.Duration(15 * time.Second)}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	faults := option.Faults{o.Broker.Validate(), fleet.CheckReportEvery(o.ReportEvery)}
	faults.Refuse(!fleet.IsName(o.Gateway), "gateway", "a name "+fleet.NameRule)
	faults.Refuse(!fleet.IsName(o.Tenant), "tenant", "a name "+fleet.NameRule)
	return errors.Join(append(faults, o.DC3.Check(o.Encoding != encodingBlocks, o.Tenant))...)
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	dialect := dc3.Dialect{Prefix: o.Broker.Prefix}
	u := &uplink{options: o, env: env, dialect: dialect}
	if u.encoding = (&blocks{gateway: u.Gateway(), encoder: record.Encoder{Compact: true}}); o.Encoding != encodingBlocks {
		u.encoding = &dc3.Encoder{Dialect: dialect, Gateway: u.Gateway(), IDs: o.DC3}
	}
	return u, nil
}
