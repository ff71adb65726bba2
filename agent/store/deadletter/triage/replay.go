package triage

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/intake"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/paging"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// Replayed is the outcome of one page.
type Replayed struct {
	// Letters have left the queue, and Records have taken their place.
	Letters uint64 `json:"letters"`
	Records uint64 `json:"records"`
	// Kept says why the other letters stay.
	Kept   []Cause       `json:"kept"`
	Cursor paging.Cursor `json:"cursor"`
	// Stored says where the records are, so that they can be followed to the sinks.
	Stored []Stored `json:"stored"`
}

// Stored are the records of a queue from the number First up to End.
type Stored struct {
	Queue string `json:"queue"`
	First uint64 `json:"first"`
	End   uint64 `json:"end"`
}

func storedIn(blocks []spool.Block) (all []Stored) {
	for _, b := range blocks {
		if last := len(all) - 1; last >= 0 && all[last].Queue == b.Queue {
			all[last].End = b.Range().End
		} else {
			all = append(all, Stored{b.Queue, b.First, b.Range().End})
		}
	}
	return all
}

// Config is the configuration that letters are replayed under.
type Config struct {
	Routes []route.Options
	Sinks  []string
	// Intake is nil while the agent is stopped.
	Intake *intake.Intake
	Log    *slog.Logger
	// Spared, if set, is the reason of the letters that must not be tried.
	Spared string
}

var (
	errOversized = errors.New("only the beginning of an oversized message was kept")
	errUnrouted  = errors.New("no route takes the topic")
	errNoRecord  = errors.New("its route makes no record of it")
	errSinkGone  = errors.New("the sink is not in the configuration")
)

type replay struct {
	Config
	messages *intake.Replayer
	retyper  *route.Retyper
	data     record.Batch
	own      map[string]*record.Batch // By sink.
}

// Replay turns the letters of a page into records. One commit stores those and removes the letters.
func Replay(store *spool.Spool, config Config, request Request) (out Replayed, err error) {
	r := &replay{Config: config, own: map[string]*record.Batch{}}
	if r.messages, err = intake.NewReplayer(store, config.Intake, config.Routes, config.Log); err != nil {
		return out, err
	}
	r.retyper = r.messages.Router.Retyper()
	var (
		done spool.Ranges
		kept Causes
	)
	out.Cursor, err = walk(store, request, func(l *letter) bool {
		if err := r.decode(l); err != nil {
			kept.addLetter(l, causeOf(err.Error()))
		} else {
			done.AddNumber(l.id)
		}
		return r.size() >= pageSize
	})
	if out.Kept = kept.Sorted(); err != nil || len(done) == 0 {
		return out, err
	}

	now := time.Now().UnixNano()
	records := []intake.Final{{Queue: queue.Data, Received: now, Records: &r.data}}
	out.Letters, out.Records = done.Count(), uint64(r.data.Len())
	for _, sink := range slices.Sorted(maps.Keys(r.own)) {
		if batch := r.own[sink]; batch.Len() > 0 {
			records = append(records, intake.Final{Queue: queue.Own(sink), Received: now, Records: batch})
			out.Records += uint64(batch.Len())
		}
	}
	change := removal(done, 0)
	change.State = r.messages.State()
	blocks, err := intake.Commit(store, change, records...)
	if err != nil {
		return Replayed{Cursor: request.Cursor}, paging.IgnoreNotPending(err)
	}
	out.Stored = storedIn(blocks)
	return out, nil
}

// decode turns a letter into records. An error says why the letter has to stay in the queue.
func (r *replay) decode(l *letter) error {
	switch m := l.message; {
	case r.Spared != "" && strings.Contains(l.reason, r.Spared):
		return errors.New(l.reason)
	case l.refused != nil:
		if !slices.Contains(r.Sinks, l.sink()) {
			return errSinkGone
		}
		if r.own[l.sink()] == nil {
			r.own[l.sink()] = new(record.Batch)
		}
		return r.retyper.Append(r.own[l.sink()], l.refused.Records, l.index)
	case m == nil:
		return errors.New(l.reason)
	case m.Size > len(m.Payload):
		return errOversized
	}
	switch result := r.messages.Decode(l.message, &r.data); {
	case result.Err != nil:
		return result.Err
	case result.Partial != nil:
		return result.Partial
	case !result.Routed:
		return errUnrouted
	case result.Records == 0:
		return errNoRecord
	}
	return nil
}

func (r *replay) size() int {
	size := r.data.Size()
	for _, batch := range r.own {
		size += batch.Size()
	}
	return size
}

// Purged is the outcome of one page.
type Purged struct {
	Letters uint64        `json:"letters"`
	Cursor  paging.Cursor `json:"cursor"`
}

// Purge deletes the letters of a page.
func Purge(store *spool.Spool, request Request) (Purged, error) {
	var done spool.Ranges
	cursor, err := walk(store, request, func(l *letter) bool {
		done.AddNumber(l.id)
		return false
	})
	if err != nil || len(done) == 0 {
		return Purged{Cursor: cursor}, err
	}
	if err := store.Commit(removal(done, done.Count())); err != nil {
		return Purged{Cursor: request.Cursor}, paging.IgnoreNotPending(err)
	}
	return Purged{Letters: done.Count(), Cursor: cursor}, nil
}

// removal takes letters out of the queue. A replayed letter counts as delivered and a purged one as skipped.
func removal(letters spool.Ranges, purged uint64) spool.Change {
	return spool.Change{Confirm: []spool.Confirmation{{Reader: queue.DeadLetterReader, Done: letters, Skipped: purged}}, Strict: true}
}
