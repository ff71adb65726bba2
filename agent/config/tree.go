package config

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// maxWeight bounds a file with its aliases written out. It counts bytes of text, and one for each value.
const maxWeight = 4 * int(maxFileSize)

const givenTwice = "this key is given twice, first on line %d"

type nodeKind uint8

const (
	null nodeKind = iota
	scalar
	list
	mapping
)

// A node is a value of the file. A scalar keeps its text as written: only the field that it fills
// knows whether 0123 is a number. Aliases share their anchor's node.
type node struct {
	kind nodeKind
	line int
	text string
	// quote is the sign that stood around the text, or 0.
	quote byte
	// children are the items of a list, which have no name, or the entries of a mapping.
	children []child
	weight   int
}

type child struct {
	name  string
	line  int
	value *node
}

// get finds an entry however the file spells its key, and gives it the name that was asked for.
func (n *node) get(name string) (child, bool) {
	at := slices.IndexFunc(n.children, func(c child) bool { return c.name == name })
	if folded := fold(name); at < 0 {
		at = slices.IndexFunc(n.children, func(c child) bool { return fold(c.name) == folded })
	}
	if at < 0 {
		return child{}, false
	}
	c := n.children[at]
	c.name = name
	return c, true
}

// find follows a dotted key as far as the file has it.
func (c child) find(key string) child {
	for i, below := range c.value.children {
		names := []string{below.name}
		if c.value.kind == list {
			names = []string{strconv.Itoa(i), "[" + strconv.Itoa(i) + "]"}
		}
		for _, name := range names {
			if name != "" && within(key, name) {
				return below.find(strings.TrimPrefix(key[len(name):], "."))
			}
		}
	}
	first, rest, _ := strings.Cut(key, ".")
	if below, ok := c.value.get(first); ok && first != "" {
		return below.find(rest)
	}
	return c
}

func (n *node) eachScalar(visit func(text string)) {
	if n.kind == scalar {
		visit(n.text)
	}
	for _, c := range n.children {
		c.value.eachScalar(visit)
	}
}

var quotes = map[token.Type]byte{token.SingleQuoteType: '\'', token.DoubleQuoteType: '"'}

// A builder turns the parser's tree into nodes, resolving aliases and merge keys.
type builder struct {
	*report
	anchors map[string]*node
	weight  int
}

func (b *builder) build(from ast.Node) *node {
	if from == nil {
		return &node{}
	}
	n := &node{line: lineOf(from)}
	before := b.weight
	switch from := from.(type) {
	case *ast.NullNode:
	case *ast.MappingNode:
		b.fillMapping(n, from.Values)
	case *ast.MappingValueNode:
		b.fillMapping(n, []*ast.MappingValueNode{from})
	case *ast.MappingKeyNode:
		return b.build(from.Value)
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range from.Values {
			value := b.build(item)
			n.children = append(n.children, child{line: lineOf(item), value: value})
		}
	case *ast.AnchorNode:
		value := b.build(from.Value)
		if value.kind == null {
			b.add(n.line, "", "this anchor marks nothing; a value that starts with & needs quotes")
		}
		b.anchors[from.Name.GetToken().Value] = value
		return value
	case *ast.AliasNode:
		value := b.anchors[from.Value.GetToken().Value]
		if value == nil {
			b.add(n.line, "", "no anchor of this name comes before; a value that starts with * needs quotes")
		} else if b.charge(n.line, value.weight) {
			return value
		}
	case *ast.TagNode:
		if from.Start.Value == "!!str" {
			return b.build(from.Value)
		}
		b.add(n.line, "", "YAML tags are not supported; a value that starts with ! needs quotes")
	case *ast.LiteralNode:
		n.kind, n.text, n.quote = scalar, unmasker.Replace(from.Value.Value), '|'
	default:
		n.kind, n.text = scalar, unmasker.Replace(from.GetToken().Value)
		n.quote = quotes[from.GetToken().Type]
		if n.quote == 0 && strings.Contains(strings.TrimSpace(from.GetToken().Origin), "\t") {
			// The lexer has dropped it.
			b.add(n.line, "", "a value with a tab in it needs quotes")
		}
		if n.quote == 0 {
			n.text = trimInvisible(n.text)
		}
	}
	b.charge(n.line, 1+len(n.text))
	n.weight = b.weight - before
	return n
}

// isInvisible is true of white space, and of the formatting signs that come with text copied from a page or a chat.
// Those beyond the first plane are parts of emoji.
func isInvisible(r rune) bool { return unicode.IsSpace(r) || r <= 0xFFFF && unicode.Is(unicode.Cf, r) }

func trimInvisible(text string) string { return strings.TrimFunc(text, isInvisible) }

// charge adds to the weight of the file, and reports whether that is still within the bound.
func (b *builder) charge(line, weight int) bool {
	if b.weight > maxWeight {
		return false
	}
	if b.weight += weight; b.weight > maxWeight {
		b.add(line, "", "the aliases expand to more than %v", 4*maxFileSize)
	}
	return b.weight <= maxWeight
}

func (b *builder) fillMapping(n *node, pairs []*ast.MappingValueNode) {
	n.kind = mapping
	lines := make(map[string]int, len(pairs))
	var merged []child
	for _, pair := range pairs {
		key, line := b.build(pair.Key), lineOf(pair.Key)
		value := b.build(pair.Value)
		first, repeated := lines[key.text]
		switch {
		case pair.Key.IsMergeKey():
			merged = append(merged, b.mergedBy(value, line)...)
		case key.kind != scalar:
			b.add(line, "", "a key must be text; quote it")
		case repeated:
			b.add(line, join("", key.text), givenTwice, first)
		default:
			lines[key.text] = line
			n.children = append(n.children, child{name: key.text, line: line, value: value})
		}
	}
	for _, c := range merged {
		if _, overridden := lines[c.name]; !overridden {
			lines[c.name] = c.line
			n.children = append(n.children, c)
		}
	}
}

// mergedBy returns the entries that the value of a << key brings in.
func (b *builder) mergedBy(value *node, line int) (entries []child) {
	sources := []child{{value: value}}
	if value.kind == list {
		sources = value.children
	}
	for _, source := range sources {
		switch source.value.kind {
		case mapping:
			entries = append(entries, source.value.children...)
		case scalar, list:
			b.add(line, "", "<< takes the alias of a mapping, or a list of such aliases")
		}
	}
	return entries
}
