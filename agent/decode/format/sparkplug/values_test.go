package sparkplug

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/record/recordtest"
)

func shortest(f float32) float64 {
	parsed, _ := strconv.ParseFloat(strconv.FormatFloat(float64(f), 'g', -1, 32), 64)
	return parsed
}

// A typedNumber is a value of some type with the forms in which it travels.
type typedNumber struct {
	datatype, array spb.Type
	carrier         spb.Carrier
	bits            uint64
	packed          []byte
	want            any
}

func drawNumber(t *rapid.T) typedNumber {
	n := typedNumber{datatype: spb.Type(rapid.IntRange(int(spb.Int8), int(spb.Double)).Draw(t, "type"))}
	n.array, n.carrier = spb.Int8Array+n.datatype-spb.Int8, rapid.SampledFrom([]spb.Carrier{spb.IntValue, spb.LongValue}).Draw(t, "carrier")
	size := 1 << ((n.datatype - spb.Int8) % 4)
	switch unused := 64 - 8*size; {
	case n.datatype == spb.Float:
		f := rapid.Float32Range(-math.MaxFloat32, math.MaxFloat32).Draw(t, "float")
		n.carrier, n.bits, n.want, size = spb.FloatValue, uint64(math.Float32bits(f)), shortest(f), 4
	case n.datatype == spb.Double:
		f := rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64).Draw(t, "double")
		n.carrier, n.bits, n.want, size = spb.DoubleValue, math.Float64bits(f), f, 8
	case n.datatype <= spb.Int64:
		i := rapid.Int64Range(math.MinInt64>>unused, math.MaxInt64>>unused).Draw(t, "signed")
		if n.bits, n.want = uint64(i), i; rapid.Bool().Draw(t, "as Python writes it") {
			n.bits &= math.MaxUint64 >> unused
		}
	default:
		n.bits = rapid.Uint64Max(math.MaxUint64>>unused).Draw(t, "unsigned")
		if n.want = int64(n.bits); n.datatype == spb.UInt64 {
			n.want = n.bits
		}
	}
	n.packed = binary.LittleEndian.AppendUint64(nil, n.bits)[:size]
	return n
}

func TestANumberIsTheSameWhereverItTravels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, n := newSite(t), drawNumber(t)
		with := func(m spb.Message) spb.Message { return m.Value(spb.MetricValue, n.carrier, n.bits) }
		untyped := func(name string) spb.Message { return spb.Message{}.Data(spb.MetricName, []byte(name)) }
		alias := func(n uint64) spb.Message { return spb.Message{}.Number(spb.MetricAlias, n) }
		set := spb.Message{}.Data(spb.DataSetColumns, []byte("empty")).Data(spb.DataSetColumns, []byte("c"))
		if rapid.Bool().Draw(t, "packed types") {
			set = set.Data(spb.DataSetTypes, []byte{byte(spb.String), byte(n.datatype)})
		} else {
			set = set.Number(spb.DataSetTypes, uint64(spb.String)).Number(spb.DataSetTypes, uint64(n.datatype))
		}
		set = set.Data(spb.DataSetRows, nil).Data(spb.DataSetRows, spb.Message{}.Data(spb.RowElements, nil).Data(spb.RowElements, spb.Message{}.Value(0, n.carrier, n.bits)))
		nested := func(outer, member spb.Message) spb.Message {
			return holding(outer, spb.TemplateValue, members(holding(untyped("inner"), spb.TemplateValue, members(with(member)))))
		}
		want := map[string]any{"aliased": n.want, "named": n.want, "array_0": n.want, "array_1": n.want, "set_1_c": n.want, "t/inner/m": n.want}
		s.expect(s.send("NBIRTH/n", message(0,
			with(named("aliased", n.datatype).Number(spb.MetricAlias, 1)), with(named("named", n.datatype)),
			holding(named("array", n.array).Number(spb.MetricAlias, 2), spb.BytesValue, bytes.Repeat(n.packed, 2)),
			holding(named("set", spb.DataSet).Number(spb.MetricAlias, 3), spb.DataSetValue, set),
			nested(named("t", spb.Template).Number(spb.MetricAlias, math.MaxUint64), named("m", n.datatype).Number(spb.MetricAlias, 1)),
		)), want)
		s.restart()
		s.send("NDATA/n", message(0))
		s.wait(time.Minute) // No birth comes, so the stored one applies.
		s.expect(s.send("NDATA/n", message(1,
			with(alias(1)).Data(99, []byte("a field of the future")), with(untyped("named")),
			holding(alias(2), spb.BytesValue, bytes.Repeat(n.packed, 2)), holding(alias(3), spb.DataSetValue, set),
			nested(alias(math.MaxUint64), rapid.SampledFrom([]spb.Message{untyped("m"), alias(1)}).Draw(t, "member")),
		)), want)
	})
}

