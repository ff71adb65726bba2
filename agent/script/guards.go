package script

import (
	"fmt"
	"strings"
	"sync"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"
)

const (
	// maxItems bounds an array that a built-in function walks or makes, at 16 bytes an item.
	maxItems = MaxMemory / 16
	// maxParseDepth keeps JSON.parse, which recurses, from overflowing Go's stack and so ending the process.
	maxParseDepth = 256
	// maxParseValues keeps what JSON.parse makes near MaxMemory; an object takes some 250 bytes.
	maxParseValues = MaxMemory / 128
)

// A match that is given up counts as no match, so that must happen only after the call has been stopped.
var limitBacktracking = sync.OnceFunc(func() { regexp2.DefaultMatchTimeout = 5 * MaxTimeout })

// guardBuiltIns checks the sizes given to the built-in functions that could take any time or memory in
// one step, as they would with a length read from a garbled payload.
func (m *machine) guardBuiltIns() {
	limitBacktracking()
	// With eval, a payload would be code.
	_ = m.vm.GlobalObject().Delete("eval")

	m.guard(m.global("JSON"), "parse", func(call goja.FunctionCall) { m.checkJSON(call.Argument(0).String()) })

	text := m.global("String").Get("prototype").ToObject(m.vm)
	m.guard(text, "repeat", func(call goja.FunctionCall) {
		m.checkSize(float64(m.lengthOf(call.This))*call.Argument(0).ToFloat(), MaxMemory/2)
	})
	for _, name := range []string{"padStart", "padEnd"} {
		m.guard(text, name, func(call goja.FunctionCall) { m.checkSize(call.Argument(0).ToFloat(), MaxMemory/2) })
	}
	m.guard(text, "split", func(call goja.FunctionCall) {
		pieces := m.lengthOf(call.This)
		if separator, ok := call.Argument(0).(goja.String); ok && separator.Length() > 0 && pieces > maxItems/2 {
			pieces = int64(strings.Count(call.This.String(), separator.String()))
		}
		m.checkSize(float64(pieces), maxItems/2)
	})

	// An array gets any length for free, from new Array(n) or a[n] = 0. To walk it is what costs.
	array := m.global("Array")
	m.guard(array, "from", func(call goja.FunctionCall) { m.checkSize(float64(m.lengthOf(call.Argument(0))), maxItems) })
	m.guard(m.global("Function").Get("prototype").ToObject(m.vm), "apply", func(call goja.FunctionCall) {
		m.checkSize(float64(m.lengthOf(call.Argument(1))), maxItems)
	})
	methods := array.Get("prototype").ToObject(m.vm)
	for _, name := range methods.GetOwnPropertyNames() {
		switch name {
		case "constructor", "length", "push", "pop", "at", "values", "keys", "entries", "toString":
		case "join":
			m.guard(methods, name, func(call goja.FunctionCall) {
				items := float64(m.lengthOf(call.This))
				m.checkSize(16*items+items*float64(m.lengthOf(call.Argument(0))), MaxMemory)
			})
		default:
			m.guard(methods, name, func(call goja.FunctionCall) { m.checkSize(float64(m.lengthOf(call.This)), maxItems) })
		}
	}

	for name, width := range map[string]float64{
		"ArrayBuffer": 1, "Int8Array": 1, "Uint8Array": 1, "Uint8ClampedArray": 1, "Int16Array": 2, "Uint16Array": 2,
		"Int32Array": 4, "Uint32Array": 4, "Float32Array": 4, "Float64Array": 8, "BigInt64Array": 8, "BigUint64Array": 8,
	} {
		m.guardBuffer(name, width)
	}
}

func (m *machine) guard(owner *goja.Object, name string, check func(goja.FunctionCall)) {
	builtIn := owner.Get(name).Export().(func(goja.FunctionCall) goja.Value)
	_ = owner.Set(name, func(call goja.FunctionCall) goja.Value {
		check(call)
		return builtIn(call)
	})
}

func (m *machine) guardBuffer(name string, width float64) {
	builtIn := m.global(name)
	construct, _ := goja.AssertConstructor(builtIn)
	var guarded goja.Value
	guarded = m.vm.ToValue(m.vm.NewProxy(builtIn, &goja.ProxyTrapConfig{
		Construct: func(_ *goja.Object, args []goja.Value, newTarget *goja.Object) *goja.Object {
			if len(args) > 0 {
				if _, isObject := args[0].(*goja.Object); isObject {
					m.checkSize(float64(m.lengthOf(args[0]))*width, MaxMemory)
				} else {
					m.checkSize(args[0].ToFloat()*width, MaxMemory)
				}
			}
			if newTarget == guarded {
				newTarget = builtIn
			}
			return must(construct(newTarget, args...))
		},
	}))
	_ = m.vm.Set(name, guarded)
	// The engine's own instanceof does not see through a proxy.
	isPrototypeOf, _ := goja.AssertFunction(builtIn.Get("isPrototypeOf"))
	_ = builtIn.DefineDataPropertySymbol(goja.SymHasInstance, m.vm.ToValue(func(call goja.FunctionCall) goja.Value {
		return must(isPrototypeOf(call.This.ToObject(m.vm).Get("prototype"), call.Argument(0)))
	}), goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_FALSE)
}

func (m *machine) lengthOf(v goja.Value) int64 {
	switch v := v.(type) {
	case goja.String:
		return int64(v.Length())
	case *goja.Object:
		if length := v.Get("length"); length != nil {
			return length.ToInteger()
		}
	}
	return 0
}

func (m *machine) checkSize(size, most float64) {
	if size > most {
		panic(failure{fmt.Errorf("%w: %s", ErrMemory, place(m.vm.CaptureCallStack(0, nil)))})
	}
}

func (m *machine) checkJSON(text string) {
	depth, values, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == ',':
			values++
		case c == '[' || c == '{':
			if depth, values = depth+1, values+1; depth > maxParseDepth {
				panic(failure{fmt.Errorf("the script parses JSON that is nested more than %d levels deep: %s",
					maxParseDepth, place(m.vm.CaptureCallStack(0, nil)))})
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	m.checkSize(float64(values), maxParseValues)
}
