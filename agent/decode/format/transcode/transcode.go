// Package transcode makes a decoder of a format that can be rewritten as JSON. Such a format has all the
// keys of the format json, and its limits, without any code of its own for them.
package transcode

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/json"
)

// A Func writes a payload as one JSON value, or nothing if the message is to be ignored.
// The builder is nil if only a route's condition wants to see the result.
type Func func(payload []byte, w *Writer, b *format.Builder)

type decoder struct {
	name    string
	rewrite Func
	reader  *json.Reader
	writer  Writer
}

// NewDecoder returns the decoder of the format of this name.
func NewDecoder(name string, keys *json.Options, rewrite Func) format.Decoder {
	return &decoder{name: name, rewrite: rewrite, reader: keys.NewReader()}
}

func (d *decoder) Traits() format.Traits {
	traits := d.reader.Traits()
	traits.Measurement = d.name
	traits.JSON = func(payload []byte) ([]byte, error) {
		d.rewrite(payload, &d.writer, nil)
		text, _, err := d.writer.Finish()
		return text, err
	}
	return traits
}

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	d.rewrite(m.Payload, &d.writer, b)
	text, leftOut, err := d.writer.Finish()
	if len(text) == 0 {
		return err
	}
	if leftOut != nil {
		b.LeaveOut(leftOut)
	}
	return d.reader.Read(text, b)
}

// Invalid returns the error for a payload that breaks the rules of a binary format. It names the commonest cause.
func Invalid(name string, payload []byte, cause error) error {
	isControl := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	if utf8.Valid(payload) && !bytes.ContainsFunc(payload, isControl) {
		return fmt.Errorf("the payload is text, not %s: %q; check the route's format, or its unwrap if this is Base64", name, format.Excerpt(payload))
	}
	if place, cut := strings.CutSuffix(cause.Error(), io.ErrUnexpectedEOF.Error()); cut {
		return fmt.Errorf("invalid %s: %sit is cut off, or claims more bytes than it has", name, place)
	}
	return fmt.Errorf("invalid %s: %w", name, cause)
}

// isPadding reports whether what follows a value is only zeros, from firmware that publishes its whole buffer.
func isPadding(rest []byte) bool { return len(bytes.TrimLeft(rest, "\x00")) == 0 }

// wrapInArray turns the object that w holds into the first item of an array, which the caller has to close.
// It reports false if w holds something else.
func (w *Writer) wrapInArray() bool {
	if !w.OK() || w.text[0] != '{' {
		return false
	}
	w.Open('[')
	copy(w.text[1:], w.text)
	w.text[0] = '['
	return true
}

// Items writes a payload of values that follow each other. item writes one and returns what comes after it.
// Several maps are taken as an array of them.
func (w *Writer) Items(name string, payload []byte, item func(data []byte) (rest []byte)) {
	if len(payload) == 0 {
		return
	}
	rest := item(payload)
	if !w.OK() || isPadding(rest) {
		return
	}
	if !w.wrapInArray() {
		w.Fail(Invalid(name, payload, fmt.Errorf("%d more bytes follow its value", len(rest))))
	}
	for w.OK() && !isPadding(rest) {
		mark, left := w.Mark(), len(rest)
		if rest = item(rest); w.OK() && w.text[mark] != '{' {
			w.Fail(Invalid(name, payload, fmt.Errorf("the last %d bytes do not start with another map", left)))
		}
	}
	w.Close(']')
}
