package drain

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/drain/thin"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/history"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

const (
	// checkpointEvery bounds what a start after a crash has to read again.
	checkpointEvery = 10 * time.Minute
	// lateGrace is how long the spool keeps thinned readings for the sake of late ones.
	lateGrace = time.Hour
	thinHold  = "thin"
	// resumeTries take about two minutes.
	resumeTries = 120
)

// A thinMemory is what a thinning keeps in the spool, and its way to the readings there. It implements thin.Past.
type thinMemory struct {
	spooled
	lane *lane
	// keep is the age of a checkpoint from which on older ones are dropped.
	keep        time.Duration
	checkpoints []checkpoint // The latest is last.
	// unread has the numbers that are yet to be thinned, and untouched those of them that no earlier run can have sent.
	// Both go on for ever.
	unread, untouched spool.Ranges
	changed           bool
	failures          int
}

// A checkpoint has the times of the series, as the readings before it have shown them. So if a series had none in some
// interval, all readings of that interval are among the unread numbers.
type checkpoint struct {
	id       uint64
	taken    time.Time
	unread   spool.Ranges
	snapshot thin.Snapshot
}

// ThinPrefix starts the keys of the spool's state that a sink's thinning has.
func ThinPrefix(sink string) string { return "sink/" + sink + "/thin/" }

func untouchedKey(sink string) string     { return ThinPrefix(sink) + "untouched" }
func checkpointPrefix(sink string) string { return ThinPrefix(sink) + "at/" }

func (m *thinMemory) key(id uint64) string {
	return fmt.Sprintf("%s%016x", checkpointPrefix(m.lane.drain.name), id)
}

// forgetThinning deletes what a sink has kept for thinning.
func forgetThinning(store *spool.Spool, sink string) {
	for _, key := range store.StateKeys(ThinPrefix(sink)) {
		store.Stage(map[string][]byte{key: nil})
	}
	store.Reader(sink).Hold(thinHold, nil)
}

func loadThinMemory(l *lane, options thin.Options) *thinMemory {
	store, name := l.drain.spool, l.drain.name
	m := &thinMemory{lane: l, keep: lateGrace + options.Period() + options.Delay()}
	m.spooled = spooled{history.Store{Spool: store, Clock: l.clock()}, l.drain.only}
	for _, key := range store.StateKeys(checkpointPrefix(name)) {
		in := &wire.Reader{Rest: store.State(key)}
		c := checkpoint{id: in.Uvarint(), taken: time.Unix(in.Varint(), 0), unread: readRanges(in)}
		if c.snapshot = in.Rest; !in.Broken && len(c.unread) > 0 {
			m.checkpoints = append(m.checkpoints, c)
		}
	}
	m.untouched = readRangesOf(store.State(untouchedKey(name)))
	if len(m.checkpoints) == 0 && store.Stats().Readers[name].Delivered == 0 {
		m.untouched = l.unconfirmed()
	}
	m.untouched.Add(spool.Range{First: store.Next(queue.Data), End: math.MaxUint64})
	if len(m.checkpoints) == 0 {
		m.unread = l.unconfirmed()
		m.save(thin.New(options, nil))
	}
	m.hold()
	return m
}

// unconfirmed returns the pending numbers, and all that are yet to be given.
func (l *lane) unconfirmed() spool.Ranges {
	future := spool.Range{First: l.drain.spool.Next(l.queue), End: math.MaxUint64}
	numbers := l.drain.spool.Reader(l.reader).Pending()
	numbers.Add(future)
	return numbers
}

func appendRanges(out []byte, all spool.Ranges) []byte {
	out = binary.AppendUvarint(out, uint64(len(all)))
	for _, r := range all {
		out = binary.AppendUvarint(binary.AppendUvarint(out, r.First), r.End)
	}
	return out
}

func readRanges(in *wire.Reader) (all spool.Ranges) {
	for range in.Count() {
		all.Add(spool.Range{First: in.Uvarint(), End: in.Uvarint()})
	}
	return all
}

func readRangesOf(stored []byte) spool.Ranges { return readRanges(&wire.Reader{Rest: stored}) }

// recall gives a new thinner the latest checkpoint, and the readings that were confirmed since.
func (m *thinMemory) recall(ctx context.Context, thinner *thin.Thinner) error {
	store, latest := m.lane.drain.spool, m.checkpoints[len(m.checkpoints)-1]
	thinner.Restore(latest.snapshot, time.Now())
	confirmed := latest.unread.Without(m.lane.unconfirmed())
	if m.unread, m.changed = latest.unread.Without(confirmed), len(confirmed) > 0; !m.changed {
		return nil
	}
	if gone := confirmed.Without(store.Stored(queue.Data)); len(gone) > 0 && m.wasReading() {
		until := time.Now()
		if next, ok, _ := store.Read(queue.Data, spool.Range{First: gone[len(gone)-1].End, End: math.MaxUint64}, nil); ok {
			until = time.Unix(0, next.Oldest)
		}
		thinner.RecallUnknown(thin.Span{First: min(latest.taken.UnixNano(), until.UnixNano()), Last: until.UnixNano()})
	}
	return m.walk(ctx, m.store.Walk, history.Selection{Numbers: confirmed}, func(batch *record.Batch, i int) bool {
		thinner.Recall(&batch.Records[i])
		return true
	})
}

