package config

import (
	"errors"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/edgespool/edgespool/agent/config/option"
)

const (
	maxFileSize option.Size = 1 << 20
	maxDepth                = 32
	// maxKeys is needed because the parser's time grows with the square of the keys in one mapping.
	maxKeys = 20_000
)

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readText leaves the path out of its errors, since a secret may have been written in its place.
func readText(path string) (string, error) {
	text, err := option.Path(path).ReadText(maxFileSize)
	return string(text), withoutPath(err)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// parseYAML returns the body of the one document in source: nil if it is empty or has a fault.
func (r *report) parseYAML(source string) ast.Node {
	source = newlines.Replace(source)
	lines := strings.Split(source, "\n")
	for i, line := range lines {
		if strings.ContainsRune(line, utf8.RuneError) || strings.ContainsRune(line, 0) {
			r.add(i+1, "", "this is not UTF-8 text; save the file as UTF-8")
			return nil
		}
		if strings.TrimSpace(line) == "" {
			lines[i] = "" // The lexer refuses a tab even on a line with nothing else.
		}
	}
	tokens := lexer.Tokenize(maskReferences(strings.Join(lines, "\n")))
	r.checkLimits(tokens)
	if r.checkIndentation(lines, tokens); len(r.Faults) > 0 {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		r.syntaxFault(err, lines)
		return nil
	}
	var body ast.Node
	for _, document := range file.Docs {
		switch {
		case document.Body == nil || document.Body.Type() == ast.DirectiveType:
		case body != nil:
			r.add(lineOf(document.Body), "", "a second document starts here; remove the --- before it")
			return nil
		default:
			body = document.Body
		}
	}
	return body
}

// checkLimits runs before the parser, whose memory grows with the square of the depth.
func (r *report) checkLimits(tokens token.Tokens) {
	flow, inLine, line, keys := 0, 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			line, inLine = t.Position.Line, 0
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(0, flow-1)
		case token.SequenceEntryType, token.MappingKeyType:
			inLine++
		case token.MappingValueType:
			keys++
		}
		switch {
		case flow+inLine > maxDepth:
			r.add(line, "", "nested more than %d levels deep", maxDepth)
			return
		case keys > maxKeys:
			r.add(line, "", "more than %d keys; a pattern such as YC_* stands for many fields", maxKeys)
			return
		}
	}
}

// checkIndentation reports the first line that is indented with what only looks like spaces. Inside
// brackets, as in JSON, tabs are fine, and so is anything in a text of several lines.
func (r *report) checkIndentation(lines []string, tokens token.Tokens) {
	flow, checked := 0, 0
	for _, t := range tokens {
		inText := t.Prev != nil && (t.Prev.Type == token.LiteralType || t.Prev.Type == token.FoldedType)
		if line := t.Position.Line; line > checked && line <= len(lines) && !inText && t.Type != token.CommentType {
			checked = line
			switch first, _ := utf8.DecodeRuneInString(strings.TrimLeft(lines[line-1], " ")); {
			case first == '\t' && flow == 0:
				r.add(line, "", "this line is indented with a tab; YAML takes only spaces")
				return
			case first == '\u00a0' || first == '\u3000':
				r.add(line, "", "this line is indented with no-break or wide spaces, as when copied from a web page; type ordinary spaces")
				return
			}
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow--
		}
	}
}

// syntaxFault words a parser's error anew, since its own text quotes the lines around it.
func (r *report) syntaxFault(err error, lines []string) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		r.add(0, "", "not valid YAML")
		return
	}
	line, message := syntax.GetToken().Position.Line, syntax.GetMessage()
	line = max(1, min(line, len(lines)))
	source := strings.TrimSpace(lines[line-1])
	switch has := func(part string) bool { return strings.Contains(message, part) }; {
	case strings.HasPrefix(source, "```"):
		message = "remove the ``` lines, which belong to the page that this was copied from"
	case strings.HasPrefix(source, "//"):
		message = "a comment starts with #"
	case strings.Contains(source, "\u00a0"):
		message = "this line has a no-break space, as when copied from a web page; type an ordinary one"
	case strings.Contains(source, "：") && !strings.Contains(source, ": "):
		message = "this line has a wide colon (：); type a plain one, and a space after it"
	case has("escape"):
		message = `a backslash in double quotes starts an escape; use single quotes, as in 'C:\data'`
	case has("reserved character"), has("invalid tag"), has("header option"):
		message = "a value that starts with a sign such as @, `, !, %, | or > needs quotes"
	case has("tab character"), has("'\t'"):
		message = "a tab stands where YAML takes only spaces"
	case has("quoted text"):
		message = "a quote opens here and is never closed"
	case strings.ContainsAny(reference.ReplaceAllString(source, ""), "{}[]"):
		message += "; check the brackets, and quote any value that holds { } [ ] or a comma"
	default:
		message += "; check the indentation and the space after each colon, and quote any value that holds a colon"
	}
	r.add(line, "", "not valid YAML: %s", message)
}

func lineOf(n ast.Node) int {
	if t := n.GetToken(); t != nil && t.Position != nil {
		return t.Position.Line
	}
	return 0
}
