package json

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
)

// Options are the format's keys.
type Options struct {
	Records  string   `yaml:"records" help:"Path to the records, with dots between keys; arrays on the way need no step. A step {name} takes every key, which becomes that tag, or the time if time_field names it."`
	Inherit  []string `yaml:"inherit" help:"Values outside the records that each of them gets as fields; * stands for any text."`
	NameKey  string   `yaml:"name_key" help:"For name and value pairs: the key that holds a field's name."`
	ValueKey string   `yaml:"value_key" help:"For name and value pairs: the key that holds the value. Default: value."`

	Columns    []string `yaml:"columns" help:"Names for the values of a row, by their place. A {name} is that step of records, or that key beside the rows."`
	ColumnsKey string   `yaml:"columns_key" help:"The key beside the rows that lists the names of their columns."`
	Arrays     []string `yaml:"arrays" help:"Keys whose arrays run side by side, so that each index is a record; * stands for any text."`
	History    []string `yaml:"history" help:"Keys that hold a list of further records beside the current values; * stands for any text."`
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{} }

// Validate implements format.Options.
func (o *Options) Validate() error {
	faults := option.Faults{o.checkPath(), o.checkColumns()}
	faults.Refuse(len(o.Inherit) > 0 && len(o.Records)+len(o.Arrays)+len(o.History) == 0, "inherit", "has no effect without records, arrays or history")
	faults.Refuse(o.ValueKey != "" && o.NameKey == "", "value_key", "has no effect without name_key")
	faults.Refuse(o.NameKey == o.valueKey(), "name_key", "must differ from value_key")
	return errors.Join(faults...)
}

func (o *Options) valueKey() string { return cmp.Or(o.ValueKey, "value") }

func (o *Options) checkPath() error {
	if o.Records == "" {
		return nil
	}
	var named []string
	for i, step := range strings.Split(o.Records, ".") {
		braces := strings.Count(step, "{") + strings.Count(step, "}")
		switch {
		case step == "" || step == "*" || step == "$" && i == 0 || strings.HasSuffix(step, "[]") || strings.HasSuffix(step, "[*]"):
			return option.Faultf("records", "write keys with dots between them, as in data.rows; arrays need no step, and {name} takes every key")
		case braces == 0:
		case braces != 2 || len(step) == 2 || step[0] != '{' || step[len(step)-1] != '}':
			return option.Faultf("records", "a named step is a whole step, as in {device}, not %q", step)
		case slices.Contains(named, step):
			return option.Faultf("records", "two steps are named %s", step)
		default:
			named = append(named, step)
		}
	}
	return nil
}

// columnName returns the name in the braces of a column, if it has them.
func columnName(column string) (string, bool) {
	name, open := strings.CutPrefix(column, "{")
	name, closed := strings.CutSuffix(name, "}")
	return name, open && closed
}

func (o *Options) checkColumns() error {
	named := 0
	for i, column := range o.Columns {
		name, braced := columnName(column)
		if braced {
			named++
		}
		switch {
		case name == "":
			return option.Faultf("columns", "a column needs a name; drop leaves one out")
		case slices.Contains(o.Columns[:i], column):
			return option.Faultf("columns", "two columns are named %q", column)
		case named > 1:
			return option.Faultf("columns", "only one column can take its name from the payload")
		case braced && o.Records == "":
			return option.Faultf("columns", "%s needs records, as it is a step of that path or a key beside it", column)
		}
	}
	switch {
	case o.ColumnsKey != "" && len(o.Columns) > 0:
		return option.Faultf("columns_key", "give either columns or columns_key, not both")
	case o.ColumnsKey != "" && o.Records == "":
		return option.Faultf("columns_key", "needs records, the path to the rows")
	case o.NameKey != "" && len(o.Columns)+len(o.ColumnsKey)+len(o.Arrays)+len(o.History) > 0:
		return option.Faultf("name_key", "pairs have no columns, arrays or history")
	}
	return nil
}

// Capabilities implements format.Options.
func (*Options) Capabilities() format.Capabilities { return format.Capabilities{} }

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) { return o.NewReader(), nil }

// NewReader takes options that are valid.
func (o *Options) NewReader() *Reader {
	d := &Reader{Options: *o, paired: map[uint64]bool{}, positional: len(o.Columns) > 0 || o.ColumnsKey != ""}
	d.ValueKey = o.valueKey()
	for _, column := range o.Columns {
		if name, braced := columnName(column); braced {
			d.columns, d.columnName = append(d.columns, nil), name
		} else {
			d.columns = append(d.columns, []byte(column))
		}
	}
	return d
}
