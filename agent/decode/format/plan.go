package format

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// planBudget holds some fifty layouts of a thousand fields, or thousands of small ones.
	planBudget = 4 << 20
	// nameBudget holds some twenty thousand names.
	nameBudget = 2 << 20
	// widest is the number of fields beyond which the memory for planning is given back.
	widest = 1 << 14
	// claimSize is about what planning takes for each field.
	claimSize = 128
)

// A plan turns the values of one layout into a record.
type plan struct {
	layout        string // Only of a plan that is remembered.
	shape         *record.Shape
	slots         []slot // One for each field of the shape.
	tags          []slot
	inheritedTags []inheritedTag
	time          *slot
	parts         [timeParts]*slot
	converts      bool // Some slot has a declared type.
	nameBytes     int  // Of all names, spelled out.
	// contested says that the names of the fields depend on the series, so that recordOf has to be asked.
	contested bool
	clashes   uint32 // Counts the values that have given way to another.
}

// A slot is a value that is used.
type slot struct {
	name       string // A tag's key, or an inherited value's; otherwise the name that the rules know.
	conversion convert.Conversion
	cell       int32
	from       record.Kind
}

// An inheritedTag comes from an envelope, and is used only if the record's own is empty.
type inheritedTag struct {
	slot
	own slot
}

// A planner makes and remembers plans.
type planner struct {
	flattener
	table              nameTable
	inherit            []string
	declared           map[string]convert.Type  // By the decoder, for this message.
	admit              func(field string) error // Likewise; nil admits all.
	shapes             record.Shapes
	records, envelopes record.Memo[string, *plan]
	// last is the latest plan that was found in records. Most layouts repeat it, which saves hashing them.
	last     *plan
	clashes  *Clashes
	bySeries record.Memo[string, *plan] // For contested layouts.
	byDevice record.Memo[string, *plan] // For a route with a point list.
	parts    []convert.Listed

	draft  plan     // The latest that was made. Only a copy is remembered.
	claims []claim  // Of its fields.
	order  []uint64 // For each of claims: the index of its name above its own.
	key    []byte
	fields []record.Field
}

func newPlanner(rules *Rules, traits Traits) planner {
	own := *rules
	own.sole = traits.SoleField != ""
	p := planner{flattener: flattener{spellKey: traits.SpellKey, rules: &own}, table: newNameTable(&own), inherit: traits.Inherit}
	p.records.Budget, p.envelopes.Budget, p.bySeries.Budget = planBudget, planBudget/4, planBudget/4
	p.byDevice.Budget = planBudget
	return p
}

func (p *planner) shrink() {
	if p.table.size > nameBudget || cap(p.path) > 4*MaxNameLength || cap(p.claims) > widest {
		p.forget()
	}
}

func (p *planner) forget() {
	p.table.clear()
	p.records.Clear()
	p.last = nil
	p.path, p.claims, p.order, p.key, p.fields, p.shapes, p.draft = nil, nil, nil, nil, nil, record.Shapes{}, plan{}
}

// record returns the plan for a record's layout, which has count values. It holds until the next call.
func (p *planner) record(layout []byte, count int) (*plan, error) {
	if p.last != nil && p.last.layout == string(layout) {
		return p.last, nil
	}
	if known, ok := record.GetBytes(&p.records, layout); ok {
		p.last = known
		return known, nil
	}
	return p.makePlan(&p.records, layout, nil, layout, count)
}

// makePlan remembers a new plan under key. That of a route with a point list has its fields only once the device is known.
func (p *planner) makePlan(memo *record.Memo[string, *plan], key []byte, device convert.Device, layout []byte, count int) (*plan, error) {
	made, err := p.collect(device, layout, count)
	if err != nil {
		return nil, err
	}
	if made.contested || device == nil && p.rules.List != nil && slices.ContainsFunc(p.claims, func(c claim) bool { return c.cell != noCell }) {
		made.slots = append(made.slots[:0], p.claims[0].slot) // Enough to show that there is a record.
		remember(memo, key, *made, made.nameBytes)
	} else if p.arrange(made); !made.shape.Rare {
		remember(memo, key, *made, made.shape.Size()+made.nameBytes)
	}
	return made, nil
}

// recordOf is record for a layout that is contested. If learn is set, the series keeps the names that it gets.
func (p *planner) recordOf(series *series, layout []byte, count int, learn bool) (*plan, error) {
	p.key = append(wire.AppendText(p.key[:0], string(series.packed)), layout...)
	key := p.key
	if known, ok := record.GetBytes(&p.bySeries, key); ok {
		return known, nil
	}
	made, err := p.collect(series.listed, layout, count)
	if err != nil {
		return nil, err
	}
	made.clashes += p.resolveFieldClashes(series.packed, learn)
	if p.arrange(made); learn && !made.shape.Rare {
		remember(&p.bySeries, key, *made, made.shape.Size()+made.nameBytes)
	}
	return made, nil
}

