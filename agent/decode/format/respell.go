package format

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

// A respeller applies the route's Spellings to a draft before it is planned, so that all else
// sees the values as if the device had sent them plainly.
type respeller struct {
	plans record.Memo[string, *respelling]
	last  *respelling
	// done says that the draft has been respelled already.
	done             bool
	flattenJSON      func(key, text []byte) bool
	digits, unquoted []byte
}

// A respelling lists the values of one layout that have a spelling.
type respelling struct {
	layout string
	values []speltValue
}

type speltValue struct {
	*spelling
	name string
	key  []byte // Under which to add the JSON that it holds.
	// cell and entry are its places in the draft.
	cell, entry int32
}

// FlattenJSONWith tells the builder how to add a JSON text to its record. flatten reports whether the text was valid.
func (b *Builder) FlattenJSONWith(flatten func(key, text []byte) bool) {
	if b.respeller != nil {
		b.respeller.flattenJSON = flatten
	}
}

func (r *respeller) size() int {
	if r == nil {
		return 0
	}
	return r.plans.Size() + cap(r.unquoted)
}

func (r *respeller) forget() {
	if r != nil {
		r.plans.Clear()
		r.last, r.unquoted = nil, nil
	}
}

func (b *Builder) planRespelling() (*respelling, error) {
	r, p := b.respeller, &b.planner
	if r.last != nil && r.last.layout == string(b.layout) {
		return r.last, nil
	}
	if known, ok := record.GetBytes(&r.plans, b.layout); ok {
		r.last = known
		return known, nil
	}
	made, size := &respelling{}, len(b.layout)+64
	p.shrink()
	err := p.walk(b.layout, len(b.cells), func(n *name, s slot) {
		if n.spelling == nil || s.cell == noCell || p.inherited {
			return
		}
		v := speltValue{spelling: n.spelling, name: n.text, cell: s.cell, entry: int32(p.entry)}
		if v.json && s.from == record.String {
			v.key = bytes.Clone(p.path)
		}
		made.values, size = append(made.values, v), size+64+len(v.name)+len(v.key)
	})
	if err == nil && r.plans.Admit(b.layout, size) {
		made.layout = string(b.layout)
		r.plans.Put(made.layout, made, size)
	}
	return made, err
}

func (b *Builder) respell() error {
	if r := b.respeller; r.done {
		r.done = false
		return nil
	}
	plan, err := b.planRespelling()
	if err == nil && len(b.rules.FromJSON) > 0 && b.expandJSON(plan) && b.outcome.Err == nil {
		plan, err = b.planRespelling()
	}
	if err != nil {
		return err
	}
	for i := 0; i < len(plan.values) && b.outcome.Err == nil; i++ {
		b.respellValue(&plan.values[i])
	}
	return b.outcome.Err
}

// expandJSON reports whether it has added values at the end of the draft, in place of strings.
func (b *Builder) expandJSON(plan *respelling) (added bool) {
	for i := range plan.values {
		v := &plan.values[i]
		if !v.json || b.layout[v.entry] != byte(record.String) {
			continue
		}
		text := bytes.TrimSpace(b.textOf(&b.cells[v.cell]))
		switch {
		case nestsJSON(text) && b.addJSON(v.key, text):
			b.layout[v.entry], added = byte(entryVoid), true
		case string(text) == "null":
			b.layout[v.entry] = byte(entryVoid)
		case number.Valid(text) || string(text) == "true" || string(text) == "false":
			b.replace(v, text)
		}
	}
	return added
}

func nestsJSON(text []byte) bool {
	return len(text) > 0 && (text[0] == '{' || text[0] == '[' || text[0] == '"')
}

// addJSON adds nothing unless the text is valid.
func (b *Builder) addJSON(key, text []byte) bool {
	start, notes := b.end(), b.outcome.Notes
	valid := b.respeller.flattenJSON(key, text)
	if !valid {
		b.truncate(start)
		b.outcome.Notes = notes
	}
	return valid
}

