package triage

import (
	"fmt"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/paging"
	"github.com/edgespool/edgespool/spool"
)

// pageSize bounds the memory of one page. Its last letter may exceed it.
const pageSize = 1 << 20

// A Letter is a dead message or a refused record in full. As JSON, a message's Letter is a line that `decode --jsonl`
// reads.
type Letter struct {
	ID     uint64    `json:"id"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`

	Input string `json:"input,omitempty"`
	Topic string `json:"topic,omitempty"`
	// Payload is set if the bytes are UTF-8, and otherwise Binary.
	Payload *string `json:"payload,omitempty"`
	Binary  []byte  `json:"payload_base64,omitempty"`
	// Size is above the payload's length if only its beginning was kept.
	Size int `json:"size,omitempty"`
	// ErrorAt is the offset in the payload that the reason points to, if it names a place.
	ErrorAt *int `json:"error_at,omitempty"`
	// Partial says that the rest of the message was stored.
	Partial bool `json:"partial,omitempty"`

	Sink   string  `json:"sink,omitempty"`
	Record *Record `json:"record,omitempty"`
}

// A Record is what a sink refused.
type Record struct {
	Measurement string            `json:"measurement"`
	Tags        map[string]string `json:"tags"`
	Fields      []Field           `json:"fields"`
	Time        time.Time         `json:"time"`
}

// A Field has its value as text, which keeps every digit in any reader of JSON.
type Field struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Value string `json:"value"`
}

// Letters are those of one page.
type Letters struct {
	Letters []Letter      `json:"letters"`
	Cursor  paging.Cursor `json:"cursor"`
}

// Show returns the letters of a page.
func Show(store *spool.Spool, request Request) (page Letters, err error) {
	size := 0
	page.Cursor, err = walk(store, request, func(l *letter) bool {
		shown := Letter{ID: l.id, Time: l.time.UTC(), Reason: l.reason, Sink: l.sink()}
		size += 256 + len(l.reason)
		if m := l.message; m != nil {
			shown.Input, shown.Topic, shown.Size, shown.Partial = m.Input, m.Topic, m.Size, m.Partial
			shown.ErrorAt = placeOf(l.reason, m.Payload)
			if size += len(m.Topic) + len(m.Payload); utf8.Valid(m.Payload) {
				shown.Payload = new(string(m.Payload))
			} else {
				shown.Binary = append(shown.Binary, m.Payload...)
			}
		} else if l.refused != nil {
			shown.Record = ShowRecord(l.refused.Records, l.index)
			size += len(l.series())
			for _, field := range shown.Record.Fields {
				size += 64 + len(field.Name) + len(field.Value)
			}
		}
		page.Letters = append(page.Letters, shown)
		return size >= pageSize
	})
	return page, err
}

// ShowRecord spells out record i of a batch.
func ShowRecord(batch *record.Batch, i int) *Record {
	r := &batch.Records[i]
	shown := &Record{Measurement: r.Series.Measurement(), Tags: maps.Collect(r.Series.Tags()), Time: time.Unix(0, r.Time).UTC()}
	for j, v := range batch.Values(i) {
		text := fmt.Sprint(batch.Any(v))
		if v.Kind() == record.Float {
			text = string(v.AppendFloat(nil)) // A meter's reading needs no exponent.
		}
		shown.Fields = append(shown.Fields, Field{Name: r.Shape.Fields[j].Name, Type: v.Kind().String(), Value: text})
	}
	return shown
}
