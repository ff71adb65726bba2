package convert

import "cmp"

// A List is a point list, as one route or input applies it. It is safe for concurrent use.
type List interface {
	// Device returns the rows for the device of this name. Devices with the same rows have equal results.
	Device(name string) Device
	// HasText reports whether the point is declared a string for any device.
	HasText(point string) bool
}

// A Device is the rows of a list that apply to a device.
type Device interface {
	// ID tells it from the list's others.
	ID() uint32
	// Own returns the row of a point.
	Own(point string) Listed
	// Take is Own for a point that has come. It also appends the rows that make further fields of its bits.
	Take(point string, parts []Listed) (Listed, []Listed)
	// Quality reports whether a text without a row of its own is the quality of a point, whose name it then follows.
	Quality(field string) (as string, is bool)
	// Stored returns the row whose values have this name, or nil.
	Stored(field string) *Setting
}

// Listed is a row as it applies to one point. The zero value stands for no row.
type Listed struct {
	*Setting
	// As is the row's name with the text for each *. It is empty if the row gives none.
	As string
}

// A Setting is what a row of a point list does to a field. What it leaves out is left to the route's keys.
type Setting struct {
	Name          string
	Type          Type
	Scale, Offset *float64
	Bits          Bits

	alone Conversion
}

// Bits are a part of a word, whose lowest bit is 0. The zero value is the whole word.
type Bits struct{ Low, Count uint8 }

// Prepare is called once the setting is complete, and before it is used.
func (s *Setting) Prepare() { s.alone = s.conversion() }

// Conversion returns that of a field about which the route's keys say nothing.
func (s *Setting) Conversion() Conversion { return s.alone }

func (s *Setting) conversion() Conversion {
	c := Conversion{Type: s.Type, bits: s.Bits}
	switch {
	case s.Scale != nil || s.Offset != nil:
		c.scaling = newScaling(*cmp.Or(s.Scale, new(1.0)), *cmp.Or(s.Offset, new(0.0)))
		c.Type = c.scaling.resultOf(c.Type)
		factor, places, short := c.scaling.scale.Decimal()
		if short && factor == int64(int32(factor)) && c.scaling.offset.Float() == 0 && s.Bits.Count == 0 && c.Type.floats() {
			c.factor, c.places = int32(factor), uint8(places)
		}
	case s.Bits.Count == 1:
		c.Type = cmp.Or(c.Type, Boolean)
	case s.Bits.Count == 64:
		c.Type = cmp.Or(c.Type, Unsigned)
	case s.Bits.Count > 0:
		c.Type = cmp.Or(c.Type, Integer)
	}
	return c
}

// With is Find for a field that has a row. What the route says about a word does not hold for its bits.
func (t *Table) With(name string, row *Setting) Conversion {
	if row == nil {
		return t.Find(name)
	}
	if row.Bits.Count > 0 || !t.Declares(name) && !t.Scales(name) {
		return row.alone
	}
	s := t.setting(name)
	s.Type, s.Scale, s.Offset = cmp.Or(row.Type, s.Type), cmp.Or(row.Scale, s.Scale), cmp.Or(row.Offset, s.Offset)
	return s.conversion()
}
