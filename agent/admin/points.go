package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/history"
)

const seenPage = 20_000

// ListSeenPoints gives a page of the points that the spool holds readings of, and that no list has a row for.
var ListSeenPoints = defineSearch(post("/api/points", reads, viewer), seenPoints)

// SeenQuery selects points.
type SeenQuery struct {
	From time.Time `json:"from,omitzero"`
	// After is the Next of the page before.
	After *SeenCursor `json:"after,omitempty"`
}

// A SeenCursor is where a page has ended.
type SeenCursor struct {
	Series []byte `json:"series"`
	Field  string `json:"field"`
}

// SeenPoints is the answer to a SeenQuery.
type SeenPoints struct {
	Points []SeenPoint `json:"points"`
	// Listed counts those that were left out for having a row or a formula.
	Listed int         `json:"listed"`
	Next   *SeenCursor `json:"next,omitempty"`
}

// A SeenPoint has the name that its format gives it as Point, and the one under which it is stored as Field.
type SeenPoint struct {
	Device      string `json:"device"`
	Point       string `json:"point"`
	Field       string `json:"field"`
	Measurement string `json:"measurement"`
	Latest      string `json:"latest"`
}

func seenPoints(ctx context.Context, a *api, q SeenQuery) (SeenPoints, error) {
	var after history.Point
	if q.After != nil {
		after = history.Point{Series: record.Series(q.After.Series), Field: q.After.Field}
	}
	readings, more, err := a.historyStore().Latest(ctx, history.Selection{
		From:   q.From,
		Series: func(s record.Series) bool { return !strings.HasPrefix(s.Measurement()+"_", record.OwnPrefix) },
		Field:  func(name string) bool { return !record.Reserved(name) },
	}, after, seenPage)
	page := SeenPoints{Points: []SeenPoint{}}
	for _, r := range readings {
		point, listed := a.Config.Points.Point(r.Series, r.Field)
		if listed {
			page.Listed++
			continue
		}
		if _, text := r.Value.(string); text && r.Series.Measurement() == "opcua" && strings.HasSuffix(r.Field, points.QualitySuffix) {
			continue // A quality follows its point, and needs no row.
		}
		device, _ := r.Series.Tag(record.DeviceTag)
		page.Points = append(page.Points, SeenPoint{device, point, r.Field, r.Series.Measurement(), wire.Excerpt(fmt.Sprint(r.Value))})
	}
	if more && len(readings) > 0 {
		last := readings[len(readings)-1]
		page.Next = &SeenCursor{[]byte(last.Series), last.Field}
	}
	return page, err
}
