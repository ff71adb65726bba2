package format

import (
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/process/convert"
)

// ValueField is the name of a value that the payload does not name. The route's field replaces it.
const ValueField = "value"

// What follows Traits.SoleField in the name of a value that is no number.
const (
	TextSuffix = "_string"
	BoolSuffix = "_bool"
)

// Converts reports whether the route takes the field of this key as the time or as a tag, declares its type,
// or scales it and can read text as a number.
func (b *Builder) Converts(key, text []byte) bool {
	t, name := &b.planner.table.conversions, pattern.View(b.nameOf(key))
	row := b.listedRow(name)
	if t.Declares(name) || b.rules.identifies(name) || row != nil && row.Type != convert.Undeclared {
		return true
	}
	if text == nil && b.rules.List != nil {
		return b.rules.List.HasText(name) // The heading of a table comes before the rows that may name their devices.
	}
	_, numeric := number.Unpadded(text)
	return numeric && (t.Scales(name) || row != nil && row.Conversion().Type != convert.Undeclared)
}

// DeclaresText reports whether the field of this key is stored as it was spelled: its type is string, and nothing is
// worked out from it. Of a point list it asks the rows of the device that the topic or the route names.
func (b *Builder) DeclaresText(key []byte) bool {
	t, name := &b.planner.table.conversions, pattern.View(b.nameOf(key))
	row := b.listedRow(name)
	if t.Scales(name) || row != nil && (row.Scale != nil || row.Offset != nil || row.Bits.Count > 0) {
		return false
	}
	return t.With(name, row).Type == convert.String
}

// nameOf returns the name of a key that is in no group, valid until the planner is used.
func (b *Builder) nameOf(key []byte) []byte {
	if b.head == 0 {
		return key
	}
	field, _ := cutText(b.layout[1:])
	return b.planner.qualify(field, key)
}

// Respell returns the text of a sole field as the route's Spellings read it. It is empty if nothing is left to add.
func (b *Builder) Respell(key, text []byte) []byte {
	if b.respeller == nil || len(text) == 0 {
		return text
	}
	return b.respellSole(key, text)
}

func (b *Builder) respellSole(key, text []byte) []byte {
	r, table := b.respeller, &b.planner.table
	table.reserve(1)
	i, err := table.find(b.nameOf(key))
	if b.fail(err); err != nil || table.names[i].spelling == nil {
		return text
	}
	how, name := table.names[i].spelling, table.names[i].text
	if start := b.end(); how.json && nestsJSON(text) && b.addJSON(key, text) {
		if text[0] != '"' || b.outcome.Err != nil {
			return nil
		}
		r.unquoted = append(r.unquoted[:0], b.text[start.text:]...)
		text = r.unquoted
		b.truncate(start)
	}
	r.done = true
	text, _ = b.respellText(how, name, text)
	return text
}
