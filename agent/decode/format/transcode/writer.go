package transcode

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

const (
	// MaxText bounds the JSON of one message. A compact format can name in one byte what takes hundreds to spell.
	MaxText = 8 << 20
	// keptText is the most memory that stays with a writer between messages.
	keptText = 256 << 10
)

var (
	// ErrTooDeep is the error for more nesting than JSON may have.
	ErrTooDeep = fmt.Errorf("the payload is nested more than %d levels deep", jsonscan.MaxDepth)

	errTooLarge = fmt.Errorf("the message's names and values expand to more than %d MiB", MaxText>>20)
	errKey      = errors.New("a key is itself a map or an array")
)

// A Writer writes JSON without allocating. After its first fault the text is worthless, so a caller's
// loops have to check OK. Each value is followed by a comma, which the end of its container replaces.
type Writer struct {
	text         []byte
	depth        int
	err, leftOut error
}

// Fail ends the message with err, unless that is nil or it has failed already.
func (w *Writer) Fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// LeaveOut is as in format.Builder.
func (w *Writer) LeaveOut(cause error) {
	if w.leftOut == nil {
		w.leftOut = cause
	}
}

// LeftOut reports whether LeaveOut has its cause already.
func (w *Writer) LeftOut() bool { return w.leftOut != nil }

// OK reports whether it is worth going on.
func (w *Writer) OK() bool { return w.hasRoom(0) }

func (w *Writer) hasRoom(length int) bool {
	if len(w.text)+length > MaxText {
		w.Fail(errTooLarge)
	}
	return w.err == nil
}

// Finish returns the text, which is valid until the next write, and readies the writer for another message.
func (w *Writer) Finish() (text []byte, leftOut, err error) {
	if w.OK() && len(w.text) > 0 {
		text = w.text[:len(w.text)-1]
	}
	leftOut, err = w.leftOut, w.err
	if *w = (Writer{text: w.text[:0]}); cap(w.text) > keptText {
		w.text = nil
	}
	return text, leftOut, err
}

// Open starts an object or an array, given its bracket.
func (w *Writer) Open(bracket byte) {
	if w.depth++; w.depth > jsonscan.MaxDepth {
		w.Fail(ErrTooDeep)
	}
	w.text = append(w.text, bracket)
}

// Close ends an object or an array, given its bracket.
func (w *Writer) Close(bracket byte) {
	if last := len(w.text) - 1; w.text[last] == ',' {
		w.text = w.text[:last]
	}
	w.depth--
	w.text = append(w.text, bracket, ',')
}

// A Key is a member's name, quoted once for all the objects that have it.
type Key []byte

// NewKey quotes a name.
func NewKey(name string) Key { return append(wire.AppendQuoted(nil, name, MaxText), ':') }

// Key starts a member.
func (w *Writer) Key(key Key) { w.text = append(w.text, key...) }

// Mark returns the place of the next value.
func (w *Writer) Mark() int { return len(w.text) }

// AsKey turns the value that was written at mark into a key, for formats whose keys need not be text.
func (w *Writer) AsKey(mark int) {
	if w.err != nil {
		return
	}
	switch last := len(w.text) - 1; w.text[mark] {
	case '"':
		w.text[last] = ':'
	case '{', '[':
		w.Fail(errKey)
	default:
		w.text = append(slices.Insert(w.text[:last], mark, '"'), '"', ':')
	}
}

// Null writes no value, but keeps a place in an array.
func (w *Writer) Null() { w.text = append(w.text, "null,"...) }

// Bool writes true or false.
func (w *Writer) Bool(b bool) { w.text = append(strconv.AppendBool(w.text, b), ',') }

// Int writes every digit, for a route that declares the field an integer.
func (w *Writer) Int(i int64) { w.text = append(strconv.AppendInt(w.text, i, 10), ',') }

// Uint is Int for an unsigned number.
func (w *Writer) Uint(u uint64) { w.text = append(strconv.AppendUint(w.text, u, 10), ',') }

// Number writes text that is a JSON number.
func (w *Writer) Number(text []byte) { w.text = append(append(w.text, text...), ',') }

// Float writes the shortest decimal that identifies a float of 32 or 64 bits: 23.4, not 23.399999618530273.
// The scanner takes NaN and infinity as they are printed here.
func (w *Writer) Float(f float64, bits int) {
	style := byte('f')
	if size := math.Abs(f); size >= 1e15 || size < 1e-6 && size != 0 {
		style = 'e'
	}
	w.text = append(strconv.AppendFloat(w.text, f, style, -1, bits), ',')
}

// ShortFloat writes a float of 32 bits in a format whose encoders shorten a double that fits. A whole
// number keeps its digits, as it may be a time or a count: the shortest decimal of 1798884096 is 1798884100.
func (w *Writer) ShortFloat(f float32) {
	if wide := float64(f); wide == math.Trunc(wide) && math.Abs(wide) < 1e15 {
		w.Int(int64(wide))
	} else {
		w.Float(wide, 32)
	}
}

// Time writes RFC 3339 in UTC, which time_field reads. A time that it cannot spell is written in seconds.
func (w *Writer) Time(seconds, nanos int64) {
	const year1, year10000 = -62135596800, 253402300800
	if seconds <= year1 || seconds >= year10000-3 {
		w.Int(seconds)
		return
	}
	w.text = append(time.Unix(seconds, nanos).UTC().AppendFormat(append(w.text, '"'), time.RFC3339Nano), '"', ',')
}

// Bytes writes binary data as hexadecimal text.
func (w *Writer) Bytes(data []byte) {
	if w.hasRoom(2 * len(data)) {
		w.text = append(hex.AppendEncode(append(w.text, '"'), data), '"', ',')
	}
}

// Text writes a string. One that is not UTF-8 fails the message.
func (w *Writer) Text(text []byte) {
	if !utf8.Valid(text) {
		w.Fail(fmt.Errorf("a name or string is not UTF-8: %q", format.Excerpt(text)))
	}
	writeText(w, text)
}

// String is Text for a string that is known to be UTF-8.
func (w *Writer) String(text string) { writeText(w, text) }

func writeText[T string | []byte](w *Writer, text T) {
	if w.hasRoom(len(text)) {
		w.text = append(wire.AppendQuoted(w.text, text, MaxText), ',')
	}
}
