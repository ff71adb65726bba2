package intake

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/edgespool/edgespool/spool"
)

const booksPrefix = "books/"

// Books count one input's messages since the spool was made:
// Received = Decoded + Ignored + Repeats + DeadLetters.
type Books struct {
	Received    uint64 `json:"received"`
	Decoded     uint64 `json:"decoded"`
	Ignored     uint64 `json:"ignored"`
	Repeats     uint64 `json:"repeats"`
	DeadLetters uint64 `json:"dead_letters"`
	// Records and Points are what the decoded messages gave.
	Records uint64 `json:"records"`
	Points  uint64 `json:"points"`
	// Events count what was omitted, altered or otherwise notable, by name.
	Events map[string]uint64 `json:"events,omitempty"`
}

// StoredBooks returns the books of every input that the spool has seen, as of the last commit.
func StoredBooks(store *spool.Spool) map[string]*Books {
	all := map[string]*Books{}
	for _, key := range store.StateKeys(booksPrefix) {
		var books Books
		if json.Unmarshal(store.State(key), &books) == nil {
			all[strings.TrimPrefix(key, booksPrefix)] = &books
		}
	}
	return all
}

// Books is StoredBooks, but with today's events: those of a stalled intake cannot be committed.
func (in *Intake) Books() map[string]*Books {
	all := StoredBooks(in.spool)
	in.mu.Lock()
	defer in.mu.Unlock()
	for name, port := range in.ports {
		if all[name] == nil {
			all[name] = &Books{}
		}
		all[name].Events = maps.Clone(port.books.Events)
	}
	return all
}
