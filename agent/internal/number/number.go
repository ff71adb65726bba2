// Package number reads and prints numbers as devices write them, without losing a digit.
package number

import (
	"bytes"
	"math"
	"strconv"

	"github.com/edgespool/edgespool/agent/record"
)

// Length returns the length of the JSON number at the start of text, 0 if there is none.
func Length(text []byte) int {
	_, length, _ := Scan(text)
	return length
}

// Valid reports whether text is exactly one JSON number.
func Valid(text []byte) bool { return len(text) > 0 && Length(text) == len(text) }

// Unpadded strips a plus sign and leading zeros, as meters with a fixed width print them. It reports whether the result
// is a JSON number.
func Unpadded(text []byte) (number []byte, ok bool) {
	if Valid(text) {
		return text, true
	}
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	if !negative {
		digits = bytes.TrimPrefix(text, []byte("+"))
	}
	for len(digits) > 1 && digits[0] == '0' && digits[1]-'0' <= 9 {
		digits = digits[1:]
	}
	if !Valid(digits) || digits[0] == '-' {
		return nil, false
	}
	if negative {
		digits = append([]byte("-"), digits...)
	}
	return digits, true
}

// NonFiniteLength returns the length of the NaN or infinity at the start of text, or 0. It knows the spellings
// of Python, JavaScript and C's printf, in any case and with either sign.
func NonFiniteLength(text []byte) int {
	sign := 0
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		sign++
	}
	for _, word := range [...]string{"infinity", "inf", "nan(ind)", "nan(snan)", "nan"} {
		if end := sign + len(word); end <= len(text) && text[sign]|0x20 == word[0] && bytes.EqualFold(text[sign:end], []byte(word)) {
			return end
		}
	}
	return 0
}

// Scan checks the syntax of a number and, in the same pass, takes the value of a short decimal.
func Scan(text []byte) (v record.Value, length int, short bool) {
	at := 0
	if len(text) > 0 && text[0] == '-' {
		at++
	}
	first := at
	var mantissa int64
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		mantissa = mantissa*10 + int64(text[at]-'0')
	}
	digits, scale := at-first, 0
	if digits == 0 || digits > 1 && text[first] == '0' {
		return v, 0, false
	}
	if at < len(text) && text[at] == '.' {
		for at++; at < len(text) && text[at]-'0' <= 9; at++ {
			mantissa = mantissa*10 + int64(text[at]-'0')
			scale++
		}
		if scale == 0 {
			return v, 0, false
		}
	}
	if at < len(text) && text[at]|0x20 == 'e' {
		return v, exponentEnd(text, at+1), false
	}
	if first > 0 {
		if mantissa == 0 {
			return v, at, false // Minus zero has no decimal form.
		}
		mantissa = -mantissa
	}
	v, _ = record.DecimalValue(mantissa, scale)
	return v, at, digits+scale <= 15
}

func exponentEnd(text []byte, at int) int {
	if at < len(text) && (text[at] == '+' || text[at] == '-') {
		at++
	}
	first := at
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	if at == first {
		return 0
	}
	return at
}

// An Integer is a number truncated at its decimal point.
type Integer struct {
	Magnitude uint64
	Negative  bool // Never for zero itself.
	Whole     bool // Nothing but zeros was cut off.
}

// ReadInteger reads a JSON number times 10^shift digit by digit. It reports false if that needs more than 64 bits.
func ReadInteger(number []byte, shift int) (n Integer, ok bool) {
	digits, negative := bytes.CutPrefix(number, []byte("-"))
	point := -1
	for i, c := range digits {
		if c == '.' {
			point = i
		} else if c > '9' {
			// An exponent out of range comes back as the nearest one, which has the same effect.
			exponent, _ := strconv.ParseInt(string(digits[i+1:]), 10, 30)
			digits, shift = digits[:i], shift+int(exponent)
			break
		}
	}
	if point < 0 {
		point = len(digits)
	}
	wanted := point + shift
	n.Whole = true
	for _, c := range digits {
		switch digit := uint64(c - '0'); {
		case c == '.':
		case wanted <= 0:
			n.Whole = n.Whole && digit == 0
		case n.Magnitude >= math.MaxUint64/10 && n.Magnitude > (math.MaxUint64-digit)/10:
			return n, false
		default:
			n.Magnitude = n.Magnitude*10 + digit
			wanted--
		}
	}
	for ; wanted > 0 && n.Magnitude != 0; wanted-- {
		if n.Magnitude > math.MaxUint64/10 {
			return n, false
		}
		n.Magnitude *= 10
	}
	n.Negative = negative && (n.Magnitude != 0 || !n.Whole)
	return n, true
}

// Int64 reports false for a number that is not whole or out of range.
func (n Integer) Int64() (int64, bool) {
	if n.Negative {
		return -int64(n.Magnitude), n.Whole && n.Magnitude <= 1<<63
	}
	return int64(n.Magnitude), n.Whole && n.Magnitude <= math.MaxInt64
}

// Whole reads a JSON number exactly. It reports false unless that is whole and fits an int64.
func Whole(number []byte) (int64, bool) {
	n, ok := ReadInteger(number, 0)
	i, fits := n.Int64()
	return i, ok && fits
}

// AppendDecimal prints mantissa / 10^scale with every digit of the scale, as the device did.
func AppendDecimal(dst []byte, mantissa int64, scale int) []byte {
	magnitude := uint64(mantissa)
	if mantissa < 0 {
		dst, magnitude = append(dst, '-'), -magnitude
	}
	var buf [20]byte
	digits := strconv.AppendUint(buf[:0], magnitude, 10)
	if scale == 0 {
		return append(dst, digits...)
	}
	if whole := len(digits) - scale; whole > 0 {
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
	dst = append(dst, "0."...)
	for range scale - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

// Finite reports whether f is neither NaN nor infinite.
func Finite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

// AsFloat returns a number of any kind as a float, and a boolean as 0 or 1.
func AsFloat(v record.Value) float64 {
	switch v.Kind() {
	case record.Float:
		return v.Float()
	case record.Int:
		return float64(v.Int())
	}
	return float64(v.Uint())
}

// Shortest returns a finite number of the configuration as the decimal that the user wrote.
func Shortest(f float64) record.Value {
	v, _ := record.ParseFloat(strconv.AppendFloat(nil, f, 'f', -1, 64))
	return v
}

// Rounds reports whether number is written as an integer and differs from f, its nearest float.
func Rounds(number []byte, f float64) bool {
	if math.Abs(f) < 1<<53 || bytes.ContainsAny(number, ".eE") {
		return false
	}
	if n, ok := ReadInteger(number, 0); ok {
		return math.Abs(f) >= 1<<64 || uint64(math.Abs(f)) != n.Magnitude
	}
	var buf [32]byte
	return !bytes.Equal(strconv.AppendFloat(buf[:0], f, 'f', 0, 64), number)
}
