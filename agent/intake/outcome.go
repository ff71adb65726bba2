package intake

import (
	"cmp"
	"errors"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/intake/timeline"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/store/deadletter"
)

// keptOfOversized is enough of an oversized payload to tell what it was.
const keptOfOversized = 64 << 10

var errStillDead = errors.New("the message could not be decoded when it first came, and is kept as a dead letter")

// classify counts a message in exactly one column of the books, fixes the times of its records, and keeps what
// gave no records as a dead letter or a held message.
func (p *Port) classify(j *job) (fault error) {
	books, m, result := p.account, j.message, &j.result
	books.dirty = true
	switch {
	case j.repeat:
		if books.Repeats++; j.stillDead {
			// The sender must be refused again. It gets no second dead letter, since a replay would store two rows.
			return errStillDead
		}
		return nil
	case result.Err != nil && errors.Is(result.Err, format.ErrHeld):
		p.hold(j, m.Payload, result.Err, false)
		return result.Err
	case result.Err != nil:
		books.DeadLetters++
		p.addDeadLetter(j, m.Payload, result.Err, false)
		return result.Err
	case j.split != nil: // It is counted as held.
	case result.Records > 0:
		books.Decoded++
	case result.Partial != nil:
		books.DeadLetters++
	default:
		books.Ignored++
	}
	if !result.Routed {
		if p.count("unrouted", 1); m.NeedsRoute {
			return input.ErrUnrouted
		}
	}
	if j.forwarded() {
		// The times stand, so that a second delivery of the message makes the same records again.
		p.addForwardedAlarms(m.Decoded)
		return nil
	}

	times := p.intake.admission.times.Settle(&p.records, 0, j.timing())
	p.count("same_second_moved", times.Moved)
	p.count("stamps_crowded", times.Crowded)
	if result.Partial != nil {
		decoded := m.Payload
		if j.split != nil {
			decoded = j.split.Now
		}
		p.addDeadLetter(j, decoded, result.Partial, result.Records > 0)
	}
	if j.split != nil {
		p.hold(j, j.split.Later, j.split, result.Records > 0)
	}
	if result.Notes != (format.Notes{}) {
		for note, n := range result.Notes {
			p.count(format.Note(note).String(), uint64(n))
		}
	}
	return nil
}

// addRecords passes a message's records, even none, through the stages and into the open group.
// heard says that presence is not to be told.
func (p *Port) addRecords(j *job, heard bool) {
	in, m, b := p.intake, j.message, &p.staged
	g := in.open
	*b = process.Batch{Records: &p.records, Resends: in.admission.times.Timeline, Alarms: &g.alarms, Source: process.Source{
		Input: p.name, Topic: m.Topic, Received: j.received, Steady: in.steady,
		Sender: m.Device, Identity: p.origin.identity, Retained: m.Retained, Announced: p.origin.announced,
		Heard: heard, Overtaking: j.kept == nil && in.held.any,
		Undecoded: j.undecoded(), Past: j.past(),
	}}
	own, use := j.stages()
	if j.listed != nil && use != p.remembered {
		p.followList(use)
	}
	process.Run(own, b)
	p.count(format.NoResult.String(), uint64(b.NoValue))
	in.stages.turn, in.stages.rules.Points = j.turn, use
	process.Run(in.stages.list, b)
	in.stages.turn, in.stages.rules.Points = route.Turn{}, nil
	for i := b.First; i < b.Records.Len(); i++ {
		p.account.countRecord(&b.Records.Records[i])
	}
	if j.kept == nil && !j.repeat && !heard {
		for _, listen := range p.listeners {
			(*listen)(m, b.Records, b.First)
		}
	}
	large := b.Records.Footprint()+len(m.Payload) > groupSize
	if g.large = g.large || large; large && b.Records == &p.records && b.First == 0 {
		g.addLarge(b.Records, j.received)
	} else {
		g.add(b.Records, b.First, j.received)
	}
}

func (p *Port) addForwardedAlarms(d *input.Decoded) {
	if p.records.Len() == d.Records.Len() {
		return
	}
	alarms := &p.intake.open.alarms
	for i := range d.Records.Records {
		if r := &d.Records.Records[i]; r.Series.AlarmState() != "" {
			p.account.countRecord(r)
			alarms.Copy(&d.Records, i)
			alarms.Records[alarms.Len()-1].Stamped = false
		}
	}
}

// undecoded reports whether the whole message is a dead letter.
func (j *job) undecoded() bool {
	if j.repeat {
		return j.stillDead
	}
	if err := j.result.Err; err != nil {
		return !errors.Is(err, format.ErrHeld)
	}
	return j.result.Partial != nil && j.result.Records == 0 && j.split == nil
}

// timing tells the timeline how the message came.
func (j *job) timing() timeline.Message {
	if j.kept != nil {
		return timingOf(j.kept)
	}
	return timeline.Message{Received: j.received}
}

// timingOf describes a message that is decoded after it has been kept.
func timingOf(m *deadletter.Message) timeline.Message {
	// Without a stamp of its own, it gets a time between the live ones.
	return timeline.Message{Received: cmp.Or(m.Stamp, m.Received|1), Late: true, Places: m.Places, Partial: m.Partial}
}

// letter describes a message, or a part of it, that is kept as it came.
func (p *Port) letter(j *job, payload []byte, reason error, partial bool) deadletter.Message {
	timing := j.timing()
	if !timing.Late {
		timing.Received = p.intake.admission.times.Reserve(j.received)
	}
	return deadletter.Message{
		Input: p.name, Topic: j.message.Topic, Payload: payload, Size: len(payload), Received: j.received, Reason: reason.Error(),
		Precision: j.message.Precision, Stamp: timing.Received, Places: timing.Places, Arrival: j.arrival, Partial: partial,
	}
}

func (p *Port) addDeadLetter(j *job, payload []byte, reason error, partial bool) {
	in, letter := p.intake, p.letter(j, payload, reason, partial)
	if errors.Is(reason, errOversized) {
		letter.Payload = payload[:keptOfOversized]
	}
	if partial {
		p.count("partly_decoded", 1)
		letter.Places = in.admission.times.AppendPlaces(nil)
	}
	in.open.letters.Add(&letter)
	in.log.Warn("message kept as a dead letter", "input", p.name, "topic", letter.Topic, "reason", reason)
}

// hold keeps a message, or the part of it that has to wait.
func (p *Port) hold(j *job, payload []byte, reason error, partial bool) {
	in, letter := p.intake, p.letter(j, payload, reason, partial)
	in.open.held.Add(&letter)
	in.held.any, in.held.added = true, in.held.added+1
	p.account.Held++
	p.count("held", 1)
}
