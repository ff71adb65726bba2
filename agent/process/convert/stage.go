package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/record"
)

// planBudget holds some twenty shapes of a thousand fields, or thousands of small ones.
const planBudget = 4 << 20

// A Stage converts finished records.
type Stage struct {
	process.Base
	refused func(cause error)

	table Table
	// again says that the records have been converted before.
	again  bool
	rename pattern.Renamer
	list   List

	converter Converter
	shapes    record.Shapes
	devices   record.Memo[record.Series, Device]
	plans     record.Memo[planKey, *plan]
	out       record.Batch

	// Scratch.
	values []record.Value
	fields []record.Field
}

type planKey struct {
	device Device // Nil without a list.
	shape  *record.Shape
}

// A plan has the new shape for the records of one shape, and a step for each of its fields.
type plan struct {
	shape *record.Shape
	steps []step
}

type step struct {
	Conversion
	sentAs string
	from   int
}

// NewStage returns a stage for records that have the values and names that their device sent. A value
// that does not fit its type is stored as it was sent, as text and with that suffix to its name, and refused is told why.
func NewStage(rules Rules, refused func(cause error)) *Stage {
	s := &Stage{refused: refused, table: NewTable(rules), rename: pattern.NewRenamer(rules.Rename), list: rules.List}
	s.plans.Budget, s.devices.Budget = planBudget, planBudget/4
	return s
}

// NewReplayStage returns a stage for records that were converted under earlier rules. It scales no value
// again, and renames no field that has one of the new names already. It leaves out the whole record if a value does
// not fit or two fields would get one name.
func NewReplayStage(rules Rules, refused func(cause error)) *Stage {
	s := NewStage(rules, refused)
	s.again = true
	return s
}

// Process implements process.Stage.
func (s *Stage) Process(b *process.Batch) {
	s.out.Reset()
	for i := b.First; i < b.Records.Len(); i++ {
		if err := s.convert(b.Records, i); err != nil {
			s.refused(err)
		}
	}
	b.Records, b.First = &s.out, 0
}

func (s *Stage) convert(from *record.Batch, i int) error {
	r, sent := from.Records[i], from.Values(i)
	p, err := s.plan(&r)
	if err != nil {
		return err
	}
	s.values, s.fields = s.values[:0], s.fields[:0]
	for j := range p.steps {
		step := &p.steps[j]
		v, fits := sent[step.from], true
		in := Input{Value: v, Kind: v.Kind()}
		if in.Kind == record.String {
			in.Text = from.Text(v)
		}
		switch {
		case step.Type != Undeclared:
			v, fits = s.converter.Convert(step.Conversion, &in, &s.out)
		case in.Kind == record.String:
			v = s.out.StringValue(in.Text)
		}
		if !fits {
			cause := s.converter.Misfit(step.sentAs, step.Conversion, &in)
			if s.again {
				return cause
			}
			// There is no message to keep as a dead letter, so the record itself keeps the value.
			if s.refused(cause); len(s.fields) == 0 {
				s.fields = append(s.fields, p.shape.Fields...)
			}
			s.fields[j] = record.Field{Name: s.fields[j].Name + record.String.Suffix(), Kind: record.String}
			v = s.out.StringValue(s.converter.Text(&in))
		}
		s.values = append(s.values, v)
	}
	if r.Shape = p.shape; len(s.values) == 0 {
		return nil
	} else if len(s.fields) > 0 {
		r.Shape = s.shapes.Intern(s.fields)
	}
	copy(s.out.Append(r), s.values)
	return nil
}

func (s *Stage) device(series record.Series) Device {
	if s.list == nil {
		return nil
	}
	d, known := s.devices.Get(series)
	if !known {
		name, _ := series.Tag(record.DeviceTag)
		d = s.list.Device(name)
		s.devices.Put(record.Series(strings.Clone(string(series))), d, len(series))
	}
	return d
}

func (s *Stage) plan(r *record.Record) (*plan, error) {
	key := planKey{s.device(r.Series), r.Shape}
	if known, ok := s.plans.Get(key); ok {
		return known, nil
	}
	made, fields := &plan{}, make([]record.Field, 0, len(r.Shape.Fields))
	add := func(from int, name string, c Conversion) {
		field := r.Shape.Fields[from]
		made.steps = append(made.steps, step{c, field.Name, from})
		field.Name = name
		fields = append(fields, c.Type.Of(field))
	}
	for j, field := range r.Shape.Fields {
		switch {
		case record.Reserved(field.Name):
			add(j, field.Name, Conversion{})
		case s.again:
			name, declared := s.retype(key.device, field.Name)
			add(j, name, Conversion{Type: declared})
		default:
			var own Listed
			var parts []Listed
			if key.device != nil {
				if as, is := key.device.Quality(field.Name); is && field.Kind == record.String {
					add(j, as, Conversion{})
					continue
				}
				own, parts = key.device.Take(field.Name, nil)
			}
			renamed, _ := s.rename.New(field.Name)
			add(j, cmp.Or(own.As, renamed), s.table.With(field.Name, own.Setting))
			for _, part := range parts {
				add(j, part.As, part.Conversion())
			}
		}
	}
	if err := s.separate(fields); err != nil {
		return nil, err
	}
	if made.shape = s.shapes.Intern(fields); !r.Shape.Rare {
		s.plans.Put(key, made, r.Shape.Size()+made.shape.Size()+40*len(fields))
	}
	return made, nil
}

// retype returns today's name and declared type of a stored field.
func (s *Stage) retype(device Device, field string) (name string, declared Type) {
	sentAs, name := field, field
	if s.rename.Renamed(field) {
		sentAs, _ = s.rename.Old(field)
	} else {
		name, _ = s.rename.New(field)
	}
	var row *Setting
	if device != nil {
		if row = device.Stored(field); row == nil {
			own := device.Own(sentAs)
			row, name = own.Setting, cmp.Or(own.As, name)
		} else if row.Name != "" {
			name = field
		}
	}
	if s.table.Declares(sentAs) || row != nil && row.Type != Undeclared {
		declared = s.table.With(sentAs, row).Type
	}
	return name, declared
}

// separate adds a number to a name that an earlier field has.
func (s *Stage) separate(fields []record.Field) error {
	taken := make(map[string]bool, len(fields))
	for i := range fields {
		name := fields[i].Name
		if taken[name] && s.again {
			return fmt.Errorf("two fields would get one name: %q", wire.Excerpt(name))
		}
		later := func(f record.Field) bool { return f.Name == fields[i].Name }
		for n := 2; taken[fields[i].Name] || n > 2 && slices.ContainsFunc(fields[i+1:], later); n++ {
			fields[i].Name = fmt.Sprintf("%s__%d", name, n)
		}
		taken[fields[i].Name] = true
	}
	return nil
}
