package drain

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/internal/loop"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/store/history"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// A resender carries out the order of a resend. Its lanes get a job only when no other lane has one. It belongs to Run.
type resender struct {
	drain *Drain
	// sources are the drain's ordinary lanes of data and alarms.
	sources []*lane

	// stored is the order as it was last read. The other fields are of that order.
	stored    []byte
	read      bool
	selection history.Selection
	progress  resendProgress
	lanes     []*lane
	// requeued has the numbers that were put back into a thinned lane, and still waited there at the last look.
	requeued spool.Ranges
	// needsSession says that the order came after the sink connected. What the sink has learnt of its database since
	// may no longer hold, as the usual reason for a resend is that the database was emptied or restored.
	needsSession bool
}

func newResender(d *Drain) *resender {
	r := &resender{drain: d}
	for _, l := range d.lanes {
		// Old alarms would reach people again, directly or through a centre.
		if l.queue == queue.Data || l.queue == queue.Alarms && d.traits.Takes != sink.Alarms && d.traits.Uplink == nil {
			r.sources = append(r.sources, l)
		}
	}
	return r
}

// Wake has the drain look at the spool again.
func (d *Drain) Wake() { loop.Wake(d.wake) }

// follow notices that the order has changed. The jobs of an earlier order that are in flight then count for nothing.
func (r *resender) follow() {
	d := r.drain
	stored := d.spool.State(resendKey(d.name))
	if r.read && bytes.Equal(stored, r.stored) {
		return
	}
	r.read = true
	order, progress := loadResend(d.spool, d.name)
	r.stored, r.progress, r.lanes, r.requeued = stored, progress, nil, nil
	if r.needsSession = order != nil && progress.Ended.IsZero(); !r.needsSession {
		holdForResend(d.spool, d.name, nil)
		return
	}
	r.selection, r.progress.Left = order.selection(), map[string]spool.Ranges{}
	for _, source := range r.sources {
		left := progress.Left[source.queue]
		if len(left) == 0 {
			continue
		}
		if r.progress.Left[source.queue] = left; source.thinning == nil {
			r.lanes = append(r.lanes, &lane{
				drain: d, queue: source.queue, reader: source.reader, resend: true, resender: r, firstFresh: noneFresh, takes: r.filter(source),
				fields: source.fields,
			})
		}
	}
	r.save()
}

// beginSession is called before the sink connects.
func (r *resender) beginSession() {
	r.follow()
	r.needsSession = false
}

func (r *resender) filter(source *lane) func(*record.Record) bool {
	selection, corrected := r.selection, record.Batch{Records: make([]record.Record, 1)}
	return func(rec *record.Record) bool {
		if corrected.Records[0] = *rec; rec.Stamped {
			source.clock().Correct(&corrected)
		}
		at := time.Unix(0, corrected.Records[0].Time)
		return !at.Before(selection.From) && (selection.To.IsZero() || at.Before(selection.To)) &&
			(selection.Series == nil || selection.Series(rec.Series)) &&
			(selection.Field == nil || slices.ContainsFunc(rec.Shape.Fields, func(f record.Field) bool { return selection.Field(f.Name) })) &&
			(source.takes == nil || source.takes(rec))
	}
}

// tend is called before each job. A sink that thins has to get thinned records again, so its resend goes through its
// ordinary lane. That gets a little at a time, so that the resend can be cancelled and can give way in a full spool.
func (r *resender) tend() {
	const requeuedAhead = 1 << 14
	r.follow()
	t := r.drain.thinning
	if t == nil || r.needsSession || len(r.progress.Left[t.queue]) == 0 {
		return
	}
	reader := r.drain.spool.Reader(t.reader)
	if done := r.requeued.Without(reader.Pending()); len(done) > 0 {
		r.requeued, r.progress.Sent = r.requeued.Without(done), r.progress.Sent+done.Count()
		r.advance(t.lane, done)
	}
	for r.requeued.Count() < requeuedAhead {
		left := r.progress.Left[t.queue].Without(r.requeued)
		if len(left) == 0 {
			return
		}
		next := spool.Ranges{{First: left[0].First, End: min(left[0].End, left[0].First+requeuedAhead)}}
		reader.Requeue(next)
		gone := next.Without(reader.Pending())
		if r.requeued.AddAll(next.Without(gone)); len(gone) > 0 {
			r.progress.Missed += gone.Count()
			r.advance(t.lane, gone)
		}
	}
}

// fill is lane.fill for whichever lane has records left. It passes over a file that cannot be read, since that must not
// keep fresh records from the sink.
func (r *resender) fill(ctx context.Context, j *job, points int) (ok bool) {
	if r.needsSession {
		return false
	}
	for _, l := range r.lanes {
		for {
			available := l.available()
			ok, err := l.fill(ctx, j, points)
			if err != nil {
				r.passOver(l, available.Without(j.covered), err)
			}
			if ok {
				r.keepSelectedFields(j)
				return true
			}
			if err == nil {
				break
			}
		}
	}
	return false
}

// passOver gives up the first of these numbers, and the others that are in the same file.
func (r *resender) passOver(l *lane, numbers spool.Ranges, cause error) {
	if l.postponed = nil; len(numbers) == 0 {
		return
	}
	first := numbers[0]
	if parts := r.drain.spool.Parts(l.queue, first); len(parts) > 0 {
		first.End = parts[0].Numbers[0].End
	}
	r.drain.log.Warn("part of the history cannot be read, and is not sent again", "records", first.Count(), "error", cause)
	r.progress.Missed += first.Count()
	r.advance(l, spool.Ranges{first})
}

func (r *resender) keepSelectedFields(j *job) {
	if r.selection.Field == nil {
		return
	}
	j.scratch.Reset()
	for i := range j.batch.Records {
		fields := j.batch.Records[i].Shape.Fields
		j.scratch.CopyMarked(&j.batch, i, &j.shapes, func(field int) bool { return r.selection.Field(fields[field].Name) })
	}
	j.batch, j.scratch = j.scratch, j.batch
}

// count adds a finished job to the progress.
func (r *resender) count(j *job) {
	if r.follow(); len(j.done) == 0 || !slices.Contains(r.lanes, j.lane) {
		return
	}
	var settled uint64
	for _, state := range j.states {
		if state.settled() {
			settled++
		}
	}
	p := &r.progress
	p.Sent, p.Refused, p.Missed = p.Sent+j.written, p.Refused+settled-j.written, p.Missed+j.done.Count()-settled-j.skipped
	r.advance(j.lane, j.done)
}

func (r *resender) advance(l *lane, done spool.Ranges) {
	if r.progress.Left[l.queue] = r.progress.Left[l.queue].Without(done); len(r.progress.Left[l.queue]) == 0 {
		delete(r.progress.Left, l.queue)
	}
	r.save()
}

func (r *resender) save() {
	d, p := r.drain, &r.progress
	if len(p.Left) == 0 {
		p.Ended = time.Now()
		d.log.Info("the resend has ended", "sent", p.Sent, "refused", p.Refused, "missed", p.Missed)
	}
	encoded, _ := json.Marshal(p) // Numbers and the clock's times always encode.
	d.spool.Stage(map[string][]byte{resendProgressKey(d.name): encoded})
	holdForResend(d.spool, d.name, p.Left)
}
