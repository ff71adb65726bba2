package route

import (
	"bytes"
	"slices"
	"strings"
)

// A memoryStore is the format.Store of a router that has no spool behind it.
type memoryStore map[string][]byte

func (s memoryStore) Load(key string) []byte { return s[key] }

func (s memoryStore) Store(key string, value []byte) {
	if value == nil {
		delete(s, key)
	} else {
		s[key] = bytes.Clone(value)
	}
}

func (s memoryStore) Keys(prefix string) []string {
	return slices.DeleteFunc(sortedKeys(s), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}
