package script

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/internal/goiot"
	"github.com/edgespool/edgespool/agent/internal/script"
)

type decoder struct {
	runner  *script.Runner
	scanner jsonscan.Scanner
	other   goiot.RecordReader // For scripts that were written for go-iot-platform.
}

func (d *decoder) Scanner() *jsonscan.Scanner { return &d.scanner }

func (*decoder) Traits() format.Traits {
	return format.Traits{Anonymous: true, PayloadTags: []string{"*"}}
}

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	result, err := d.call(m)
	if err != nil {
		return err
	}
	s := &d.scanner
	switch s.Reset(result, b); s.Peek() {
	case jsonscan.Array:
		for more := s.Enter(); more; more = s.NextItem() {
			d.readRecord(m, b)
		}
	default:
		d.readRecord(m, b)
	}
	return s.Finish()
}

func (d *decoder) call(m *format.Message) ([]byte, error) {
	result, err := d.runner.Call(string(format.TrimBOM(m.Payload)), map[string]any{
		"topic": m.Topic, "bytes": m.Payload, "received": m.Received / int64(time.Millisecond),
	})
	if err == nil && len(result) == 0 {
		// Most often a return was forgotten, and to ignore the message would lose it.
		err = errors.New("the script returns nothing; to ignore a message, return null or []")
	}
	return result, err
}

// An item has the members of an object that the script has returned.
type item struct{ measurement, tags, fields, time jsonscan.Value }

func (d *decoder) readRecord(m *format.Message, b *format.Builder) {
	s := &d.scanner
	if s.Peek() == jsonscan.Null {
		s.Skip()
		return
	}
	if !s.Want(jsonscan.Object, "the script returns a record that is not an object") {
		return
	}
	var it item
	stray, foreign := "", ""
	for more := s.Enter(); more; more = s.NextMember() {
		switch key := s.Key(); string(key) {
		case "measurement":
			it.measurement = s.Read()
		case "tags":
			it.tags = s.Read()
		case "fields":
			it.fields = s.Read()
		case "time":
			it.time = s.Read()
		default:
			if name := format.Excerpt(key); d.other.ReadMember(key) {
				foreign = name
			} else {
				stray = name
				s.Skip()
			}
		}
	}
	end := s.Position()
	switch {
	case d.other.Finish(m, b):
	case stray != "" || foreign != "" && it.fields.Given():
		s.Fail(fmt.Errorf("the script returns a record with an unknown key: %q; use measurement, tags, fields and time", cmp.Or(stray, foreign)))
	case it.fields.Kind == jsonscan.Invalid:
		s.Fail(errors.New(`the script returns a record without "fields" or "DataRows"`))
	default:
		d.readOwnRecord(&it, b)
	}
	s.EndRecord()
	s.Seek(end)
}

func (d *decoder) readOwnRecord(it *item, b *format.Builder) {
	s := &d.scanner
	b.Measurement([]byte("script"))
	if name := d.Text(it.measurement, "a measurement"); len(name) > 0 {
		b.Measurement(name)
	}
	if it.tags.Given() {
		if s.Seek(it.tags.Start); s.Want(jsonscan.Object, "the script returns tags that are not an object") {
			for more := s.Enter(); more; more = s.NextMember() {
				key := s.Key()
				b.Tag(key, d.Text(s.Read(), "a tag"))
			}
		}
	}
	if it.fields.Given() {
		if s.Seek(it.fields.Start); s.Want(jsonscan.Object, "the script returns fields that are not an object") {
			s.FlattenMembers()
		}
	}
	d.Time(it.time, b)
}

// Text reads a string, number or boolean again, and gives nothing for null. It leaves the cursor after the value.
func (d *decoder) Text(v jsonscan.Value, what string) []byte {
	if !v.Given() {
		return nil
	}
	if !v.Scalar() {
		d.scanner.Fail(fmt.Errorf("the script returns %s that is not text: found %s", what, v.Kind))
	}
	d.scanner.Seek(v.Start)
	return d.scanner.Read().Text
}

func (d *decoder) Time(v jsonscan.Value, b *format.Builder) format.Time {
	if v.Kind == jsonscan.Null && string(v.Text) != "null" {
		d.scanner.Fail(errors.New("the script returns a time that is NaN"))
	}
	text := d.Text(v, "a time")
	if len(text) == 0 {
		return format.Time{}
	}
	t, err := b.ReadTime(text)
	d.scanner.Fail(err)
	b.SetTime(t)
	return t
}
