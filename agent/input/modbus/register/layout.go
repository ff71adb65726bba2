package register

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/record"
)

// An Order says how the bytes of a value lie in its registers. A is the most significant.
type Order uint8

const (
	ABCD Order = iota
	CDAB
	BADC
	DCBA

	swapWords, swapBytes = CDAB, BADC
)

var orderNames = [...]string{"ABCD", "CDAB", "BADC", "DCBA"}

func (o Order) String() string { return orderNames[o] }

// ParseOrder also takes the spellings for 16 and 64 bits.
func ParseOrder(text string) (Order, error) {
	switch strings.ToUpper(strings.Join(strings.Fields(text), "")) {
	case "ABCD", "AB", "ABCDEFGH":
		return ABCD, nil
	case "CDAB", "GHEFCDAB":
		return CDAB, nil
	case "BADC", "BA", "BADCFEHG":
		return BADC, nil
	case "DCBA", "HGFEDCBA":
		return DCBA, nil
	}
	return 0, errors.New("write ABCD, CDAB, BADC or DCBA")
}

// A Class is a family of types.
type Class uint8

const (
	Unsigned Class = iota
	Signed
	Float
	// BCD has one decimal digit in every four bits.
	BCD
	// Bool is a coil or a discrete input, or a register that is true unless it is zero.
	Bool
	Text
)

// A Type is a class with a size in registers.
type Type struct {
	Class Class
	Size  int
}

var types = map[string]Type{
	"uint16": {Unsigned, 1}, "uint32": {Unsigned, 2}, "uint64": {Unsigned, 4}, "word": {Unsigned, 1}, "dword": {Unsigned, 2},
	"int16": {Signed, 1}, "int32": {Signed, 2}, "int64": {Signed, 4},
	"float32": {Float, 2}, "float": {Float, 2}, "real": {Float, 2}, "float64": {Float, 4}, "double": {Float, 4},
	"bcd16": {BCD, 1}, "bcd32": {BCD, 2}, "bool": {Bool, 1}, "boolean": {Bool, 1}, "bit": {Bool, 1},
}

// ParseType reads a name such as uint32, or string:16 for a text of 16 characters.
func ParseType(text string) (Type, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	if t, ok := types[text]; ok {
		return t, nil
	}
	for _, name := range []string{"string", "text"} {
		if length, ok := strings.CutPrefix(text, name); ok {
			n, err := strconv.Atoi(strings.Trim(length, ":()[]"))
			if err != nil || n < 1 || n > 2*MaxRegisters {
				return Type{}, fmt.Errorf("a text needs its length in characters, from 1 to %d, as in string:16", 2*MaxRegisters)
			}
			return Type{Text, (n + 1) / 2}, nil
		}
	}
	return Type{}, errors.New("write int16, uint16, int32, uint32, int64, uint64, float32, float64, bcd16, bcd32, bool, or a text's length as in string:16")
}

func (t Type) String() string {
	switch t.Class {
	case Bool:
		return "bool"
	case Text:
		return "string:" + strconv.Itoa(2*t.Size)
	}
	return [...]string{"uint", "int", "float", "bcd"}[t.Class] + strconv.Itoa(t.Width())
}

// Width counts the bits.
func (t Type) Width() int { return 16 * t.Size }

// ParseMarker reads the raw value by which a device says "not available": a number of the type, or its bits in hexadecimal.
func (t Type) ParseMarker(text string) (bits uint64, err error) {
	switch digits, hex := strings.CutPrefix(strings.ToLower(text), "0x"); {
	case t.Class == Text:
		err = strconv.ErrSyntax
	case hex:
		bits, err = strconv.ParseUint(digits, 16, t.Width())
	case t.Class == Float:
		var f float64
		f, err = strconv.ParseFloat(text, t.Width())
		bits = t.FloatBits(f)
	case t.Class == BCD:
		bits, err = strconv.ParseUint(text, 16, t.Width())
	case t.Class == Signed:
		var n int64
		n, err = strconv.ParseInt(text, 10, t.Width())
		bits = uint64(n) & (math.MaxUint64 >> (64 - t.Width()))
	default:
		bits, err = strconv.ParseUint(text, 10, t.Width())
	}
	if err != nil {
		return 0, fmt.Errorf("no %v can have this value", t)
	}
	return bits, nil
}

