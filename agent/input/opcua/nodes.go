package opcua

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/agent/input/poll"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// maxElements bounds the fields that the arrays of one input make.
const maxElements = 100_000

// A device gives each of its fields a name of its own.
type device struct {
	name   string
	number int
	series record.Series
	fields map[string]bool
}

// claim returns name or, if another field has that, name with as many underscores as make it new.
func (d *device) claim(name string) string {
	for name = record.Unreserved(name); d.fields[name]; {
		name += "_"
	}
	d.fields[name] = true
	return name
}

// A node is a variable that the input collects, within one session. The writer's lock guards what changes.
type node struct {
	device  *device
	number  int
	name    string
	address client.Address
	every   time.Duration
	// row is nil for a browsed node.
	row *points.Row
	// hasParts says that its members are collected as nodes of their own.
	hasParts bool
	mark     *mark

	// id is nil while its namespace is not on the server.
	id *ua.NodeID
	// doubtful says that the index in its address no longer stands for the namespace that it once did.
	doubtful bool
	// quality and elements are the names of its further fields, given when first needed.
	quality  string
	elements map[uint64]string

	// subscription is nil unless it is monitored. missing then says why, if that was tried.
	subscription *subscription
	item, queue  uint32
	missing      error
	// found says that the server has given its value or its quality.
	found bool
	// gone says that the server has dropped the node from under its item.
	gone bool
	// resuming says that values may have been missed before the next one.
	resuming bool
	// arrived counts its values in the present notification.
	arrived uint32
}

func (n *node) String() string { return fmt.Sprintf("%s of %s (%s)", n.name, n.device.name, n.address) }

func (n *node) qualityName() string {
	if n.quality == "" {
		n.quality = n.device.claim(strings.NewReplacer("_*", "", "[*]", "", "*", "").Replace(n.name) + points.QualitySuffix)
	}
	return n.quality
}

// match tells a list of a node that was found, since a value that has not changed never passes the intake.
func (n *node) match(list *points.List) {
	if list == nil || !n.found || n.hasParts {
		return
	}
	rows := list.Use().Device(n.device.name)
	if len(n.elements) == 0 {
		rows.Take(n.name, nil)
	}
	for _, name := range n.elements {
		rows.Take(name, nil)
	}
}

// elementName puts the indexes in place of the * in the node's name, or else after it.
func (n *node) elementName(indexes []int) string {
	texts := make([]string, len(indexes))
	for i, index := range indexes {
		texts[i] = strconv.Itoa(index)
	}
	pattern := n.name
	if n.row == nil || !strings.Contains(pattern, "*") {
		return n.device.claim(pattern + "_" + strings.Join(texts, "_"))
	}
	return n.device.claim(strings.Replace(pattern, "*", strings.Join(texts, "_"), 1))
}

// A plan is the nodes of one session. It only grows, so a node's number gives its handle.
type plan struct {
	options *Options
	nodes   []*node
	devices map[string]*device
	// known has the nodes by the server's ids, so that none is both listed and browsed.
	known    map[string]bool
	elements int
}

// newPlan has the listed nodes.
func newPlan(o *Options) *plan {
	p := &plan{options: o, devices: map[string]*device{}, known: map[string]bool{}}
	byPoint := map[[2]string]*node{}
	for _, row := range o.listed() {
		d, every := p.device(row.Device), cmp.Or(row.Every, time.Duration(o.Every))
		if n := byPoint[[2]string{d.name, row.Point}]; n != nil {
			n.every = min(n.every, every)
			continue
		}
		address, _ := client.ParseAddress(row.Address) // Validate has done that too.
		d.fields[row.Point], d.fields[row.Stored()] = true, true
		byPoint[[2]string{d.name, row.Point}] = p.add(&node{device: d, name: row.Point, address: address, every: every, row: row})
	}
	return p
}

