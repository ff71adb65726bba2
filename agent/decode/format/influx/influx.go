// Package influx decodes InfluxDB's line protocol.
//
// It does not use influxdata/line-protocol, whose decoder reads the string "C:\new" with a line feed
// in it, where InfluxDB stores the backslash.
package influx

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

// Options are the format's keys. It has none.
type Options struct{ format.BaseOptions }

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Open implements format.Options.
func (*Options) Open(format.Env) (format.Decoder, error) { return &decoder{}, nil }

type decoder struct {
	lexer
	key, text []byte // For names and strings that have escapes.
}

func (*decoder) Traits() format.Traits { return format.Traits{} }

func (d *decoder) Decode(m *format.Message, b *format.Builder) (err error) {
	d.lexer = lexer{data: format.TrimText(m.Payload)}
	for err == nil && d.nextLine() {
		if err = d.readLine(m.Precision, b); err == nil {
			err = b.End()
		}
	}
	if d.data = nil; cap(d.key)+cap(d.text) > 64<<10 {
		d.key, d.text = nil, nil
	}
	return err
}

func (d *decoder) readLine(precision time.Duration, b *format.Builder) error {
	measurement := d.name(&d.key, endsMeasurement)
	if len(measurement) == 0 {
		return d.expected("a measurement")
	}
	b.Measurement(measurement)
	for d.skip(',') {
		key := d.name(&d.key, endsKey)
		if len(key) == 0 || !d.skip('=') {
			return d.expected("a tag as key=value")
		}
		value := d.name(&d.text, endsKey)
		if len(value) == 0 || d.peek() == '=' {
			return d.expected("a tag's value, with a backslash before any =")
		}
		b.Tag(key, value)
	}
	d.skipBlanks()
	for more := true; more && b.Err() == nil; more = d.skip(',') {
		key := d.name(&d.key, endsKey)
		if len(key) == 0 || !d.skip('=') {
			return d.expected("a field as key=value")
		}
		if err := d.readValue(key, b); err != nil {
			return err
		}
	}
	if b.Err() != nil {
		return b.Err()
	}
	if d.skipBlanks() && !d.atLineEnd() {
		if err := d.readTime(precision, b); err != nil {
			return err
		}
		d.skipBlanks()
	}
	if !d.atLineEnd() {
		return d.expected("the end of the line")
	}
	return nil
}

func (d *decoder) readValue(key []byte, b *format.Builder) error {
	if d.skip('"') {
		text, closed := d.quoted(&d.text)
		if !closed {
			return d.expected("the string's closing quote")
		}
		b.Text(key, text)
		return nil
	}
	word := d.word()
	if len(word) == 0 || !addWord(key, word, b) {
		d.at -= len(word)
		return d.expected("a number, a boolean or a string in double quotes")
	}
	return nil
}

// addWord reports false for what is no value; the record is then spoilt.
func addWord(key, word []byte, b *format.Builder) bool {
	switch digits := word[:len(word)-1]; word[len(word)-1] {
	case 'i':
		n, err := strconv.ParseInt(string(digits), 10, 64)
		b.Value(key, record.IntValue(n))
		return err == nil
	case 'u':
		n, err := strconv.ParseUint(string(digits), 10, 64)
		b.Value(key, record.UintValue(n))
		return err == nil
	}
	if b.ExactNumber(key, word) {
		return true
	}
	if truth, ok := convert.ParseBool(word); ok || len(word) == 1 && (word[0]|0x20 == 't' || word[0]|0x20 == 'f') {
		b.Value(key, record.BoolValue(truth || word[0]|0x20 == 't'))
		return true
	}
	// What is left are the spellings that JSON lacks, such as .5, 5., 007 and NaN.
	f, err := strconv.ParseFloat(string(word), 64)
	if number.NonFiniteLength(word) == len(word) || errors.Is(err, strconv.ErrRange) {
		f, err = math.NaN(), nil
	}
	b.Float(key, f)
	return err == nil && !bytes.ContainsAny(word, "xX_")
}

func (d *decoder) readTime(precision time.Duration, b *format.Builder) error {
	word := d.word()
	n, err := strconv.ParseInt(string(word), 10, 64)
	count := float64(n)
	if errors.Is(err, strconv.ErrRange) && number.Valid(word) {
		count, _ = strconv.ParseFloat(string(word), 64)
	} else if err != nil {
		d.at -= len(word)
		return d.expected("a time as a whole number")
	}
	unit := max(precision, time.Nanosecond)
	switch most := format.LatestTime / int64(unit); {
	case n > most || n < -most:
		b.SetTime(format.WrongTime(count * float64(unit) / float64(time.Second)))
	case precision != 0:
		b.SetTime(format.Time{Nanos: n * int64(precision), Valid: true, Kind: format.Exact})
	case n == 0:
		b.Note(format.TimeReplaced)
	default:
		b.SetTime(format.EpochOf(n))
	}
	return nil
}
