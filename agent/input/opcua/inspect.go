package opcua

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/agent/process/convert"
)

// A Reading is a node's present value, for people.
type Reading struct {
	Type, Value, Status string
	// Time is zero if the server has given none.
	Time           time.Time
	Array, History bool
	// Storable is false for a structure.
	Storable bool
	// Err says why the node cannot be collected.
	Err error
}

// unreadable are the statuses that are about the request, and not about the state of a sensor.
var unreadable = []ua.StatusCode{
	ua.StatusBadNodeIDUnknown, ua.StatusBadNodeIDInvalid, ua.StatusBadAttributeIDInvalid, ua.StatusBadUserAccessDenied, ua.StatusBadNotReadable,
}

// Inspect reads nodes now.
func Inspect(ctx context.Context, s *client.Session, nodes []*ua.NodeID) (readings []Reading, err error) {
	err = client.InParts(nodes, s.Limits.Read, func(part []*ua.NodeID) error {
		values, err := s.Read(ctx, ua.AttributeIDValue, part...)
		if err != nil {
			return err
		}
		keeps, err := s.KeepsHistory(ctx, part...)
		for i := range keeps {
			readings = append(readings, readingOf(values[i], keeps[i]))
		}
		return err
	})
	return readings, err
}

func readingOf(v *ua.DataValue, history bool) Reading {
	const shownElements = 8
	r := Reading{
		Type: typeName(v.Value.Type()), Status: client.StatusName(v.Status), Time: timeOf(v, time.Time{}).time(),
		Array: v.Value.Has(ua.VariantArrayValues), History: history, Storable: v.Value.Type() != ua.TypeIDExtensionObject,
	}
	if slices.Contains(unreadable, client.Code(v.Status)) {
		r.Err = whyMissing(v.Status)
	}
	if !r.Array {
		r.Value, _, _ = show("", convert.Conversion{}, v.Value.Value())
		return r
	}
	var texts []string
	eachElement(v.Value, func(_ []int, scalar any) {
		if len(texts) < shownElements {
			text, _, _ := show("", convert.Conversion{}, scalar)
			texts = append(texts, text)
		}
	})
	if v.Value.ArrayLength() > shownElements {
		texts = append(texts, "...")
	}
	r.Type, r.Value = r.Type+"["+strconv.Itoa(int(max(v.Value.ArrayLength(), 0)))+"]", strings.Join(texts, " ")
	return r
}

// RowNames returns a name for each variable's row in a point list. That of an array has a * for the indexes.
func RowNames(variables []*client.Variable, readings []Reading) []string {
	d, names := device{fields: map[string]bool{}}, make([]string, len(variables))
	for i, v := range variables {
		if names[i] = d.claim(strings.ReplaceAll(strings.TrimSpace(v.Name()), "*", "_")); readings[i].Array {
			names[i] += "_*"
		}
	}
	return names
}

// checkDevices logs in with a session of its own, and reads every node once.
func (o *Options) checkDevices(ctx context.Context, _ bool) []input.DeviceCheck {
	s, err := o.Server.Connect(ctx, "doctor")
	if err != nil {
		return []input.DeviceCheck{{Err: err}}
	}
	defer s.Close()
	checks := []input.DeviceCheck{{Proved: "logged in with " + client.Describe(s.Endpoint)}}
	p := newPlan(o)
	for _, n := range p.nodes {
		p.resolve(n, s.Namespaces)
	}
	variables, err := o.browse(ctx, s)
	if err == nil && len(o.Browse) > 0 && len(variables) == 0 {
		err = errors.New("no variable fits the key browse; `edgespool opcua browse` shows the paths")
	}
	if err != nil {
		checks = append(checks, input.DeviceCheck{Err: err})
	}
	p.addBrowsed(variables, s.Namespaces)
	byDevice := map[string][]*node{}
	for _, n := range p.nodes {
		byDevice[n.device.name] = append(byDevice[n.device.name], n)
	}
	for _, name := range slices.Sorted(maps.Keys(byDevice)) {
		proved, err := checkNodes(ctx, s, byDevice[name])
		checks = append(checks, input.DeviceCheck{Device: name, Proved: proved, Err: err})
	}
	return checks
}

func checkNodes(ctx context.Context, s *client.Session, nodes []*node) (proved string, err error) {
	resolved := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.id == nil })
	readings, err := Inspect(ctx, s, idsOf(resolved))
	if err != nil {
		return "", err
	}
	good, kept := 0, 0
	for i, r := range readings {
		if resolved[i].missing = r.Err; r.Status == "Good" {
			good++
		}
		if r.History {
			kept++
		}
	}
	if missing := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.missing == nil }); len(missing) > 0 {
		n := missing[0]
		return "", fmt.Errorf("%d of %d nodes cannot be read, such as %s (%s): %w", len(missing), len(nodes), n.name, n.address, n.missing)
	}
	return fmt.Sprintf("nodes read: %d, Good: %d, with a history to fill gaps from: %d", len(nodes), good, kept), nil
}
