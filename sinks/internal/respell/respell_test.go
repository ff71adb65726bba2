package respell

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestASpellingLeadsBackToItsName(t *testing.T) {
	substitution := regexp.MustCompile(`%x[0-9A-F]{2}|%(empty|tag|field|unsigned)`)
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{"%", "x", "0", "A", "25", "%x", "\n", "\xff", "\xc3", "ü", "\ufffd", "tag", "empty"}))
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(pieces.Draw(t, "name"), "")
		spelled := Name(name, func(name string, at int) bool { return name[at] == '\n' })
		spelled += rapid.SampledFrom([]string{"", Empty, Tag, Field, Field + Unsigned}).Draw(t, "mark")
		back := substitution.ReplaceAllStringFunc(spelled, func(code string) string {
			if b, err := strconv.ParseUint(code[2:], 16, 8); err == nil {
				return string([]byte{byte(b)})
			}
			return ""
		})
		if back != name || !utf8.ValidString(spelled) || strings.Contains(spelled, "\n") {
			t.Fatalf("%q is spelled %q, which reads as %q", name, spelled, back)
		}
	})
}

func TestOrdinaryPercentSignsStay(t *testing.T) {
	for _, name := range []string{"%", "load %", "%RH", "S%C3%BCd%202", "%x", "%xyz"} {
		if got := Name(name, nil); got != name {
			t.Errorf("%q became %q", name, got)
		}
	}
}
