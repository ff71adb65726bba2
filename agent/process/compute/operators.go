package compute

import "math"

// arithmetic has the operators, and pairs the functions, that take two numbers.
var (
	arithmetic = map[string]func(a, b value) value{
		"+": add, "-": subtract, "*": multiply, "/": divide, "%": remainder, "**": power, "^": power,
		"<":  func(a, b value) value { return truth(compare(a, b) < 0) },
		"<=": func(a, b value) value { return truth(compare(a, b) <= 0) },
		">":  func(a, b value) value { return truth(compare(a, b) > 0) },
		">=": func(a, b value) value { return truth(compare(a, b) >= 0) },
	}
	pairs = map[string]func(a, b value) value{
		"min":    func(a, b value) value { return pick(compare(a, b) <= 0, a, b).asNumber() },
		"max":    func(a, b value) value { return pick(compare(a, b) >= 0, a, b).asNumber() },
		"round":  round,
		"atan2":  func(a, b value) value { return float(math.Atan2(a.float(), b.float())) },
		"bitand": bitwise(func(a, b int64) value { return whole(a & b) }),
		"bitor":  bitwise(func(a, b int64) value { return whole(a | b) }),
		"bitxor": bitwise(func(a, b int64) value { return whole(a ^ b) }),
		"bitshl": bitwise(func(a, b int64) value { return pick(b >= 0 && b < 63, multiply(whole(a), whole(1<<(b&63))), value{}) }),
		"bitshr": bitwise(func(a, b int64) value { return pick(b >= 0, whole(a>>max(b, 0)), value{}) }),
	}
)

// singles has the functions of one number.
var singles = map[string]func(a value) value{
	"abs":   func(a value) value { return pick(a.float() < 0, negate(a), add(a, whole(0))) },
	"floor": func(a value) value { return truncate(a, -1) },
	"ceil":  func(a value) value { return truncate(a, 1) },
	"int":   func(a value) value { return truncate(a, 0) },
	"round": func(a value) value { return round(a, whole(0)) },
	"sqrt":  inFloats(math.Sqrt), "exp": inFloats(math.Exp), "ln": inFloats(math.Log), "log10": inFloats(math.Log10),
	"sin": inFloats(math.Sin), "cos": inFloats(math.Cos), "tan": inFloats(math.Tan),
	"asin": inFloats(math.Asin), "acos": inFloats(math.Acos), "atan": inFloats(math.Atan),
}

func pick(first bool, a, b value) value {
	if first {
		return a
	}
	return b
}

func inFloats(f func(float64) float64) func(value) value {
	return func(a value) value { return float(f(a.float())) }
}

func bitwise(f func(a, b int64) value) func(a, b value) value {
	return func(a, b value) value {
		x, whole1 := a.integer()
		y, whole2 := b.integer()
		return pick(whole1 && whole2, f(x, y), value{})
	}
}

// A term is a part of a formula, ready to be worked out.
type term func(*scope) value

func constant(v value) term { return func(*scope) value { return v } }

func single(f func(value) value, operand term) term {
	return func(s *scope) value {
		a := operand(s)
		if !a.numeric() {
			return failed(a, a)
		}
		return f(a)
	}
}

func pair(f func(a, b value) value, left, right term) term {
	return func(s *scope) value {
		a, b := left(s), right(s)
		if !a.numeric() || !b.numeric() {
			return failed(a, b)
		}
		return f(a, b)
	}
}

func equal(wanted bool, left, right term) term {
	return func(s *scope) value {
		switch a, b := left(s), right(s); {
		case a.numeric() && b.numeric():
			return truth(compare(a, b) == 0 == wanted)
		case a.kind == text && b.kind == text:
			return truth(a.text == b.text == wanted)
		default:
			return failed(a, b)
		}
	}
}

// logical is "or" if decisive is true, and otherwise "and". One operand may decide it without the other.
func logical(decisive bool, left, right term) term {
	return func(s *scope) value {
		a, b := left(s), right(s)
		switch {
		case a.numeric() && (a.float() != 0) == decisive, b.numeric() && (b.float() != 0) == decisive:
			return truth(decisive)
		case a.numeric() && b.numeric():
			return truth(!decisive)
		}
		return failed(a, b)
	}
}

func otherwise(left, right term) term {
	return func(s *scope) value {
		if a := left(s); a.kind != none {
			return a
		}
		return right(s)
	}
}

func conditional(condition, yes, no term) term {
	return func(s *scope) value {
		switch c := condition(s); {
		case !c.numeric():
			return failed(c, c)
		case c.float() != 0:
			return yes(s)
		}
		return no(s)
	}
}
