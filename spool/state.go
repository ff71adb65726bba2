package spool

import (
	"slices"
	"strings"
	"time"
)

// State returns the value under a key, or nil. The caller must not change it.
func (s *Spool) State(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state[key]
}

// StateKeys returns the keys that start with prefix, in order.
func (s *Spool) StateKeys(prefix string) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.state {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// StateDamaged returns when damage was last found that may have undone changes of the state, if ever.
func (s *Spool) StateDamaged() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, damage := range slices.Backward(s.damage) {
		if damage.StateAffected {
			return damage.Found
		}
	}
	return time.Time{}
}

func (c *contents) setState(key string, value []byte) {
	if value == nil {
		delete(c.state, key)
	} else {
		c.state[key] = value
	}
}

// Next returns the number that the queue's next record will get.
func (s *Spool) Next(queue string) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue(queue).next
}