func (b *Builder) respellValue(v *speltValue) {
	c := &b.cells[v.cell]
	var text []byte
	var changed bool
	switch kind := b.layout[v.entry]; kind {
	case byte(entryVoid):
	case byte(record.String):
		if v.missing == nil && v.mapped == nil && b.respellShort(v, c) {
			return
		}
		text, changed = b.respellText(v.spelling, v.name, b.textOf(c))
	case byte(record.Bool):
		b.respeller.digits = strconv.AppendBool(b.respeller.digits[:0], c.value.Bool())
		text, changed = v.lookUp(b.respeller.digits)
	default:
		if v.hex { // Digits that happen to have no letter among them.
			text, changed = b.respellText(v.spelling, v.name, b.converter.Text(&convert.Input{Value: c.value, Kind: record.Kind(kind), Text: b.textOf(c)}))
			break
		}
		f := number.AsFloat(c.value)
		if text, changed = v.missing.number(f); !changed {
			text, changed = v.mapped.number(f)
		}
	}
	if changed {
		b.replace(v, text)
	}
}

// respellShort is the quick way for the usual hexadecimal number, and for a short number with a plain unit.
func (b *Builder) respellShort(v *speltValue, c *cell) (done bool) {
	var value record.Value
	switch text := b.textOf(c); {
	case v.hex && len(text) > 0 && len(text) <= 12:
		var n uint64
		n, done = parseHex(text)
		value, _ = record.DecimalValue(int64(n), 0)
	case v.unit && !v.hex:
		var length int
		value, length, done = number.Scan(text)
		done = done && isUnit(text, length)
	}
	if done {
		b.layout[v.entry], *c = byte(record.Float), cell{value: value}
	}
	return done
}

func (s *spelling) lookUp(text []byte) (to []byte, found bool) {
	if to, found = s.missing.text(text, !s.hex); found {
		return to, true
	}
	return s.mapped.text(text, !s.hex)
}

// respellText returns what a text stands for, which is nothing if it is no reading.
func (b *Builder) respellText(s *spelling, name string, sent []byte) (text []byte, changed bool) {
	text = bytes.TrimSpace(sent)
	if to, found := s.lookUp(text); found {
		return to, true
	}
	switch {
	case s.hex && len(text) == 0:
		return nil, true
	case s.hex:
		n, ok := parseHex(text)
		if !ok {
			if b.Note(FieldDropped); b.outcome.Partial == nil {
				b.LeaveOut(fmt.Errorf("a value is no hexadecimal number of up to 64 bits: field %q is in from_hex, but is %q", Excerpt(name), Excerpt(text)))
			}
			return nil, true
		}
		b.respeller.digits = strconv.AppendUint(b.respeller.digits[:0], n, 10)
		return b.respeller.digits, true
	case s.unit:
		if digits, ok := cutUnit(text); ok {
			if to, found := s.lookUp(digits); found {
				return to, true
			}
			return digits, true
		}
	}
	return sent, false
}

// replace gives a value the number, boolean or string that text spells. No text is no value.
func (b *Builder) replace(v *speltValue, text []byte) {
	kind := entry(record.Float)
	value, length, short := number.Scan(text)
	switch {
	case len(text) == 0:
		kind = entryVoid
	case length == len(text) && short:
		text = nil
	case length == len(text):
		var finite bool
		if value, finite = record.ParseFloat(text); !finite {
			b.Note(ValueOmitted)
			kind = entryVoid
		}
	default:
		kind, value = entry(record.String), record.Value{}
		if truth, isBool := convert.ParseBool(text); isBool {
			kind, value, text = entry(record.Bool), record.BoolValue(truth), nil
		}
	}
	b.layout[v.entry], b.cells[v.cell] = byte(kind), cell{value: value, at: uint32(len(b.text)), length: uint32(len(text))}
	if b.text = append(b.text, text...); len(b.text) > MaxSpelledOut {
		b.fail(ErrSpelledOut)
	}
}
