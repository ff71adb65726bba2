package standin

import (
	"errors"
	"regexp"
	"strings"
)

// A line is split only as far as the stand-ins' own rules need.
type line struct {
	text, measurement string
	tags              []string // The keys.
	fields            []field
	// stored is the text for InfluxDB 1.x.
	stored string
	err    error
}

type field struct {
	name, kind string
	length     int // Of a string.
}

const (
	name  = `(?:\\.|[^\\,= \n])+`
	value = `"(?s:\\.|[^\\"])*"|[^, \n"]+`
)

var (
	headPattern  = regexp.MustCompile(`^((?:\\.|[^\\, \n])+)((?:,` + name + `=` + name + `)*) `)
	tagPattern   = regexp.MustCompile(`,(` + name + `)=` + name)
	fieldPattern = regexp.MustCompile(`^(` + name + `)=(` + value + `)(,?)`)
	floatPattern = regexp.MustCompile(`^-?\d+(\.\d*)?([eE][-+]?\d+)?$`)
	unescape     = strings.NewReplacer(`\,`, ",", `\=`, "=", `\ `, " ", `\"`, `"`, `\\`, `\`).Replace

	errNoFields = errors.New("No fields were provided") //nolint:staticcheck // InfluxDB 3's words.
)

func parseLines(body string) []line {
	var lines []line
	for body != "" {
		if body[0] == '\n' || body[0] == '#' {
			_, body, _ = strings.Cut(body, "\n")
			continue
		}
		l, used := parseLine(body)
		tail, rest, _ := strings.Cut(body[used:], "\n")
		l.text, l.stored = body[:used]+tail, l.stored+tail
		lines, body = append(lines, l), rest
	}
	return lines
}

// parseLine reads up to the end of the fields.
func parseLine(text string) (l line, used int) {
	head := headPattern.FindStringSubmatch(text)
	if head == nil {
		return line{err: errNoFields}, 0
	}
	l.measurement, used = unescape(head[1]), len(head[0])
	for _, tag := range tagPattern.FindAllStringSubmatch(head[2], -1) {
		l.tags = append(l.tags, unescape(tag[1]))
	}
	stored := []string{head[0]}
	for more := true; more; {
		m := fieldPattern.FindStringSubmatch(text[used:])
		if m == nil || kindOf(m[2]) == "" {
			return line{err: errNoFields}, used
		}
		f, v := field{name: unescape(m[1]), kind: kindOf(m[2])}, m[2]
		switch f.kind {
		case "string":
			f.length = len(unescape(v)) - len(`""`)
		case "uinteger":
			v = `"` + v + `"`
		}
		l.fields, stored = append(l.fields, f), append(stored, m[1], "=", v, m[3])
		used, more = used+len(m[0]), m[3] != ""
	}
	l.stored = strings.Join(stored, "")
	return l, used
}

func kindOf(value string) string {
	switch lower := strings.ToLower(value[:min(len(value), 6)]); {
	case value[0] == '"':
		return "string"
	case lower == "t" || lower == "true" || lower == "f" || lower == "false":
		return "boolean"
	case strings.HasSuffix(value, "i"):
		return "integer"
	case strings.HasSuffix(value, "u"):
		return "uinteger"
	case floatPattern.MatchString(value):
		return "float"
	}
	return ""
}
