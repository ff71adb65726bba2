package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestATerminalGetsAPointListRowByRow(t *testing.T) {
	rows, want := [][]string{{"device", "point"}}, []string{"device,point"}
	for i := range 1000 {
		point := fmt.Sprint("温度_", i)
		rows, want = append(rows, []string{"rack", point}), append(want, "rack,"+point)
	}
	var out strings.Builder
	if err := showPoints(&out, rows); err != nil {
		t.Fatal(err)
	}
	got := strings.Split(out.String(), "\n")
	if len(got) != len(want)+1 {
		t.Fatalf("%d rows take %d lines", len(want), len(got)-1)
	}
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("row %q is shown as %q", want[i], got[i])
		}
	}
}
