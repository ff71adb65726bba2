package compute

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// memoBudget holds some ten thousand series, or fifty shapes of a thousand fields.
	memoBudget = 2 << 20
	// maxAdded bounds the bytes that formulas add to one message. Further results are counted as missing.
	maxAdded = 4 << 20
)

// A Stage adds the computed points to each record that has one of their operands. Records that follow each other
// with one series and time count as one, since some formats give each value a record; the last gets the results.
type Stage struct {
	process.Base
	programOf func(record.Series) *Program
	programs  record.Memo[record.Series, *Program]
	plans     record.Memo[planKey, *plan]
	shapes    record.Shapes
	converter convert.Converter
	scope
	added int

	// Scratch.
	fields  []record.Field
	results []record.Value
	digits  []byte
}

type planKey struct {
	*Program
	*record.Shape
}

// A plan says which fields of a shape a program knows.
type plan struct {
	reads []read
	// widened is the shape with the computed fields that it got last time.
	widened *record.Shape
}

type read struct{ field, slot int32 }

// A scope is what a formula sees.
type scope struct {
	memory  *Memory
	program *Program
	// values has one for each slot. Those of the present record are listed in filled, and the rest are none.
	values   []value
	filled   []int32
	operands []int32 // Of the formula at work.
	series   uint64
	time     int64
	// place is that of the present record for resends.
	resends process.Resends
	place   int
}

func (s *scope) present(operand int) value { return s.values[s.operands[operand]] }

func (s *scope) last(operand int, age time.Duration) value {
	if v := s.present(operand); v.kind != none {
		return v
	}
	return s.earlier(operand, s.time, age)
}

// earlier returns the value that an operand had at a time.
func (s *scope) earlier(operand int, at int64, age time.Duration) value {
	slot := &s.program.slots[s.operands[operand]]
	switch h := s.memory.values[point{s.series, slot.name}]; {
	case h == nil || s.time-h.seen > int64(age):
		return value{}
	case at < h.since && (s.time == h.since || !s.byArrival(h)):
		return value{kind: unknown} // The record is late, or has come before.
	case h.meaning != slot.meaning && s.present(operand).kind != none:
		// The point's scale has changed, and its value was kept for another list that still has the old one.
		return value{kind: unknown}
	default:
		return h.value
	}
}

func (s *scope) fill(slot int32, v value) { s.values[slot], s.filled = v, append(s.filled, slot) }

// NewStage returns a stage whose programOf returns nil for a series without formulas.
func NewStage(programOf func(record.Series) *Program, memory *Memory) *Stage {
	s := &Stage{programOf: programOf, scope: scope{memory: memory}}
	s.programs.Budget, s.plans.Budget = memoBudget, memoBudget
	return s
}

// Process implements process.Stage.
func (s *Stage) Process(b *process.Batch) {
	in, out := b.Records, &s.memory.out
	out.Reset()
	s.added, s.resends = 0, b.Resends
	copied := b.First
	for i := b.First; i < in.Len(); i++ {
		r := &in.Records[i]
		if s.program = s.programFor(r.Series); s.program == nil {
			continue
		}
		if len(s.values) < len(s.program.slots) {
			s.values = make([]value, len(s.program.slots))
		}
		p, values := s.plan(r.Shape), in.Values(i)
		for _, read := range p.reads {
			s.fill(read.slot, operand(values[read.field], in))
		}
		if len(s.filled) == 0 || i+1 < in.Len() && s.continues(r, &in.Records[i+1]) {
			continue
		}
		s.place = i - b.First
		if b.NoValue += s.run(r, out); len(s.results) > 0 {
			for ; copied < i; copied++ {
				out.Copy(in, copied)
			}
			s.appendWidened(out, in, i, p)
			copied++
		}
	}
	if out.Len() == 0 {
		return
	}
	for ; copied < in.Len(); copied++ {
		out.Copy(in, copied)
	}
	if b.First > 0 {
		b.Records, b.First = out, 0
		return
	}
	// After an exchange, a large message is in memory only once.
	*in, *out = *out, *in
	out.Reset()
}

// continues reports whether the next record is a further part of the same reading.
func (s *Stage) continues(r, next *record.Record) bool {
	return next.Time == r.Time && next.Series == r.Series &&
		!slices.ContainsFunc(s.plan(next.Shape).reads, func(read read) bool { return s.values[read.slot].kind != none })
}

func (s *Stage) programFor(series record.Series) *Program {
	program, known := s.programs.Get(series)
	if !known {
		program = s.programOf(series)
		s.programs.Put(record.Series(strings.Clone(string(series))), program, len(series))
	}
	return program
}

func (s *Stage) plan(shape *record.Shape) *plan {
	key := planKey{s.program, shape}
	p, known := s.plans.Get(key)
	if known {
		return p
	}
	p = new(plan)
	for i, field := range shape.Fields {
		if slot, used := s.program.index[field.Name]; used {
			p.reads = append(p.reads, read{int32(i), slot})
		}
	}
	if !shape.Rare {
		s.plans.Put(key, p, 2*shape.Size()+8*cap(p.reads))
	}
	return p
}

