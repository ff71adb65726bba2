//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A table is printed whole, so that notes on cases that did not run come before it.
type table struct {
	title string
	head  []string
	rows  [][]string
}

func newTable(title string, head ...string) *table { return &table{title: title, head: head} }

// add takes strings and numbers.
func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if f, ok := cell.(float64); ok {
			cell = figure(f)
		}
		row[i] = fmt.Sprint(cell)
	}
	t.rows = append(t.rows, row)
}

func (t *table) print() {
	if len(t.rows) == 0 {
		return
	}
	fmt.Printf("\n### %s\n\n", t.title)
	for _, row := range append([][]string{t.head, slices.Repeat([]string{"---"}, len(t.head))}, t.rows...) {
		fmt.Println("|", strings.Join(row, " | "), "|")
	}
}

// figure prints three significant digits.
func figure(f float64) string {
	f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', 3, 64), 64)
	digits := strconv.FormatFloat(f, 'f', -1, 64)
	for at := len(digits) - 3; f >= 1000 && at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// samples are the results of several rounds.
type samples []float64

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Round(q*float64(len(s)-1)))]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// String gives the median, and half the range as a share of it.
func (s samples) String() string {
	if len(s) == 1 {
		return figure(s[0])
	}
	return fmt.Sprintf("%s ±%.0f%%", figure(s.median()), 50*(slices.Max(s)-slices.Min(s))/s.median())
}

// A verdict compares a figure with its target.
type verdict struct {
	measure, target string
	value           float64
	// distance is above 1 for a miss.
	distance float64
}

func (b *bench) atMost(measure string, value, limit float64) {
	v := verdict{measure, "at most " + figure(limit), value, value / limit}
	if value == 0 {
		v.distance = 0
	}
	b.verdicts = append(b.verdicts, v)
}

func (b *bench) atLeast(measure string, value, limit float64) {
	b.verdicts = append(b.verdicts, verdict{measure, "at least " + figure(limit), value, limit / value})
}

func (b *bench) printVerdicts() {
	slices.SortStableFunc(b.verdicts, func(x, y verdict) int { return cmp.Compare(y.distance, x.distance) })
	t := newTable("Targets, the worst first", "Measure", "Measured", "Target", "Holds")
	for _, v := range b.verdicts {
		holds := "yes"
		if v.distance > 1 {
			holds = "**no**"
		}
		t.add(v.measure, v.value, v.target, holds)
	}
	t.print()
}