// FloatBits returns the bits of a float of the type's size.
func (t Type) FloatBits(f float64) uint64 {
	if t.Size == 2 {
		return uint64(math.Float32bits(float32(f)))
	}
	return math.Float64bits(f)
}

// A Layout is how one value lies in registers.
type Layout struct {
	Type
	Order Order
}

// word returns where the i-th most significant word lies.
func (l Layout) word(i int) int {
	if l.Order&swapWords != 0 {
		return 2 * (l.Size - 1 - i)
	}
	return 2 * i
}

func (l Layout) swapped(word uint16) uint16 {
	if l.Order&swapBytes != 0 {
		return word<<8 | word>>8
	}
	return word
}

// Bits returns the bits of the number at the start of data.
func (l Layout) Bits(data []byte) (bits uint64) {
	for i := range l.Size {
		bits = bits<<16 | uint64(l.swapped(binary.BigEndian.Uint16(data[l.word(i):])))
	}
	return bits
}

// Registers undoes Bits.
func (l Layout) Registers(bits uint64) []byte {
	data := make([]byte, 2*l.Size)
	for i := range l.Size {
		binary.BigEndian.PutUint16(data[l.word(i):], l.swapped(uint16(bits>>(16*(l.Size-1-i)))))
	}
	return data
}

// Value gives meaning to the bits of a number. It reports false for NaN, infinity and a BCD digit above nine.
func (t Type) Value(bits uint64) (record.Value, bool) {
	switch t.Class {
	case Signed:
		unused := 64 - t.Width()
		return record.IntValue(int64(bits<<unused) >> unused), true
	case Float:
		f := math.Float64frombits(bits)
		if t.Size == 2 {
			f = number.Widen(math.Float32frombits(uint32(bits)))
		}
		return record.FloatValue(f), !math.IsNaN(f) && !math.IsInf(f, 0)
	case BCD:
		var n int64
		for shift := t.Width() - 4; shift >= 0; shift -= 4 {
			digit := int64(bits >> shift & 0xf)
			if n = 10*n + digit; digit > 9 {
				return record.Value{}, false
			}
		}
		return record.IntValue(n), true
	case Bool:
		return record.BoolValue(bits != 0), true
	}
	if t.Size == 4 {
		return record.UintValue(bits), true
	}
	return record.IntValue(int64(bits)), true
}

// AppendText appends the text at the start of data, without its padding. Bytes that are no UTF-8 are taken as Latin-1.
// The order swaps the two characters of each register, but never the registers.
func (l Layout) AppendText(dst, data []byte) []byte {
	var buffer [2 * MaxRegisters]byte
	text := buffer[:0]
	for i := range l.Size {
		text = binary.BigEndian.AppendUint16(text, l.swapped(binary.BigEndian.Uint16(data[2*i:])))
	}
	text, _, _ = bytes.Cut(text, []byte{0})
	// Flash that was never written reads as 0xFF.
	for len(text) > 0 && (text[len(text)-1] == ' ' || text[len(text)-1] == 0xff) {
		text = text[:len(text)-1]
	}
	if utf8.Valid(text) {
		return append(dst, text...)
	}
	for _, c := range text {
		dst = utf8.AppendRune(dst, rune(c))
	}
	return dst
}

// TextRegisters undoes AppendText.
func (l Layout) TextRegisters(text string) ([]byte, error) {
	data := make([]byte, 2*l.Size)
	if copy(data, text) < len(text) {
		return nil, fmt.Errorf("it is longer than %d bytes", len(data))
	}
	for i := 0; i < len(data); i += 2 {
		binary.BigEndian.PutUint16(data[i:], l.swapped(binary.BigEndian.Uint16(data[i:])))
	}
	return data, nil
}

// Show spells the value at the start of data for people.
func (l Layout) Show(data []byte) string {
	if l.Class == Text {
		return string(l.AppendText(nil, data))
	}
	v, ok := l.Value(l.Bits(data))
	if !ok {
		return "none"
	}
	return Spell(v)
}

// Spell returns a value that is no text as text.
func Spell(v record.Value) string {
	if v.Kind() == record.Float {
		return string(v.AppendFloat(nil))
	}
	return fmt.Sprint(new(record.Batch).Any(v))
}
