package postgres

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/edgespool/edgespool/sinks/internal/respell"
)

// spell replaces what PostgreSQL's text cannot hold: zero bytes, and bytes that are not UTF-8.
func spell(name string) string {
	if strings.IndexByte(name, 0) < 0 {
		return respell.Name(name, nil)
	}
	return respell.Name(name, func(name string, at int) bool { return name[at] == 0 })
}

func respelled(name string) int {
	if spell(name) == name {
		return 0
	}
	return 1
}

// spellText is spell for a value, whose percent signs stay.
func spellText(text []byte, altered *int) []byte {
	if utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return text
	}
	*altered++
	return []byte(strings.ReplaceAll(respell.Text(string(text)), "\x00", "%x00"))
}

// digest stands for its parts in an index, which cannot take long texts. It reads as a uuid.
func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}
