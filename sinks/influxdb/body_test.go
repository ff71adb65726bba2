package influxdb

import (
	"testing"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/sinks/sinktest"
)

func TestPackingAllocatesOnlyTheBody(t *testing.T) {
	for _, byField := range []bool{false, true} {
		p := packer{compress: true}
		p.encoder.Dialect.Narrow, p.encoder.Dialect.SharedColumns = byField, true
		all := lines{batch: sinktest.Readings(20, 100, 100), byField: byField}
		if allocations := testing.AllocsPerRun(3, func() { p.pack(all) }); allocations > 2 {
			t.Errorf("%v allocations for a body", allocations)
		}
	}
}

func BenchmarkPack(b *testing.B) {
	p := packer{compress: true}
	sinktest.Benchmark(b, func(b *testing.B, batch *record.Batch) {
		b.ReportMetric(float64(len(p.pack(lines{batch: batch}).bytes))/float64(batch.Points()), "B/point")
	})
}
