package number

import (
	"math"
	"testing"
)

func TestADecimalIsPrintedWithOneSign(t *testing.T) {
	for _, tc := range []struct {
		mantissa int64
		scale    int
		want     string
	}{
		{0, 0, "0"}, {-5, 3, "-0.005"}, {1230, 2, "12.30"}, {math.MaxInt64, 1, "922337203685477580.7"},
		{math.MinInt64, 0, "-9223372036854775808"}, {math.MinInt64, 2, "-92233720368547758.08"}, {math.MinInt64, 19, "-0.9223372036854775808"},
	} {
		if got := string(AppendDecimal(nil, tc.mantissa, tc.scale)); got != tc.want {
			t.Errorf("got %s, not %s", got, tc.want)
		}
	}
}
