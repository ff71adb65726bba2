// Package csv decodes tables as loggers and spreadsheets write them. Each row is a record.
package csv

import (
	"errors"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/format/transcode"
)

// Options are the format's keys.
type Options struct {
	Columns    []string `yaml:"columns" help:"Names of the columns, for a table without a header. An empty name leaves its column out."`
	Delimiter  string   `yaml:"delimiter" help:"What stands between cells: a comma, a semicolon, a bar, a colon, tab or space. Default: found in each message."`
	Decimal    string   `yaml:"decimal" enum:"point,comma" help:"The decimal mark; the other one then groups thousands. Default: found in each message."`
	SkipRows   int      `yaml:"skip_rows" help:"Lines to pass over at the start."`
	HeaderRows *int     `yaml:"header_rows" help:"Rows of the header, of which the first has the names. Default: the header is looked for."`
	Encoding   string   `yaml:"encoding" enum:"utf-8,windows-1252" help:"Encoding of a payload that has no byte-order mark. Default: utf-8."`
	NameKey    string   `yaml:"name_key" help:"For name and value pairs: the column that holds a field's name."`
	ValueKey   string   `yaml:"value_key" help:"For name and value pairs: the column that holds the value. Default: value."`
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Validate implements format.Options.
func (o *Options) Validate() error {
	faults := option.Faults{o.pairs().Validate()}
	faults.Refuse(o.Delimiter != "" && parseDelimiter(o.Delimiter) == 0, "delimiter", "must be one of , ; | : tab and space")
	faults.Refuse(o.SkipRows < 0, "skip_rows", "must not be negative")
	if rows := o.HeaderRows; rows != nil {
		faults.Refusef(*rows < 0 || *rows >= sampleRows, "header_rows", "must be from 0 to %d", sampleRows-1)
		faults.Refuse(*rows == 0 && len(o.Columns) == 0, "header_rows", "a table without a header needs columns")
	}
	return errors.Join(faults...)
}

// pairs returns those keys of json that apply to a table.
func (o *Options) pairs() *json.Options {
	return &json.Options{NameKey: o.NameKey, ValueKey: o.ValueKey}
}

// parseDelimiter returns 0 for text that names none.
func parseDelimiter(text string) byte {
	switch strings.ToLower(text) {
	case "tab", `\t`:
		return '\t'
	case "space":
		return ' '
	case ",", ";", "|", ":", "\t", " ":
		return text[0]
	}
	return 0
}

// Capabilities implements format.Options.
func (*Options) Capabilities() format.Capabilities { return format.Capabilities{} }

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) {
	t := &table{Options: *o}
	return transcode.NewDecoder("csv", o.pairs(), t.rewrite), nil
}
