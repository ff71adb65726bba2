package postgres

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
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

// A digest stands for texts in an index, which cannot take long ones. PostgreSQL has it as a uuid.
type digest = [16]byte

func digestOf(parts ...string) digest {
	joined := make([]byte, 0, 256)
	for _, part := range parts {
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	return digest(sum[:])
}

// textDigest is digestOf for a row that travels as JSON.
func textDigest(parts ...string) string {
	sum := digestOf(parts...)
	return hex.EncodeToString(sum[:])
}
