package drain

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/drain/thin"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/spool"
)

// A write counts as safe from a crash of the destination once the session has lasted for so many marks after it.
const markEvery, marksKept = time.Minute, 3

// recentWrites is the readback of a thinned lane. The spool's records do not tell what was made of them, so it remembers
// the last record that each series was sent. If one is gone, or after a restart, the last minutes are thinned again.
type recentWrites struct {
	lane *lane
	// marks has the numbers that were unconfirmed at each of the last minutes, the oldest first.
	marks  []spool.Ranges
	marked time.Time
	// probes has a generation for each mark. It is nil while the writes of an earlier run are in doubt.
	probes []map[partition]probe
	// corrected has, for each mark, a reading of each row that was corrected. No probe tells a correction from the row
	// before it, so these are sent once more after any break.
	corrected [marksKept]spool.Ranges
	// lost has the numbers that must wait again as soon as they are confirmed.
	lost spool.Ranges
}

func recentKey(sink string) string { return ThinPrefix(sink) + "recent" }

func newRecentWrites(l *lane) *recentWrites {
	r := &recentWrites{lane: l, marked: time.Now()}
	oldest := readRangesOf(l.drain.spool.State(recentKey(l.drain.name)))
	if oldest == nil {
		oldest = l.unconfirmed()
	}
	r.marks = slices.Repeat([]spool.Ranges{oldest}, marksKept)
	r.save()
	return r
}

func (r *recentWrites) save() {
	d := r.lane.drain
	d.spool.Stage(map[string][]byte{recentKey(d.name): appendRanges(nil, r.marks[0])})
}

// note keeps the latest reading of each series. An earlier one may have been there before.
func (r *recentWrites) note(rec *record.Record) {
	p, latest := r.lane.drain.readback.newProbe(rec), r.probes[marksKept-1]
	known, ok := latest[p.partition]
	if p.series = known.series; !ok {
		p.series = record.Series(strings.Clone(string(rec.Series)))
	} else if known.Time > p.Time {
		return
	}
	if p.field == known.field {
		p.field = known.field
	} else {
		p.field.Name = strings.Clone(p.field.Name)
	}
	latest[p.partition] = p
}

// noteCorrection keeps the number from which a row can be worked out again.
func (r *recentWrites) noteCorrection(rec *record.Record) {
	const maxRanges = 1024
	if _, apart := rec.Series.Tag(thin.LateTag); apart {
		return
	}
	latest := &r.corrected[marksKept-1]
	if latest.AddNumber(rec.Number); len(*latest) > maxRanges {
		latest.Add(spool.Range{First: (*latest)[0].First, End: (*latest)[maxRanges].End})
	}
}

func (r *recentWrites) tend() {
	if time.Since(r.marked) >= markEvery {
		r.marks, r.probes = append(r.marks[1:], r.lane.unconfirmed()), append(r.probes[1:], map[partition]probe{})
		copy(r.corrected[:], r.corrected[1:])
		r.marked, r.corrected[marksKept-1] = time.Now(), nil
		r.save()
	}
}

// check has the last minutes sent again, unless the destination still has them.
func (r *recentWrites) check(ctx context.Context) error {
	d := r.lane.drain
	if r.marked = time.Now(); r.probes != nil {
		var probes []probe
		for _, generation := range r.probes {
			probes = slices.AppendSeq(probes, maps.Values(generation))
		}
		absent, err := d.readback.findMissing(ctx, probes)
		if err == nil && len(absent) == 0 {
			r.sendCorrectionsAgain()
			return nil
		}
		if err != nil && (ctx.Err() != nil || !errors.Is(err, sink.ErrCannotRead) && d.readback.failures+1 < maxFailures) {
			d.readback.failures++
			return err
		}
		d.log.Warn("the database may have lost rows that it had confirmed; sending the last minutes again")
	}
	r.probes, r.corrected = nil, [marksKept]spool.Ranges{}
	for range marksKept {
		r.probes = append(r.probes, map[partition]probe{})
	}
	r.lost = r.lane.busy.Clone()
	d.spool.Reader(r.lane.reader).Requeue(r.marks[0])
	r.marks = slices.Repeat(r.marks[:1], marksKept)
	return nil
}

func (r *recentWrites) sendCorrectionsAgain() {
	for i, numbers := range r.corrected {
		r.lost.AddAll(numbers.Shared(r.lane.busy))
		r.lane.drain.spool.Reader(r.lane.reader).Requeue(numbers)
		r.corrected[i] = nil
	}
}

// requeue is told of numbers that have just been confirmed.
func (r *recentWrites) requeue(done spool.Ranges) {
	if again := r.lost.Shared(done); len(again) > 0 {
		r.lost = r.lost.Without(again)
		r.lane.drain.spool.Reader(r.lane.reader).Requeue(again)
	}
}
