// Package centre does what an operator asks of a central agent: queries, handovers and commands. It works
// from the configuration alone, so the command line needs no running agent for it.
package centre

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/option"
)

const (
	usualLife = 10 * time.Second
	// brokerPatience bounds the sending of one command.
	brokerPatience = 10 * time.Second
)

// connections keeps callers of the API from using up the database's.
var connections = make(chan struct{}, 4)

// Is reports whether a configuration is that of a central agent.
func Is(cfg *config.Config) bool {
	_, err := keeperOf(cfg, "")
	return err == nil && dispatcherOf(cfg) != nil
}

// keeperOf finds the sink with this name, or the first that can answer.
func keeperOf(cfg *config.Config, sink string) (fleet.Keeper, error) {
	for _, s := range cfg.Sinks {
		if keeper, ok := s.Options.(fleet.Keeper); ok && (sink == "" || strings.EqualFold(sink, s.Name)) {
			return keeper, nil
		}
	}
	if sink != "" {
		return nil, fleet.Misusef("the configuration has no postgres sink named %q", sink)
	}
	return nil, fleet.Misuse("this works only with a central agent's configuration, which has a postgres sink")
}

func dispatcherOf(cfg *config.Config) fleet.Dispatcher {
	for _, in := range cfg.Inputs {
		if dispatcher, ok := in.Options.(fleet.Dispatcher); ok {
			return dispatcher
		}
	}
	return nil
}