// collect starts a plan with the tags and the time of a layout, and leaves its fields in claims.
func (p *planner) collect(device convert.Device, layout []byte, count int) (*plan, error) {
	p.shrink()
	p.draft = plan{slots: p.draft.slots}
	made, valued := &p.draft, false
	var tags, times []claim
	addField := func(c claim) {
		target := &p.table.names[c.target]
		taken := int(target.claim) < len(p.claims) && p.claims[target.claim].target == c.target
		_, yielded := p.clashes.hasYielded(target.text, c.source, 0)
		made.contested = made.contested || taken || yielded
		target.claim, p.claims, valued = int32(len(p.claims)), append(p.claims, c), valued || c.cell != noCell
	}
	var refusal error
	admit := func(s slot) {
		if p.admit != nil && refusal == nil && s.conversion.Type == convert.Undeclared {
			refusal = p.admit(s.name)
		}
	}
	err := p.walk(layout, count, func(n *name, s slot) {
		made.nameBytes += len(n.text)
		c := claim{slot: s, source: p.source, target: n.target, inherited: p.inherited}
		if n.renamed {
			c.source |= renamedSource
		}
		switch {
		case n.role == roleField && device != nil:
			c = p.applyRow(device, c)
			addField(c)
			for _, part := range p.parts {
				addField(p.partOf(c, part))
			}
			admit(c.slot)
		case n.role == roleField:
			if addField(c); p.rules.List == nil {
				admit(s)
			}
		case s.cell == noCell:
		case n.role == roleTag:
			tags = append(tags, c)
		case n.role == roleTime && p.rules.timePart(n.text) >= 0:
			made.parts[p.rules.timePart(n.text)] = new(s)
		case n.role == roleTime:
			times = append(times, c)
		}
	})
	if err = cmp.Or(err, refusal); err != nil {
		return nil, err
	}
	for _, c := range chooseTime(made, times, p.rules.TimeFields) {
		if valued {
			c.target = p.table.intern(record.Unreserved(p.table.names[c.target].text + "__2"))
			addField(c)
			made.clashes++
		}
	}
	made.contested = made.contested && valued
	p.planTags(made, tags)
	return made, nil
}

// envelope returns a plan whose slots are the values that records inherit.
func (p *planner) envelope(layout []byte, count int) (*plan, error) {
	if known, ok := record.GetBytes(&p.envelopes, layout); ok {
		return known, nil
	}
	made := &plan{}
	err := p.walk(layout, count, func(n *name, s slot) {
		if s.cell != noCell && (n.role == roleTag || n.role == roleTime || pattern.MatchAny(p.inherit, n.text)) {
			s.name = string(binary.BigEndian.AppendUint64(nil, uint64(p.source))) + n.text
			made.slots = append(made.slots, s)
			made.nameBytes += len(n.text)
		}
	})
	if err != nil {
		return nil, err
	}
	remember(&p.envelopes, layout, *made, made.nameBytes)
	return made, nil
}

func remember(memo *record.Memo[string, *plan], layout []byte, made plan, size int) {
	if size += len(layout) + 40*(len(made.slots)+len(made.tags)+2*len(made.inheritedTags)) + 160; memo.Admit(layout, size) {
		made.layout, made.slots = string(layout), slices.Clone(made.slots)
		memo.Put(made.layout, new(made), size)
	}
}

// walk visits each value of a layout with its name.
func (p *planner) walk(layout []byte, count int, visit func(*name, slot)) error {
	huge := count > MaxSpelledOut/MaxNameLength
	if huge {
		var err error
		if count, err = p.measure(layout); err != nil {
			return err
		}
	}
	p.table.reserve(count)
	p.claims = slices.Grow(p.claims[:0], count)
	next := int32(0)
	return p.each(layout, func(text []byte, e entry) error {
		cell := int32(noCell)
		if e != entryClaim {
			cell, next = next, next+1
		}
		if e == entryVoid || huge && p.table.rules.roleOf(string(text)) == roleDropped {
			return nil
		}
		i, err := p.table.find(text)
		if err != nil {
			return err
		}
		n := &p.table.names[i]
		conversion := n.conversion
		conversion.Type = cmp.Or(conversion.Type, p.declared[n.text])
		if suffix := p.rules.typeSuffix(n.text, record.Kind(e)); suffix != "" && n.role == roleField && conversion.Type == convert.Undeclared {
			if i, err = p.table.find([]byte(n.text + suffix)); err != nil {
				return err
			}
			n = &p.table.names[i]
		}
		visit(n, slot{name: n.text, conversion: conversion, cell: cell, from: record.Kind(e)})
		return nil
	})
}

// arrange puts the fields in the order in which the route first saw their names. A device that shuffles
// its keys thus keeps one shape, and the spool and the sinks do not notice.
func (p *planner) arrange(made *plan) {
	p.order = slices.Grow(p.order[:0], len(p.claims))
	for i := range p.claims {
		if c := &p.claims[i]; c.cell != noCell {
			p.order = append(p.order, uint64(c.target)<<32|uint64(i))
		}
	}
	slices.Sort(p.order)
	made.slots, p.fields = slices.Grow(made.slots[:0], len(p.order)), slices.Grow(p.fields[:0], len(p.order))
	for _, place := range p.order {
		c, n := &p.claims[uint32(place)], &p.table.names[place>>32]
		s, field := c.slot, record.Field{Name: n.text, Kind: c.from}
		n.holder = c.source
		made.converts = made.converts || s.conversion.Type != convert.Undeclared
		made.slots, p.fields = append(made.slots, s), append(p.fields, s.conversion.Type.Of(field))
	}
	made.shape = p.shapes.Intern(p.fields)
}