func (p *plan) device(name string) *device {
	if p.devices[name] == nil {
		p.devices[name] = &device{name: name, number: len(p.devices), series: poll.Series(measurement, name), fields: map[string]bool{}}
	}
	return p.devices[name]
}

func (p *plan) add(n *node) *node {
	n.number = len(p.nodes)
	p.nodes = append(p.nodes, n)
	return n
}

// addBrowsed adds the variables that are new, and returns their nodes.
func (p *plan) addBrowsed(variables []*client.Variable, namespaces []string) []*node {
	first := len(p.nodes)
	for _, v := range variables {
		if p.known[v.Node.String()] || len(p.nodes) >= 2*client.MaxNodes {
			continue
		}
		d, every := p.device(p.options.defaultDevice()), time.Duration(p.options.Every)
		name := d.claim(strings.ToValidUTF8(v.Name(), "\uFFFD"))
		if list := p.options.list; list != nil {
			if row := list.Device(d.name).Row(name); row != nil {
				every = cmp.Or(row.Every, every)
			}
		}
		p.known[v.Node.String()] = true
		p.add(&node{device: d, name: name, address: client.AddressOf(v.Node, namespaces), every: every, hasParts: v.HasParts, id: v.Node})
	}
	return p.nodes[first:]
}

// markKey tells nodes apart by what is stored, so a point keeps its mark if it is found in another way.
func (n *node) markKey() uint64 { return xxhash.Sum64String(n.device.name + "\x00" + n.name) }

// pinTo returns the pin of the node's address to a namespace: a digest of the one, and then of the other.
func (n *node) pinTo(uri string) uint64 {
	return (xxhash.Sum64String(n.address.String())|1)<<32 | xxhash.Sum64String(uri)>>32
}

// pinned reports whether the node's mark has a pin, and has it for the present address.
func (n *node) pinned() bool { return n.mark != nil && n.mark.pin>>32 == n.pinTo("")>>32 }

// resolve finds a listed node's id. An index stands for the namespace that it stood for when the node was first found,
// since a server may number its namespaces differently after a restart. moved says that it has done so.
func (p *plan) resolve(n *node, namespaces []string) (moved bool) {
	if n.id, n.missing = n.address.Resolve(namespaces); n.id == nil {
		return false
	}
	if n.pinned() {
		index := slices.IndexFunc(namespaces, func(uri string) bool { return n.pinTo(uri) == n.mark.pin })
		if n.doubtful = index < 0; !n.doubtful && index != int(n.address.Index) {
			n.id, moved = n.address.In(uint16(index)), true
		}
	}
	p.known[n.id.String()] = true
	return moved
}

// browse finds the variables that the options' patterns ask for.
func (o *Options) browse(ctx context.Context, s *client.Session) ([]*client.Variable, error) {
	if len(o.Browse) == 0 {
		return nil, nil
	}
	return s.Browse(ctx, o.Browse)
}

func idsOf(nodes []*node) []*ua.NodeID {
	ids := make([]*ua.NodeID, len(nodes))
	for i, n := range nodes {
		ids[i] = n.id
	}
	return ids
}

// whyMissing adds the likely cause to the status of a node that cannot be had.
func whyMissing(status ua.StatusCode) error {
	err := client.Status(client.Code(status))
	switch client.Code(status) {
	case ua.StatusBadNodeIDUnknown, ua.StatusBadNodeIDInvalid:
		return fmt.Errorf("the server has no such node (%w); compare the namespace, case and quotes with what `edgespool opcua browse` shows", err)
	case ua.StatusBadAttributeIDInvalid:
		return fmt.Errorf("it is a folder or an object, and has no value (%w); name the variables below it", err)
	case ua.StatusBadUserAccessDenied, ua.StatusBadNotReadable:
		return fmt.Errorf("this login may not read it (%w); give it the right on the server", err)
	case ua.StatusBadTooManyMonitoredItems, ua.StatusBadTooManySubscriptions:
		return fmt.Errorf("the server monitors no more nodes (%w); collect fewer, or raise its limit", err)
	}
	return err
}