// run leaves the computed fields of a record in fields and results, and counts the formulas that gave no value.
func (s *Stage) run(r *record.Record, out *record.Batch) (failures uint32) {
	s.fields, s.results, s.time = s.fields[:0], s.results[:0], r.Time
	if len(s.program.remembered) > 0 {
		s.series = xxhash.Sum64String(string(r.Series))
	}
	for i := range s.program.steps {
		step := &s.program.steps[i]
		if s.operands = step.operands; !slices.ContainsFunc(s.operands, func(slot int32) bool { return s.values[slot].kind != none }) {
			continue
		}
		// A field that the device sends itself keeps its name and its value.
		room := s.values[step.slot].kind == none && s.added < maxAdded && len(r.Shape.Fields)+len(s.fields) < record.MaxFields
		if !room || !s.work(step, out) {
			failures++
			s.noteLack(step)
		}
	}
	for _, i := range s.filled {
		if slot := &s.program.slots[i]; slot.remembered {
			s.note(point{s.series, slot.name}, r, slot.meaning, s.values[i])
		}
	}
	for _, i := range s.filled {
		s.values[i] = value{}
	}
	for i := 0; failures > 0 && i < len(s.program.steps); i++ {
		s.values[s.program.steps[i].slot] = value{}
	}
	s.filled = s.filled[:0]
	return failures
}

// work adds a computed point, or reports false.
func (s *Stage) work(step *step, out *record.Batch) bool {
	result := step.Formula.root(&s.scope)
	if !result.given() {
		// Nor may anything stand in for an unknown result.
		s.values[step.slot] = result
		return false
	}
	v, ok := s.store(result, step.Conversion, out)
	if !ok {
		return false
	}
	if step.Conversion.Type != convert.Undeclared {
		result = operand(v, out)
	}
	s.fill(step.slot, result)
	s.fields, s.results = append(s.fields, step.Conversion.Type.Of(record.Field{Name: step.Name, Kind: v.Kind()})), append(s.results, v)
	s.added += 16 + len(result.text)
	step.values.Add(1)
	return true
}

// store returns a result as a value of out. Without a declared type every number is a float, so that the field
// keeps one type in the database.
func (s *Stage) store(result value, how convert.Conversion, out *record.Batch) (record.Value, bool) {
	var in convert.Input
	switch result = result.trimmed(); result.kind {
	case text:
		s.digits = append(s.digits[:0], result.text...)
		in = convert.Input{Kind: record.String, Text: s.digits}
		if how.Type == convert.Undeclared {
			how.Type = convert.String
		}
	case boolean:
		if in.Value, in.Kind = record.BoolValue(result.n != 0), record.Bool; how.Type.Numeric() {
			in.Value, in.Kind = record.IntValue(result.n), record.Int
		}
	case decimal:
		var short bool
		if in.Value, short = record.DecimalValue(result.n, int(result.scale)); !short {
			s.digits = appendDecimal(s.digits[:0], result)
			in.Value, _ = record.ParseFloat(s.digits)
			in.Text = s.digits
		}
	default:
		in.Value = record.FloatValue(result.float())
		if how.Type.Whole() && math.Abs(result.float()) >= 1<<53 {
			return in.Value, false // The last digits would be made up.
		}
	}
	if how.Type == convert.Undeclared {
		return in.Value, true
	}
	return s.converter.Convert(how, &in, out)
}

func appendDecimal(dst []byte, v value) []byte {
	if v.scale == 0 {
		return strconv.AppendInt(dst, v.n, 10)
	}
	return number.AppendDecimal(dst, v.n, int(v.scale))
}

// noteLack remembers which operand a point was without, if any.
func (s *Stage) noteLack(step *step) {
	for i := range step.Formula.Operands {
		switch o := &step.Formula.Operands[i]; {
		case !o.Earlier && s.present(i).kind == none:
			step.lacks.Add(1)
			step.lacked.Store(&o.Name)
			return
		case step.values.Load() == 0 && !s.last(i, math.MaxInt64).given():
			step.lacked.Store(&o.Name)
			return
		}
	}
}

// appendWidened appends record i of in with the results at its end.
func (s *Stage) appendWidened(out, in *record.Batch, i int, p *plan) {
	r := in.Records[i]
	own := len(r.Shape.Fields)
	if p.widened == nil || !slices.Equal(p.widened.Fields[own:], s.fields) {
		s.fields = slices.Insert(s.fields, 0, r.Shape.Fields...)
		p.widened = s.shapes.Intern(s.fields)
	}
	r.Shape = p.widened
	values := out.Append(r)
	for j, v := range in.Values(i) {
		if values[j] = v; v.Kind() == record.String {
			values[j] = out.StringValue(in.Text(v))
		}
	}
	copy(values[own:], s.results)
}
