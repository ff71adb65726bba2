// Package compute adds the fields that formulas work out.
//
// Formulas are in the language of expr, whose parser reads them. Its machine does not run them, because it allocates
// for every operation, lets integers wrap around, and makes 0.30000000000000004 of 0.1 + 0.2.
package compute

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"
	"github.com/expr-lang/expr/parser/operator"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

const (
	maxFormula = 8 << 10
	// maxTerms bounds the work of a formula. The parser uses one node twice in a < b < c and in a ?: b, so each
	// level of brackets can double it.
	maxTerms = 4 * maxFormula
)

// wideInteger is the function that stands in for an integer which expr cannot hold on a 32-bit processor.
const wideInteger = "__integer"

// A Formula is safe for concurrent use.
type Formula struct {
	Text     string
	Operands []Operand
	root     term
}

// An Operand is a point that a formula uses.
type Operand struct {
	Name string
	// Present says that its value in the same record is used, and Earlier that one from before may be.
	Present, Earlier bool
}

// Parse checks all of a formula but whether its points exist.
func Parse(source string) (*Formula, error) {
	if len(source) > maxFormula {
		return nil, fmt.Errorf("the formula is longer than %d bytes", maxFormula)
	}
	tree, err := parser.Parse(widenIntegers(source))
	if fault, ok := errors.AsType[*file.Error](err); ok {
		err = errors.New(fault.Message)
	}
	if err != nil {
		return nil, fmt.Errorf(`the formula cannot be read: %w; write a name with spaces or signs as point("its name")`, err)
	}
	if hasLineComment(source) {
		return nil, errors.New("a formula has no operator //; write floor(a / b)")
	}
	c := compiler{Formula: &Formula{Text: source}}
	if c.root = c.term(tree.Node); c.err == nil && len(c.Operands) == 0 {
		c.err = errors.New(`the formula uses no point, so nothing would make it run; write a name in quotes as point("its name")`)
	}
	return c.Formula, c.err
}

// hasLineComment finds the // that the parser would skip, with the rest of its line.
func hasLineComment(source string) bool {
	tokens, _ := lexer.Lex(file.NewSource(source)) // The parser has accepted it.
	runes := []rune(source)
	for _, token := range tokens {
		if token.Kind == lexer.String {
			clear(runes[token.From:token.To])
		}
	}
	return strings.Contains(string(runes), "//")
}

// widenIntegers makes a formula mean the same on every processor.
func widenIntegers(source string) string {
	tokens, _ := lexer.Lex(file.NewSource(source)) // The parser reports any fault.
	runes := []rune(source)
	for _, token := range slices.Backward(tokens) {
		digits, base := strings.ReplaceAll(token.Value, "_", ""), 0
		if strings.Trim(digits, "0123456789") == "" {
			base = 10 // To the parser, a leading zero does not mean octal.
		}
		if n, err := strconv.ParseInt(digits, base, 64); token.Kind == lexer.Number && err == nil && n > math.MaxInt32 {
			runes = slices.Replace(runes, token.From, token.To, []rune(fmt.Sprintf(` %s("%d")`, wideInteger, n))...)
		}
	}
	return string(runes)
}

type compiler struct {
	*Formula
	terms int
	err   error
}

func (c *compiler) fail(format string, args ...any) term {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return nil
}

func (c *compiler) term(node ast.Node) term {
	if c.terms++; c.terms > maxTerms {
		return c.fail("the formula is nested too deeply; give a part of it a name of its own")
	}
	switch n := node.(type) {
	case *ast.IntegerNode:
		return constant(whole(int64(n.Value)))
	case *ast.FloatNode:
		return constant(operand(number.Shortest(n.Value), nil))
	case *ast.BoolNode:
		return constant(truth(n.Value))
	case *ast.StringNode:
		return constant(value{text: n.Value, kind: text})
	case *ast.NilNode:
		return constant(value{})
	case *ast.IdentifierNode, *ast.MemberNode:
		return c.call("point", []ast.Node{n})
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return conditional(c.number(n.Cond), c.term(n.Exp1), c.term(n.Exp2))
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		return c.call(n.Callee.String(), n.Arguments)
	}
	return c.fail("a formula has numbers, points, operators and functions, but nothing like %s", wire.Excerpt(node.String()))
}

// number is term where text can only be a mistake.
func (c *compiler) number(node ast.Node) term {
	switch n := node.(type) {
	case *ast.StringNode:
		return c.fail("%q is text; for the point of that name, write point(%[1]q)", wire.Excerpt(n.Value))
	case *ast.NilNode:
		return c.fail("nil is no number; x ?? 0 gives 0 where x has no value")
	}
	return c.term(node)
}

