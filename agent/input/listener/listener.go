package listener

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/access"
	"github.com/edgespool/edgespool/agent/input/budget"
	"github.com/edgespool/edgespool/agent/input/topic"
)

// A Listener is the part of an input that knows no protocol. It is safe for concurrent use.
type Listener struct {
	input.Env
	Options       *Options
	Gate          access.Gate
	Timeout, Idle time.Duration

	filters atomic.Pointer[[]string]
	homes   topic.Homes
	memory  *budget.Pool
	spare   chan *submitter
}

// New takes valid options.
func New(o *Options, env input.Env) (*Listener, error) {
	capped := *o
	capped.MaxMessage = min(o.MaxMessage, input.MaxPayload)
	l := &Listener{Env: env, Options: &capped, Timeout: time.Duration(o.Timeout), Idle: time.Duration(o.IdleTimeout), memory: env.Pool(), spare: make(chan *submitter, spareSubmitters)}
	l.homes, _ = topic.ParseHomes(o.DeviceTopic)
	return l, l.renew(o, env.Filters)
}

// Traits implements input.Options for the inputs that embed a Listener.
func (o *Options) Traits() input.Traits {
	return input.Traits{Owners: o.owners(), Renew: func(running input.Input, filters []string) error {
		return running.(embedder).renew(o, filters)
	}}
}

// An embedder is an input that embeds a Listener.
type embedder interface {
	renew(o *Options, filters []string) error
}

func (l *Listener) renew(o *Options, filters []string) error {
	l.filters.Store(&filters)
	return l.Gate.Set(o.Accounts(), o.Devices, o.TLS)
}

// RouteFilters returns the filters of the routes that apply to the input now.
func (l *Listener) RouteFilters() []string { return *l.filters.Load() }

// Refused counts and logs a refusal.
func (l *Listener) Refused(from netip.AddrPort, r *Refusal) {
	if r.Event != "" {
		l.Note(r.Event, "refused a sender", "from", from.Addr().Unmap(), "error", r.Text)
	}
}
