package lineproto

import (
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/sinks/internal/respell"
)

const pointTag = "point"

var narrowFields = [...]string{
	record.Float: "value", record.Int: "value_int", record.Uint: "value_uint", record.Bool: "value_bool", record.String: "value_string",
}

const (
	headsBudget = 1 << 20 // Some five thousand series.
	keysBudget  = 2 << 20 // Some forty shapes of a thousand fields, or thousands of small ones.
	takenBudget = 128 << 10
)

// A head is the start of a series' lines: the measurement and the tags.
type head struct {
	series  record.Series
	text    []byte
	altered int
	// scope is as much of the series as the spelling of field names depends on.
	scope record.Series
}

type keysID struct {
	shape *record.Shape
	scope record.Series
}

// keys hold, for each field of a shape, the text from a comma up to the value.
type keys struct {
	id      keysID
	text    []byte
	ends    []int32
	altered int
}

// A takenName is closed to tags, or to fields, because the server has it as the other.
type takenName struct{ measurement, name, mark string }

// AvoidTag respells a tag from now on, because the server has a field of that name. Both names are as the
// server sees them.
func (e *Encoder) AvoidTag(measurement, name string) {
	e.avoid(takenName{measurement, name, respell.Tag})
}

// AvoidField is AvoidTag for a field.
func (e *Encoder) AvoidField(measurement, name string) {
	e.avoid(takenName{measurement, name, respell.Field})
}

func (e *Encoder) avoid(taken takenName) {
	taken.measurement, taken.name = strings.Clone(taken.measurement), strings.Clone(taken.name)
	e.taken.Budget = takenBudget
	e.taken.Put(taken, struct{}{}, len(taken.measurement)+len(taken.name))
	e.heads.Clear()
	e.keys.Clear()
	e.lastHead, e.lastKeys = nil, nil
}

func (e *Encoder) lookUp(r *record.Record) (*head, *keys) {
	if e.lastHead == nil || e.lastHead.series != r.Series {
		e.lastHead = e.headOf(r.Series)
	}
	if id := (keysID{r.Shape, e.lastHead.scope}); e.lastKeys == nil || e.lastKeys.id != id {
		e.lastKeys = e.keysOf(id)
	}
	return e.lastHead, e.lastKeys
}

func (e *Encoder) headOf(series record.Series) *head {
	if known, ok := e.heads.Get(series); ok {
		return known
	}
	h := &head{series: record.Series(strings.Clone(string(series))), text: make([]byte, 0, len(series)+8)}
	add := func(before, name, spelled string) {
		if spelled != name {
			h.altered++
		}
		h.text = appendEscaped(append(h.text, before...), spelled, before != "")
	}
	measurement := Measurement(series)
	add("", series.Measurement(), measurement)
	tagKeys := make([]record.Tag, 0, 8)
	for key, value := range series.Tags() {
		add(",", key, e.tagKey(measurement, key))
		add("=", value, spell(value))
		tagKeys = append(tagKeys, record.Tag{Key: key})
	}
	if e.Dialect.SharedColumns && !e.Dialect.Narrow {
		h.scope = record.NewSeries(series.Measurement(), tagKeys)
	}
	e.heads.Budget = headsBudget
	e.heads.Put(h.series, h, 64+len(series)+cap(h.text)+len(h.scope))
	return h
}

func (e *Encoder) keysOf(id keysID) *keys {
	if known, ok := e.keys.Get(id); ok {
		return known
	}
	k := &keys{id: id, ends: make([]int32, len(id.shape.Fields))}
	for j, field := range id.shape.Fields {
		var name string
		if e.Dialect.Narrow {
			name = spell(field.Name)
			k.text = appendEscaped(append(k.text, ","+pointTag+"="...), name, true)
			k.text = append(append(k.text, ' '), narrowFields[field.Kind]...)
		} else {
			name = e.fieldName(id.scope, field.Name)
			k.text = appendEscaped(append(k.text, ','), name, true)
		}
		if name != field.Name {
			k.altered++
		}
		k.text = append(k.text, '=')
		k.ends[j] = int32(len(k.text))
	}
	e.keys.Budget = keysBudget
	e.keys.Put(id, k, id.shape.Size()+len(id.scope)+cap(k.text)+4*len(k.ends))
	return k
}

// Measurement returns the series' measurement as the server sees it.
func Measurement(series record.Series) string {
	return spellWith(series.Measurement(), func(name string, at int) bool {
		return at == 0 && name[0] == '#' || unspellable(name, at) // The line would be a comment.
	})
}

func (e *Encoder) tagKey(measurement, key string) string {
	spelled := spell(key)
	_, taken := e.taken.Get(takenName{measurement, spelled, respell.Tag})
	if taken || key == "time" || key == "_field" || key == "_measurement" ||
		e.Dialect.Narrow && (key == pointTag || e.Dialect.SharedColumns && slices.Contains(narrowFields[:], key)) {
		return spelled + respell.Tag
	}
	return spelled
}

func (e *Encoder) fieldName(series record.Series, name string) string {
	spelled, taken := spell(name), name == "time"
	if e.Dialect.SharedColumns && !taken {
		if _, taken = series.Tag(name); !taken {
			_, taken = e.taken.Get(takenName{Measurement(series), spelled, respell.Field})
		}
	}
	if taken {
		return spelled + respell.Field
	}
	return spelled
}

func spell(name string) string { return spellWith(name, unspellable) }

func spellWith(name string, unspellable func(string, int) bool) string {
	if name == "" {
		return respell.Empty
	}
	return respell.Name(name, unspellable)
}

// unspellable is true for control characters, and for a backslash that some version would take for an escape.
func unspellable(name string, at int) bool {
	return name[at] < ' ' || name[at] == '\\' && (at+1 == len(name) || strings.IndexByte(`\,= "`, name[at+1]) >= 0)
}

func appendEscaped(dst []byte, name string, equalsToo bool) []byte {
	for i := range len(name) {
		if c := name[i]; c == ',' || c == ' ' || c == '=' && equalsToo {
			dst = append(dst, '\\')
		}
		dst = append(dst, name[i])
	}
	return dst
}
