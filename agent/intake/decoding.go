package intake

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/status/warning"
)

var errOversized = fmt.Errorf("the message is larger than %d MiB", input.MaxPayload>>20)

// decoding has the routes, and knows who is using them outside the intake's lock.
type decoding struct {
	router   atomic.Pointer[route.Router]
	warnings atomic.Pointer[warning.Set]
	routes   []route.Options
	users    int
	// largePayload says that one of the users has a large payload, so no other such message is admitted.
	largePayload bool
	// largeTurn says that a port has the sole right to decode a large message.
	largeTurn bool
	// replacing says that SetRoutes waits for the users to finish.
	replacing bool
}

// Router returns the present routes, for questions that change no decoder.
func (in *Intake) Router() *route.Router { return in.decoding.router.Load() }

// RouteWarnings lists the standing warnings of the routes. The Part of each is its route's topic.
func (in *Intake) RouteWarnings() []warning.Warning { return in.decoding.warnings.Load().List() }

// SetRoutes takes effect between two messages, or after an error not at all. It is for one goroutine at a time.
func (in *Intake) SetRoutes(routes []route.Options) error {
	d := &in.decoding
	in.mu.Lock()
	defer in.mu.Unlock()
	// The new decoders start from the state that the old ones have stored.
	for d.replacing = true; d.users > 0; {
		in.room.Wait()
	}
	d.replacing = false
	in.room.Broadcast()
	warnings := new(warning.Set)
	router, err := route.New(routes, route.Env{
		Warnings: warnings, Log: in.log, State: statePart{in.state, decoderPrefix}, StateDamaged: in.spool.StateDamaged(), Memory: in.stages.memory,
	})
	if err == nil {
		if old := d.router.Swap(router); old != nil {
			router.WarnOfMovedSeries(old)
			// This cannot wait for SetPoints: the very next message would meet the values of an old scale.
			in.keepEarlierValues(points.AnyRemembers(in.uses()))
		}
		d.warnings.Store(warnings)
		d.routes = routes
		for _, p := range in.ports {
			p.setKeepAlives(routes)
		}
	}
	if in.state.changed() {
		in.commitBy(never)
	}
	return err
}

// askDecoders calls f outside the intake's lock, since a decoder may be busy.
func (in *Intake) askDecoders(f func(*route.Router)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.decoding.replacing {
		in.room.Wait()
	}
	in.decoding.users++
	in.mu.Unlock()
	f(in.Router())
	in.mu.Lock()
	if in.endDecoding(false, false); in.state.changed() {
		in.commitBy(never)
	}
}

func (in *Intake) endDecoding(largePayload, largeTurn bool) {
	d := &in.decoding
	d.users--
	d.largePayload = d.largePayload && !largePayload
	d.largeTurn = d.largeTurn && !largeTurn
	if largePayload || largeTurn || d.replacing {
		in.room.Broadcast()
	}
}

// takeLargeTurn waits until no other large message is being decoded or committed, which bounds memory.
// The caller has locked its decoder already, so whoever has the turn never waits for a decoder.
func (p *Port) takeLargeTurn() {
	if p.hasLargeTurn {
		return
	}
	defer p.lock()()
	in := p.intake
	// A stalled commit may never end, and a message that is being decoded can no longer be refused.
	for in.decoding.largeTurn || (in.open.large || in.committing.large) && in.stalled == nil && !in.closed {
		in.room.Wait()
	}
	in.decoding.largeTurn, p.hasLargeTurn = true, true
}

// needsRoute reports whether a message goes to a decoder. If not, it settles the outcome itself.
func (p *Port) needsRoute(j *job) bool {
	switch m := j.message; {
	case j.repeat:
	case m.Decoded != nil:
		p.copyDecoded(j)
	case len(m.Payload) > input.MaxPayload:
		j.result.Err = errOversized
	default:
		return true
	}
	return false
}

// decode fills the port's batch, with as much of the message as need not be held.
func (p *Port) decode(j *job) {
	if j.largePayload() {
		p.takeLargeTurn()
	}
	j.result = p.decodePart(j, j.message.Payload)
	if j.result.Err == nil {
		return
	}
	if split, ok := errors.AsType[*format.Split](j.result.Err); ok {
		if part := p.decodePart(j, split.Now); part.Err == nil {
			j.split, j.result = split, part
		}
	}
}

func (p *Port) decodePart(j *job, payload []byte) route.Result {
	m := &p.message
	*m = format.Message{Topic: j.message.Topic, Payload: payload, Received: j.received, Precision: j.message.Precision, Arrival: j.arrival, Held: j.kept != nil}
	m.OnLarge = p.onLarge
	if j.kept == nil {
		m.Origin, m.NoRoom = &p.origin, j.noRoom
	}
	result := j.turn.Decode(m, &p.records)
	m.Payload, j.arrival = nil, m.Arrival
	return result
}

// copyDecoded fills the port's batch with the records that an input has made, but for another agent's alarms.
func (p *Port) copyDecoded(j *job) {
	d := j.message.Decoded
	if j.result = (route.Result{Routed: true, Err: d.Fault}); d.Fault != nil {
		return
	}
	records := p.convert(j)
	j.result.Records = records.Len()
	for i := range records.Records {
		if d.Forwarded && records.Records[i].Series.AlarmState() != "" {
			continue
		}
		p.records.Copy(records, i)
		if r := &p.records.Records[p.records.Len()-1]; d.Forwarded {
			r.Stamped = false // A step of our clock says nothing of theirs.
		} else if r.Stamped {
			r.Time = stampOf(d, j.received)
		}
	}
}

// stampOf returns the time of a poll, unless the clock has evidently stepped since.
func stampOf(d *input.Decoded, received int64) int64 {
	if age := time.Duration(received - d.Due); d.Due != 0 && age >= 0 && age < time.Hour {
		return d.Due
	}
	return received
}
