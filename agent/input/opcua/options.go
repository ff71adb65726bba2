// Package opcua is the input that subscribes to the variables of an OPC UA server.
//
// For each node it keeps a mark: the last value that is stored, and the gaps before that one. Marks commit together
// with their records, so after any outage the input knows exactly which values to read from the server's history.
package opcua

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/process/points"
)

// measurement is that of all records.
const measurement = "opcua"

// Options are the keys of an opcua input.
type Options struct {
	Server client.Options  `yaml:",inline"`
	Points option.Path     `yaml:"points" renew:"true" help:"Point list, whose column address has nodes such as ns=2;s=Speed or nsu=urn:plc;i=7."`
	Browse []string        `yaml:"browse" help:"Paths of variables below the folder Objects, such as Line1/*/Speed. A * stands for any text within a level, and ** for any number of levels."`
	Device string          `yaml:"device" help:"Device of the browsed variables, and of the rows that name none. By default it is the input's name."`
	Every  option.Duration `yaml:"every" help:"How often the server looks for a change of each value, unless its row says otherwise."`

	name  string
	list  *points.List
	draft bool
}

// NewOptions returns the defaults.
func NewOptions() input.Options {
	return &Options{name: measurement, Server: client.Defaults(), Every: option.Duration(250 * time.Millisecond)}
}

// NewDraftOptions is NewOptions for the commands that find a server's fingerprint and write its point list. Neither
// need be there yet, so only the URL is checked.
func NewDraftOptions() input.Options {
	o := NewOptions().(*Options)
	o.draft = true
	return o
}

// serverTypes are the names of OPC UA's types that a route does not know. A value keeps such a type anyway.
var serverTypes = []string{"sbyte", "byte", "int16", "uint16", "uint32", "datetime", "bytestring", "localizedtext"}

// Validate implements input.Options. It reads the point list.
func (o *Options) Validate() error {
	if o.draft {
		// A list that can be read tells which input the devices of the section commands belong to.
		if o.Points != "" && o.readList() != nil {
			o.list = nil
		}
		return o.Server.CheckURL()
	}
	faults := option.Faults{o.Server.Validate()}
	faults.Refuse(o.Points == "" && len(o.Browse) == 0, "points", "is needed, or else browse; `edgespool opcua browse` writes a point list")
	faults.Refuse(slices.ContainsFunc(o.Browse, func(text string) bool { return len(client.SplitPattern(text)) == 0 }), "browse", "a pattern is empty; ** stands for all variables")
	faults.Refuse(o.Every < option.Duration(time.Millisecond) || o.Every > option.Duration(24*time.Hour), "every", "must be from 1ms to 1d")
	if o.Points != "" && o.list == nil {
		faults.Add("points", o.readList())
	}
	return errors.Join(faults...)
}

func (o *Options) readList() (err error) {
	addresses := map[[2]string]client.Address{}
	o.list, err = points.Read(o.Points, points.Dialect{Input: o.name, Row: func(row *points.Row) (err error) {
		if row.RawType != "" && !slices.Contains(serverTypes, strings.ToLower(row.RawType)) {
			if row.Type, err = convert.ParseType(row.RawType); err != nil {
				return &option.Fault{Key: points.ColumnType, Err: err}
			}
		}
		if row.Address == "" {
			return nil
		}
		address, err := client.ParseAddress(row.Address)
		row.Device = cmp.Or(row.Device, o.defaultDevice())
		point := [2]string{row.Device, row.Point}
		switch earlier, known := addresses[point]; {
		case err != nil:
			return &option.Fault{Key: points.ColumnAddress, Err: err}
		case known && earlier != address:
			return option.Faultf(points.ColumnAddress, "an earlier row gives this point the node %s", earlier)
		case strings.Contains(row.Device, "*"):
			return option.Faultf(points.ColumnDevice, "a node belongs to one device, so its row takes no pattern")
		case row.Missing != "":
			return option.Faultf(points.ColumnMissing, "is for Modbus; an OPC UA server marks a missing value by its status")
		case !known && len(addresses) == client.MaxNodes:
			return option.Faultf(points.ColumnAddress, "an input takes at most %d nodes", client.MaxNodes)
		}
		addresses[point] = address
		return nil
	}})
	if err == nil && len(addresses) == 0 && len(o.Browse) == 0 {
		return fmt.Errorf("the list has no row with an address for the input %s, which has no key browse either", o.name)
	}
	return err
}

func (o *Options) defaultDevice() string { return cmp.Or(o.Device, o.name) }

// listed returns the rows that have a node.
func (o *Options) listed() (rows []*points.Row) {
	if o.list != nil {
		for i := range o.list.Rows {
			if row := &o.list.Rows[i]; row.Address != "" {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// Traits implements input.Options.
func (o *Options) Traits() input.Traits {
	return input.Traits{
		NoRoutes: true, Points: o.list, CheckDevices: o.checkDevices, CheckPoint: o.checkPoint,
		UseName:   func(name string) { o.name = name },
		UsePoints: func(list *points.List) { o.list = list },
		UseFolder: func(dir string) { o.Server.Folder = dir },
		Renew: func(running input.Input, _ []string) error {
			running.(*collector).renew(o)
			return nil
		},
	}
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) {
	c := &collector{env: env}
	c.options.Store(o)
	return c, nil
}
