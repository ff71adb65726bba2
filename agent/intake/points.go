package intake

import (
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// listed applies the point list of an input that makes records itself, as a route applies its own.
type listed struct {
	use       *points.Use
	stages    []process.Stage
	converter *convert.Stage
	batch     process.Batch
	misfits   uint32
}

func (p *Port) newListed(use *points.Use) *listed {
	l := &listed{use: use, stages: use.Stages(p.intake.stages.memory)}
	l.converter = convert.NewStage(convert.Rules{List: use}, func(cause error) {
		if l.misfits++; l.misfits == 1 {
			p.intake.log.Warn("a value is kept only as text", "input", p.name, "reason", cause)
		}
	})
	return l
}

// SetPoints takes the point lists, and forgets the earlier values that no formula wants any more. It comes before SetRules.
func (in *Intake) SetPoints(catalog points.Catalog) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stages.catalog = catalog
	in.keepEarlierValues(catalog.Remembers)
}

func (in *Intake) keepEarlierValues(wanted func(device, name string, meaning uint64) bool) {
	// Every segment starts with a copy of the state.
	in.stages.memory.Keep(in.spool.Stats().Cap/16, wanted)
}

// followList forgets the values whose meaning the input's new list has changed. An input that runs through a reload
// may take up its list before SetPoints, or after it.
func (p *Port) followList(next *points.Use) {
	in, former := p.intake, p.remembered
	p.remembered = next
	wanting := append(in.Router().Uses(), next)
	for _, source := range in.stages.catalog {
		switch {
		case source.Input == p.name && former == nil:
			former = source.Use
		case source.Input != p.name && source.Input != "":
			wanting = append(wanting, source.Use)
		}
	}
	if former == nil || former == next {
		return
	}
	wanted := points.AnyRemembers(wanting)
	// Values that the former list did not want may be those of another input's new list.
	in.keepEarlierValues(func(device, name string, meaning uint64) bool {
		return !former.Remembers(device, name, meaning) || wanted(device, name, meaning)
	})
}

// PointLists says how each list fits what has come in.
func (in *Intake) PointLists() []points.Usage {
	in.mu.Lock()
	uses := in.uses()
	in.mu.Unlock()
	return points.Usages(uses)
}

// uses returns those of the routes and the inputs. It needs the intake's lock.
func (in *Intake) uses() []*points.Use {
	uses := in.Router().Uses()
	for _, source := range in.stages.catalog {
		if source.Input != "" {
			uses = append(uses, source.Use)
		}
	}
	return uses
}

// convert returns the records that an input has made, with the names, types and scales of its list.
func (p *Port) convert(j *job) *record.Batch {
	d := j.message.Decoded
	if d.Points == nil {
		return &d.Records
	}
	if p.listed == nil || p.listed.use != d.Points.Use() {
		p.listed = p.newListed(d.Points.Use())
	}
	l := p.listed
	j.listed, l.misfits, l.batch = l, 0, process.Batch{Records: &d.Records}
	l.converter.Process(&l.batch)
	j.result.Notes[format.FieldDropped] = l.misfits
	return l.batch.Records
}

// stages returns those of the message's route or input, and its point list if it has one.
func (j *job) stages() ([]process.Stage, *points.Use) {
	if j.listed != nil {
		return j.listed.stages, j.listed.use
	}
	return j.turn.Stages(), j.turn.Points()
}
