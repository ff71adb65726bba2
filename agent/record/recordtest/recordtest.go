// Package recordtest writes and reads batches as plain maps, for tests.
package recordtest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/edgespool/edgespool/agent/record"
)

// A Row is a record as plain data. A field is a float64, int64, uint64, bool or string.
type Row struct {
	Measurement string
	Tags        map[string]string
	Fields      map[string]any
	Time        int64
}

// Batch builds a batch from rows, with each row's fields in the order of their names.
func Batch(rows ...Row) *record.Batch {
	var (
		batch  record.Batch
		shapes record.Shapes
	)
	for _, row := range rows {
		var (
			tags   []record.Tag
			fields []record.Field
			values []record.Value
		)
		for key, value := range row.Tags {
			tags = append(tags, record.Tag{Key: key, Value: value})
		}
		for _, name := range slices.Sorted(maps.Keys(row.Fields)) {
			v := value(&batch, row.Fields[name])
			fields = append(fields, record.Field{Name: name, Kind: v.Kind()})
			values = append(values, v)
		}
		r := record.Record{Series: record.NewSeries(row.Measurement, tags), Shape: shapes.Intern(fields), Time: row.Time}
		copy(batch.Append(r), values)
	}
	return &batch
}

func value(batch *record.Batch, v any) record.Value {
	switch v := v.(type) {
	case float64:
		return record.FloatValue(v)
	case int64:
		return record.IntValue(v)
	case uint64:
		return record.UintValue(v)
	case bool:
		return record.BoolValue(v)
	case string:
		return batch.StringValue([]byte(v))
	}
	panic(fmt.Sprintf("recordtest: a field cannot be a %T", v))
}

// Rows undoes Batch. A row without tags has a nil map.
func Rows(batch *record.Batch) []Row {
	var rows []Row
	for i, r := range batch.Records {
		row := Row{Measurement: r.Series.Measurement(), Fields: map[string]any{}, Time: r.Time}
		if tags := maps.Collect(r.Series.Tags()); len(tags) > 0 {
			row.Tags = tags
		}
		for j, v := range batch.Values(i) {
			row.Fields[r.Shape.Fields[j].Name] = batch.Any(v)
		}
		rows = append(rows, row)
	}
	return rows
}
