package sparkplug

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/edgespool/edgespool/agent/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/wire"
)

// A table is what one birth declared. A nil one knows nothing.
type table struct {
	// since is a receive time: the table holds for every message after it.
	since int64
	// declarations are in the stored form. The indexes are made when a message first needs them.
	declarations []byte
	aliases      [2]map[uint64]declared // Of top-level metrics, and of members.
	types        map[string]spb.Type
}

// declared locates a name in the declarations. The zero value has none.
type declared struct {
	at       uint32
	length   uint16
	datatype spb.Type
}

// A declaration starts with its type, in a byte that also holds these.
const (
	hasAlias = 0x80
	isMember = 0x40
)

func appendDeclaration(dst []byte, m *wireMetric, member bool) []byte {
	first := byte(m.datatype)
	if member {
		first |= isMember
	}
	if !m.hasAlias {
		return wire.AppendText(append(dst, first), m.name)
	}
	return binary.AppendUvarint(wire.AppendText(append(dst, first|hasAlias), m.name), m.alias)
}

type declaration struct {
	declared
	alias  optional
	member bool
}

func (t *table) all() iter.Seq[declaration] {
	return func(yield func(declaration) bool) {
		for r := (wire.Reader{Rest: t.declarations}); len(r.Rest) > 0; {
			first, name := r.Byte(), r.Text()
			d := declaration{member: first&isMember != 0}
			d.declared = declared{uint32(len(t.declarations) - len(r.Rest) - len(name)), uint16(len(name)), spb.TypeOf(uint64(first &^ (hasAlias | isMember)))}
			if first&hasAlias != 0 {
				d.alias = optional{r.Uvarint(), true}
			}
			if r.Broken || !yield(d) {
				return
			}
		}
	}
}

func (t *table) name(d declared) []byte { return t.declarations[d.at : d.at+uint32(d.length)] }

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// byAlias returns no name for an alias that the birth gave to no metric, or to several.
func (t *table) byAlias(alias uint64, member bool) ([]byte, spb.Type) {
	if t == nil {
		return nil, spb.Unknown
	}
	if t.aliases[0] == nil {
		t.indexAliases()
	}
	d := t.aliases[oneIf(member)][alias]
	return t.name(d), d.datatype
}

func (t *table) indexAliases() {
	t.aliases = [2]map[uint64]declared{{}, {}}
	for d := range t.all() {
		if !d.alias.known {
			continue
		}
		aliases := t.aliases[oneIf(d.member)]
		if other, taken := aliases[d.alias.number]; taken && !bytes.Equal(t.name(other), t.name(d.declared)) {
			d.declared = declared{}
		}
		aliases[d.alias.number] = d.declared
	}
}

func (t *table) typeOf(name []byte) spb.Type {
	if t == nil {
		return spb.Unknown
	}
	if t.types == nil {
		t.types = map[string]spb.Type{}
		text := string(t.declarations)
		for d := range t.all() {
			t.types[text[d.at:d.at+uint32(d.length)]] = d.datatype
		}
	}
	return t.types[string(name)]
}

// contradicts reports whether an alias of an earlier birth now means something else.
func (t *table) contradicts(earlier *table) bool {
	if bytes.Equal(t.declarations, earlier.declarations) {
		return false
	}
	for d := range earlier.all() {
		if !d.alias.known {
			continue
		}
		if name, datatype := t.byAlias(d.alias.number, d.member); len(name) > 0 && (datatype != d.datatype || !bytes.Equal(name, earlier.name(d.declared))) {
			return true
		}
	}
	return false
}