func TestAValueThatDoesNotFitCostsOnlyItselfAndIsCounted(t *testing.T) {
	row := spb.Message{}.Data(spb.DataSetRows, spb.Message{}.Data(spb.RowElements, spb.Message{}.Value(0, spb.IntValue, 1)))
	for name, bad := range map[string]spb.Message{
		"half an item":            holding(named("x", spb.Int16Array), spb.BytesValue, []byte{1, 2, 3}),
		"too few bits":            holding(named("x", spb.BooleanArray), spb.BytesValue, []byte{255, 255, 255, 255, 1}),
		"an unended string":       holding(named("x", spb.StringArray), spb.BytesValue, []byte("a\x00b")),
		"text that is not":        holding(named("x", spb.String), spb.StringValue, []byte("\xff")),
		"text for a number":       holding(named("x", spb.Int32), spb.StringValue, []byte("1")),
		"too many bits":           integer(named("x", spb.UInt8), 300),
		"a cell without a column": holding(named("x", spb.DataSet), spb.DataSetValue, row),
		"a number in a column of text": holding(named("x", spb.DataSet), spb.DataSetValue,
			append(spb.Message{}.Data(spb.DataSetColumns, []byte("c")).Number(spb.DataSetTypes, uint64(spb.String)), row...)),
		"a file":               holding(named("x", spb.File), spb.BytesValue, []byte("1")),
		"a type of the future": integer(named("x", 0).Number(spb.MetricDatatype, 257), 1),
		"infinity":             named("x", spb.Float).Value(spb.MetricValue, spb.FloatValue, 0x7f800000),
		"NaN":                  named("x", spb.Double).Value(spb.MetricValue, spb.DoubleValue, math.Float64bits(math.NaN())),
	} {
		s := newSite(t)
		d := s.send("NDATA/n", message(0, bad, integer(named("good", spb.Int8), 1)))
		if s.expect(d, map[string]any{"good": int64(1)}); d.Notes[format.FieldDropped]+d.Notes[format.ValueOmitted] != 1 {
			t.Errorf("%s: counted %v", name, d.Notes)
		}
		if reading := name != "a file" && d.Notes[format.ValueOmitted] == 0; reading != (d.Partial != nil) {
			t.Errorf("%s: the dead letter's cause is %v", name, d.Partial)
		}
	}
}

func TestAMisfitThatTheRouteLeavesOutIsNoDeadLetter(t *testing.T) {
	r := formattest.Open(t, NewOptions(), route.Options{Topic: "spBv1.0/g/NDATA/n", Keep: []string{"good", "list_*"}})
	for name, kept := range map[string]bool{"list": true, "other": false} {
		result := r.Send(message(0, holding(named(name, spb.Int16Array), spb.BytesValue, []byte{1}), integer(named("good", spb.Int8), 1)))
		if result.Records != 1 || kept != (result.Partial != nil) {
			t.Errorf("%s: %+v", name, result)
		}
	}
}

func TestANegativeNumberMayBeExtendedTo32Bits(t *testing.T) {
	s := newSite(t)
	s.expect(s.send("NDATA/n", message(0, named("a", spb.Int8).Value(spb.MetricValue, spb.IntValue, math.MaxUint32))), map[string]any{"a": int64(-1)})
}

