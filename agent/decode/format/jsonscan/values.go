package jsonscan

import (
	"bytes"
	"fmt"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/number"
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
	kind, start := s.Peek(), s.Position()
	var text []byte
	if kind == String {
		text = s.readString(&s.text)
	} else if kind = s.skip(kind); s.err == nil {
		text = s.data[start.at:s.at]
	}
	if s.err != nil {
		return Value{}
	}
	return Value{kind, text, start}
}

// Skip consumes and checks the next value, for a caller that has no use for it.
func (s *Scanner) Skip() { s.skip(s.Peek()) }

// skip returns the kind that the value turned out to have.
func (s *Scanner) skip(kind Kind) Kind {
	switch kind {
	case String:
		s.readString(&s.text)
	case Object:
		for more := s.Enter(); more; more = s.NextMember() {
			s.Key()
			s.Skip()
		}
	case Array:
		for more := s.Enter(); more; more = s.NextItem() {
			s.Skip()
		}
	default:
		if length := number.Length(s.data[s.at:]); length > 0 {
			s.at += length
		} else {
			kind, _ = s.readWord()
		}
	}
	return kind
}

// nesting marks the bytes that Postpone has to look at.
var nesting = [256]bool{'[': true, ']': true, '{': true, '}': true, '"': true}

// Postpone moves past the next value, and returns where to Seek for it. It checks no more of an object
// or array than it needs to find the end, so the caller has to come back and consume it.
func (s *Scanner) Postpone() Position {
	kind, start := s.Peek(), s.Position()
	for data, at, depth := s.data, s.at, 0; kind >= Array && at < len(data); at++ {
		switch c := data[at]; {
		case !nesting[c]:
		case c == '"':
			for at = plainEnd(data, at+1); at < len(data) && data[at] != '"'; at = plainEnd(data, at+1) {
				if data[at] == '\\' {
					at++
				}
			}
		case c == '[' || c == '{':
			depth++
		case depth == 1:
			s.at = at + 1
			return start
		default:
			depth--
		}
	}
	s.skip(kind) // A scalar; or there is no end, and this says why.
	return start
}

// Whole consumes the next value if that is a short run of digits, as times and codes mostly are.
func (s *Scanner) Whole() (n int64, ok bool) {
	s.peekByte()
	data, at := s.data, s.at
	for ; at < len(data) && data[at]-'0' <= 9; at++ {
		n = n*10 + int64(data[at]-'0')
	}
	digits := at - s.at
	if digits == 0 || digits > 18 || digits > 1 && data[s.at] == '0' || at < len(data) && (data[at] == '.' || data[at]|0x20 == 'e') {
		return 0, false
	}
	s.at = at
	return n, true
}

// Epoch consumes a time that is a number, by the epoch rule, or a string with such a number or RFC 3339. Null and 0 are no time.
func (s *Scanner) Epoch() (t format.Time) {
	var err error
	if n, ok := s.Whole(); ok {
		t = format.EpochOf(n)
	} else if v := s.Read(); !v.Given() {
		return t
	} else if v.Kind == Number {
		t, err = format.Epoch(v.Text, format.AnyUnit)
	} else if quoted, fault := s.builder.ReadTime(v.Text); v.Kind == String && fault == nil {
		return quoted
	} else {
		err = fmt.Errorf("the time is not a number: found %s, %q", v.Kind, format.Excerpt(v.Text))
	}
	if s.Fail(err); !t.Valid && err == nil {
		s.builder.Note(format.TimeReplaced)
	}
	return t
}

// readWord consumes true, false, null or a number that is not finite.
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
	if length := number.NonFiniteLength(rest); length > 0 {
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
		if !s.flattenNumbers() {
			s.Flatten(s.Key())
		}
	}
	s.Fail(s.builder.Err())
}

// flattenNumbers consumes a run of members that have a plain key and a short number, as most readings do, and
// reports whether there was one. It keeps its place in a register, and leaves all else to Key and Flatten.
func (s *Scanner) flattenNumbers() bool {
	data, at, end := s.data, s.at, s.at
	for {
		if at = skipSpace(data, at); at == len(data) || data[at] != '"' {
			break
		}
		quote := plainEnd(data, at+1)
		if quote+1 >= len(data) || data[quote] != '"' || data[quote+1] != ':' {
			break
		}
		start := skipSpace(data, quote+2)
		v, length, short := number.Scan(data[start:])
		if !short {
			break
		}
		s.builder.Value(data[at+1:quote], v)
		if end = start + length; end == len(data) || data[end] != ',' {
			break
		}
		at = end + 1
	}
	found := end > s.at
	s.at = end
	return found
}

// EndRecord ends the builder's record, unless the scan has failed and left it unfinished.
func (s *Scanner) EndRecord() {
	if s.err == nil {
		s.Fail(s.builder.End())
	}
}
