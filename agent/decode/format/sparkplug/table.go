package sparkplug

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"

	"github.com/edgespool/edgespool/agent/decode/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/internal/buffer"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

// A table is what one birth declared. A nil one knows nothing.
type table struct {
	// since is a receive time: the table holds for every message after it.
	since int64
	// status is the one that the table had when a rebirth withdrew it.
	status tableStatus
	// changed says that the table contradicts the one that it replaced, which was in question.
	changed bool
	// declarations are in the stored form. The indexes are made when a message first needs them.
	declarations []byte
	aliases      *[2]aliasIndex // Of top-level metrics, and of members.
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
	dst = buffer.Grow(dst, len(m.name)+2*binary.MaxVarintLen64)
	first := byte(m.datatype) | wire.FlagIf(member, isMember)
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

// byAlias returns no name for an alias that the birth gave to no metric, or to several.
func (t *table) byAlias(alias uint64, member bool) ([]byte, spb.Type) {
	if t == nil {
		return nil, spb.Unknown
	}
	if t.aliases == nil {
		t.aliases = &[2]aliasIndex{t.indexAliases(false), t.indexAliases(true)}
	}
	var d declared
	if index := &t.aliases[wire.FlagIf(member, 1)]; alias-index.first < uint64(len(index.dense)) {
		d = index.dense[alias-index.first]
	} else {
		d = index.sparse[alias]
	}
	return t.name(d), d.datatype
}

// aliasOf returns the alias of a top-level metric, if it has one to itself.
func (t *table) aliasOf(name string) optional {
	if t == nil {
		return optional{}
	}
	for d := range t.all() {
		if d.member || !d.alias.known || string(t.name(d.declared)) != name {
			continue
		}
		if owner, _ := t.byAlias(d.alias.number, false); len(owner) > 0 {
			return d.alias
		}
	}
	return optional{}
}

// An aliasIndex is a slice if the aliases lie close together, as they nearly always do, and otherwise a map.
type aliasIndex struct {
	first  uint64
	dense  []declared
	sparse map[uint64]declared
}

func (t *table) indexAliases(members bool) aliasIndex {
	aliases := map[uint64]declared{}
	first, last := uint64(math.MaxUint64), uint64(0)
	for d := range t.all() {
		if !d.alias.known || d.member != members {
			continue
		}
		first, last = min(first, d.alias.number), max(last, d.alias.number)
		if other, taken := aliases[d.alias.number]; taken && !bytes.Equal(t.name(other), t.name(d.declared)) {
			d.declared = declared{}
		}
		aliases[d.alias.number] = d.declared
	}
	switch {
	case len(aliases) == 0:
		return aliasIndex{}
	case last-first >= 4*uint64(len(aliases)):
		return aliasIndex{sparse: aliases}
	}
	index := aliasIndex{first: first, dense: make([]declared, last-first+1)}
	for alias, d := range aliases {
		index.dense[alias-first] = d
	}
	return index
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
