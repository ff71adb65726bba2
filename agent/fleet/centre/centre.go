// Package centre does what an operator asks of a central agent: queries, handovers and commands. With
// RabbitMQ and PostgreSQL it works from the configuration alone, so the command line needs no running agent for it.
package centre

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/roster"
)

// connections keeps callers of the API from using up the database's.
var connections = make(chan struct{}, 4)

// A Centre is a central agent.
type Centre struct {
	Config *config.Config
	// Roster is needed only if the configuration HasLink. It answers if there is no database.
	Roster *roster.Roster
}

// HasLink reports whether gateways connect to the agent straight.
func HasLink(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Inputs, func(in config.Input) bool { return in.Traits().Admits != nil })
}

// Admits reports whether a gateway may connect straight.
func Admits(cfg *config.Config, gateway string) bool {
	return slices.ContainsFunc(cfg.Inputs, func(in config.Input) bool {
		admits := in.Traits().Admits
		return admits != nil && admits(gateway)
	})
}

// Is reports whether a configuration is that of a central agent.
func Is(cfg *config.Config) bool {
	return HasLink(cfg) || Sink(cfg) != "" && len(Centre{Config: cfg}.dispatchers()) > 0
}

// storeOpenerOf finds the sink with this name, or the first that can answer.
func storeOpenerOf(cfg *config.Config, sink string) (fleet.StoreOpener, error) {
	for _, s := range cfg.Sinks {
		if opener := s.Options.Roles().Store; opener != nil && (sink == "" || strings.EqualFold(sink, s.Name)) {
			return opener, nil
		}
	}
	if sink != "" {
		return nil, fleet.Misusef("the configuration has no postgres sink named %q", sink)
	}
	return nil, fleet.Misuse("this works only with a central agent's configuration, which has a link input or a postgres sink")
}

func (at Centre) dispatchers() (all []fleet.Dispatcher) {
	if HasLink(at.Config) {
		all = append(all, at.Roster)
	}
	for _, in := range at.Config.Inputs {
		if dispatcher := in.Traits().Dispatcher; dispatcher != nil {
			all = append(all, dispatcher)
		}
	}
	return all
}

func withStore[A any](ctx context.Context, at Centre, sink string, use func(fleet.Store) (A, error)) (none A, err error) {
	opener, err := storeOpenerOf(at.Config, sink)
	if err != nil && sink == "" && HasLink(at.Config) {
		return use(at.Roster)
	} else if err != nil {
		return none, err
	}
	select {
	case connections <- struct{}{}:
		defer func() { <-connections }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	store, err := opener.OpenStore(ctx)
	if err != nil {
		return none, err
	}
	defer store.Close()
	return use(store)
}

func checkName(what, name string) error {
	if fleet.IsName(name) {
		return nil
	}
	return fleet.Misusef("%s %s", what, fleet.NameRule)
}

func checkDevice(tenant *string, device string) error {
	if device == "" || len(device) > fleet.MaxDevice {
		return fleet.Misusef("a device's name has 1 to %d bytes", fleet.MaxDevice)
	}
	*tenant = cmp.Or(*tenant, fleet.DefaultTenant)
	return checkName("a tenant's name", *tenant)
}

// AsksSpool reports whether the agent's own spool answers a query, and not Query.
func AsksSpool(cfg *config.Config, q fleet.Query) bool {
	return q.Local || q.OfValues() && q.Sink == "" && Sink(cfg) == ""
}

// Query answers with one page.
func Query(ctx context.Context, at Centre, q fleet.Query) (fleet.Page, error) {
	if err := q.Check(); err != nil {
		return fleet.Page{}, err
	}
	return withStore(ctx, at, q.Sink, func(store fleet.Store) (fleet.Page, error) { return store.Query(ctx, q) })
}

// A Window selects a page of all gateways.
type Window struct {
	Offset int `json:"offset"`
	Limit  int `json:"limit"`
}

// Gateways lists those of all tenants.
func Gateways(ctx context.Context, at Centre, w Window) (fleet.Gateways, error) {
	if w.Offset < 0 || w.Limit < 0 || w.Limit > fleet.MaxRows {
		return fleet.Gateways{}, fleet.Misuse("the offset must not be negative, and a page has at most 10,000 gateways")
	}
	return withStore(ctx, at, "", func(store fleet.Store) (fleet.Gateways, error) {
		return store.Gateways(ctx, w.Offset, cmp.Or(w.Limit, fleet.DefaultRows))
	})
}