func TestEachTimeMakesOneRecord(t *testing.T) {
	s := newSite(t)
	at := func(name string, ms uint64) spb.Message {
		return integer(named(name, spb.Int8), 1).Number(spb.MetricTimestamp, ms)
	}
	template := holding(named("t", spb.Template).Number(spb.MetricTimestamp, year2020+2), spb.TemplateValue, members(at("inherits", 0), at("own", year2020+1)))
	s.send("NDATA/n", message(0, at("payload's", 0), template, at("early", year2020+1), at("negative", math.MaxUint64), at("unset", 5000), at("wild", math.MaxUint32*1000)).
		Number(spb.PayloadTimestamp, year2020+3))
	var got []string
	for i, row := range recordtest.Rows(&s.batch) {
		when := time.Duration(row.Time - year2020*1e6).String()
		if s.batch.Records[i].Stamped {
			when = "received"
		}
		got = append(got, fmt.Sprint(when, " ", row.Fields))
	}
	want := []string{
		"received map[edgespool_device_time:5 unset:1]", "1ms map[early:1 t/own:1]", "2ms map[t/inherits:1]", "3ms map[payload's:1]",
		"received map[edgespool_device_time:4.294967295e+09 wild:1]", "received map[edgespool_device_time:-0.001 negative:1]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// year2020 is its start in milliseconds.
const year2020 = 1577836800000

func compressed(inner []byte, algorithm ...spb.Message) []byte {
	var body bytes.Buffer
	w := zlib.NewWriter(&body)
	_, _ = w.Write(inner)
	_ = w.Close()
	return members(algorithm...).Data(spb.PayloadUUID, []byte("SPBV1.0_COMPRESSED")).Data(spb.PayloadBody, body.Bytes())
}

func algorithm(name string) spb.Message {
	return holding(named("algorithm", spb.String), spb.StringValue, []byte(name))
}

func TestDeflateIsTheDefaultAndIsNamedInAnyCase(t *testing.T) {
	s, inner := newSite(t), message(0, integer(named("a", spb.Int8), 1))
	s.expect(s.send("NDATA/n", compressed(inner)), map[string]any{"a": int64(1)})
	s.expect(s.send("NDATA/n", compressed(inner, algorithm("Deflate"))), map[string]any{"a": int64(1)})
}

func TestWhatIsPastALimitIsRefusedByName(t *testing.T) {
	deep := integer(named("m", spb.Int8), 1)
	for range maxDepth + 1 {
		deep = holding(named("t", spb.Template), spb.TemplateValue, members(deep))
	}
	long := strings.Repeat("x", 4000)
	row := spb.Message{}.Data(spb.DataSetRows, spb.Message{}.Data(spb.RowElements, spb.Message{}.Value(0, spb.IntValue, 1)))
	set := func(fields []byte) []byte {
		return members(holding(named("s", spb.DataSet), spb.DataSetValue, fields))
	}
	for _, tc := range []struct {
		cause   string
		payload []byte
	}{
		{"nested deeper", members(deep)},
		{"more than 60000 metrics", bytes.Repeat(members(nil), maxMetrics+1)},
		{"strings expand", bytes.Repeat(members(aliased(1, 1)), 20_000)},
		{"strings expand", set(append(spb.Message{}.Data(spb.DataSetColumns, []byte(long)), bytes.Repeat(row, 20_000)...))},
		{"columns", set(bytes.Repeat(spb.Message{}.Data(spb.DataSetColumns, nil), maxColumns+1))},
		{"name is longer", members(named(long+long, spb.Int8))},
		{"max_inflated", compressed(make([]byte, 1<<20))},
		{"another compressed", compressed(compressed(nil))},
		{"neither DEFLATE nor GZIP", compressed(nil, algorithm("lz4"))},
		{"not Sparkplug B", []byte(`{"temperature":21.5}`)},
	} {
		s := newSite(t, func(o *Options) { o.Limit.MaxInflated = 64 << 10 })
		s.send("NBIRTH/n", message(0, declaring(long, 1)))
		s.expectError(s.send("NDATA/n", tc.payload), tc.cause)
	}
}

func TestOnlySparkplugsTopicsAreTaken(t *testing.T) {
	s := newSite(t)
	for _, topic := range []string{
		"", "spBv1.0", "spAv1.0/g/NDATA/n", "spBv1.0/g/NDATA", "spBv1.0/g/NDATA/n/", "spBv1.0/g/NDATA/n/d", "spBv1.0/g/DDATA/n",
		"spBv1.0/g/DDATA/n/d/e", "spBv1.0//NDATA/n", "spBv1.0/g//n", "spBv1.0/g/NOISE/n", "spBv1.0/g/NDATA/" + strings.Repeat("n", maxTopic),
	} {
		s.expectError(s.decode(format.Message{Topic: topic}), "the topic is")
	}
	for _, topic := range []string{"STATE/host", "spBv1.0/STATE/host"} {
		s.expect(s.decode(format.Message{Topic: topic, Payload: []byte("ONLINE")}), nil)
	}
	s.expect(s.decode(format.Message{Topic: "spBv1.0/STATE/NDATA/n", Payload: members(integer(named("a", spb.Int8), 1))}), map[string]any{"a": int64(1)})
}

func FuzzDecode(f *testing.F) {
	quality := spb.Message{}.Data(spb.PropertyKeys, []byte("Quality")).Data(spb.PropertyValues, spb.Message{}.Value(spb.PropertyValue, spb.IntValue, 192))
	set := spb.Message{}.Data(spb.DataSetColumns, []byte("c")).Data(spb.DataSetTypes, []byte{3}).
		Data(spb.DataSetRows, spb.Message{}.Data(spb.RowElements, spb.Message{}.Value(0, spb.IntValue, 1)))
	rich := message(0, bdSeq(1), declaring("a", 1).Data(spb.MetricProperties, quality),
		holding(named("t", spb.Template), spb.TemplateValue, members(integer(declaring("m", 2), 1))),
		holding(named("s", spb.DataSet), spb.DataSetValue, set), holding(named("b", spb.BooleanArray), spb.BytesValue, []byte{3, 0, 0, 0, 0xa0}))
	f.Add([]byte(rich), []byte(message(1, aliased(1, 5))))
	f.Add(compressed(rich), []byte(rich))
	f.Fuzz(func(t *testing.T, birth, data []byte) {
		s := newSite(t)
		born, live := s.send("NBIRTH/n", birth), s.send("NDATA/n", data)
		// The stored tables must say what those in memory do.
		replayed := s.replay(live)
		if fmt.Sprint(live.Err, live.fields) != fmt.Sprint(replayed.Err, replayed.fields) {
			t.Fatalf("live: %v, %v; replayed: %v, %v", live.Err, live.fields, replayed.Err, replayed.fields)
		}
		if faults := fmt.Sprint(born.Err, live.Err, s.send("NDEATH/n", data).Err); strings.Contains(faults, "decoder has a bug") {
			t.Fatal(faults)
		}
	})
}
