package iotdb

import (
	"fmt"
	"strings"
	"time"
)

// The server takes seconds over each request for a database that has no region. So that this does not
// slow the others, such a database is left alone for a while: for as long again as it has been failing.
const (
	minHold, maxHold = 5 * time.Second, 5 * time.Minute
	maxHolds         = 1000
)

type hold struct {
	since, until time.Time
	cause        error
}

// databaseOf returns a key that the tablets of one database share.
func (a *attempt) databaseOf(tab *tablet) string {
	if a.plan.isTable {
		return ""
	}
	database, _, _ := strings.Cut(tab.target.name, "`.`")
	return database
}

// postpone defers a tablet's records.
func (a *attempt) postpone(tab *tablet, cause error) {
	a.result.Err = fmt.Errorf("write to %s: %w", tab.target.name, cause)
	for _, e := range tab.entries {
		a.result.Deferred = append(a.result.Deferred, int(e.record))
	}
}

// block defers a tablet that the server has kept out.
func (a *attempt) block(tab *tablet, cause error) {
	a.postpone(tab, cause)
	if !lacksRegion(cause) {
		return
	}
	if len(a.holds) > maxHolds {
		clear(a.holds)
	}
	now, database := time.Now(), a.databaseOf(tab)
	h, ok := a.holds[database]
	if !ok {
		h.since = now
	}
	a.holds[database] = hold{h.since, now.Add(min(max(now.Sub(h.since), minHold), maxHold)), cause}
}

// withoutHeld defers the tablets of the databases that are left alone, and returns the others.
func (a *attempt) withoutHeld(tablets []tablet) []tablet {
	if len(a.holds) == 0 {
		return tablets
	}
	now, free := time.Now(), tablets[:0]
	for i := range tablets {
		if h := a.holds[a.databaseOf(&tablets[i])]; now.Before(h.until) {
			a.postpone(&tablets[i], h.cause)
		} else {
			free = append(free, tablets[i])
		}
	}
	return free
}
