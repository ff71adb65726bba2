package drain

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

// A fate is what has become of one record of a job.
type fate uint8

const (
	open fate = iota
	// written may lack some refused fields.
	written
	refused
	deferred
)

func (f fate) settled() bool { return f != open }

// An attempt works through one job until each record is settled, or the sink fails.
// Its methods take indices into the job's batch, and report false once it has to stop.
type attempt struct {
	*job
	drain *Drain
	// refusals has, for a record, the reason of each field that is refused.
	refusals map[int][]string
	// most is the number of points above which a write is not worth trying.
	most int
	// sound says that the set-up has passed a record since the batch was first suspected.
	sound bool
}

func newAttempt(d *Drain, j *job) *attempt {
	j.fates = append(j.fates[:0], make([]fate, j.batch.Len())...)
	return &attempt{job: j, drain: d, most: math.MaxInt}
}

func (a *attempt) run(ctx context.Context) {
	a.drain.knowledge.apply(&a.batch, a.refuseField)
	all := make([]int, a.batch.Len())
	for i := range all {
		all[i] = i
	}
	a.send(ctx, all)
}

func (a *attempt) send(ctx context.Context, indices []int) bool {
	for {
		if indices = slices.DeleteFunc(indices, func(i int) bool { return a.fates[i].settled() }); len(indices) == 0 {
			return true
		}
		batch := a.assemble(indices)
		if len(indices) > 1 && batch.Points() > a.most {
			return a.split(ctx, indices)
		}
		result, again := a.write(ctx, batch, indices)
		switch lone := len(indices) == 1; {
		case again:
			continue
		case result.Verdict == sink.Written:
			return true
		case result.Verdict == sink.Retry:
			return a.stop(Down, result)
		case result.Verdict == sink.Refused && lone:
			a.refuse(indices[0], "", result.Err.Error())
			return true
		case lone:
			a.most = math.MaxInt // If any size was at fault, it was this record's.
			return a.tryAlone(ctx, indices[0], result)
		case result.Verdict == sink.TooLarge:
			a.most, a.tooLarge = batch.Points()*2/3, true
		case result.Verdict == sink.Suspect && !a.sound:
			if !a.clearSetUp(ctx, -1, result) {
				return false
			}
		}
		return a.split(ctx, indices)
	}
}

func (a *attempt) split(ctx context.Context, indices []int) bool {
	half := len(indices) / 2
	return a.send(ctx, indices[:half]) && a.send(ctx, indices[half:])
}

// assemble returns the records without their refused fields.
func (a *attempt) assemble(indices []int) *record.Batch {
	if len(indices) == a.batch.Len() && len(a.refusals) == 0 {
		return &a.batch
	}
	a.scratch.Reset()
	for _, i := range indices {
		if reasons := a.refusals[i]; reasons == nil {
			a.scratch.Copy(&a.batch, i)
		} else {
			a.scratch.CopyFields(&a.batch, i, &a.shapes, func(field int) bool { return reasons[field] == "" })
		}
	}
	return &a.scratch
}

// write makes one call and notes what it settles. again says that refusals have been taken out of the batch.
func (a *attempt) write(ctx context.Context, batch *record.Batch, indices []int) (result sink.Result, again bool) {
	began := time.Now()
	result = a.drain.sink.Write(ctx, batch)
	result.Err = cmp.Or(result.Err, errNoCause)
	if result.Verdict != sink.Written && result.Verdict != sink.Refused {
		return result, false
	}
	for _, refusal := range result.Refusals {
		i := indices[refusal.Record]
		again = a.refuse(i, refusal.Field, cmp.Or(refusal.Reason, errNoCause.Error())) || again
		if refusal.Lasting && refusal.Field != "" {
			a.drain.knowledge.learn(&a.batch.Records[i], refusal)
		}
	}
	if result.Verdict == sink.Refused {
		return result, again
	}
	for _, at := range result.Deferred {
		a.fates[indices[at]], a.deferral = deferred, result.Err
	}
	witness := -1
	for at, i := range indices {
		if a.fates[i] == open {
			a.fates[i] = written
			if len(result.Refusals) == 0 || a.refusals[i] == nil {
				witness = at
			}
		}
	}
	if witness >= 0 {
		a.drain.knowledge.keepWitness(batch, witness)
	}
	if a.largest == 0 && !a.tooLarge {
		a.took = time.Since(began)
	}
	a.altered, a.largest = a.altered+uint64(result.Altered), max(a.largest, batch.Points())
	return result, false
}

var errNoCause = errors.New("the sink gave no cause")

// refuse rules out a field of record i, or with no name all that it has left. It reports whether that is news.
func (a *attempt) refuse(i int, name, reason string) (news bool) {
	for field, f := range a.batch.Records[i].Shape.Fields {
		if name == "" || f.Name == name {
			news = a.refuseField(i, field, reason) || news
		}
	}
	return news
}

func (a *attempt) refuseField(i, field int, reason string) (news bool) {
	if a.refusals == nil {
		a.refusals = map[int][]string{}
	}
	reasons := a.refusals[i]
	if reasons == nil {
		reasons = make([]string, len(a.batch.Records[i].Shape.Fields))
		a.refusals[i] = reasons
	}
	if reasons[field] != "" {
		return false
	}
	// Searching from the end keeps a whole record's refusal linear.
	reasons[field] = reason
	for _, reason := range slices.Backward(reasons) {
		if reason == "" {
			return true
		}
	}
	a.fates[i] = refused
	return true
}

func (a *attempt) stop(state State, result sink.Result) bool {
	a.fault, a.hold = &fault{state: state, err: result.Err, after: result.After}, state == Refusing
	return false
}

// tryAlone judges a record that has failed alone for no known reason. It is at fault only if it fails again
// straight after another has passed.
func (a *attempt) tryAlone(ctx context.Context, i int, first sink.Result) bool {
	if !a.clearSetUp(ctx, i, first) {
		return false
	}
	lone := []int{i}
	switch result, again := a.write(ctx, a.assemble(lone), lone); {
	case again:
		return a.send(ctx, lone)
	case result.Verdict == sink.Retry:
		return a.stop(Down, result)
	case result.Verdict != sink.Written:
		// The set-up may have broken again in between, so another record must pass once more.
		if !a.clearSetUp(ctx, i, result) {
			return false
		}
		a.refuse(i, "", result.Err.Error())
	}
	return true
}

// clearSetUp has some record pass: one that has passed before or, failing that, a few of the job's but
// for the accused. If none does, the set-up is the suspect and the data is held.
func (a *attempt) clearSetUp(ctx context.Context, accused int, suspicion sink.Result) bool {
	a.scratch.Reset()
	if a.drain.knowledge.copyWitness(&a.scratch) {
		switch result := a.drain.sink.Write(ctx, &a.scratch); {
		case result.Verdict == sink.Written && len(result.Refusals)+len(result.Deferred) == 0:
			a.sound = true
			return true
		case result.Verdict == sink.Retry:
			result.Err = cmp.Or(result.Err, errNoCause)
			return a.stop(Down, result)
		}
	}
	const probes = 3
	candidates := slices.DeleteFunc(rand.Perm(len(a.fates)), func(i int) bool { return i == accused || a.fates[i].settled() })
	for _, i := range candidates[:min(probes, len(candidates))] {
		lone := []int{i}
		if result, _ := a.write(ctx, a.assemble(lone), lone); result.Verdict == sink.Retry {
			return a.stop(Down, result)
		} else if a.fates[i] == written {
			a.sound = true
			return true
		}
	}
	return a.stop(Refusing, suspicion)
}
