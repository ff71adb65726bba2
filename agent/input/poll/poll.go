// Package poll has what the inputs share that fetch values from devices: their records' series, their times, and
// what they do while the spool is full.
package poll

import (
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

// These are counted as events of an input, and health tells of recent ones.
const (
	// Skipped counts the polls that were left out, or whose values were dropped, because the spool took nothing.
	Skipped = "polls_skipped"
	// Overrun counts the polls that were left out because earlier ones had not finished.
	Overrun = "polls_overrun"
)

// Series returns the series of a device's records. The measurement is the input's type.
func Series(measurement, device string) record.Series {
	return record.NewSeries(measurement, []record.Tag{{Key: "device", Value: device}})
}

// Skip reports whether a poll must be left out because the spool takes nothing, and if so counts it.
func Skip(in input.Intake) bool {
	full := in.Busy()
	if full {
		in.Count(Skipped)
	}
	return full
}

// Show spells a point's raw value as it would be stored. text is that of a string.
func Show(point string, how convert.Conversion, raw record.Value, text []byte) (string, error) {
	var (
		converter convert.Converter
		batch     record.Batch
	)
	in := convert.Input{Value: raw, Kind: raw.Kind(), Text: text}
	if how.Type != convert.Undeclared {
		v, fits := converter.Convert(how, &in, &batch)
		if !fits {
			return "", converter.Misfit(point, how, &in)
		}
		if in = (convert.Input{Value: v, Kind: v.Kind()}); in.Kind == record.String {
			in.Text = batch.Text(v)
		}
	}
	if in.Kind == record.Float {
		return string(in.Value.AppendFloat(nil)), nil
	}
	return string(converter.Text(&in)), nil
}

// Next returns the first round time after t: a multiple of every since 1970.
func Next(t time.Time, every time.Duration) time.Time {
	return time.Unix(0, (t.UnixNano()/int64(every)+1)*int64(every))
}
