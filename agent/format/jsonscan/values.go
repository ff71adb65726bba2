package jsonscan

import (
	"bytes"
	"fmt"

	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/record"
)

// A Value is one that has been read and checked.
type Value struct {
	Kind Kind
	// Text is a string's content, valid until the next value is read, or any other value's JSON.
	Text []byte
	// Start is where to Seek to read it again.
	Start Position
}

// Given reports whether the value was there, and not null.
func (v Value) Given() bool { return v.Kind > Null }

// Scalar reports whether the value is a boolean, a number or a string.
func (v Value) Scalar() bool { return v.Kind > Null && v.Kind < Array }

// Read consumes the next value.
func (s *Scanner) Read() Value {
	v := Value{Kind: s.Peek(), Start: s.Position()}
	switch v.Kind {
	case String:
		v.Text = s.readString(&s.text)
	case Object:
		for more := s.Enter(); more; more = s.NextMember() {
			s.Key()
			s.Read()
		}
	case Array:
		for more := s.Enter(); more; more = s.NextItem() {
			s.Read()
		}
	default:
		if length := format.NumberLength(s.data[s.at:]); length > 0 {
			s.at += length
		} else {
			v.Kind, _ = s.readWord()
		}
	}
	if s.err != nil {
		return Value{}
	}
	if v.Kind != String {
		v.Text = s.data[v.Start.at:s.at]
	}
	return v
}

// Epoch consumes a time that is a number, by the epoch rule. Null and 0 are no time.
func (s *Scanner) Epoch() format.Time {
	switch v := s.Read(); v.Kind {
	case Number:
		t, err := format.Epoch(v.Text, format.AnyUnit)
		if s.Fail(err); !t.Valid && err == nil {
			s.builder.Note(format.TimeReplaced)
		}
		return t
	case Null, Invalid:
	default:
		s.Fail(fmt.Errorf("the time is not a number: found %s, %q", v.Kind, format.Excerpt(v.Text)))
	}
	return format.Time{}
}

// readWord consumes true, false, null or, if allowed, a number that is not finite.
func (s *Scanner) readWord() (kind Kind, finite bool) {
	rest := s.data[s.at:]
	for _, word := range [...]string{"true", "false", "null"} {
		if bytes.HasPrefix(rest, []byte(word)) {
			if s.at += len(word); word == "null" {
				return Null, true
			}
			return Bool, true
		}
	}
	if length := format.NonFiniteLength(rest); length > 0 && s.NonFinite {
		s.at += length
		return Null, false
	}
	s.expected("a value")
	return Invalid, true
}

// Flatten consumes the next value and adds it to the builder's record under key.
func (s *Scanner) Flatten(key []byte) {
	b := s.builder
	switch c := s.peekByte(); c {
	case '"':
		if text := s.readString(&s.text); !s.QuotedNumbers || !b.ExactNumber(key, text) {
			b.Text(key, text)
		}
	case '{':
		b.Open(key)
		s.FlattenMembers()
		b.Close()
	case '[':
		b.OpenList(key)
		for more := s.Enter(); more && b.Err() == nil; more = s.NextItem() {
			s.Flatten(nil)
		}
		s.Fail(b.Err())
		b.Close()
	default:
		if length := b.Number(key, s.data[s.at:]); length > 0 {
			s.at += length
			return
		}
		switch kind, finite := s.readWord(); {
		case kind == Bool:
			b.Value(key, record.BoolValue(c == 't'))
		case finite:
			b.Null(key)
		default:
			b.Omit(key)
		}
	}
}

// FlattenMembers consumes the object that Peek has found and adds its members to the builder's record.
func (s *Scanner) FlattenMembers() {
	for more := s.Enter(); more && s.builder.Err() == nil; more = s.NextMember() {
		s.Flatten(s.Key())
	}
	s.Fail(s.builder.Err())
}

// EndRecord ends the builder's record, unless the scan has failed and left it unfinished.
func (s *Scanner) EndRecord() {
	if s.err == nil {
		s.Fail(s.builder.End())
	}
}
