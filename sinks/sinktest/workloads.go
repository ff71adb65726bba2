package sinktest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
)

// Readings makes a batch of random walks with three decimals, from devices that report in turn.
func Readings(devices, width, records int) *record.Batch {
	random := rand.New(rand.NewPCG(1, 2))
	levels := make([]int, devices*width)
	for i := range levels {
		levels[i] = 3200 + random.IntN(200)
	}
	rows := make([]row, records)
	for i := range rows {
		device := i % devices
		rows[i] = row{Measurement: "bms", Tags: tags{"device": fmt.Sprint("rack-", device)}, Fields: fields{}, Time: 1.78e18 + int64(i)*67e6}
		for j := range width {
			level := &levels[device*width+j]
			*level += random.IntN(5) - 2
			rows[i].Fields[fmt.Sprintf("cell_%04d", j)] = float64(*level) / 1000
		}
	}
	return recordtest.Batch(rows...)
}

// Benchmark reports the time per point that deliver takes on batches of several shapes and sizes.
func Benchmark(b *testing.B, deliver func(b *testing.B, batch *record.Batch)) {
	for _, w := range []struct{ devices, width, records int }{{15, 1000, 4}, {15, 1000, 50}, {200, 14, 50}, {200, 14, 3000}, {1000, 1, 10_000}} {
		b.Run(fmt.Sprintf("%dx%d", w.records, w.width), func(b *testing.B) {
			batch := Readings(w.devices, w.width, w.records)
			b.ReportAllocs()
			for b.Loop() {
				deliver(b, batch)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(batch.Points()), "ns/point")
		})
	}
}
