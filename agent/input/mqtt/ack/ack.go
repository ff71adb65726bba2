// Package ack acknowledges PUBLISH packets in bulk, for either end of a connection in any MQTT version.
package ack

import (
	"context"
	"sync"

	"github.com/edgespool/edgespool/agent/input"
)

const (
	puback = 0x40
	pubrec = 0x50
)

// An Encoder spells acknowledgements. The zero value is ready, and safe for concurrent use.
type Encoder struct {
	mu   sync.Mutex
	qos2 map[uint16]bool
}

// NoteQoS2 makes the next acknowledgement of id a PUBREC.
func (e *Encoder) NoteQoS2(id uint16) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.qos2 == nil {
		e.qos2 = map[uint16]bool{}
	}
	e.qos2[id] = true
}

// Append appends one packet for each of ids.
func (e *Encoder) Append(dst []byte, ids []uint16) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range ids {
		kind := byte(puback)
		if e.qos2[id] {
			kind = pubrec
			delete(e.qos2, id)
		}
		dst = append(dst, kind, 2, byte(id>>8), byte(id))
	}
	return dst
}

// Relay calls send once for each commit of the stream, until send fails, the stream is closed, or ctx
// has ended and nothing synced is left.
func Relay(ctx context.Context, stream input.Stream, send func(ids []uint16) error) {
	var ids []uint16
	for {
		var err error
		ids, err = stream.Synced(ctx, ids[:0])
		if len(ids) > 0 && send(ids) != nil || err != nil {
			return
		}
	}
}
