package modbus

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/modbus/line"
	"github.com/edgespool/edgespool/agent/input/poll"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// longestWait is the longest sleep, after which a step of the clock is noticed. A first poll comes no later either.
	longestWait = time.Minute
	// offlineAfter is how many unanswered requests in a row make a device offline.
	offlineAfter = 2
	// aloneBackoff is the longest backoff while no device answers, so that waiting costs nobody anything.
	aloneBackoff = 4 * time.Second
	// longestSettle bounds the wait before the first request on a serial line.
	longestSettle = 2 * time.Second
	// failedPolls counts the polls that did not bring all their values.
	failedPolls = "polls_failed"
)

// A poller is the running input.
type poller struct {
	env     input.Env
	options *Options
	line    *line.Line
	begin   time.Time
	stop    context.CancelFunc
	devices []*polled
	// writing keeps a write from coming between the two requests of a rewrite, since devices may share a unit.
	writing chan struct{}

	stream  input.Stream
	decoded input.Decoded
	shapes  record.Shapes
	queue   []turn
	due     []*schedule
}

// A polled is a device with what is known of its health.
type polled struct {
	*device
	// online and offline are both false until that is known.
	online, offline bool
	// trouble is why it is offline, or lacks values. failures counts the polls in a row that had no answer.
	trouble  error
	failures int
	// fruitless says that all its points are in trouble.
	fruitless bool
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) {
	if o.devices == nil {
		return nil, errors.New("the options have not been validated")
	}
	life, stop := context.WithCancel(context.Background())
	settings := o.lineSettings()
	if settings.NotBefore = time.Now(); settings.RTU() {
		// A reload or a kill may have cut off a request, whose reply would pass for that of the first one now.
		slowest := slices.MaxFunc(o.devices, func(a, b *deviceSpec) int { return cmp.Compare(a.Timeout, b.Timeout) })
		settings.NotBefore = settings.NotBefore.Add(min(time.Duration(slowest.Timeout), longestSettle))
	}
	p := &poller{env: env, options: o, line: line.New(life, settings), begin: settings.NotBefore, stop: stop, writing: make(chan struct{}, 1)}
	for _, spec := range o.devices {
		p.devices = append(p.devices, &polled{device: newDevice(spec, p.line, o.endpoint())})
	}
	return p, nil
}

// Run implements input.Input.
func (p *poller) Run(ctx context.Context) {
	defer p.line.Close()
	defer p.stop()
	if ctx.Err() != nil {
		return
	}
	defer context.AfterFunc(ctx, p.stop)()
	p.stream = p.env.Intake.Open(input.StreamOptions{})
	defer p.stream.Close()
	p.report()
	now := time.Now()
	for _, d := range p.devices {
		for _, s := range d.schedules {
			first := poll.Next(now.Add(max(p.begin.Sub(now)-1, 0)), s.every)
			if s.polled = now; first.Sub(now) <= longestWait {
				s.next = first.UnixNano()
			}
		}
	}
	timer := time.NewTimer(longestWait)
	defer timer.Stop()
	for ctx.Err() == nil {
		turns, wait := p.pick(time.Now())
		for i := 0; i < len(turns) && ctx.Err() == nil; i++ {
			p.poll(ctx, turns[i].polled, time.Now())
		}
		if len(turns) > 0 {
			continue
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// A turn is a device that is due, and for how long it counts as having been.
type turn struct {
	*polled
	overdue time.Duration
}

// pick returns the devices to poll next, or else how long none is due. Those that have waited longest go first.
// A silent one goes only while no other is due, until it has waited for the longest backoff.
func (p *poller) pick(now time.Time) (turns []turn, wait time.Duration) {
	wall, wait := now.UnixNano(), longestWait
	p.queue = p.queue[:0]
	for _, d := range p.devices {
		overdue := -longestWait
		for _, s := range d.schedules {
			if time.Duration(s.next-wall) > s.every+longestBackoff {
				s.next = poll.Next(now, s.every).UnixNano() // The clock has been set back.
			}
			overdue = max(overdue, time.Duration(wall-s.next))
		}
		switch {
		case overdue < 0:
			wait = min(wait, -overdue)
		case d.silences > 0:
			p.queue = append(p.queue, turn{d, overdue - longestBackoff})
		default:
			p.queue = append(p.queue, turn{d, overdue})
		}
	}
	slices.SortStableFunc(p.queue, func(a, b turn) int { return cmp.Compare(b.overdue, a.overdue) })
	if silent := slices.IndexFunc(p.queue, func(t turn) bool { return t.overdue < 0 }); silent >= 0 {
		return p.queue[:max(silent, 1)], wait
	}
	return p.queue, wait
}

// advance collects the device's schedules that are due, and returns their round time, or 0 if they have none.
func (p *poller) advance(d *polled, now time.Time) (slot int64) {
	p.due = p.due[:0]
	for _, s := range d.schedules {
		overdue := time.Duration(now.UnixNano() - s.next)
		if overdue < 0 {
			continue
		}
		next := poll.Next(now, s.every).UnixNano()
		if s.next != 0 {
			slot = max(slot, next-int64(s.every))
			// The steady clock tells an overrun from a step of the wall clock.
			for missed := min(overdue, now.Sub(s.polled)) / s.every; missed > 0 && d.silences == 0; missed-- {
				p.env.Intake.Count(poll.Overrun)
			}
		}
		s.next, s.polled, p.due = next, now, append(p.due, s)
	}
	return slot
}

func (p *poller) poll(ctx context.Context, d *polled, now time.Time) {
	slot := p.advance(d, now)
	// Nothing is due if the clock has been set back since the device was picked.
	if len(p.due) == 0 || poll.Skip(p.env.Intake) {
		return
	}
	r := d.poll(ctx, p.due, d.shortest() >= 4*time.Duration(d.Timeout))
	if ctx.Err() != nil {
		return
	}
	p.decoded.Records.Reset()
	if d.appendRecord(&p.decoded.Records, &p.shapes, p.due); p.decoded.Records.Len() > 0 {
		p.decoded.Due, p.decoded.Points = slot, p.options.list
		// The intake counts what it refuses.
		_, _ = p.stream.Submit(&input.Message{Topic: measurement + "/" + d.name, Decoded: &p.decoded})
	}
	if r.asked {
		p.assess(d, r)
	}
}

// rest puts off the next polls of a device that does not answer.
func (p *poller) rest(d *polled) {
	longest := aloneBackoff
	for _, other := range p.devices {
		if other.online {
			longest = longestBackoff
		}
	}
	pause := backoff(d.failures, longest)
	until := time.Now().Add(pause)
	for _, s := range d.schedules {
		if pause > 0 && s.next < until.UnixNano() {
			s.next = poll.Next(until, s.every).UnixNano()
		}
	}
}
