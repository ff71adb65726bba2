package sparkplug

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/internal/buffer"
)

const (
	// maxMetrics lets each metric be a record of its own, as in a node's stored history.
	maxMetrics = format.MaxRecords
	// maxDeclared bounds what one birth declares, which is copied several times on its way to the spool.
	maxDeclared = 2200 << 10
	maxDepth    = 32
)

var (
	errMetrics  = fmt.Errorf("the message has more than %d metrics", maxMetrics)
	errDeclared = fmt.Errorf("the birth's names take more than %d KiB", maxDeclared>>10)
	errDepth    = fmt.Errorf("templates are nested deeper than %d levels", maxDepth)
)

// A metric has its full name, type and time.
type metric struct {
	name []byte
	value
	time       uint64 // In milliseconds; 0 for none.
	quality    int32
	hasQuality bool
	datatype   spb.Type
}

// A reader lists the metrics of one message, with the members of templates among them.
type reader struct {
	// table is nil without a birth. aliases is the same table, or nil while its aliases may not be used.
	table, aliases *table
	isBirth        bool

	metrics []metric
	// declared is the table that a birth makes.
	declared []byte
	bdSeq    optional
	// status is what the message's metrics say about the table. It is valid unless they contradict it.
	status tableStatus
	// count is of all metrics, unknown of those without a name, and guessed of those without a type.
	count, unknown, guessed int
	unknownAlias            optional
	names                   []byte // Those of members.
	spelledOut              int
}

type optional struct {
	number uint64
	known  bool
}

func (r *reader) begin(t *table, useAliases, isBirth bool) {
	*r = reader{table: t, isBirth: isBirth, metrics: r.metrics[:0], declared: r.declared[:0], names: r.names[:0]}
	if useAliases {
		r.aliases = t
	}
}

// release lets go of the payload, and of what an outsized one took.
func (r *reader) release() {
	clear(r.metrics)
	if r.table, r.aliases = nil, nil; 80*cap(r.metrics)+cap(r.declared)+cap(r.names) > 1<<20 {
		*r = reader{}
	}
}

func (r *reader) firstUnknown() string {
	if !r.unknownAlias.known {
		return "neither name nor alias"
	}
	return "alias " + strconv.FormatUint(r.unknownAlias.number, 10)
}

// readMetrics reads those of a payload or, with a parent, of a template. Muted ones give no field.
func (r *reader) readMetrics(fields, parent []byte, time uint64, depth int, muted bool) error {
	if depth > maxDepth {
		return errDepth
	}
	// Payloads and templates have their metrics under the same number.
	f := spb.Read(fields)
	for f.Next() {
		if f.Tag != spb.PayloadMetrics<<3|spb.Delimited {
			continue
		}
		var m wireMetric
		if !m.read(f.Data) {
			return errBroken
		}
		if r.count++; r.count > maxMetrics {
			return errMetrics
		}
		if !r.resolve(&m, parent) {
			continue
		}
		if len(m.name) > format.MaxNameLength {
			return fmt.Errorf("a metric's name is longer than %d bytes: %q", format.MaxNameLength, format.Excerpt(m.name))
		}
		if r.spelledOut += len(m.name); r.spelledOut > format.MaxSpelledOut {
			return format.ErrSpelledOut
		}
		if r.isBirth {
			if r.declared = appendDeclaration(r.declared, &m, depth > 0); len(r.declared) > maxDeclared {
				return errDeclared
			}
		}
		m.time = cmp.Or(m.time, time)
		silent := muted || m.transient || depth == 0 && r.isProtocol(&m)
		if m.datatype == spb.Template && m.carrier == spb.TemplateValue {
			if definition, err := isDefinition(m.data); err != nil {
				return err
			} else if definition {
				continue
			}
			if err := r.readMetrics(m.data, m.name, m.time, depth+1, silent); err != nil {
				return err
			}
			m.value = value{}
		}
		if !silent && (m.carrier != spb.NoValue || m.hasQuality) {
			r.metrics = append(buffer.Grow(r.metrics, 1), m.metric)
		}
	}
	return nil
}

// typeByCarrier is for a value whose type neither its message nor a birth gives.
var typeByCarrier = [...]spb.Type{
	spb.IntValue: spb.UInt32, spb.LongValue: spb.Int64, spb.FloatValue: spb.Float, spb.DoubleValue: spb.Double, spb.BooleanValue: spb.Boolean,
	spb.StringValue: spb.String, spb.BytesValue: spb.Bytes, spb.DataSetValue: spb.DataSet, spb.TemplateValue: spb.Template,
}

// resolve gives a metric its full name and its type. It is false if the name is not known.
func (r *reader) resolve(m *wireMetric, parent []byte) bool {
	if len(m.name) == 0 {
		var declared spb.Type
		if m.hasAlias {
			m.name, declared = r.aliases.byAlias(m.alias, parent != nil)
		}
		if len(m.name) == 0 {
			if r.unknown++; r.unknown == 1 {
				r.unknownAlias = optional{m.alias, m.hasAlias}
			}
			return false
		}
		r.status = max(r.status, checkType(m, declared))
		m.datatype = cmp.Or(m.datatype, declared)
	} else {
		if m.hasAlias && parent == nil {
			if name, _ := r.aliases.byAlias(m.alias, false); len(name) > 0 && !bytes.Equal(name, m.name) {
				r.status = invalid
			}
		}
		if parent != nil {
			start := len(r.names)
			r.names = append(append(append(r.names, parent...), '/'), m.name...)
			m.name = r.names[start:]
		}
		if m.datatype == spb.Unknown {
			m.datatype = r.table.typeOf(m.name)
		}
	}
	if m.datatype == spb.Unknown && m.carrier != spb.NoValue {
		m.datatype = typeByCarrier[m.carrier]
		r.guessed++
	}
	return true
}

// isProtocol reports whether a metric serves the protocol and is no reading.
func (r *reader) isProtocol(m *wireMetric) bool {
	if string(m.name) == "bdSeq" {
		r.bdSeq = optional{m.bits, m.isInteger()}
		return true
	}
	return bytes.HasPrefix(m.name, []byte("Node Control/")) || bytes.HasPrefix(m.name, []byte("Device Control/"))
}

func isDefinition(template []byte) (is bool, err error) {
	f := spb.Read(template)
	for f.Seek(spb.TemplateIsDefinition<<3 | spb.Varint) {
		is = f.Bits != 0
	}
	if f.Broken {
		return false, errBroken
	}
	return is, nil
}
