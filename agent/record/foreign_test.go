package record_test

import (
	"strconv"
	"testing"

	"github.com/edgespool/edgespool/agent/record"
)

func TestAForeignBlockIsBounded(t *testing.T) {
	wide := make([]record.Field, 1024)
	for i := range wide {
		wide[i] = record.Field{Name: strconv.Itoa(i), Kind: record.Bool}
	}
	for name, c := range map[string]struct {
		fields  []record.Field
		records int
		taken   bool
	}{
		"a wide record":         {wide, 1, true},
		"over a million values": {wide, 1025, false},
		"a name twice":          {[]record.Field{{Name: "v", Kind: record.Bool}, {Name: "v", Kind: record.Int}}, 1, false},
	} {
		var sent, got record.Batch
		shape := new(record.Shapes).Intern(c.fields)
		for range c.records {
			values := sent.Append(record.Record{Series: record.NewSeries("m", nil), Shape: shape})
			for i := range values {
				values[i] = record.Zero(c.fields[i].Kind)
			}
		}
		err := new(record.Decoder).AppendForeign(&got, new(record.Encoder).Append(nil, &sent, 0, sent.Len()))
		if (err == nil) != c.taken || (got.Len() > 0) != c.taken {
			t.Errorf("%s gave %d records and %v", name, got.Len(), err)
		}
	}
}
