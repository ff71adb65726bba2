package edgebox

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/decode/format"
)

const undeclaredKey = "edgebox/undeclared"

// undeclared is the set of points that are known to have no type: Redis had none when it was asked after their first
// report. Any other point without a type must wait until Redis has been asked again. All routes share the set.
type undeclared struct {
	store   format.Store
	hashes  map[uint64]struct{}
	unsaved int
	saved   time.Time
}

func loadUndeclared(env format.Env) *undeclared {
	u := &undeclared{store: env.State, hashes: map[uint64]struct{}{}}
	for rest := env.State.Load(undeclaredKey); len(rest) >= 8; rest = rest[8:] {
		u.hashes[binary.BigEndian.Uint64(rest)] = struct{}{}
	}
	return u
}

// admit reports whether a point may go without a type. If sure is set, it may from now on.
func (u *undeclared) admit(site []byte, point string, sure bool) bool {
	hash := xxhash.Sum64(site)*31 ^ xxhash.Sum64String(point)
	_, known := u.hashes[hash]
	if !known && sure && len(u.hashes) < maxPoints {
		u.hashes[hash] = struct{}{}
		u.unsaved++
	}
	return known || sure
}

// save does not rewrite a large set for each new point. One that a crash forgets only waits for Redis again.
func (u *undeclared) save() {
	if u.unsaved == 0 || 16*u.unsaved < len(u.hashes) && time.Since(u.saved) < time.Minute {
		return
	}
	packed := make([]byte, 0, 8*len(u.hashes))
	for hash := range u.hashes {
		packed = binary.BigEndian.AppendUint64(packed, hash)
	}
	u.store.Store(undeclaredKey, packed)
	u.unsaved, u.saved = 0, time.Now()
}
