package intake

import (
	"bytes"
	"slices"
	"strings"
)

// state is one owner's part of the spool's state, as it will be after the open group's commit.
// Its methods need the intake's lock.
type state struct {
	intake *Intake
	prefix string
}

func (s state) Load(key string) []byte {
	in, key := s.intake, s.prefix+key
	for _, g := range [...]*group{in.open, in.committing} {
		if value, changed := g.state[key]; changed {
			return value
		}
	}
	return in.spool.State(key)
}

func (s state) Store(key string, value []byte) {
	s.intake.open.state[s.prefix+key] = bytes.Clone(value)
	s.intake.touch(never)
}

func (s state) Keys(prefix string) []string {
	in, prefix := s.intake, s.prefix+prefix
	keys := in.spool.StateKeys(prefix)
	for _, g := range [...]*group{in.open, in.committing} {
		for key := range g.state {
			if strings.HasPrefix(key, prefix) {
				keys = append(keys, key)
			}
		}
	}
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, s.prefix)
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return s.Load(key) == nil })
}
