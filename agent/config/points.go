package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// readList gives a route its point list, unless that has faults.
func (l *loader) readList(p place, r *route.Options) {
	if r.Points == "" {
		return
	}
	list, known := l.lists[r.Points]
	if !known {
		var err error
		list, err = points.Read(r.Points, points.Dialect{})
		l.reportInvalid(p.field("points"), err)
		if l.lists == nil {
			l.lists = map[option.Path]*points.List{}
		}
		l.lists[r.Points] = list
	}
	r.List = list
}

// checkListOwners finds the rows of shared lists that nothing would read.
func (l *loader) checkListOwners(c *Config) {
	if l.Err() != nil {
		return // A list with faults has no users.
	}
	lists := slices.Collect(maps.Values(l.lists))
	for _, in := range c.Inputs {
		if list := in.Traits().Points; list != nil {
			lists = append(lists, list)
		}
	}
	for _, list := range lists {
		for _, owner := range slices.Sorted(maps.Keys(list.Owners)) {
			if slices.ContainsFunc(lists, func(other *points.List) bool { return other.File == list.File && other.Input == owner }) {
				continue
			}
			cause := fmt.Sprintf("%q is no modbus or opcua input that has this list as its points; leave the cell empty for routes", wire.Excerpt(owner))
			if owner == "" {
				cause = "a row without an input is for routes, but none has this list as its points"
			}
			l.Add(Fault{File: list.File, Line: list.Owners[owner], Key: points.ColumnInput, Cause: cause})
		}
	}
}

func pointCatalog(c *Config) (catalog points.Catalog) {
	for _, in := range c.Inputs {
		if list := in.Traits().Points; list != nil {
			catalog = append(catalog, points.Source{Use: list.Use(), Input: in.Name, Owns: pollsSeries(in)})
		}
	}
	return append(catalog, route.PointCatalog(c.Routes)...)
}

// pollsSeries tells the series of an input's devices from those of other inputs of its type.
func pollsSeries(in Input) func(record.Series) bool {
	var mu sync.Mutex
	// A check may go through the whole list, and a device has many fields.
	known, check := record.Memo[string, bool]{Budget: 256 << 10}, in.Traits().CheckPoint
	return func(series record.Series) bool {
		if series.Measurement() != in.Type {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		device, _ := series.Tag(record.DeviceTag)
		polls, asked := known.Get(device)
		if !asked {
			polls = check == nil || !errors.Is(check(device, "", false), input.ErrNoSuchDevice)
			known.Put(strings.Clone(device), polls, len(device))
		}
		return polls
	}
}
