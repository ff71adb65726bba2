package postgres

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCellsAreSortedByPointAndKeepTheirOrder(t *testing.T) {
	var p plan
	random := rand.New(rand.NewPCG(1, 2))
	for _, spread := range []int64{1, 256, 257, 70_000, 1 << 62} {
		points, cells := make([]int64, 300), make([]cell, 2000)
		for i := range points {
			points[i] = 1000 + random.Int64N(spread)
		}
		for i := range cells {
			cells[i] = cell{point: points[random.IntN(len(points))], reading: int32(i)}
		}
		want := slices.SortedStableFunc(slices.Values(cells), func(a, b cell) int { return cmp.Compare(a.point, b.point) })
		if p.sortByPoint(cells); !slices.Equal(cells, want) {
			t.Errorf("ids that are spread over %d are out of order", spread)
		}
	}
}
