package export

import (
	"io"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
)

// A Writer puts exported blocks in one format. Close ends the format, not the file.
type Writer interface {
	Write(Block) error
	Close() error
}

// A LineFormat appends record i of a batch as whole lines.
type LineFormat func(dst []byte, batch *record.Batch, i int) []byte

// NewTextWriter returns a Writer of a heading, which may be empty, and the records' lines.
func NewTextWriter(out io.Writer, heading string, format LineFormat) Writer {
	return &textWriter{out: out, format: format, text: []byte(heading)}
}

type textWriter struct {
	out     io.Writer
	format  LineFormat
	decoder record.Decoder
	batch   record.Batch
	plain   record.Batch
	shapes  record.Shapes
	text    []byte
}

func (w *textWriter) Write(block Block) error {
	w.batch.Reset()
	if err := w.decoder.Append(&w.batch, block.Data, 0); err != nil {
		return err
	}
	for i := range w.batch.Records {
		batch := &w.batch
		if batch.Records[i].IsCorrection() {
			w.plain.Reset()
			w.plain.CopyUnmarked(batch, i, &w.shapes)
			batch, i = &w.plain, 0
		}
		if w.text = w.format(w.text, batch, i); len(w.text) >= 256<<10 {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *textWriter) Close() error { return w.flush() }

func (w *textWriter) flush() error {
	_, err := w.out.Write(w.text)
	w.text = w.text[:0]
	return err
}

// CSVHeading starts with a byte-order mark, without which Excel misreads UTF-8.
const CSVHeading = "\ufefftime,measurement,tags,field,type,value\r\n"

// CSV returns the format with a row for each value. The columns thus need not be known in advance.
func CSV() LineFormat {
	heads := record.Memo[record.Series, []byte]{Budget: 2 << 20}
	var start []byte
	return func(dst []byte, batch *record.Batch, i int) []byte {
		r := &batch.Records[i]
		head, ok := heads.Get(r.Series)
		if !ok {
			head = csvHead(r.Series)
			heads.Put(record.Series(strings.Clone(string(r.Series))), head, len(r.Series)+len(head))
		}
		start = append(time.Unix(0, r.Time).UTC().AppendFormat(start[:0], time.RFC3339Nano), head...)
		for j, v := range batch.Values(i) {
			dst = AppendCell(append(dst, start...), r.Shape.Fields[j].Name)
			dst = append(append(append(dst, ','), v.Kind().String()...), ',')
			dst = append(AppendValueCell(dst, batch, v), "\r\n"...)
		}
		return dst
	}
}

// AppendValueCell writes a value with all its digits, or as AppendCell does if it is text.
func AppendValueCell(dst []byte, batch *record.Batch, v record.Value) []byte {
	switch v.Kind() {
	case record.Float:
		return v.AppendFloat(dst)
	case record.Int:
		return strconv.AppendInt(dst, v.Int(), 10)
	case record.Uint:
		return strconv.AppendUint(dst, v.Uint(), 10)
	case record.Bool:
		return strconv.AppendBool(dst, v.Bool())
	}
	return AppendCell(dst, batch.Text(v))
}

func csvHead(series record.Series) []byte {
	head := append(AppendCell([]byte{','}, series.Measurement()), ',')
	return append(AppendCell(head, fleet.TagsCell(maps.Collect(series.Tags()))), ',')
}

// signedNumber matches a number with a sign and perhaps a unit, up to where no formula could go on.
var signedNumber = regexp.MustCompile(`^[+-][0-9.,]*[0-9](?:[eE][+-]?[0-9]+)?[\pL %°]*(?:$|[";\r\n]|\t[+-]?[0-9])`)

// longestNumber bounds the work for each sign.
const longestNumber = 64

// AppendCell writes a device's text as a quoted cell. Text that a spreadsheet would take for a formula gets a leading
// apostrophe. Some locales also start a cell after a semicolon, tab or line break, so the same applies there, except to
// plain signed numbers. encoding/csv is not used because it needs a string for each cell.
func AppendCell[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	starts, inside := true, false
	for i := range len(text) {
		switch c := text[i]; c {
		case '=', '+', '-', '@', '\'':
			if starts && (!inside || c != '\'' && !startsWithNumber(text[i:])) {
				dst = append(dst, '\'')
			}
			starts, inside = false, true
		case ';':
			starts, inside = true, true
		case '\t', '\r', '\n':
			starts = true
		case '"':
			dst = append(dst, '"')
		case ' ':
		default:
			starts, inside = false, true
		}
		dst = append(dst, text[i])
	}
	return append(dst, '"')
}

func startsWithNumber[T string | []byte](text T) bool {
	if len(text) > longestNumber {
		// The cut must not pass for the end of the text.
		return signedNumber.MatchString(string(text[:longestNumber]) + "(")
	}
	return signedNumber.MatchString(string(text))
}
