package roster

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/spool"
)

const errTenant = fleet.Misuse("the gateways of a link input all belong to the tenant " + fleet.DefaultTenant)

// A Gateway is one row of the list. The rows here have the columns that the postgres sink gives them.
type Gateway struct {
	Tenant string `json:"tenant"`
	Name   string `json:"gateway"`
	gateway
}

type deviceRow struct {
	Device   string    `json:"device"`
	Gateway  string    `json:"gateway"`
	Online   bool      `json:"online"`
	Reason   string    `json:"reason"`
	Reported time.Time `json:"reported"`
}

// List gives all gateways, by name.
func (r *Roster) List() []Gateway {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire()
	rows := make([]Gateway, 0, len(r.gateways))
	for _, name := range slices.Sorted(maps.Keys(r.gateways)) {
		rows = append(rows, Gateway{fleet.DefaultTenant, name, *r.gateways[name]})
	}
	return rows
}

// Gateways implements fleet.Store.
func (r *Roster) Gateways(_ context.Context, offset, limit int) (fleet.Gateways, error) {
	all := r.List()
	rows := slices.DeleteFunc(slices.Clone(all), func(g Gateway) bool { return g.Online })
	online := len(all) - len(rows)
	rows = append(rows, slices.DeleteFunc(all, func(g Gateway) bool { return !g.Online })...)
	return fleet.Gateways{Total: len(rows), Online: online, Gateways: encode(pageOf(rows, offset, limit))}, nil
}

func pageOf[T any](rows []T, offset, limit int) []T {
	rows = rows[min(offset, len(rows)):]
	return rows[:min(limit, len(rows))]
}

// Query implements fleet.Store.
func (r *Roster) Query(_ context.Context, q fleet.Query) (fleet.Page, error) {
	if err := q.Check(); err != nil {
		return fleet.Page{}, err
	}
	if q.Tenant != fleet.DefaultTenant {
		return fleet.Page{}, errTenant
	}
	fits := func(wanted, value string) bool { return wanted == "" || wanted == value }
	switch q.Of {
	case "gateways":
		rows := slices.DeleteFunc(r.List(), func(g Gateway) bool { return !fits(q.Gateway, g.Name) })
		return page(q, "gateway online last_contact backlog backlog_seconds version config refused", rows)
	case "devices":
		rows := slices.DeleteFunc(r.deviceRows(), func(d deviceRow) bool { return !fits(q.Gateway, d.Gateway) || !fits(q.Device, d.Device) })
		return page(q, "device gateway online reason reported", rows)
	case "commands":
		rows := slices.DeleteFunc(r.commands(), func(c command) bool {
			return !fits(q.Gateway, c.Gateway) || !fits(q.Device, c.Device) || !fits(q.Point, c.Point) || !fits(q.ID, c.ID) ||
				c.Time.Before(q.From) || !q.To.IsZero() && !c.Time.Before(q.To)
		})
		for i := range rows {
			if c := &rows[i]; r.now().Before(c.Expires) {
				c.Status = cmp.Or(c.Status, fleet.Pending)
			} else {
				c.Status = cmp.Or(c.Status, fleet.Unanswered)
			}
		}
		return page(q, "time id gateway device type point value params status code message response finished", rows)
	}
	return fleet.Page{}, fleet.Misusef("without a postgres sink, a centre lists latest, history, gateways, devices and commands, but not %q", q.Of)
}

func (r *Roster) deviceRows() (rows []deviceRow) {
	online := map[string]bool{}
	for _, g := range r.List() {
		online[g.Name] = g.Online
	}
	for _, key := range r.spool.StateKeys(devicePrefix) {
		var d device
		if !r.load(key, &d) {
			continue
		}
		gateway, name, _ := strings.Cut(key[len(devicePrefix):], "/")
		if !online[gateway] { // Nobody knows of a device whose gateway is silent.
			d.Online, d.Reason = false, "gateway_offline"
		}
		rows = append(rows, deviceRow{name, gateway, d.Online, d.Reason, time.UnixMilli(d.Time).UTC()})
	}
	slices.SortFunc(rows, func(a, b deviceRow) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Gateway, b.Gateway))
	})
	return rows
}

// page counts rows to say where the next page begins.
func page[T any](q fleet.Query, columns string, rows []T) (fleet.Page, error) {
	offset, err := strconv.Atoi(cmp.Or(q.After, "0"))
	if err != nil || offset < 0 {
		return fleet.Page{}, fleet.ErrCursor
	}
	p := fleet.Page{Columns: strings.Fields(columns), Rows: []json.RawMessage{}}
	for _, row := range pageOf(rows, offset, q.Limit) {
		p.Rows = append(p.Rows, encode(row))
	}
	if end := offset + len(p.Rows); end < len(rows) {
		p.Next = strconv.Itoa(end)
	}
	return p, nil
}

// Retire implements fleet.Store.
func (r *Roster) Retire(_ context.Context, g fleet.Gateway) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire()
	switch listed := r.gateways[g.Name]; {
	case g.Tenant != fleet.DefaultTenant:
		return errTenant
	case listed == nil:
		return fleet.Misusef("there is no gateway named %q; see: edgespool query gateways", g.Name)
	case listed.Online:
		return fleet.Misusef("the gateway %s still reports; stop it first", g.Name)
	}
	return r.spool.Commit(spool.Change{State: r.forget(g.Name)})
}

// Assign implements fleet.Store. Owners need a database that all central agents share.
func (*Roster) Assign(context.Context, string, fleet.Gateway) (fleet.Assignment, error) {
	return fleet.Assignment{}, fleet.Misuse("without a postgres sink no device is assigned: a command goes to the gateway that has the device, or to the one that --gateway names")
}

// Close implements fleet.Store. The roster lasts as long as its spool.
func (*Roster) Close() {}
