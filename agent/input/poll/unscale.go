package poll

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/edgespool/edgespool/agent/input"
)

// A Scaling is what a point list does to a raw value: it multiplies, and then adds. Either may be nil.
// Its arithmetic is exact, so that 0.29 at a scale of 0.01 is 29.
type Scaling struct{ Scale, Offset *float64 }

func exact(f *float64, otherwise int64) *big.Rat {
	if f == nil {
		return big.NewRat(otherwise, 1)
	}
	r, _ := new(big.Rat).SetString(strconv.FormatFloat(*f, 'e', -1, 64)) // A list has only finite numbers.
	return r
}

// Raw returns the raw value that stands for a number in scaled units. Its error wraps input.ErrBadValue.
func (s Scaling) Raw(text string) (*big.Rat, error) {
	const longest = 100
	text = strings.TrimPrefix(strings.TrimSpace(text), "+")
	// The test by float bounds the exponent, which could make a fraction of any size.
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || len(text) > longest || strings.Trim(text, "0123456789.-eE+") != "" {
		return nil, fmt.Errorf("%w: it is no number", input.ErrBadValue)
	}
	value := new(big.Rat)
	if f != 0 {
		value.SetString(text)
	}
	return value.Quo(value.Sub(value, exact(s.Offset, 0)), exact(s.Scale, 1)), nil
}

// Scaled spells a raw value in scaled units.
func (s Scaling) Scaled(raw *big.Rat) string {
	value := new(big.Rat).Mul(raw, exact(s.Scale, 1))
	digits, _ := value.Add(value, exact(s.Offset, 0)).FloatPrec()
	return value.FloatString(digits)
}

var truths = map[string]bool{"true": true, "on": true, "1": true, "false": false, "off": false, "0": false}

// ParseBool reads the value of a write to a flag. Its error wraps input.ErrBadValue.
func ParseBool(text string) (bool, error) {
	on, known := truths[strings.ToLower(strings.TrimSpace(text))]
	if !known {
		return false, fmt.Errorf("%w: write true or false", input.ErrBadValue)
	}
	return on, nil
}

// Round returns the nearest whole number. A half goes away from zero.
func Round(r *big.Rat) *big.Int {
	whole, _ := new(big.Int).SetString(r.FloatString(0), 10)
	return whole
}
