package format

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/internal/buffer"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
)

// A draft is the record being described.
type draft struct {
	// layout has an entry and a key for each value, and for each start and end of a group. Nested names
	// are not spelled out.
	layout []byte
	cells  []cell // One for each value.
	text   []byte
}

// An entry is a record.Kind, for a value, or one of these.
type entry uint8

const (
	entryGroup entry = 0x10 + iota
	entryList
	entryClose
	entryNull
	entryClaim
	// entryVoid is a value that has turned out to be no reading. It still has its cell.
	entryVoid
	// entryField heads the layout of a route with a field. Its key is that name.
	entryField
	// entryInherited is added to the kind of a value from an envelope. Its key is its source, and then its name.
	entryInherited entry = 0x20
)

// A cell is a value as it was sent. Strings have their text in the draft, and so do numbers that are
// no short decimals: a declared type may need the digits that a float loses.
type cell struct {
	value      record.Value
	at, length uint32
}

func (d *draft) textOf(c *cell) []byte { return d.text[c.at : c.at+c.length] }

// end returns the place that truncate goes back to.
func (d *draft) end() Envelope { return Envelope{len(d.layout), len(d.cells), len(d.text)} }

func (d *draft) truncate(to Envelope) {
	d.layout, d.cells, d.text = d.layout[:to.layout], d.cells[:to.cells], d.text[:to.text]
}

func (d *draft) size() int { return cap(d.layout) + 24*cap(d.cells) + cap(d.text) }

// addEntry cannot leave the limit to End, since a format may give one long name to any number of values.
func (b *Builder) addEntry(e entry, key []byte) {
	if len(b.layout)+len(key) > MaxSpelledOut {
		b.fail(ErrSpelledOut)
		return
	}
	b.layout = buffer.Grow(b.layout, 2+len(key))
	if len(key) < 0x80 {
		b.layout = append(append(b.layout, byte(e), byte(len(key))), key...)
	} else {
		b.layout = wire.AppendText(append(b.layout, byte(e)), key)
	}
}

func (b *Builder) add(e entry, key []byte, c cell) {
	if len(b.cells) == MaxValues {
		b.fail(ErrValues)
		return
	}
	b.cells = append(buffer.Grow(b.cells, 1), c)
	// This is addEntry with one check for room, since it runs for every value.
	if used, end := len(b.layout), len(b.layout)+2+len(key); end <= cap(b.layout) && len(key) < 0x80 {
		b.layout = b.layout[:end]
		added := b.layout[used:]
		added[0], added[1] = byte(e), byte(len(key))
		copy(added[2:], key)
	} else {
		b.addEntry(e, key)
	}
}

func (b *Builder) addText(e entry, key []byte, v record.Value, text []byte) {
	if len(b.text)+len(text) > MaxSpelledOut {
		b.fail(ErrSpelledOut)
		return
	}
	b.add(e, key, cell{value: v, at: uint32(len(b.text)), length: uint32(len(text))})
	b.text = append(buffer.Grow(b.text, len(text)), text...)
}

// Value adds a number or a bool that has a type of its own.
func (b *Builder) Value(key []byte, v record.Value) { b.add(entry(v.Kind()), key, cell{value: v}) }

// Float adds f, or counts it as omitted if it is not finite.
func (b *Builder) Float(key []byte, f float64) {
	if !number.Finite(f) {
		b.Omit(key)
		return
	}
	b.Value(key, record.FloatValue(f))
}

// Number adds the JSON number at the start of text as a float and returns its length, 0 if there is none.
func (b *Builder) Number(key, text []byte) int {
	v, length, short := number.Scan(text)
	switch {
	case short:
		b.add(entry(record.Float), key, cell{value: v})
	case length > 0:
		if v, finite := record.ParseFloat(text[:length]); finite {
			b.addText(entry(record.Float), key, v, text[:length])
		} else {
			b.Omit(key)
		}
	}
	return length
}

// ExactNumber is Number if text is one JSON number and nothing else. Otherwise it adds nothing and reports false.
// What is too large for a float, as 12E4567 is, is a hexadecimal code and no number.
func (b *Builder) ExactNumber(key, text []byte) bool {
	v, length, short := number.Scan(text)
	switch {
	case length == 0 || length < len(text):
		return false
	case short:
		b.add(entry(record.Float), key, cell{value: v})
		return true
	}
	v, finite := record.ParseFloat(text)
	if finite {
		b.addText(entry(record.Float), key, v, text)
	}
	return finite
}

// Text adds a string. One that is not UTF-8 fails the message.
func (b *Builder) Text(key, text []byte) {
	if !utf8.Valid(text) {
		b.fail(errNotUTF8)
	}
	b.addText(entry(record.String), key, record.Value{}, text)
}

// Null adds no value, but keeps a place in a list.
func (b *Builder) Null(key []byte) { b.addBlank(entryNull, key) }

// Claim says that another record of the message has a value under this key, which must not share its name.
func (b *Builder) Claim(key []byte) { b.addBlank(entryClaim, key) }

// Omit is Null for NaN or infinity, which is counted.
func (b *Builder) Omit(key []byte) {
	b.Note(ValueOmitted)
	b.Null(key)
}

// Open starts a group: until Close, names begin with this key and an underscore.
func (b *Builder) Open(key []byte) { b.addBlank(entryGroup, key) }

// OpenList starts a group whose members are named by their index from 0. Their keys are nil.
func (b *Builder) OpenList(key []byte) { b.addBlank(entryList, key) }

// Close ends the innermost group.
func (b *Builder) Close() { b.addBlank(entryClose, nil) }

// cutText undoes wire.AppendText.
func cutText(packed []byte) (text, rest []byte) {
	length, n := binary.Uvarint(packed)
	return packed[n : n+int(length)], packed[n+int(length):]
}
