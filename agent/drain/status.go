package drain

import (
	"fmt"
	"time"

	"github.com/edgespool/edgespool/agent/drain/usage"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// A State sums up how a sink is doing.
type State string

const (
	Starting State = "starting"
	Up       State = "up"
	// Down says that the sink cannot be reached or takes nothing.
	Down State = "down"
	// Refusing says that it answers, but its set-up keeps records out.
	Refusing State = "refusing"
)

// Status is a running drain's own view.
type Status struct {
	State State
	Since time.Time
	Notes
}

// Status does not wait for the sink.
func (d *Drain) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status
}

func (d *Drain) setState(state State, cause error) {
	now, was := time.Now(), d.Status()
	if cause != nil {
		d.saved.LastError, d.saved.LastErrorTime = cause.Error(), now
	}
	if state != was.State {
		// Saving only when the state changes keeps an outage from wearing the flash.
		if cause != nil || was.State != Starting {
			d.stageSaved()
		}
		if state == Up {
			d.log.Info("the sink takes records", "waiting", d.waiting(), "after", now.Sub(was.Since).Round(time.Second))
		}
	}
	if cause != nil && (state != was.State || d.saved.LastError != was.LastError) {
		d.log.Warn("the sink is "+string(state)+"; its records wait in the spool", "error", cause, "waiting", d.waiting())
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.status.Notes = d.saved.Notes; state != was.State {
		d.status.State, d.status.Since = state, now
	}
}

func (d *Drain) waiting() uint64 { return BooksOf(new(d.spool.Stats()))[d.name].Waiting }

// StoredNotes returns a sink's notes as of the last commit.
func StoredNotes(store *spool.Spool, sink string) Notes { return loadSaved(store, sink).Notes }

// Books count a sink's records: Taken = Delivered + Thinned + Waiting + DeadLetters + Dropped. Records that its filter will skip
// count as taken and waiting until the drain reaches them. Records among which the destination has lost some are taken a
// second time. A thinned sink counts a record as delivered for each that it has written, and the rest as thinned.
type Books struct {
	Taken, Delivered, Thinned, Waiting, DeadLetters, Dropped uint64
	WaitingBytes                                             int64
}

// BooksOf adds up the readers of each sink that the spool knows.
func BooksOf(stats *spool.Stats) map[string]Books {
	all := map[string]Books{}
	for name, r := range stats.Readers {
		if sink := queue.SinkOf(name); sink != "" {
			b := all[sink]
			all[sink] = Books{
				Taken: b.Taken + r.Taken - r.Skipped, Delivered: b.Delivered + r.Delivered, Thinned: b.Thinned + r.Thinned, Waiting: b.Waiting + r.Waiting,
				DeadLetters: b.DeadLetters + r.Dead, Dropped: b.Dropped + r.Dropped + r.Lost, WaitingBytes: b.WaitingBytes + r.WaitingBytes,
			}
		}
	}
	return all
}

// Oldest returns when the record arrived that has waited longest for a sink, or zero. Those of a resend are not late.
func Oldest(store *spool.Spool, sink string) (oldest time.Time) {
	for _, reader := range queue.ReadersOf(sink) {
		r := store.Reader(reader)
		if t := r.Oldest(r.Held(resendHold)...); oldest.IsZero() || !t.IsZero() && t.Before(oldest) {
			oldest = t
		}
	}
	return oldest
}

// Forget gives up the backlog of a sink that has left the configuration, or of a kind of record that it no
// longer takes. It returns how many records that were.
func Forget(store *spool.Spool, sink string) (records uint64, err error) {
	readers, forgotten := store.Stats().Readers, 0
	if readers[queue.Own(sink)].Absent {
		store.Stage(map[string][]byte{savedKey(sink): nil, lostKey(sink): nil, TypesKey(sink): nil, usage.Key(sink): nil})
		store.Stage(map[string][]byte{resendKey(sink): nil, resendProgressKey(sink): nil})
		forgetThinning(store, sink)
	}
	if err := forgetDeadbandReader(store, sink); err != nil {
		return 0, fmt.Errorf("forget %s: %w", sink, err)
	}
	for _, name := range queue.ReadersOf(sink) {
		if r := readers[name]; r.Absent {
			if err := store.Forget(name); err != nil {
				return records, fmt.Errorf("forget %s: %w", sink, err)
			}
			records, forgotten = records+r.Waiting, forgotten+1
		}
	}
	if _, declared := readers[queue.Own(sink)]; declared && forgotten == 0 {
		return 0, fmt.Errorf("forget %s: it is in the configuration", sink)
	}
	return records, nil
}
