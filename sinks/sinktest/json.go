package sinktest

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/record/recordtest"
)

// ParseJSON reads records as package jsonlines spells them, one a line.
func ParseJSON(t *testing.T, text []byte) []recordtest.Row {
	t.Helper()
	var rows []row
	for line := range bytes.Lines(text) {
		var r struct {
			row
			Time time.Time
		}
		decoder := json.NewDecoder(bytes.NewReader(line))
		if decoder.UseNumber(); decoder.Decode(&r) != nil || decoder.More() {
			t.Fatalf("not one record: %q", line)
		}
		for name, v := range r.Fields {
			number, ok := v.(json.Number)
			if !ok {
				continue
			}
			var err error
			if strings.ContainsAny(string(number), ".e") {
				r.Fields[name], err = number.Float64()
			} else if r.Fields[name], err = number.Int64(); err != nil {
				r.Fields[name], err = strconv.ParseUint(string(number), 10, 64)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		r.row.Time = r.Time.UnixNano()
		rows = append(rows, r.row)
	}
	return rows
}
