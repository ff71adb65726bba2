package intake

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/wire"
)

const (
	// keyBudget covers at least the latest 32,000 keys.
	keyBudget = 2 << 20
	// entryKey is the one kind of entry in the journal of keys.
	entryKey = 1
)

// keys recognises a message that is sent again under its sender's key. In doubt a message is new.
type keys struct {
	journal journal
	// stored has the second in which each message was stored.
	stored record.Memo[uint64, uint32]
}

func newKeys() *keys {
	k := &keys{journal: journal{prefix: "keys/"}}
	k.stored.Budget = keyBudget
	return k
}

// keyMark covers the whole message, so that a key which is used again for another reading loses nothing.
func keyMark(salt uint64, m *input.Message) uint64 {
	return salt ^ xxhash.Sum64(m.Payload) ^ bits.RotateLeft64(xxhash.Sum64String(m.Topic), 21) ^ bits.RotateLeft64(xxhash.Sum64String(m.Key), 42)
}

func (k *keys) seen(mark uint64, now int64, life time.Duration) bool {
	stored, known := k.stored.Get(mark)
	// After the clock has stepped back, the age wraps round and is too great.
	return known && time.Duration(secondOf(now)-stored)*time.Second <= life
}

func (k *keys) note(mark uint64, now int64) {
	k.stored.Put(mark, secondOf(now), 0)
	k.journal.entries = appendKey(k.journal.entries, mark, secondOf(now))
}

func secondOf(now int64) uint32 { return uint32(now / int64(time.Second)) }

func appendKey(dst []byte, mark uint64, second uint32) []byte {
	return binary.AppendUvarint(binary.BigEndian.AppendUint64(append(dst, entryKey), mark), uint64(second))
}

func (k *keys) replay(in *wire.Reader) {
	for len(in.Rest) > 0 && in.Byte() == entryKey {
		k.stored.Put(in.Uint64(), uint32(in.Uvarint()), 0)
	}
}

func (k *keys) appendSnapshot(dst []byte) []byte {
	for mark, second := range k.stored.All() {
		dst = appendKey(dst, mark, second)
	}
	return dst
}