// wasReading reports whether the last run ended without rest. Otherwise what is gone was dropped, not thinned.
func (m *thinMemory) wasReading() bool {
	return m.lane.drain.spool.State(untouchedKey(m.lane.drain.name)) == nil
}

func (m *thinMemory) noteRead(r spool.Range) {
	m.unread.Remove(r)
	m.untouched.Remove(r)
	m.changed = true
}

// rest saves all that is known, since nothing more is read for now.
func (m *thinMemory) rest(thinner *thin.Thinner) {
	if m.changed {
		m.save(thinner)
	}
	d := m.lane.drain
	d.spool.Stage(map[string][]byte{untouchedKey(d.name): appendRanges(nil, m.untouched.Shared(m.unread))})
}

// resume withdraws what rest has promised, and reports whether sending may begin. If the disk keeps failing it may all
// the same, since perhaps only delivery can make room.
func (m *thinMemory) resume() bool {
	d := m.lane.drain
	d.spool.Stage(map[string][]byte{untouchedKey(d.name): nil})
	if m.failures++; d.spool.Commit(spool.Change{}) != nil && m.failures < resumeTries {
		return false
	}
	m.failures = 0
	return true
}

// beforeResend makes sure that after a crash the readings which wait again do not pass for new ones.
func (m *thinMemory) beforeResend(thinner *thin.Thinner) {
	if m.changed {
		m.save(thinner)
		_ = m.lane.drain.spool.Commit(spool.Change{}) // Delivery must go on with a failing disk, which the intake reports.
	}
}

// tend reports whether it has saved a checkpoint.
func (m *thinMemory) tend(thinner *thin.Thinner) (saved bool) {
	if saved = m.changed && time.Since(m.checkpoints[len(m.checkpoints)-1].taken).Abs() >= checkpointEvery; saved {
		m.save(thinner)
	}
	for len(m.checkpoints) > 1 && time.Since(m.checkpoints[1].taken) >= m.keep {
		m.drop(0)
		m.hold()
	}
	return saved
}

func (m *thinMemory) save(thinner *thin.Thinner) {
	m.unread, m.changed = m.unread.Shared(m.lane.unconfirmed()), false
	c := checkpoint{taken: time.Now(), unread: m.unread.Clone()}
	last := len(m.checkpoints) - 1
	if last >= 0 {
		c.id = m.checkpoints[last].id + 1
	}
	header := appendRanges(binary.AppendVarint(binary.AppendUvarint(nil, c.id), c.taken.Unix()), c.unread)
	stored := slices.Concat(header, thinner.Snapshot(c.taken))
	c.snapshot = stored[len(header):]
	m.checkpoints = append(m.checkpoints, c)
	m.lane.drain.spool.Stage(map[string][]byte{m.key(c.id): stored})
	// Of the earlier ones, only a few far apart are needed.
	if last > 0 && m.checkpoints[last].taken.Sub(m.checkpoints[last-1].taken) < m.keep {
		m.drop(last)
	}
}

func (m *thinMemory) drop(i int) {
	m.lane.drain.spool.Stage(map[string][]byte{m.key(m.checkpoints[i].id): nil})
	m.checkpoints = slices.Delete(m.checkpoints, i, i+1)
}

func (m *thinMemory) hold() {
	m.lane.drain.spool.Reader(m.lane.reader).Hold(thinHold, m.checkpoints[0].unread)
}

// Whole implements thin.Past. A checkpoint gives proof whatever the device's clock says. Beyond the oldest, the times
// at which the spool's records arrived have to do.
func (m *thinMemory) Whole(ctx context.Context) func(thin.SeriesID, thin.Span) bool {
	store := m.lane.drain.spool
	missing := spool.Ranges{{First: 1, End: store.Next(queue.Data)}}.Without(store.Stored(queue.Data))
	intact := slices.IndexFunc(m.checkpoints, func(c checkpoint) bool { return len(c.unread.Shared(missing)) == 0 })
	var met func(thin.SeriesID, thin.Span) bool
	since := map[thin.SeriesID]time.Time{}
	return func(id thin.SeriesID, span thin.Span) bool {
		if len(missing) == 0 {
			return true
		}
		if met == nil && intact >= 0 {
			met = m.checkpoints[intact].snapshot.Met()
		}
		if met != nil && !met(id, span) {
			return true
		}
		if _, known := since[id]; !known {
			whole, err := m.store.WholeSince(ctx, func(s record.Series) bool { return thin.IDOf(s) == id })
			if err != nil {
				return false
			}
			since[id] = whole
		}
		return time.Unix(0, span.First).After(since[id])
	}
}
