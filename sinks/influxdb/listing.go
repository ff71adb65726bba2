package influxdb

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/lineproto"
)

const tagKind = "tag"

var columnConflict = pattern(`^invalid column type for column '(.*)', expected iox::column_type::(?:field::)?(\w+), got iox::column_type::(?:field::)?(\w+)$`)

// findings are what InfluxDB 3's list of refused lines says. It stores a line whole or not at all, and gives
// only a line's first fault.
type findings struct {
	conflicts map[column]string // With the kind that the server has.
	clashes   map[column]bool   // Tags that the server has as fields, and the reverse.
	refusals  []sink.Refusal    // Other than conflicts.
	deferred  []int
	deferral  string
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
	result.Refusals = append(found.refusals, d.conflicts(all.batch, found.conflicts)...)
	switch {
	case found.complete && len(found.deferred) == all.batch.Len():
		result.Verdict, result.Altered = sink.Retry, 0
	case found.complete:
		result.Verdict, result.Err, result.Deferred = sink.Written, nil, found.deferred
		if len(found.deferred) > 0 {
			result.Err = errors.New(d.client.redact(found.deferral))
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
	for round := 1; ; round++ {
		body := d.packer.pack(lines)
		reply, result := d.send(ctx, lines, body)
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
	return f
}

func (f *findings) add(lines lines, line line, message string) {
	r := &lines.batch.Records[line.record]
	refusal := sink.Refusal{Record: line.record}
	if line.field != allFields {
		refusal.Field = r.Shape.Fields[line.field].Name
	}
	shared := line.field == allFields && len(r.Shape.Fields) > 1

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
		if refusal.Reason = reasonTooLong; shared {
			f.unsettled = append(f.unsettled, line.record)
		} else {
			f.refusals = append(f.refusals, refusal)
		}
	case strings.Contains(message, "exceed number of columns per table"):
		refusal.Reason = message + "; set `layout: narrow`, which stores any number of points under the tag `point` with one field per type"
		f.refusals = append(f.refusals, refusal)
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
