package file

import (
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/sinks/jsonlines"
	"github.com/edgespool/edgespool/sinks/lineproto"
)

const (
	jsonExtension   = ".jsonl"
	influxExtension = ".lp"
)

type format struct {
	extension string
	// resumable says that every newline ends a record, so a file that an earlier run left can be trusted to
	// end in one. In line protocol a newline may stand inside a string.
	resumable  bool
	appendLine func(dst []byte, batch *record.Batch, i int) []byte
	altered    *int
}

func newFormat(name string) format {
	if name == "influx" {
		encoder := new(lineproto.Encoder)
		return format{extension: influxExtension, appendLine: encoder.AppendRecord, altered: &encoder.Altered}
	}
	encoder := new(jsonlines.Encoder)
	return format{
		extension: jsonExtension,
		resumable: true,
		altered:   &encoder.Altered,
		appendLine: func(dst []byte, batch *record.Batch, i int) []byte {
			return append(encoder.AppendRecord(dst, batch, i), '\n')
		},
	}
}
