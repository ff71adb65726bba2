package compute

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/record"
)

type kind uint8

const (
	// none is no value, for which ?? may give another.
	none kind = iota
	// unknown is a value that there is, but that cannot be had. Nothing may stand in for it.
	unknown
	decimal
	inexact
	boolean
	text
)

// maxScale is the most digits after the point that a decimal has.
const maxScale = 18

var powersOfTen = func() (powers [maxScale + 1]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

// A value is an operand or a result. Numbers stay decimals as long as that is exact, so that 0.1 + 0.2 is 0.3 and
// the difference of two 64-bit counters keeps its last digit. Beyond that they are floats, and never wrap around.
type value struct {
	// n is the mantissa of a decimal, the bits of a float, or 0 or 1.
	n     int64
	text  string
	kind  kind
	scale uint8
}

func whole(n int64) value { return value{n: n, kind: decimal} }

func truth(b bool) value {
	if b {
		return value{n: 1, kind: boolean}
	}
	return value{kind: boolean}
}

// float is no value for NaN and infinity.
func float(f float64) value {
	if !number.Finite(f) {
		return value{}
	}
	if f == 0 {
		return whole(0) // Never minus zero.
	}
	return value{n: int64(math.Float64bits(f)), kind: inexact}
}

// operand returns a field's value. Its text is valid as long as the batch is.
func operand(v record.Value, batch *record.Batch) value {
	switch v.Kind() {
	case record.Float:
		if mantissa, scale, ok := v.Decimal(); ok && scale <= maxScale {
			return value{n: mantissa, kind: decimal, scale: uint8(scale)}
		}
		return float(v.Float())
	case record.Bool:
		return truth(v.Bool())
	case record.String:
		return value{text: pattern.View(batch.Text(v)), kind: text}
	case record.Uint:
		if v.Int() < 0 {
			return value{kind: unknown} // A float would lose its last digits.
		}
	}
	return whole(v.Int())
}

func (v value) given() bool   { return v.kind > unknown }
func (v value) numeric() bool { return v.kind > unknown && v.kind < text }

// exact is true of a boolean too, which counts as 0 or 1.
func (v value) exact() bool { return v.kind == decimal || v.kind == boolean }

// asNumber makes 0 or 1 of a boolean.
func (v value) asNumber() value {
	if v.kind == boolean {
		v.kind = decimal
	}
	return v
}

func (v value) float() float64 {
	if v.kind == inexact {
		return math.Float64frombits(uint64(v.n))
	}
	return float64(v.n) / float64(powersOfTen[v.scale])
}

// trimmed drops the zeros at the end of a decimal's fraction.
func (v value) trimmed() value {
	for v.scale > 0 && v.n%10 == 0 {
		v.n, v.scale = v.n/10, v.scale-1
	}
	return v
}

// integer reports false for a value that is not whole, or whose last digits are in doubt.
func (v value) integer() (int64, bool) {
	if v.exact() {
		v = v.trimmed()
		return v.n, v.scale == 0
	}
	f := v.float()
	return int64(f), v.kind == inexact && f == math.Trunc(f) && math.Abs(f) < 1<<53
}

// failed is the result of an operation that cannot use its operands.
func failed(a, b value) value {
	if a.kind == unknown || b.kind == unknown {
		return value{kind: unknown}
	}
	return value{}
}

func magnitude(n int64) uint64 { return uint64(max(n, -n)) }

func product(a, b int64) (int64, bool) {
	high, low := bits.Mul64(magnitude(a), magnitude(b))
	return a * b, high == 0 && low <= math.MaxInt64
}

// align returns the mantissas of two decimals at one scale.
func align(a, b value) (x, y int64, scale uint8, ok bool) {
	switch {
	case !a.exact() || !b.exact():
		return 0, 0, 0, false
	case a.scale < b.scale:
		x, ok = product(a.n, powersOfTen[b.scale-a.scale])
		return x, b.n, b.scale, ok
	case a.scale > b.scale:
		y, ok = product(b.n, powersOfTen[a.scale-b.scale])
		return a.n, y, a.scale, ok
	}
	return a.n, b.n, a.scale, true
}

func add(a, b value) value {
	if x, y, scale, ok := align(a, b); ok && (x+y > x) == (y > 0) {
		return value{n: x + y, kind: decimal, scale: scale}
	}
	return float(a.float() + b.float())
}

func subtract(a, b value) value {
	if x, y, scale, ok := align(a, b); ok && (x-y < x) == (y > 0) {
		return value{n: x - y, kind: decimal, scale: scale}
	}
	return float(a.float() - b.float())
}

func negate(a value) value { return subtract(whole(0), a) }

func multiply(a, b value) value {
	if n, ok := product(a.n, b.n); ok && a.exact() && b.exact() && a.scale+b.scale <= maxScale {
		return value{n: n, kind: decimal, scale: a.scale + b.scale}
	}
	return float(a.float() * b.float())
}

// divide never truncates: 7 / 2 is 3.5.
func divide(a, b value) value {
	x, y, _, ok := align(a, b)
	if !ok || y == 0 || x == math.MinInt64 {
		return float(a.float() / b.float())
	}
	if x%y == 0 {
		return whole(x / y)
	}
	// A decimal digit takes less than 10/3 bits.
	scale := (63 - bits.Len64(magnitude(x))) * 3 / 10
	if wide := x * powersOfTen[scale]; wide%y == 0 {
		return value{n: wide / y, kind: decimal, scale: uint8(scale)}.trimmed()
	}
	return float(float64(x) / float64(y))
}

// remainder has the sign of a.
func remainder(a, b value) value {
	if x, y, scale, ok := align(a, b); ok && y != 0 {
		return value{n: x % y, kind: decimal, scale: scale}
	}
	if math.Abs(a.float()) >= 1<<53 {
		return value{} // The digits that it depends on are gone.
	}
	return float(math.Mod(a.float(), b.float()))
}

func power(a, b value) value {
	exponent, ok := b.integer()
	if !ok || !a.exact() || magnitude(exponent) > 63 {
		return float(math.Pow(a.float(), b.float()))
	}
	result := whole(1)
	for range magnitude(exponent) {
		if result = multiply(result, a); !result.exact() {
			return float(math.Pow(a.float(), b.float()))
		}
	}
	if exponent < 0 {
		return divide(whole(1), result)
	}
	return result
}

func compare(a, b value) int {
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	return cmp.Compare(a.float(), b.float())
}

// truncate cuts off the fraction, and then steps by one if there was a fraction of the sign of away.
func truncate(a value, away int64) value {
	if !a.exact() {
		f := math.Trunc(a.float())
		if (a.float()-f)*float64(away) > 0 {
			f += float64(away)
		}
		return float(f)
	}
	n, rest := a.n/powersOfTen[a.scale], a.n%powersOfTen[a.scale]
	if rest*away > 0 {
		n += away
	}
	return whole(n)
}

// round rounds a half away from zero, as spreadsheets do.
func round(a, digits value) value {
	places, ok := digits.integer()
	switch {
	case !ok || places < 0 || places > 15:
		return value{}
	case !a.exact():
		shifted := math.Round(a.float() * float64(powersOfTen[places]))
		if math.Abs(shifted) >= 1<<53 {
			return a
		}
		return value{n: int64(shifted), kind: decimal, scale: uint8(places)}
	case int64(a.scale) <= places:
		return value{n: a.n, kind: decimal, scale: a.scale}
	}
	unit := powersOfTen[int64(a.scale)-places]
	n, rest := a.n/unit, a.n%unit
	return value{n: n + 2*rest/unit, kind: decimal, scale: uint8(places)}
}
