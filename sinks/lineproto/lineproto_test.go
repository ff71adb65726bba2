package lineproto_test

import (
	"math"
	"testing"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/sinks/lineproto"
	"github.com/edgespool/edgespool/sinks/sinktest"
)

type (
	tags   = map[string]string
	fields = map[string]any
)

func TestSpelling(t *testing.T) {
	for name, c := range map[string]struct {
		dialect     lineproto.Dialect
		measurement string
		tags        tags
		fields      fields
		want        string
		altered     int
	}{
		"every kind": {
			measurement: "m", tags: tags{"b": "2", "a": "1"},
			fields: fields{"f": 20.0, "i": int64(-7), "u": uint64(7), "b": true, "s": "a \"b\"\n\\"},
			want:   "m,a=1,b=2 b=true,f=20,i=-7i,s=\"a \\\"b\\\"\n\\\\\",u=7u 5\n",
		},
		"escapes are no substitution": {
			measurement: "a b,c=d", tags: tags{"k =,": `C:\x 50%`}, fields: fields{`f "=,`: 1.5},
			want: `a\ b\,c=d,k\ \=\,=C:\x\ 50% f\ "\=\,=1.5 5` + "\n",
		},
		"what cannot be spelled": {
			measurement: "#m#", tags: tags{"empty": "", "time": `a\`}, fields: fields{"a\nb": "\xff", "a%x0Ab": 1.0, "time": 2.0},
			want: `%x23m#,empty=%empty,time%tag=a%x5C a%x0Ab="%xFF",a%x25x0Ab=1,time%field=2 5` + "\n", altered: 8,
		},
		"unsigned on 1.x": {
			dialect: lineproto.Dialect{SignedOnly: true}, measurement: "m",
			fields: fields{"big": uint64(math.MaxInt64 + 1), "fits": uint64(math.MaxInt64)},
			want:   `m big%unsigned="9223372036854775808",fits=9223372036854775807i 5` + "\n", altered: 1,
		},
		"a tag's name for a field on 3": {
			dialect: lineproto.Dialect{SharedColumns: true}, measurement: "m", tags: tags{"id": "a"}, fields: fields{"id": 1.0},
			want: "m,id=a id%field=1 5\n", altered: 1,
		},
		"narrow": {
			dialect: lineproto.Dialect{Narrow: true}, measurement: "m", tags: tags{"point": "p"}, fields: fields{"a b": 1.5, "time": true},
			want: "m,point%tag=p,point=a\\ b value=1.5 5\nm,point%tag=p,point=time value_bool=true 5\n", altered: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := lineproto.Encoder{Dialect: c.dialect}
			batch := recordtest.Batch(recordtest.Row{Measurement: c.measurement, Tags: c.tags, Fields: c.fields, Time: 5})
			// The second time, the names are remembered.
			got := string(e.AppendRecord(e.AppendRecord(nil, batch, 0), batch, 0))
			if got != c.want+c.want || e.Altered != 2*c.altered {
				t.Errorf("got %q with %d altered, want twice %q with %d", got, e.Altered, c.want, c.altered)
			}
		})
	}
}

func TestAvoidedNamesChangeOnlyInTheirMeasurement(t *testing.T) {
	batch := recordtest.Batch(
		recordtest.Row{Measurement: "m", Tags: tags{"t": "x"}, Fields: fields{"f": 1.0}},
		recordtest.Row{Measurement: "n", Tags: tags{"t": "x"}, Fields: fields{"f": 1.0}},
	)
	e := lineproto.Encoder{Dialect: lineproto.Dialect{SharedColumns: true}}
	e.AppendRecord(nil, batch, 0)
	e.AvoidTag("m", "t")
	e.AvoidField("m", "f")
	if got, want := string(e.AppendField(e.AppendRecord(nil, batch, 0), batch, 1, 0)), "m,t%tag=x f%field=1 0\nn,t=x f=1 0\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func encodeAll(e *lineproto.Encoder, line []byte, batch *record.Batch) []byte {
	for i := range batch.Len() {
		line = e.AppendRecord(line[:0], batch, i)
	}
	return line
}

func TestManySeriesCostNoAllocation(t *testing.T) {
	var (
		e    lineproto.Encoder
		line []byte
	)
	batch := sinktest.Readings(20_000, 2, 20_000)
	e.Dialect.SharedColumns = true
	if allocations := testing.AllocsPerRun(3, func() { line = encodeAll(&e, line, batch) }); allocations > 0 {
		t.Errorf("%v allocations for a batch", allocations)
	}
}

func BenchmarkAppendRecord(b *testing.B) {
	var (
		e    lineproto.Encoder
		line []byte
	)
	sinktest.Benchmark(b, func(_ *testing.B, batch *record.Batch) { line = encodeAll(&e, line, batch) })
}
