package status

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/spool"
)

// A Monitor holds what is known of a run beyond the present moment. It outlives a change of configuration.
type Monitor struct {
	probe probe

	// health and gateways are as last seen, for those who must not wait.
	health   atomic.Pointer[string]
	gateways atomic.Pointer[GatewayStatus]

	// assessing is held from taking the counts to the end of update. It guards the three lines below.
	assessing     sync.Mutex
	losses        losses
	unsaved       bool // The spool does not have the latest losses.
	inputs, sinks meters

	mu sync.Mutex
	// samples has a list for each of the tiers, oldest first.
	samples [len(tiers)][]*sample
}

func newMonitor() *Monitor {
	return &Monitor{losses: losses{}, inputs: meters{}, sinks: meters{}}
}

// NewMonitor returns the Monitor of a new run. It starts from the spool's counts, so it is made before any input or sink runs.
func NewMonitor(cfg *config.Config, store *spool.Spool) *Monitor {
	m, stopped := newMonitor(), &Agent{Config: cfg, Spool: store}
	s, now := stopped.counts(), time.Now()
	m.losses, m.unsaved = loadLosses(store, &s)
	m.addFailures(&s, now)
	m.addSample(&s, now)
	return m
}

// update adds to a status what depends on earlier counts: recent losses, failures, rates and estimates.
func (m *Monitor) update(s *Status, now time.Time) {
	m.unsaved = m.losses.update(s.lossCounts(), now) || m.unsaved
	m.losses.addTo(s, now)
	m.addFailures(s, now)
	m.addTrends(s, now)
}

// tiers keep recent samples at short steps, and older ones at longer steps.
var tiers = [...]struct{ step, span time.Duration }{
	{sampleEvery, trendSpan}, {2 * time.Minute, 4 * time.Hour}, {20 * time.Minute, 48 * time.Hour},
}

const (
	sampleEvery = 5 * time.Second
	// Rates are the means of rateSpan, the time to drain follows drainSpan, and the time until full trendSpan.
	rateSpan, drainSpan, trendSpan = 10 * time.Second, 30 * time.Second, 10 * time.Minute
	// A backlog younger than inFlightAge is the traffic in flight.
	inFlightAge = 10 * time.Second
	// An estimate beyond longestEstimate counts as never.
	longestEstimate = 5 * 365 * 24 * time.Hour
)

// A sample has the counts of one moment. Its time has a monotonic reading, so a step of the clock distorts no rate.
type sample struct {
	at              time.Time
	used            int64
	records, points uint64
	inputs, sinks   []count
}

type count struct {
	name string
	// passed are an input's messages or the records delivered to a sink.
	passed, thinned, waiting uint64
	// settled are the records that a sink has confirmed or refused.
	settled uint64
	// routed, unrouted and repeats are among an input's messages.
	routed, unrouted, repeats uint64
}

func find(counts []count, name string) (count, bool) {
	if i := slices.IndexFunc(counts, func(c count) bool { return c.name == name }); i >= 0 {
		return counts[i], true
	}
	return count{}, false
}

func (a *Agent) takeSample() {
	// The counts of a stuck agent would never come.
	if answered, _ := a.Probe(); answered {
		a.Monitor.addSample(new(a.Verdict()), time.Now())
		a.saveLosses()
	}
}