func withStore[A any](ctx context.Context, cfg *config.Config, sink string, use func(fleet.Store) (A, error)) (none A, err error) {
	keeper, err := keeperOf(cfg, sink)
	if err != nil {
		return none, err
	}
	select {
	case connections <- struct{}{}:
		defer func() { <-connections }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	store, err := keeper.OpenStore(ctx)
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

// Query answers with one page.
func Query(ctx context.Context, cfg *config.Config, q fleet.Query) (fleet.Page, error) {
	q.Of, q.Tenant = strings.ToLower(q.Of), cmp.Or(q.Tenant, fleet.DefaultTenant)
	if err := checkName("a tenant's name", q.Tenant); err != nil {
		return fleet.Page{}, err
	}
	return withStore(ctx, cfg, q.Sink, func(store fleet.Store) (fleet.Page, error) { return store.Query(ctx, q) })
}

// A Window selects a page of all gateways.
type Window struct {
	Offset int `json:"offset"`
	Limit  int `json:"limit"`
}

// Gateways lists those of all tenants.
func Gateways(ctx context.Context, cfg *config.Config, w Window) (fleet.Gateways, error) {
	if w.Offset < 0 || w.Limit < 0 || w.Limit > 10_000 {
		return fleet.Gateways{}, fleet.Misuse("the offset must not be negative, and a page has at most 10,000 gateways")
	}
	return withStore(ctx, cfg, "", func(store fleet.Store) (fleet.Gateways, error) {
		return store.Gateways(ctx, w.Offset, cmp.Or(w.Limit, 100))
	})
}

// A Handover gives a device to a gateway.
type Handover struct {
	Sink    string `json:"sink,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Device  string `json:"device"`
	Gateway string `json:"gateway"`
}

// Assign carries out a handover, and tells the former owner, so that it refuses the commands that still wait for it.
func Assign(ctx context.Context, cfg *config.Config, h Handover) (fleet.Assignment, error) {
	if err := cmp.Or(checkDevice(&h.Tenant, h.Device), checkName("a gateway's name", h.Gateway)); err != nil {
		return fleet.Assignment{}, err
	}
	a, err := withStore(ctx, cfg, h.Sink, func(store fleet.Store) (fleet.Assignment, error) {
		return store.Assign(ctx, h.Device, fleet.Gateway{Tenant: h.Tenant, Name: h.Gateway})
	})
	dispatcher := dispatcherOf(cfg)
	if err != nil || a.Former == "" || dispatcher == nil {
		return a, err
	}
	now := time.Now()
	err = dispatch(ctx, dispatcher, &fleet.Command{
		ID: rand.Text(), Type: fleet.Handover, To: fleet.Gateway{Tenant: h.Tenant, Name: a.Former}, Token: a.Token, Device: h.Device, Submitted: now, Expires: now,
	})
	if err != nil && !errors.Is(err, fleet.ErrTakesNoCommands) {
		a.Warning = fmt.Sprintf("%s was not told, so it may still run the commands that wait for it; assign the device again to tell it (%v)", a.Former, err)
	}
	return a, nil
}

func dispatch(ctx context.Context, through fleet.Dispatcher, c *fleet.Command) error {
	ctx, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	return through.Dispatch(ctx, c)
}

// An Order is a command as an operator gives it.
type Order struct {
	Sink   string `json:"sink,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	// ID makes it safe to submit an order again. Without one, each submission is a new command.
	ID string `json:"id,omitempty"`
	// Type is read, write or custom.
	Type   string `json:"type"`
	Device string `json:"device"`
	// Point is also the code of a custom command.
	Point     string            `json:"point"`
	Value     string            `json:"value,omitempty"`
	Params    map[string]string `json:"params,omitempty"`
	ExpiresIn option.Duration   `json:"expires_in,omitempty"`
}

// A Receipt says that a command is on its way.
type Receipt struct {
	ID      string    `json:"id"`
	Gateway string    `json:"gateway"`
	Token   int64     `json:"token"`
	Expires time.Time `json:"expires"`
}

func (o *Order) check() error {
	texts := []string{o.Point, o.Value}
	for key, value := range o.Params {
		texts = append(texts, key, value)
	}
	switch all := strings.Join(texts, " "); {
	case !slices.Contains([]string{fleet.Read, fleet.Write, fleet.Custom}, o.Type):
		return fleet.Misuse("the type is read, write or custom")
	case o.Point == "":
		return fleet.Misuse("name the point, or the code of a custom command")
	case (o.Value != "") != (o.Type == fleet.Write) || len(o.Params) > 0 && o.Type != fleet.Custom:
		return fleet.Misuse("a write has a value, a custom command may have parameters, and a read has neither")
	case o.ExpiresIn <= 0 || time.Duration(o.ExpiresIn) > fleet.MaxLife:
		return fleet.Misusef("a command expires after %v at most", option.Duration(fleet.MaxLife))
	// JSON takes up to six bytes for one.
	case len(all) > fleet.MaxCommand/8 || !utf8.ValidString(all) || strings.Contains(all, "\x00"):
		return fleet.Misusef("point, value and parameters are text of at most %d KiB together", fleet.MaxCommand/8>>10)
	}
	return cmp.Or(checkDevice(&o.Tenant, o.Device), checkName("a command's id", o.ID))
}

// Send keeps a command and sends it to the owner of its device. An order that is repeated goes, unchanged,
// where it went the first time, and that gateway knows whether it has run.
func Send(ctx context.Context, cfg *config.Config, o Order) (Receipt, error) {
	o.Type, o.ID, o.ExpiresIn = strings.ToUpper(o.Type), cmp.Or(o.ID, rand.Text()), cmp.Or(o.ExpiresIn, option.Duration(usualLife))
	if err := o.check(); err != nil {
		return Receipt{}, err
	}
	dispatcher := dispatcherOf(cfg)
	if dispatcher == nil {
		return Receipt{}, fleet.Misuse("this works only with a central agent's configuration, which has an amqp input")
	}
	return withStore(ctx, cfg, o.Sink, func(store fleet.Store) (Receipt, error) {
		c := &fleet.Command{ID: o.ID, Type: o.Type, To: fleet.Gateway{Tenant: o.Tenant}, Device: o.Device, Point: o.Point, Value: o.Value, Params: o.Params}
		fresh, err := store.Enter(ctx, c, time.Duration(o.ExpiresIn))
		if err != nil {
			return Receipt{}, err
		}
		switch err := dispatch(ctx, dispatcher, c); {
		case err == nil:
			return Receipt{ID: c.ID, Gateway: c.To.Name, Token: c.Token, Expires: c.Expires}, nil
		case fresh && errors.Is(err, fleet.ErrNotSent):
			return Receipt{}, errors.Join(fmt.Errorf("gateway %s: %w", c.To.Name, err), store.Withdraw(ctx, c))
		default:
			return Receipt{}, fmt.Errorf("the command may be on its way; to be sure, send it again with the id %s: %w", c.ID, err)
		}
	})
}
