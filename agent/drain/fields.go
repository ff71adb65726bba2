package drain

import (
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/record"
)

// A fieldFilter leaves a record the fields that a sink takes. It is for one goroutine. A nil one leaves all.
type fieldFilter struct {
	patterns []string
	shapes   record.Shapes
	known    record.Memo[*record.Shape, *selection]
}

// A selection is what a filter leaves of a shape. If that is nothing, its shape is nil.
type selection struct {
	shape  *record.Shape
	places []int32
}

func newFieldFilter(patterns []string) *fieldFilter {
	if len(patterns) == 0 {
		return nil
	}
	return &fieldFilter{patterns: patterns, known: record.Memo[*record.Shape, *selection]{Budget: record.SinkShare(1 << 20)}}
}

func (f *fieldFilter) of(shape *record.Shape) *selection {
	s, known := f.known.Get(shape)
	if known {
		return s
	}
	var fields []record.Field
	s = new(selection)
	for i, field := range shape.Fields {
		if field == record.CorrectionMark && len(fields) > 0 || field != record.CorrectionMark && pattern.MatchAny(f.patterns, field.Name) {
			fields, s.places = append(fields, field), append(s.places, int32(i))
		}
	}
	if len(fields) > 0 {
		s.shape = f.shapes.Intern(fields)
	}
	// A rare shape is kept too, since each record is asked about twice.
	f.known.Put(shape, s, 2*shape.Size())
	return s
}

// shapeOf returns the shape that the filter leaves, or nil.
func (f *fieldFilter) shapeOf(shape *record.Shape) *record.Shape {
	if f == nil {
		return shape
	}
	return f.of(shape).shape
}

// copy appends what the filter leaves of record i, which must be something.
func (f *fieldFilter) copy(to, from *record.Batch, i int) {
	if f == nil {
		to.Copy(from, i)
		return
	}
	r := from.Records[i]
	s := f.of(r.Shape)
	r.Shape = s.shape
	to.CopyValues(r, from, i, s.places)
}