func (m *Monitor) addSample(s *Status, now time.Time) {
	taken := &sample{at: now, used: s.Spool.Used(), records: s.Messages.Records, points: s.Messages.Points}
	for name, in := range s.Inputs {
		taken.inputs = append(taken.inputs, count{name: name, passed: in.Received, routed: in.totals().all, unrouted: in.Events[unroutedEvent], repeats: in.Repeats})
	}
	for name, sink := range s.Sinks {
		taken.sinks = append(taken.sinks, count{name: name, passed: sink.Delivered, thinned: sink.Thinned, waiting: sink.Waiting, settled: sink.totals().all + sink.Thinned})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, tier := range tiers {
		kept := m.samples[i]
		if len(kept) == 0 || now.Sub(kept[len(kept)-1].at) >= tier.step-sampleEvery/2 {
			m.samples[i] = append(slices.DeleteFunc(kept, func(old *sample) bool { return now.Sub(old.at) > tier.span }), taken)
		}
	}
}

// before returns the newest sample of at least this age, or else the oldest. ok says that it is old enough to compare with.
func (m *Monitor) before(now time.Time, age time.Duration) (s *sample, seconds float64, ok bool) {
	for _, s = range slices.Backward(m.samples[0]) {
		if seconds = now.Sub(s.at).Seconds(); seconds >= age.Seconds() {
			break
		}
	}
	return s, seconds, seconds >= 1
}

// addTrends sets the rates and the estimates.
func (m *Monitor) addTrends(s *Status, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	then, seconds, ok := m.before(now, rateSpan)
	if !ok {
		return
	}
	rate := func(before, after uint64) float64 { return float64(after-min(before, after)) / seconds }
	s.Rates.Records, s.Rates.Points = rate(then.records, s.Messages.Records), rate(then.points, s.Messages.Points)
	for name, in := range s.Inputs {
		if was, ok := find(then.inputs, name); ok {
			in.Rate = rate(was.passed, in.Received)
			s.Inputs[name], s.Rates.Messages = in, s.Rates.Messages+in.Rate
			s.repeatRate += rate(was.repeats, in.Repeats)
		}
	}
	var outage time.Duration
	for name, sink := range s.Sinks {
		if was, ok := find(then.sinks, name); ok {
			sink.Rate, sink.thinRate = rate(was.passed, sink.Delivered), rate(was.thinned, sink.Thinned)
			sink.Stalled = sink.State != Absent && sink.behind() && sink.totals().all+sink.Thinned == was.settled
		}
		if age := sink.backlogAge(); age >= inFlightAge && sink.State != Absent && (sink.State != up || age >= sink.delay) {
			if sink.DrainSeconds = m.timeToDrain(name, &sink, now); sink.State != up {
				outage = max(outage, age)
			} else if sink.DrainSeconds == nil {
				// What piled up before the sink came back says nothing about whether its backlog still grows.
				outage = max(outage, min(age, now.Sub(sink.Since)-sampleEvery))
			}
		}
		s.Sinks[name] = sink
	}
	// The calm before an outage says nothing about how fast it fills the spool.
	if then, seconds, ok = m.before(now, min(outage, trendSpan)); ok && outage > 0 {
		s.Spool.FullSeconds = estimate(float64(s.Spool.Usable-s.Spool.Used()), then.growth(s)/seconds)
	}
}

// growth gives the bytes that the backlog has gained since this sample, at their size after repacking.
// The files themselves grow several times as fast, and shrink again with each repacking.
func (then *sample) growth(s *Status) float64 {
	if s.Spool.RecordBytes == 0 {
		return float64(s.Spool.Used() - then.used)
	}
	var records float64
	for _, was := range then.sinks {
		records = max(records, float64(s.Sinks[was.name].Waiting)-float64(was.waiting))
	}
	return records * s.Spool.RecordBytes
}

func (m *Monitor) timeToDrain(name string, sink *SinkStatus, now time.Time) *float64 {
	// Only the time since the sink came back counts.
	then, seconds, ok := m.before(now, min(drainSpan, now.Sub(sink.Since)-sampleEvery))
	if was, known := find(then.sinks, name); ok && known && sink.State == up {
		return estimate(float64(sink.Waiting), (float64(was.waiting)-float64(sink.Waiting))/seconds)
	}
	return nil
}

// estimate gives the seconds until a distance is covered, or nil for never.
func estimate(distance, speed float64) *float64 {
	if speed <= 0 || distance/speed > longestEstimate.Seconds() {
		return nil
	}
	return new(float64(int64(max(distance, 0)/speed + 1)))
}
