package influxdb

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

const (
	databaseMissing = "database not found"
	unparsed        = "unable to parse"
	longestString   = 1 << 20
	reasonTooLong   = "a string is longer than the database allows"
)

func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	typeConflict = pattern(`input field "(.*)" on measurement "(.*)" is type (\w+), already exists as type (\w+)`)
	tooLong      = pattern(`input field ".*" on measurement ".*" is too long`)
	tooOld       = pattern(`points beyond retention policy dropped=(\d+)|dropped (\d+) points outside retention policy`)
	beyondLimit  = pattern(`': (max key length exceeded|time outside range)`)
)

// judgeMessage sharpens the result with what 1.x and 2.x say. They give one reason however many there are,
// so nothing counts as written until a request gets 204.
func (d *database) judgeMessage(lines lines, message string, result sink.Result) sink.Result {
	if strings.Contains(message, unparsed) {
		// We write no malformed line, so any other cause lies on the way, as with a proxy that spoils bodies.
		if beyondLimit().MatchString(message) {
			result.Verdict = sink.Refused
		}
		return result
	}
	if m := typeConflict().FindStringSubmatch(message); m != nil {
		result.Verdict = sink.Refused
		var found bool
		if result.Refusals, found = d.conflicts(lines.batch, map[column]string{{m[2], m[1], m[3]}: m[4]}); !found {
			// Newer servers escape the names as Go does.
			result.Refusals, _ = d.conflicts(lines.batch, map[column]string{{unquote(m[2]), unquote(m[1]), m[3]}: m[4]})
		}
	} else if m := tooOld().FindStringSubmatch(message); m != nil {
		result.Verdict = sink.Refused
		// A write window also turns away records that are too new.
		if count, err := strconv.Atoi(m[1] + m[2]); err == nil && !strings.Contains(message, "write window") {
			result.Refusals = oldest(lines, count)
		}
	} else if tooLong().MatchString(message) {
		result.Verdict = sink.Refused
		for i := range lines.batch.Len() {
			result.Refusals = append(result.Refusals, longStrings(lines.batch, i)...)
		}
	} else if strings.Contains(message, "field type conflict") && lines.batch.Len() > 1 {
		// A new field came with two types. A lone record can only have lost a race, and is named next time.
		result.Verdict = sink.Refused
	}
	return result
}

func unquote(name string) string {
	plain, _ := strconv.Unquote(`"` + name + `"`)
	return plain
}

// conflicts lists every field of the batch that is one of the columns, for each of which the server has
// another kind. It reports whether the batch has them all.
func (d *database) conflicts(batch *record.Batch, existing map[column]string) (refusals []sink.Refusal, all bool) {
	measurements, reasons := map[string]bool{}, map[column]string{}
	for c, kind := range existing {
		measurements[c.measurement] = true
		reasons[c] = fmt.Sprintf("type conflict: field %q of %q is %s in the database, not %s", c.name, c.measurement, kind, c.kind)
	}
	found := map[column]bool{}
	d.packer.eachColumn(batch, measurements, func(i, j int, c column) {
		if reason, ok := reasons[c]; ok {
			found[c] = true
			refusals = append(refusals, sink.Refusal{Record: i, Field: batch.Records[i].Shape.Fields[j].Name, Reason: reason, Lasting: true})
		}
	})
	return refusals, len(found) == len(existing)
}

// oldest lists the records of the count oldest lines, or none if no point in time divides the lines so.
func oldest(lines lines, count int) []sink.Refusal {
	records := lines.batch.Records
	var times []int64
	for line := range lines.all {
		times = append(times, records[line.record].Time)
	}
	slices.SortFunc(times, cmp.Compare)
	if count < 1 || count > len(times) || count < len(times) && times[count] == times[count-1] {
		return nil
	}
	var refusals []sink.Refusal
	for i := range records {
		if records[i].Time <= times[count-1] {
			refusals = append(refusals, sink.Refusal{Record: i, Reason: "older than the database's retention"})
		}
	}
	return refusals
}

func longStrings(batch *record.Batch, i int) []sink.Refusal {
	var refusals []sink.Refusal
	for j, v := range batch.Values(i) {
		if v.Kind() == record.String && len(batch.Text(v)) > longestString {
			refusals = append(refusals, sink.Refusal{Record: i, Field: batch.Records[i].Shape.Fields[j].Name, Reason: reasonTooLong})
		}
	}
	return refusals
}
