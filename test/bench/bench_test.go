//go:build linux

package main

import (
	"bufio"
	"strings"
	"testing"
)

func TestFieldsAreCountedWithoutTagsWhereverTheBufferEnds(t *testing.T) {
	const lines = "bms,device=rack-01,site=a cell_1=3.301,cell_2=3.302,state=\"idle\" 1700000000000000000\npoint value=1 1\n"
	for size := 16; size <= len(lines); size++ {
		if got, err := countFields(bufio.NewReaderSize(strings.NewReader(lines), size)); got != 4 || err != nil {
			t.Errorf("with a buffer of %d: %d fields, %v; want 4", size, got, err)
		}
	}
}

func TestFiguresHaveThreeDigits(t *testing.T) {
	for f, want := range map[float64]string{0: "0", 0.012345: "0.0123", 99.96: "100", 999.9: "1,000", 1234567: "1,230,000"} {
		if got := figure(f); got != want {
			t.Errorf("figure(%v) = %s; want %s", f, got, want)
		}
	}
	if got, want := (samples{110, 90, 100}).String(), "100 ±10%"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}
