package script

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dop251/goja"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

// The limits on what main returns.
const (
	MaxOutput      = 4 << 20
	MaxOutputDepth = 32
)

var (
	errOutput  = fmt.Errorf("the script returns more than %d MiB", MaxOutput>>20)
	errDeep    = fmt.Errorf("the script returns a value that contains itself, or is nested more than %d levels deep", MaxOutputDepth)
	errPromise = errors.New("the script returns a Promise; main cannot be async")
)

// write appends v to the output. JSON.stringify would not do: it knows no limit, and hides NaN.
func (m *machine) write(v goja.Value, depth int) {
	switch v := v.(type) {
	case *goja.Object:
		m.writeObject(v, depth)
	case goja.String:
		m.writeString(v)
	case nil, *goja.Symbol:
		m.output = append(m.output, "null"...)
	default:
		m.writeScalar(v)
	}
	m.checkOutput(0)
}

func (m *machine) checkOutput(more int) {
	if len(m.output)+more > MaxOutput {
		panic(failure{errOutput})
	}
}

func (m *machine) writeString(v goja.String) {
	m.checkOutput(v.Length())
	text := v.String()
	if !utf8.ValidString(text) {
		// The engine hands a long argument back as it came, although the script sees U+FFFD for each stray byte.
		text = strings.Map(func(r rune) rune { return r }, text)
		m.checkOutput(len(text))
	}
	m.output = wire.AppendQuoted(m.output, text, MaxOutput)
}

func (m *machine) writeScalar(v goja.Value) {
	switch {
	case goja.IsUndefined(v):
		m.output = append(m.output, "null"...)
	case !goja.IsNumber(v):
		m.output = append(m.output, v.String()...)
	default:
		switch f := v.ToFloat(); {
		case math.IsNaN(f) || math.IsInf(f, 0):
			m.output = append(m.output, "nan"...)
		case math.Abs(f) < 1<<53 && math.Abs(f) >= 1e-6:
			m.output = strconv.AppendFloat(m.output, f, 'f', -1, 64)
		default:
			m.output = strconv.AppendFloat(m.output, f, 'g', -1, 64)
		}
	}
}

func (m *machine) writeObject(o *goja.Object, depth int) {
	if depth == MaxOutputDepth {
		panic(failure{errDeep})
	}
	exported := o.ExportType()
	if exported == reflect.TypeFor[time.Time]() && o.Export() == nil {
		m.output = append(m.output, "nan"...) // An invalid Date's toJSON gives null, which would pass for no time.
		return
	}
	if toJSON, ok := goja.AssertFunction(o.Get("toJSON")); ok {
		m.write(must(toJSON(o)), depth+1)
		return
	}
	switch {
	case exported == reflect.TypeFor[*goja.Promise]():
		panic(failure{errPromise})
	case o.ClassName() == "Array" || o.Get("BYTES_PER_ELEMENT") != nil:
		m.output = append(m.output, '[')
		for i := range m.lengthOf(o) {
			if i > 0 {
				m.output = append(m.output, ',')
			}
			m.write(o.Get(strconv.FormatInt(i, 10)), depth+1)
		}
		m.output = append(m.output, ']')
	case exported != reflect.TypeFor[map[string]any]() || isOpaque(o):
		// As {} it would lose its content in silence.
		panic(failure{fmt.Errorf("the script returns what is neither a plain object nor an array: %.64s", o.String())})
	default:
		m.output = append(m.output, '{')
		for i, key := range o.Keys() {
			if i > 0 {
				m.output = append(m.output, ',')
			}
			m.output = append(wire.AppendQuoted(m.output, key, MaxOutput), ':')
			m.write(o.Get(key), depth+1)
		}
		m.output = append(m.output, '}')
	}
}

// isOpaque reports whether an object has its content elsewhere than in keys, as a DataView, an iterator and an Error do.
func isOpaque(o *goja.Object) bool {
	return (o.ClassName() != "Object" || o.GetSymbol(goja.SymToStringTag) != nil) && len(o.Keys()) == 0
}