func (c *compiler) unary(n *ast.UnaryNode) term {
	switch operand := c.number(n.Node); n.Operator {
	case "-":
		return single(negate, operand)
	case "+":
		return pair(add, constant(whole(0)), operand)
	default:
		return single(func(a value) value { return truth(a.float() == 0) }, operand)
	}
}

func (c *compiler) binary(n *ast.BinaryNode) term {
	// The parser reads "not a > 5" as "(not a) > 5". Only expr's checker of types would refuse that.
	if left, ok := n.Left.(*ast.UnaryNode); ok && (left.Operator == "not" || left.Operator == "!") &&
		(n.Operator == "==" || n.Operator == "!=" || operator.IsComparison(n.Operator)) {
		return c.fail("%s applies before %s; write %[1]s (a %[2]s b)", left.Operator, n.Operator)
	}
	switch n.Operator {
	case "==", "!=":
		for _, side := range []ast.Node{n.Left, n.Right} {
			if _, isNil := side.(*ast.NilNode); isNil {
				return c.number(side)
			}
		}
		return equal(n.Operator == "==", c.term(n.Left), c.term(n.Right))
	case "&&", "and", "||", "or":
		return logical(n.Operator == "||" || n.Operator == "or", c.number(n.Left), c.number(n.Right))
	case "??":
		return otherwise(c.term(n.Left), c.term(n.Right))
	}
	if f := arithmetic[n.Operator]; f != nil {
		return pair(f, c.number(n.Left), c.number(n.Right))
	}
	return c.fail("a formula has no operator %s", n.Operator)
}

func (c *compiler) call(name string, args []ast.Node) term {
	switch name = strings.ToLower(name); {
	case name == "point" || name == "last" || name == "previous":
		return c.point(name, args)
	case name == wideInteger && len(args) == 1:
		n, _ := strconv.ParseInt(strings.Trim(args[0].String(), `"`), 10, 64)
		return constant(whole(n))
	case singles[name] != nil && len(args) == 1:
		return single(singles[name], c.number(args[0]))
	case pairs[name] != nil && (len(args) == 2 || len(args) > 2 && (name == "min" || name == "max")):
		result := c.number(args[0])
		for _, arg := range args[1:] {
			result = pair(pairs[name], result, c.number(arg))
		}
		return result
	case singles[name] != nil:
		return c.fail("%s takes one value, not %d", name, len(args))
	case pairs[name] != nil:
		return c.fail("%s takes two values, not %d", name, len(args))
	}
	known := slices.AppendSeq(slices.AppendSeq([]string{"point", "last", "previous"}, maps.Keys(singles)), maps.Keys(pairs))
	slices.Sort(known)
	return c.fail("%q is no function; there are %s", wire.Excerpt(name), strings.Join(slices.Compact(known), ", "))
}

// point compiles point(x), last(x) and previous(x). The last two may be given the greatest age of the value.
func (c *compiler) point(function string, args []ast.Node) term {
	name, age := "", option.Duration(math.MaxInt64)
	if len(args) == 1 || len(args) == 2 && function != "point" {
		name = nameOf(args[0])
	}
	if name == "" {
		return c.fail(`%s takes the name of a point, as in %[1]s(voltage) or %[1]s("DC voltage")`, function)
	}
	if len(args) == 2 {
		if limit, ok := args[1].(*ast.StringNode); !ok || age.UnmarshalText([]byte(limit.Value)) != nil {
			return c.fail(`the greatest age of a value is a time in quotes, as in %s(voltage, "5m")`, function)
		}
	}
	i := slices.IndexFunc(c.Operands, func(o Operand) bool { return o.Name == name })
	if i < 0 {
		i, c.Operands = len(c.Operands), append(c.Operands, Operand{Name: name})
	}
	o := &c.Operands[i]
	o.Present, o.Earlier = o.Present || function != "previous", o.Earlier || function != "point"
	switch function {
	case "last":
		return func(s *scope) value { return s.last(i, time.Duration(age)) }
	case "previous":
		return func(s *scope) value { return s.earlier(i, s.time-1, time.Duration(age)) }
	}
	return func(s *scope) value { return s.present(i) }
}

// nameOf returns the name that a node spells, with any dots, or "".
func nameOf(node ast.Node) string {
	switch n := node.(type) {
	case *ast.StringNode:
		return n.Value
	case *ast.IdentifierNode:
		return n.Value
	case *ast.MemberNode:
		key, ok := n.Property.(*ast.StringNode)
		if owner := nameOf(n.Node); ok && owner == "$env" {
			return key.Value
		} else if ok && owner != "" {
			return owner + "." + key.Value
		}
	}
	return ""
}
