package influxdb

import (
	"context"
	"net/http"
	"strings"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/victoria"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// A lookalike is another product that takes line protocol. It confirms some values that it does not keep, so
// those are refused before they are sent.
type lookalike func(*record.Batch) []sink.Refusal

// identify goes by the headers of a reply. It returns nil for InfluxDB itself.
func (d *database) identify(ctx context.Context, reply *web.Reply) (lookalike, error) {
	c := d.client
	if reply.Status >= http.StatusMultipleChoices && reply.Header.Get("X-Influxdb-Version") == "" {
		// A proxy may pass on nothing but requests to the write path.
		if answer, err := c.Do(ctx, c.Timeout, http.MethodOptions, c.writeURL, nil, nil); err == nil {
			reply = answer
		}
	}
	switch header := reply.Header; {
	case strings.HasPrefix(header.Get("Server"), "questDB") && !d.narrow:
		return refusedByQuestDB, nil
	case victoria.Sent(reply):
		limits, err := victoria.Ask(ctx, c.Client, c.url("flags", nil), d.env)
		if err != nil {
			return nil, err
		}
		return func(batch *record.Batch) []sink.Refusal { return refusedByVictoria(limits, batch) }, nil
	}
	return nil, nil
}

// QuestDB discards a field that is named like a tag or an earlier field, and fails a whole request for some other names.
func refusedByQuestDB(batch *record.Batch) (refusals []sink.Refusal) {
	const (
		badName = "QuestDB cannot have a column of this name; give the field another with the route's rename, or set `layout: narrow`"
		twin    = "QuestDB takes this field for another that differs only in letter case; give it a new name with the route's rename, or set `layout: narrow`"
	)
	twins := map[*record.Shape][]bool{}
	for i, r := range batch.Records {
		if twins[r.Shape] == nil {
			twins[r.Shape] = findTwins(r.Shape)
		}
		for j, field := range r.Shape.Fields {
			taken := strings.EqualFold(field.Name, "timestamp") || field.Name == "time"
			for key := range r.Series.Tags() {
				taken = taken || strings.EqualFold(key, field.Name)
			}
			if taken || strings.ContainsAny(field.Name, `.?,'"\/:()+-*%~`) {
				refusals = append(refusals, sink.Refusal{Record: i, Field: field.Name, Reason: badName})
			} else if twins[r.Shape][j] {
				refusals = append(refusals, sink.Refusal{Record: i, Field: field.Name, Reason: twin})
			}
		}
	}
	return refusals
}

// findTwins marks the fields that differ from an earlier one only in letter case.
func findTwins(shape *record.Shape) []bool {
	twins, seen := make([]bool, len(shape.Fields)), map[string]bool{}
	for j, field := range shape.Fields {
		column := strings.ToLower(field.Name)
		twins[j], seen[column] = seen[column], true
	}
	return twins
}

// VictoriaMetrics stores text as 0, and drops what is beyond its limits.
func refusedByVictoria(limits *victoria.Limits, batch *record.Batch) (refusals []sink.Refusal) {
	const (
		nameAndDatabase = 2
		text            = "VictoriaMetrics cannot store text; in the route, make the field a number or boolean with types, make it a tag, or leave it out"
	)
	for i := range batch.Records {
		if reason := limits.Refuses(&batch.Records[i], nameAndDatabase); reason != "" {
			refusals = append(refusals, sink.Refusal{Record: i, Reason: reason})
			continue
		}
		for _, field := range batch.Records[i].Shape.Fields {
			if field.Kind == record.String {
				refusals = append(refusals, sink.Refusal{Record: i, Field: field.Name, Reason: text})
			}
		}
	}
	return refusals
}
