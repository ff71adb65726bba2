package drain

import (
	"context"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/host/memory"
	"github.com/edgespool/edgespool/agent/store/queue"
)

const (
	// parkedPause spaces the tries of records that the sink has deferred before.
	parkedPause = 5 * time.Second
	// An idle destination that can lose records is pinged, to notice a restart. The interval doubles between these.
	firstPing, longestPing = 3 * time.Second, time.Minute
	never                  = 24 * time.Hour
)

// A session keeps jobs in flight from one Connect until a failure.
type session struct {
	*Drain
	writing    context.Context // Outlasts a stop by stopGrace.
	finished   chan *job
	progressed func() // Resets the wait between sessions.

	inFlight int
	cost     int // Of the ordinary records in flight.
	// hasWritten says that a job has succeeded. Until then only one is in flight, in case the sink is still down.
	hasWritten bool
	notBefore  time.Time
	failure    *failure
	pingAfter  time.Duration
	pingAt     time.Time
}

func (s *session) run(ctx context.Context) *failure {
	timer := time.NewTimer(never)
	defer timer.Stop()
	s.planPing(firstPing)
	for ctx.Err() == nil && s.failure == nil {
		wait, wake := s.dispatch(ctx)
		if s.failure != nil || s.resender.needsSession {
			break
		}
		timer.Reset(wait)
		select {
		case j := <-s.finished:
			s.finish(j)
		case <-wake:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	for s.inFlight > 0 {
		s.finish(<-s.finished)
	}
	return s.failure
}

// dispatch starts as many jobs as it may. It returns how long to wait before the next call, and a channel that may end
// the wait early.
func (s *session) dispatch(ctx context.Context) (time.Duration, <-chan struct{}) {
	for (s.inFlight == 0 || s.hasWritten && s.inFlight < s.sizer.inFlight() && s.hasRoom()) && ctx.Err() == nil {
		if wait := time.Until(s.notBefore); wait > 0 {
			return wait, nil
		}
		asked := time.Now()
		j, err := s.nextJob(ctx)
		if err != nil {
			s.failure = &failure{state: Down, err: err}
			break
		}
		if j == nil {
			return s.idle(ctx, asked), s.wake
		}
		s.planNextWrite(j, asked)
		s.inFlight, s.cost = s.inFlight+1, s.cost+j.cost
		go func() {
			s.runJob(s.writing, j)
			s.finished <- j
		}()
	}
	return never, nil
}

// hasRoom reports whether a job may join those in flight.
func (s *session) hasRoom() bool {
	return s.cost+s.jobCost() <= s.budget.share+largeRecord && !s.guard.Careful()
}

// nextJob returns nil if nothing can be sent.
func (d *Drain) nextJob(ctx context.Context) (*job, error) {
	j := new(job)
	if last := len(d.idleJobs) - 1; last >= 0 {
		j = d.idleJobs[last]
		d.idleJobs = slices.Delete(d.idleJobs, last, last+1) // This leaves no pointer to a job that turns out large.
	}
	d.needsSlot = false
	d.resender.tend()
	for l := range d.lanesByPriority {
		ok, err := l.fill(ctx, j, d.sizer.batch())
		if d.releaseUnusedSlot(j); ok || err != nil {
			d.lastLane = l
			return j, err
		}
	}
	ok := d.resender.fill(ctx, j, d.sizer.batch())
	if d.releaseUnusedSlot(j); ok {
		return j, nil
	}
	d.idleJobs = append(d.idleJobs, j)
	return nil, nil
}

// releaseUnusedSlot gives back a slot if the record that it was for has gone.
func (d *Drain) releaseUnusedSlot(j *job) {
	if j.slot && !j.large {
		j.slot = false
		d.budget.release(&d.slot)
	}
}

// lanesByPriority yields the lanes in turn. Alarms come first, or last if they had the previous job, so that a steady
// flow of them does not starve the data.
func (d *Drain) lanesByPriority(try func(*lane) bool) {
	alarms, others := d.lanes[0], d.lanes[1:]
	if alarms.queue != queue.Alarms {
		alarms, others = nil, d.lanes
	}
	if alarms != nil && alarms != d.lastLane && !try(alarms) {
		return
	}
	for range others {
		if d.turn = (d.turn + 1) % len(others); !try(others[d.turn]) {
			return
		}
	}
	if alarms != nil && alarms == d.lastLane {
		try(alarms)
	}
}

// idle is called when no lane had a job at the time asked. It pings if that is due, and returns how long to sleep.
// Pauses count from that time, so that one which has ended since is not missed.
func (s *session) idle(ctx context.Context, asked time.Time) (wait time.Duration) {
	if wait = never; s.needsSlot {
		wait = slotRetry
	}
	if s.thinning != nil {
		wait = min(wait, s.thinning.tickEvery())
	}
	writeIsComing := false
	for _, l := range slices.Concat(s.lanes, s.resender.lanes) {
		writeIsComing = writeIsComing || l.linger.holding
		if pause := max(l.notBefore.Sub(asked), l.linger.until.Sub(asked)); pause > 0 {
			wait = min(wait, pause)
		} else if s.inFlight == 0 && len(l.postponed) > 0 {
			// There are no later records to try instead.
			l.postponed, wait = nil, 0
		}
	}
	if s.inFlight > 0 || wait == 0 {
		return wait
	}
	s.reportHealthy()
	if s.readback == nil || writeIsComing {
		return wait
	}
	if !time.Now().Before(s.pingAt) {
		if err := s.readback.ping(ctx); err != nil {
			s.failure = &failure{state: Down, err: err}
		}
		s.planPing(min(2*s.pingAfter, longestPing))
	}
	return min(wait, time.Until(s.pingAt))
}

func (s *session) planPing(after time.Duration) { s.pingAfter, s.pingAt = after, time.Now().Add(after) }

func (s *session) finish(j *job) {
	s.inFlight, s.cost = s.inFlight-1, s.cost-j.cost
	s.extendCarefulMode(j)
	l := j.lane
	l.finish(j)
	s.sizer.learn(j)
	s.countJob(j)
	if j.deferral != nil && !l.resend {
		s.deferral = j.deferral
	}
	switch {
	case j.failure != nil:
		if s.failure == nil || j.failure.after > s.failure.after {
			s.failure = j.failure
		}
	case j.stuck:
		l.notBefore = time.Now().Add(parkedPause)
		if l.own && !j.full {
			// All have been tried. A correction that is parked during the pause must not go ahead of its row.
			l.postponed = nil
		}
	case j.batch.Len() > 0:
		s.hasWritten = true
		s.progressed()
		s.planPing(firstPing)
		for _, other := range s.lanes {
			if !other.own && !other.resend {
				other.postponed = nil
			}
		}
		if s.failure == nil {
			s.reportHealthy()
		}
	}
	if j.large {
		*j = job{}
		memory.MakeRoom()
		s.budget.release(&s.slot)
		return
	}
	j.reset()
	s.idleJobs = append(s.idleJobs, j)
}

// reportHealthy sets the state to Up, or to Refusing while deferred records are still parked.
func (d *Drain) reportHealthy() {
	if d.deferral != nil && len(d.spool.Reader(queue.Own(d.name)).Pending()) > 0 {
		d.setState(Refusing, d.deferral)
		return
	}
	d.deferral = nil
	d.setState(Up, nil)
}
