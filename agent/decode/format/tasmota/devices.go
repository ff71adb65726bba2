package tasmota

import (
	"bytes"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	devicePrefix = "tasmota/device/"
	// The limits on what is kept in the spool. Beyond them, a device's claim to its tag ends with the run.
	maxOwners, maxDeviceName = 10_000, 256
	deviceBudget             = 1 << 20
)

// devices keeps apart devices whose topics differ only in punctuation, as plug-1 and plug_1 do. The first to report
// keeps the usual tag for good. All routes share it.
type devices struct {
	store  format.Store
	stored int
	owners record.Memo[string, string] // The levels that own a tag.
}

func newDevices(env format.Env) *devices {
	return &devices{store: env.State, stored: len(env.State.Keys(devicePrefix)), owners: record.Memo[string, string]{Budget: deviceBudget}}
}

// appendTag appends the tag of the device whose topic has these levels, and reports whether it is the usual one.
// Any other has punctuation, which a usual one never has.
func (d *devices) appendTag(dst, levels []byte, replay bool) (tag []byte, usual bool) {
	tag = appendDevice(dst, levels)
	switch {
	case bytes.IndexByte(tag, '_') < 0 || d.owns(tag, levels, replay):
		return tag, true
	case bytes.Equal(tag, levels):
		return append(tag, '/'), false
	}
	if dst = append(dst, levels...); bytes.HasSuffix(levels, []byte("/")) {
		dst = append(dst, '/')
	}
	return dst, false
}

func (d *devices) owns(tag, levels []byte, replay bool) bool {
	owner, known := record.GetBytes(&d.owners, tag)
	if known {
		return owner == string(levels)
	}
	key := devicePrefix + string(tag)
	if owner = string(d.store.Load(key)); owner == "" {
		if replay {
			return true
		}
		if owner = string(levels); d.stored < maxOwners && len(levels) <= maxDeviceName {
			d.store.Store(key, levels)
			d.stored++
		}
	}
	d.owners.Put(strings.TrimPrefix(key, devicePrefix), owner, len(key)+len(owner))
	return owner == string(levels)
}
