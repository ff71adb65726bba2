package drain

import (
	"slices"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// isInTurn reports whether a job may take corrections from a number on. They must not overtake an earlier record, whose
// row would then replace theirs.
func (l *lane) isInTurn(j *job, first uint64) bool {
	// An aggregate is worked out from the spool, where the later record counts.
	if l.queue != queue.Data || l.thinning != nil && l.thinning.options.Aggregate != nil {
		return true
	}
	if l.resend {
		return !l.busy.Overlaps(spool.Range{End: first})
	}
	earlier := l.drain.spool.Reader(l.reader).Pending().Intersect(spool.Range{End: first})
	return len(earlier.Without(j.covered).Without(l.postponed)) == 0
}

// unmark takes the mark off the corrections of a job, unless the sink needs it.
func (d *Drain) unmark(j *job) {
	marked := slices.ContainsFunc(j.batch.Records, func(r record.Record) bool { return r.IsCorrection() })
	if j.corrects = j.corrects || marked; !marked || d.traits.Corrections {
		return
	}
	j.scratch.Reset()
	for i := range j.batch.Records {
		j.scratch.CopyUnmarked(&j.batch, i, &j.shapes)
	}
	j.batch, j.scratch = j.scratch, j.batch
}
