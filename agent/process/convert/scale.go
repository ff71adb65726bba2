package convert

import (
	"math"
	"math/bits"

	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/record"
)

// A scaling multiplies, then adds.
type scaling struct{ scale, offset record.Value }

func newScaling(scale, offset float64) *scaling {
	return &scaling{scale: number.Shortest(scale), offset: number.Shortest(offset)}
}

// resultOf returns the type of a scaled field. An integer type is that of the raw value if the result has fractions.
func (s *scaling) resultOf(declared Type) Type {
	whole := func(v record.Value) bool { return v.Float() == math.Trunc(v.Float()) }
	if declared == Undeclared || declared.Whole() && (!whole(s.scale) || !whole(s.offset)) {
		return Float
	}
	return declared
}

// Multiply is Converter.Convert for the usual case, a short decimal and a plain scale.
// It reports false for any other.
func (c *Conversion) Multiply(v record.Value) (record.Value, bool) {
	mantissa, scale, decimal := v.Decimal()
	if !decimal || c.factor == 0 || mantissa != int64(int32(mantissa)) {
		return v, false
	}
	return record.DecimalValue(mantissa*int64(c.factor), scale+int(c.places))
}

// apply reports false if the result is not finite.
func (s *scaling) apply(v record.Value) (record.Value, bool) {
	if exact, ok := s.applyExactly(v); ok {
		return exact, true
	}
	// The conversion keeps ARM from fusing the two steps, so that every processor gives the same result.
	f := float64(v.Float()*s.scale.Float()) + s.offset.Float()
	if math.IsInf(f, 0) {
		return record.Value{}, false
	}
	return record.FloatValue(f), true
}

// applyExactly works in decimals, where 235 x 0.1 is 23.5. It reports false if they get too long.
func (s *scaling) applyExactly(v record.Value) (record.Value, bool) {
	value, valueScale, ok1 := v.Decimal()
	factor, factorScale, ok2 := s.scale.Decimal()
	offset, offsetScale, ok3 := s.offset.Decimal()
	product, ok := multiply(value, factor)
	ok = ok && ok1 && ok2 && ok3
	scale := valueScale + factorScale
	for ; ok && scale < offsetScale; scale++ {
		product, ok = multiply(product, 10)
	}
	for ; ok && offsetScale < scale; offsetScale++ {
		offset, ok = multiply(offset, 10)
	}
	result, short := record.DecimalValue(product+offset, scale)
	return result, ok && short
}

// multiply reports false for a product too large to add another to.
func multiply(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b)))
	return a * b, high == 0 && low < 1<<62
}
