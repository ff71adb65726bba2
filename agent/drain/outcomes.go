package drain

import (
	"slices"
	"sync"

	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// maxUndelivered bounds the ranges that a drain remembers of each queue and kind.
const maxUndelivered = 4096

// Outcomes say what has become of some records at one sink. The rest are delivered, or were not for this sink.
type Outcomes struct {
	Waiting uint64
	// Refused are dead letters again, whole or in part.
	Refused uint64
	// Unsure says that the drain has not seen all of them, or no longer remembers. More may have been refused.
	Unsure bool
}

// undelivered has the latest records of one queue that were refused, whole or in part, or parked.
type undelivered struct {
	refused, parked spool.Ranges
	// floor is the number from which on the ranges are complete.
	floor uint64
}

// An undeliveredLog lets a replay learn what became of its records. It is not stored.
type undeliveredLog struct {
	mu      sync.Mutex
	byQueue map[string]*undelivered
}

func newUndeliveredLog(store *spool.Spool, sink string) *undeliveredLog {
	l := &undeliveredLog{byQueue: map[string]*undelivered{}}
	for _, name := range []string{queue.Data, queue.Own(sink)} {
		l.byQueue[name] = &undelivered{floor: store.Next(name)}
	}
	return l
}

// note adds a job's records. Call it before they are confirmed, or Outcomes could take them for delivered.
func (l *undeliveredLog) note(a *attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.byQueue[a.lane.queue]
	if s == nil {
		return
	}
	for i, state := range a.states {
		switch number := a.batch.Records[i].Number; {
		case state == deferred:
			s.parked.AddNumber(number)
		case state == refused || state == written && slices.ContainsFunc(a.refusals[i], func(reason string) bool { return reason != "" }):
			s.refused.AddNumber(number)
		}
	}
	for _, ranges := range []*spool.Ranges{&s.refused, &s.parked} {
		if extra := len(*ranges) - maxUndelivered; extra > 0 {
			s.floor = max(s.floor, (*ranges)[extra-1].End)
			*ranges = slices.Delete(*ranges, 0, extra)
		}
	}
}

// Outcomes says what has become of some records of queue.Data or of the sink's own queue.
func (d *Drain) Outcomes(queueName string, numbers spool.Ranges) (o Outcomes) {
	reader := queueName
	if queueName == queue.Data {
		reader = d.name
	}
	readers := d.spool.Stats().Readers
	if r, reads := readers[reader]; !reads || r.Absent || d.undelivered.byQueue[queueName] == nil || len(numbers) == 0 {
		return o
	}
	settled := numbers.Without(d.spool.Reader(reader).Pending())
	d.undelivered.mu.Lock()
	defer d.undelivered.mu.Unlock()
	s := d.undelivered.byQueue[queueName]
	// A parked record gets a new number, so it cannot be followed. It counts as waiting while any parked ones do.
	parked := settled.Shared(s.parked).Count()
	stillParked := min(parked, readers[queue.Own(d.name)].Waiting)
	return Outcomes{
		Waiting: numbers.Count() - settled.Count() + stillParked, Refused: settled.Shared(s.refused).Count(),
		Unsure: stillParked < parked || len(settled) > 0 && settled[0].First < s.floor,
	}
}
