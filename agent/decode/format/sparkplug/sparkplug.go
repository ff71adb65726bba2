// Package sparkplug decodes Sparkplug B.
//
// A message is read whole into a list of metrics, and then written as one record for each time.
//
// Data names its metrics by alias, and only a birth says what the aliases mean. So each birth is kept as a table, which
// commits with the records. If the agent may have missed a later birth, the table could give wrong names. The decoder
// then asks the node for a rebirth and holds its data meanwhile. track.go follows each node's messages, and
// missedbirth.go decides whether its tables still apply.
package sparkplug

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/unwrap"
	"github.com/edgespool/edgespool/agent/record"
)

// Options are the format's keys.
type Options struct {
	Rebirth   bool         `yaml:"rebirth" help:"Ask a node to repeat its births after an unknown alias or a gap, at most once in 30s."`
	MaxBirths option.Size  `yaml:"max_births" help:"Room for the names, types and aliases of all nodes, up to 64MiB. A metric takes about 4 bytes and its name. Beyond it, the node that has been silent longest is forgotten."`
	Limit     unwrap.Limit `yaml:",inline"`
}

// NewOptions returns the defaults.
func NewOptions() format.Options {
	return &Options{Rebirth: true, MaxBirths: 8 << 20, Limit: unwrap.DefaultLimit()}
}

// Validate implements format.Options.
func (o *Options) Validate() error {
	faults := option.Faults{o.Limit.Validate()}
	faults.Refuse(o.MaxBirths < 1<<10 || o.MaxBirths > 64<<20, "max_births", "must be from 1KiB to 64MiB")
	return errors.Join(faults...)
}

// Capabilities implements format.Options.
func (*Options) Capabilities() format.Capabilities {
	// A node's data means nothing without its births.
	return format.Capabilities{Sequential: true, Stateful: true, CheckFilter: checkFilter}
}

// Open implements format.Options.
func (o *Options) Open(env format.Env) (format.Decoder, error) {
	// One route may take a node's births and another its data.
	known := format.Share(env, loadNodes)
	known.room = max(known.room, int(o.MaxBirths))
	return &decoder{
		rebirth: o.Rebirth, nodes: known,
		gzip: unwrap.New(o.Limit, unwrap.Gzip), zlib: unwrap.New(o.Limit, unwrap.Zlib),
	}, nil
}

type decoder struct {
	rebirth    bool
	nodes      *nodes
	gzip, zlib *unwrap.Unwrapper

	address address
	reader  reader
	writer  writer
}

func (d *decoder) Traits() format.Traits {
	return format.Traits{
		Measurement: "sparkplug", Ready: d.ready, Alias: d.alias,
		DerivedTags: []string{"group", "node", "device"}, OptionalTags: []string{"device"},
	}
}

func (d *decoder) ready(topic string) bool {
	return d.address.parse(topic) != nil || !d.nodes.mustHold(&d.address)
}

func (d *decoder) alias(topic, metric string) format.Alias {
	a := &d.address
	if a.parse(topic) != nil || a.verb == state {
		return format.Alias{}
	}
	n := d.nodes.byName[string(a.nodeName)]
	if n == nil {
		return format.Alias{}
	}
	t := cmp.Or(n.tables[string(a.name)], n.former[string(a.name)])
	alias := t.aliasOf(metric)
	if !alias.known {
		return format.Alias{}
	}
	withdrawn := n.dead || n.tables[string(a.name)] == nil || n.inQuestion(t)
	tr, heard := record.GetBytes(&d.nodes.trackers, a.nodeName)
	if !d.rebirth {
		return format.Alias{Number: alias.number, Known: !withdrawn}
	}
	return format.Alias{Number: alias.number, Known: true, Stale: withdrawn || !heard || tr.gapAt != 0}
}

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	a := &d.address
	if err := a.parse(m.Topic); err != nil || a.verb == state {
		return err
	}
	p, err := d.open(m)
	if a.verb == command {
		return err
	}
	r := &d.reader
	defer r.release()
	t, useAliases := d.nodes.table(a, m)
	r.begin(t, useAliases, a.verb == birth)
	if err == nil {
		err = r.readMetrics(p.fields, nil, p.timestamp, 0, false)
	}
	if !m.Replay && !m.Held {
		if downgraded := d.track(m, p, err == nil); downgraded && err == nil && a.verb == data {
			r.begin(t, false, false)
			err = r.readMetrics(p.fields, nil, p.timestamp, 0, false)
		}
	}
	if err != nil || a.verb == death {
		return err
	}
	if r.unknown > 0 {
		cause := fmt.Errorf("an alias is not known from a birth of the same session: %d metrics of %q, the first with %s", r.unknown, a.name, r.firstUnknown())
		if (m.Origin != nil || m.Held) && d.nodes.mustHold(a) {
			if !m.NoRoom {
				return fmt.Errorf("%w: %w", format.ErrHeld, cause)
			}
			m.Origin.Count(format.NoRoomEvent)
		}
		if r.unknown == r.count {
			return cause
		}
		b.LeaveOut(cause)
	}
	return d.write(r.metrics, b)
}

// write makes one record for each time, the earliest first. A metric that comes again under one time starts another.
func (d *decoder) write(metrics []metric, b *format.Builder) error {
	byTime := func(x, y metric) int { return cmp.Compare(x.time, y.time) }
	for i := 1; i < len(metrics); i++ {
		if metrics[i].time < metrics[i-1].time {
			slices.SortStableFunc(metrics, byTime)
			break
		}
	}
	w := &d.writer
	w.b, w.err, w.leftOut = b, nil, false
	defer w.release()
	fresh := true
	for i := range metrics {
		m := &metrics[i]
		if fresh {
			w.names.restart(len(metrics))
			w.names.add(m.name)
		}
		if w.metric(m); w.err != nil {
			return w.err
		}
		if fresh = i+1 == len(metrics) || metrics[i+1].time != m.time || !w.names.add(metrics[i+1].name); !fresh {
			continue
		}
		b.Tag([]byte("group"), d.address.group)
		b.Tag([]byte("node"), d.address.node)
		b.Tag([]byte("device"), d.address.device)
		b.SetTime(timeOf(m.time))
		if err := b.End(); err != nil {
			return err
		}
	}
	return nil
}

// timeOf reads milliseconds since 1970. Senders that count in a signed type can be before it.
func timeOf(milliseconds uint64) format.Time {
	if milliseconds > uint64(format.LatestTime/1e6) {
		return format.WrongTime(float64(int64(milliseconds)) / 1e3)
	}
	return format.Time{Nanos: int64(milliseconds) * 1e6, Valid: milliseconds != 0}
}
