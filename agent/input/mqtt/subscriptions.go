package mqtt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/mqtt/filter"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/internal/loop"
	"github.com/edgespool/edgespool/agent/mqttclient"
)

const (
	sessionKey = "session"
	// copyTopic is taken by no route, so the intake counts such a message and acknowledges it in its turn.
	copyTopic = "$overlap-copy"
	// maxHangUps is how many connections in a row may end while subscribing before widened filters are
	// blamed: some brokers refuse a filter by hanging up.
	maxHangUps = 3
	// maxHangUpsGranted is the same limit for a filter that this broker has granted before. It is higher because a bad
	// link is then the likelier cause, and the routes' own filters may bring a message twice.
	maxHangUpsGranted = 30
)

// A savedSession is what the broker holds for us, as far as we know.
type savedSession struct {
	Name    string   `json:"name"`
	Filters []string `json:"filters"`
	// Copies maps a subscription's ID to the filters that deliver some of its messages too.
	Copies map[int][]string `json:"copies,omitempty"`
	// FlagsRetained says that every subscription was first made with Retain As Published. Mosquitto ignores that
	// option when a subscription is made again.
	FlagsRetained bool `json:"flags_retained,omitempty"`
}

// subscriptions keeps the broker's session in line with the routes. Only discardCopy and want may be called
// while another method runs.
type subscriptions struct {
	env     input.Env
	session string
	prefix  string
	groups  atomic.Pointer[[]filter.Group]
	changed chan struct{} // Tells maintain of new groups.
	saved   savedSession
	copies  atomic.Pointer[map[int][]string]
	hangUps int
	// everGranted has the filters that the broker has granted in this run.
	everGranted map[string]bool
}

func newSubscriptions(env input.Env, session, shareGroup string) *subscriptions {
	s := &subscriptions{env: env, session: session, changed: make(chan struct{}, 1), everGranted: map[string]bool{}}
	if shareGroup != "" {
		s.prefix = "$share/" + shareGroup + "/"
	}
	if json.Unmarshal(env.Intake.Load(sessionKey), &s.saved) != nil {
		s.saved = savedSession{}
	}
	return s
}

func (s *subscriptions) want(filters []string) {
	if s.groups.Swap(new(filter.Cover(filters))) == nil {
		return
	}
	loop.Wake(s.changed)
}

func (s *subscriptions) connected(resumed, flagsRetained bool) {
	s.saved.FlagsRetained = flagsRetained && (s.saved.FlagsRetained || !resumed)
	if resumed {
		// Under another name this may still be the same session, reached by another port.
		s.save(s.saved.Filters, s.saved.Copies)
		return
	}
	if s.saved.Name == s.session {
		s.env.Intake.Count("sessions_lost")
		s.env.Log.Warn("the broker has lost our session, so messages sent meanwhile are missing; turn on its persistence")
		s.env.Intake.Report(errors.New("the broker has lost our session; subscribing again"))
	}
	s.save(nil, nil)
}

func (s *subscriptions) save(filters []string, copies map[int][]string) {
	s.saved = savedSession{s.session, slices.Compact(slices.Sorted(slices.Values(filters))), copies, s.saved.FlagsRetained}
	s.copies.Store(&copies)
	if value, err := json.Marshal(s.saved); err == nil && !bytes.Equal(value, s.env.Intake.Load(sessionKey)) {
		s.env.Intake.Store(sessionKey, value)
	}
}

// discardCopy empties a message that another subscription delivers too.
func (s *subscriptions) discardCopy(p *mqttclient.Publish) {
	copies := *s.copies.Load()
	if len(copies) == 0 {
		return
	}
	if slices.ContainsFunc(copies[p.SubscriptionID()], func(f string) bool { return topic.Match(f, p.Topic) }) {
		p.Topic, p.Payload = copyTopic, nil
	}
}

// maintain subscribes, even in a resumed session, which a broker may have restored from an old
// snapshot. It asks again for what was refused, and follows new routes, until the connection or ctx ends, and calls subscribed
// after each round.
func (s *subscriptions) maintain(ctx context.Context, conn *mqttclient.Conn, subscribed func()) {
	retries := backoff.NewExponentialBackOff(backoff.WithInitialInterval(time.Second), backoff.WithMaxInterval(time.Minute), backoff.WithMaxElapsedTime(0))
	granted := map[mqttclient.Subscription]mqttclient.Grant{}
	reported := map[problem]bool{}
	for {
		r := &round{subscriptions: s, conn: conn, granted: granted, wanted: map[string]bool{}, copies: map[int][]string{}}
		if r.run() != nil {
			if !errors.Is(context.Cause(ctx), errRedeliver) {
				s.hangUps++
			}
			return
		}
		if !r.avoidedWide {
			s.hangUps = 0
		}
		s.save(slices.Collect(maps.Keys(r.wanted)), r.copies)
		subscribed()

		var problems []error
		for _, p := range r.problems {
			problems = append(problems, errors.New(p.text))
			if !reported[p] {
				reported[p] = true
				s.env.Intake.Count(p.event)
				s.env.Log.Warn("a subscription is not as it should be", "error", p.text)
			}
		}
		s.env.Intake.Report(errors.Join(problems...))
		var again <-chan time.Time
		if r.refused {
			again = time.After(retries.NextBackOff())
		}
		select {
		case <-again:
		case <-s.changed:
		case <-ctx.Done():
			return
		}
	}
}
