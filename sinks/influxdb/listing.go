package influxdb

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/lineproto"
)

const (
	tagKind = "tag"
	// usualColumns is how many tags and fields a table of InfluxDB 3 Core may have.
	usualColumns = 500
	useNarrow    = "; set `layout: narrow`, which takes any number of points, with a tag `point` and one field per type"
)

var tooManyColumns = pattern(`exceed number of columns per table limit of (\d+)`)

var columnConflict = pattern(`^invalid column type for column '(.*)', expected iox::column_type::(?:field::)?(\w+), got iox::column_type::(?:field::)?(\w+)$`)

// findings are what InfluxDB 3's list of refused lines says. It stores a line whole or not at all, and gives
// only a line's first fault.
type findings struct {
	conflicts map[column]string // With the kind that the server has.
	clashes   map[column]bool   // Tags that the server has as fields, and the reverse.
	refusals  []sink.Refusal    // Other than conflicts.
	deferred  []int
	deferral  string
	// tooWide is the reason for refusing all records of more than columnLimit tags and fields, if one was.
	tooWide     string
	columnLimit int
	// unsettled lists records that lost good fields along with a bad one.
	unsettled []int
	// complete says that every line is either stored or accounted for here.
	complete bool
}

// writeListing writes to InfluxDB 3. Records with a bad field go again with a line for each field, which
// stores the good fields and names all the bad ones in one further request.
func (d *database) writeListing(ctx context.Context, all lines) sink.Result {
	result, found := d.sendListing(ctx, all)
	if found == nil {
		return result
	}
	if found.complete && len(found.unsettled) > 0 {
		rest, more := d.sendListing(ctx, lines{batch: all.batch, only: found.unsettled, byField: true})
		if found.complete = rest.Verdict == sink.Written; more != nil {
			maps.Copy(found.conflicts, more.conflicts)
			found.refusals = append(found.refusals, more.refusals...)
			found.complete = more.complete && len(more.deferred) == 0
		}
	}
	conflicts, traced := d.conflicts(all.batch, found.conflicts)
	result.Refusals, found.complete = slices.Concat(found.refusals, conflicts), found.complete && traced
	switch {
	case found.complete && len(found.deferred) == all.batch.Len():
		result.Verdict, result.Altered = sink.Retry, 0
	case found.complete:
		result.Verdict, result.Err, result.Deferred = sink.Written, nil, found.deferred
		if len(found.deferred) > 0 {
			result.Err = errors.New(d.client.Redact(found.deferral))
		}
	case len(result.Refusals) > 0:
		result.Verdict, result.Altered = sink.Refused, 0
	default:
		result.Altered = 0
	}
	return result
}

// sendListing sends lines, and again after respelling those that use a tag's name for a field or the
// reverse. The findings are nil if the reply lists no lines.
func (d *database) sendListing(ctx context.Context, lines lines) (sink.Result, *findings) {
	// What was learnt stays, so a line with more clashes than this passes at a later attempt.
	const rounds = 8
	widest := 0
	if !lines.byField {
		for i := range lines.batch.Records {
			widest = max(widest, width(&lines.batch.Records[i]))
		}
	}
	for round := 1; ; round++ {
		body := d.packer.pack(lines)
		// In a partial write, a line that is refused for its width still fills its table with empty columns,
		// which leaves no room for the narrow layout.
		body.allOrNothing = widest > max(usualColumns, int(d.widestTaken.Load()))
		reply, result := d.send(ctx, lines, body)
		if body.allOrNothing && result.Verdict == sink.Written {
			d.widestTaken.Store(int32(widest))
		}
		if reply == nil || !reply.mayBlameRecords() || len(reply.refused) == 0 {
			return result, nil
		}
		found := examine(lines, reply)
		for c := range found.clashes {
			d.packer.avoid(c)
		}
		if len(found.clashes) == 0 || round == rounds {
			result.Altered = body.altered
			return result, found
		}
	}
}

func width(r *record.Record) int {
	columns := len(r.Shape.Fields)
	for range r.Series.Tags() {
		columns++
	}
	return columns
}

func examine(lines lines, reply *reply) *findings {
	f := &findings{conflicts: map[column]string{}, clashes: map[column]bool{}, complete: reply.othersStored}
	sent := slices.Collect(lines.all)
	for _, refused := range reply.refused {
		if refused.Number < 1 || refused.Number > len(sent) {
			return &findings{} // This list is not about the lines that we sent.
		}
		f.add(lines, sent[refused.Number-1], refused.Message)
	}
	f.deferred = slices.Compact(f.deferred)
	if f.tooWide != "" {
		// An all-or-nothing write names only the first of them.
		for i := range lines.batch.Records {
			if width(&lines.batch.Records[i]) > f.columnLimit {
				f.refusals = append(f.refusals, sink.Refusal{Record: i, Reason: f.tooWide})
			}
		}
	}
	return f
}

func (f *findings) add(lines lines, line line, message string) {
	r := &lines.batch.Records[line.record]
	refusal := sink.Refusal{Record: line.record}
	if line.field != allFields {
		refusal.Field = r.Shape.Fields[line.field].Name
	}
	shared := line.field == allFields && len(r.Shape.Fields) > 1
	refuseField := func(reason string) {
		if refusal.Reason = reason; shared {
			f.unsettled = append(f.unsettled, line.record)
		} else {
			f.refusals = append(f.refusals, refusal)
		}
	}

	switch m := columnConflict().FindStringSubmatch(message); {
	case m != nil:
		c, existing := column{lineproto.Measurement(r.Series), m[1], kindName(m[3])}, kindName(m[2])
		if c.kind == tagKind || existing == tagKind {
			f.clashes[c], f.complete = true, false
			return
		}
		if f.conflicts[c] = existing; shared {
			f.unsettled = append(f.unsettled, line.record)
		}
	case strings.HasPrefix(message, "String is greater than"):
		if f.complete || !shared {
			refuseField(reasonTooLong)
		} else {
			f.refusals = append(f.refusals, longStrings(lines.batch, line.record)...)
		}
	case tooManyColumns().MatchString(message):
		limit, _ := strconv.Atoi(tooManyColumns().FindStringSubmatch(message)[1])
		if line.field == allFields && width(r) > limit {
			f.tooWide, f.columnLimit = message+useNarrow, limit
			return
		}
		refusal.Lasting = refusal.Field != ""
		refuseField(message + useNarrow + ", and write to a new measurement or database, as this table is full")
	case strings.Contains(message, "exceed number of tag columns"):
		refusal.Reason = message
		f.refusals = append(f.refusals, refusal)
	case strings.Contains(message, "exceed number of tables"):
		f.deferred, f.deferral = append(f.deferred, line.record), message
	default:
		f.complete = false
	}
}

func kindName(serverName string) string {
	if serverName == "uinteger" {
		return "unsigned"
	}
	return serverName
}
