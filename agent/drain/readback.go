package drain

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/spool"
)

// After maxFailures searches in a row have failed, all kept records are sent again without a search.
const maxFailures = 3

// A readback finds the records that a destination has lost after confirming them, and has them sent again. It searches
// the tail: the delivered records that the spool still keeps.
//
// A crash loses only the last records of a partition. So for each run of records that were written in order, it is
// enough to look for each partition's last one, and to go further back only if that is missing.
type readback struct {
	drain *Drain
	tails []*tail
	// lost has, by lostID, the lowest number to send again. If it is empty, all of savedState.Resend is sent.
	lost     map[uint64]uint64
	failures int
	// pingWith is the latest record that was written or looked for. Jobs in flight set it.
	pingWith atomic.Pointer[probe]
	batch    record.Batch
	shapes   record.Shapes
}

func newReadback(d *Drain) *readback {
	r := &readback{drain: d, lost: map[uint64]uint64{}}
	for stored := d.spool.State(lostKey(d.name)); len(stored) >= 16; stored = stored[16:] {
		r.lost[binary.BigEndian.Uint64(stored)] = binary.BigEndian.Uint64(stored[8:])
	}
	for _, l := range d.lanes {
		if l.thinning != nil {
			l.thinning.recent = newRecentWrites(l)
			continue
		}
		r.tails = append(r.tails, &tail{lane: l})
		d.lanes = append(d.lanes, &lane{
			drain: d, queue: l.queue, reader: l.reader, resend: true, firstFresh: noneFresh, fields: l.fields,
			takes: func(rec *record.Record) bool {
				from, lost := r.lost[lostID(l.queue, rec.Series)]
				return (len(r.lost) == 0 || lost && rec.Number >= from) && (l.takes == nil || l.takes(rec))
			},
		})
	}
	r.requeue()
	return r
}

// requeue puts the lost records back into the backlog. They then show as waiting, and a full spool does not delete them
// as it does the tail.
func (r *readback) requeue() {
	for _, t := range r.tails {
		if resend := r.drain.saved.Resend[t.lane.queue]; len(resend) > 0 {
			r.drain.spool.Reader(t.lane.reader).Requeue(resend)
			t.read, t.probes = nil, nil // The tail's runs now end elsewhere.
		}
	}
}

func lostID(queue string, series record.Series) uint64 {
	return xxhash.Sum64String(queue) ^ xxhash.Sum64String(string(series))
}

func (r *readback) run(ctx context.Context) error {
	d := r.drain
	if d.thinning != nil {
		if err := d.thinning.recent.check(ctx); err != nil {
			return err
		}
	}
	found, lost, all := map[string]spool.Ranges{}, map[uint64]uint64{}, false
	for _, t := range r.tails {
		missing, err := r.search(ctx, t, lost)
		if errors.Is(err, errShared) {
			d.log.Warn("all that was delivered lately is sent again", "error", err)
			all, missing = true, d.spool.Reader(t.lane.reader).Tail()
		} else if err != nil {
			if r.failures++; ctx.Err() != nil || !errors.Is(err, sink.ErrCannotRead) && r.failures < maxFailures {
				return err
			}
			d.log.Warn("cannot read back, so all that was delivered lately is sent again", "error", err)
			all, missing = true, d.spool.Reader(t.lane.reader).Tail()
		}
		if len(missing) > 0 {
			found[t.lane.queue] = missing
		}
	}
	if r.failures = 0; len(found) == 0 {
		return nil
	}
	if !all {
		d.log.Warn("the database has lost rows that it had confirmed; sending them again", "series", len(lost))
	}
	r.saveLost(found, lost, all)
	return nil
}

// saveLost commits what is to be sent again. That must be on disk before the next write, after which a search would not
// find the loss.
func (r *readback) saveLost(found map[string]spool.Ranges, lost map[uint64]uint64, all bool) {
	d := r.drain
	if all || len(r.lost) == 0 && len(d.saved.Resend) > 0 {
		clear(r.lost)
	} else {
		for id, from := range lost {
			if known, ok := r.lost[id]; !ok || from < known {
				r.lost[id] = from
			}
		}
	}
	for _, t := range r.tails {
		for _, numbers := range found[t.lane.queue] {
			resend := d.saved.Resend[t.lane.queue]
			resend.Add(numbers)
			d.saved.Resend[t.lane.queue] = resend
			t.lane.addBreak(numbers.End)
		}
	}
	var stored []byte
	for id, from := range r.lost {
		stored = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(stored, id), from)
	}
	d.stageSaved()
	d.spool.Stage(map[string][]byte{lostKey(d.name): stored})
	r.requeue()
	_ = d.spool.Commit(spool.Change{}) // Delivery must go on with a failing disk, which the intake reports.
}

func (r *readback) resent(queue string, done spool.Ranges) {
	d := r.drain
	if d.saved.Resend[queue] = d.saved.Resend[queue].Without(done); len(d.saved.Resend[queue]) == 0 {
		delete(d.saved.Resend, queue)
	}
	if len(d.saved.Resend) == 0 {
		clear(r.lost)
		d.spool.Stage(map[string][]byte{lostKey(d.name): nil})
	}
}

// noteWritten keeps a record for ping. It copies the names, which would keep a whole block in memory.
func (r *readback) noteWritten(rec *record.Record) {
	p := r.newProbe(rec)
	p.series, p.field.Name = record.Series(strings.Clone(string(p.series))), strings.Clone(p.field.Name)
	r.pingWith.Store(&p)
}

// ping fails if the session has broken, as it does when the server restarts while there is nothing to write.
func (r *readback) ping(ctx context.Context) error {
	if p := r.pingWith.Load(); p != nil {
		if _, err := r.findMissing(ctx, []probe{*p}); !errors.Is(err, sink.ErrCannotRead) {
			return err
		}
	}
	return nil
}
