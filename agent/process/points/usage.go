package points

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/process/compute"
)

const (
	// maxUnlisted bounds what is remembered of devices that invent names.
	maxUnlisted = 10_000
	// examples is the most rows, and the most points, that a Usage names.
	examples = 100
)

// Usage says how a list fits what has come in since the start or the last reload.
type Usage struct {
	File string `json:"file"`
	// Share is that of List.
	Share string `json:"share,omitempty"`
	Rows  int    `json:"rows"`
	// UnmatchedRows counts the rows that have met no point, or whose formula has given no value. Unmatched has the first.
	UnmatchedRows int     `json:"unmatched_rows"`
	Unmatched     []Place `json:"unmatched"`
	// UnlistedPoints counts the points without a row, once for all devices that have the same rows. Unlisted has the first.
	UnlistedPoints int     `json:"unlisted_points"`
	Unlisted       []Place `json:"unlisted"`
}

// A Place names a row or a point.
type Place struct {
	Line   int    `json:"line,omitempty"`
	Device string `json:"device"`
	Point  string `json:"point"`
	// Lacks is an operand that a formula has been without.
	Lacks string `json:"lacks,omitempty"`
}

type unlistedKey struct {
	view  *view
	point string
}

func (u *Use) noteMatch(row *Row) {
	if !u.matched[row.index].Load() {
		u.matched[row.index].Store(true)
	}
}

func (u *Use) noteUnlisted(v *view, point string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, known := u.unlisted[unlistedKey{v, point}]; !known && len(u.unlisted) < maxUnlisted {
		u.unlisted[unlistedKey{v, strings.Clone(point[:min(len(point), 128)])}] = struct{}{}
	}
}

// Usages has an entry for each list of these uses.
func Usages(uses []*Use) []Usage {
	all := []Usage{}
	for i, u := range uses {
		same := func(other *Use) bool { return other.list == u.list }
		if u.list.File != "" && !slices.ContainsFunc(uses[:i], same) {
			all = append(all, usageOf(u.list, slices.DeleteFunc(slices.Clone(uses), func(other *Use) bool { return !same(other) })))
		}
	}
	return all
}

func usageOf(list *List, uses []*Use) Usage {
	usage := Usage{File: list.File, Share: list.Share(), Rows: len(list.Rows), Unmatched: []Place{}, Unlisted: []Place{}}
	for i := range list.Rows {
		row := &list.Rows[i]
		place := Place{Line: row.Line, Device: row.Device, Point: cmp.Or(row.Point, row.Name)}
		if slices.ContainsFunc(uses, func(u *Use) bool {
			if row.Formula == "" {
				return u.matched[i].Load()
			}
			gave, lacked := u.computed[row].Gave()
			place.Lacks = cmp.Or(lacked, place.Lacks)
			return gave
		}) {
			continue
		}
		if usage.UnmatchedRows++; len(usage.Unmatched) < examples {
			usage.Unmatched = append(usage.Unmatched, place)
		}
	}
	for _, u := range uses {
		u.mu.Lock()
		for key := range u.unlisted {
			usage.Unlisted = append(usage.Unlisted, Place{Device: key.view.example, Point: key.point})
		}
		u.mu.Unlock()
	}
	slices.SortFunc(usage.Unlisted, func(a, b Place) int {
		return cmp.Or(strings.Compare(a.Device, b.Device), strings.Compare(a.Point, b.Point))
	})
	usage.Unlisted = slices.Compact(usage.Unlisted)
	usage.UnlistedPoints, usage.Unlisted = len(usage.Unlisted), usage.Unlisted[:min(len(usage.Unlisted), examples)]
	return usage
}

// Hints names a few formulas that lack their operands, which is how a misspelling shows, or a device that sends only changes.
func (u *Use) Hints() (hints []string) {
	const most = 5
	note := func(p *compute.Point, what string) {
		switch gave, lacked := p.Gave(); {
		case len(hints) == most:
		case gave && p.OftenLacks():
			hints = append(hints, fmt.Sprintf("%s often gives no value, for lack of %q; if the device sends only changes, write each of its points as in last(%[2]q)", what, lacked))
		case !gave && lacked != "":
			hints = append(hints, fmt.Sprintf("%s has given no value, for lack of %q; if that comes in another message, write last(%[2]q)", what, lacked))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(u.own)) {
		note(u.own[name], fmt.Sprintf("the formula of %q", name))
	}
	for _, row := range u.list.formulas {
		if p := u.computed[row]; p.OftenLacks() {
			note(p, fmt.Sprintf("the formula of %q in row %d", row.Name, row.Line))
		}
	}
	return hints
}
