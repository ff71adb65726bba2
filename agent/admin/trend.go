package admin

import (
	"context"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/history"
)

const (
	maxTrendPoints             = 8
	minColumns, maxColumns     = 50, 2000
	shownChanges, maxShownText = 100, 300
	// maxMillis keeps a span's ends, in milliseconds, among the times that a record can have.
	maxMillis = 9e12
)

// A trendSpan has points and their span, in milliseconds since 1970. From is included and To is not.
type trendSpan struct {
	Points []point `json:"points"`
	From   int64   `json:"from"`
	To     int64   `json:"to"`
}

// scan gives the readings in the order of time, each with the index of its point, until visit reports false.
func (s *trendSpan) scan(ctx context.Context, a *api, from time.Time, visit func(batch *record.Batch, time int64, point int, v record.Value) bool) error {
	bySeries, fields := map[record.Series][]int{}, map[string]bool{}
	for i, p := range s.Points {
		bySeries[p.series()], fields[p.Field] = append(bySeries[p.series()], i), true
	}
	selection := history.Selection{
		From: from, To: time.UnixMilli(s.To),
		Series: func(series record.Series) bool { return bySeries[series] != nil }, Field: func(name string) bool { return fields[name] },
	}
	return a.historyStore().Scan(ctx, selection, func(batch *record.Batch) bool {
		for i := range batch.Records {
			r := &batch.Records[i]
			for _, p := range bySeries[r.Series] {
				j := slices.IndexFunc(r.Shape.Fields, func(f record.Field) bool { return f.Name == s.Points[p].Field })
				if j >= 0 && !visit(batch, r.Time, p, batch.Values(i)[j]) {
					return false
				}
			}
		}
		return true
	})
}

func (s *trendSpan) validate() error {
	if len(s.Points) == 0 || len(s.Points) > maxTrendPoints {
		return fleet.Misusef("a trend has from 1 to %d points", maxTrendPoints)
	}
	if s.From >= s.To || s.From < -maxMillis || s.To > maxMillis {
		return fleet.Misusef("a trend must end after it begins, and lie between the years 1700 and 2250")
	}
	return nil
}

type trendRequest struct {
	trendSpan
	// Seconds, if set, asks for the span up to now.
	Seconds float64 `json:"seconds"`
	// Columns is the number of intervals that the span is divided into, at most.
	Columns int `json:"columns"`
}

// A trend has its times in milliseconds.
type trend struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	Now  int64 `json:"now"`
	// Step is the length of an interval.
	Step  int64   `json:"step"`
	Lines []*line `json:"lines"`
}

// A line has one entry for each interval with numbers. With the least and the greatest, no peak is lost however
// long the intervals are.
type line struct {
	Unit   string  `json:"unit"`
	Limits []limit `json:"limits"`
	// Count counts the numbers, and States says that they all stand for true or false.
	Count  int64 `json:"count"`
	States bool  `json:"states"`
	// Time is the middle between an interval's first and last reading.
	Time []float64 `json:"time"`
	Min  []float64 `json:"min"`
	Max  []float64 `json:"max"`
	Mean []float64 `json:"mean"`
	// Texts has the last changes of a text, the latest first.
	Texts     []change `json:"texts"`
	MoreTexts bool     `json:"more_texts"`
	// Latest is the time of the last reading of a point that has none in the span, as when its device's clock is wrong.
	Latest *int64 `json:"latest,omitempty"`

	// These are of the last interval.
	start, first, numbers int64
}

type change struct {
	Time int64  `json:"time"`
	Text string `json:"text"`
}

func (l *line) addNumber(at, start int64, x float64) {
	if l.Count++; l.Count == 1 || start != l.start {
		l.start, l.first, l.numbers = start, at, 0
		l.Time, l.Min, l.Max, l.Mean = append(l.Time, 0), append(l.Min, x), append(l.Max, x), append(l.Mean, 0)
	}
	l.numbers++
	i, n := len(l.Time)-1, float64(l.numbers)
	l.Time[i], l.Min[i], l.Max[i] = float64((l.first+(at-l.first)/2)/1e6), min(l.Min[i], x), max(l.Max[i], x)
	// Neither a sum nor a difference is taken of whole values, as either could overflow.
	l.Mean[i] = min(max(l.Mean[i]+(x/n-l.Mean[i]/n), l.Min[i]), l.Max[i])
}

func (l *line) addText(at int64, text []byte) {
	clipped := wire.Clip(string(text[:min(len(text), maxShownText+1)]), maxShownText)
	if n := len(l.Texts); n == 0 || l.Texts[n-1].Text != clipped {
		l.Texts, l.MoreTexts = append(l.Texts[max(n+1-shownChanges, 0):], change{at / 1e6, clipped}), n == shownChanges
	}
}

// steps are the lengths of intervals in milliseconds. Longer ones are doubled days.
var steps = []int64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 10e3, 20e3, 30e3, 60e3, 120e3, 180e3, 300e3, 600e3, 1200e3, 1800e3, 3600e3, 7200e3, 21600e3, 86400e3}

func stepOf(length, columns int64) int64 {
	i, _ := slices.BinarySearch(steps, (length+columns-1)/columns)
	step := steps[min(i, len(steps)-1)]
	for step*columns < length {
		step *= 2
	}
	return step
}

func readTrend(ctx context.Context, a *api, request trendRequest) (trend, error) {
	now := time.Now().UnixMilli()
	if request.Seconds > 0 {
		request.From, request.To = now-int64(min(request.Seconds*1e3, maxMillis)), now+1
	}
	if err := request.validate(); err != nil {
		return trend{}, err
	}
	t := trend{From: request.From, To: request.To, Now: now, Step: stepOf(request.To-request.From, int64(min(max(request.Columns, minColumns), maxColumns)))}
	for _, p := range request.Points {
		l := &line{States: true, Time: []float64{}, Min: []float64{}, Max: []float64{}, Mean: []float64{}, Texts: []change{}}
		l.Unit, l.Limits = a.unitAndLimits(p.series(), p.Field)
		t.Lines = append(t.Lines, l)
	}
	every := time.Duration(t.Step) * time.Millisecond
	err := request.scan(ctx, a, time.UnixMilli(request.From), func(batch *record.Batch, at int64, point int, v record.Value) bool {
		l := t.Lines[point]
		if v.Kind() != record.String {
			l.addNumber(at, record.Truncate(at, every), number.AsFloat(v))
			l.States = l.States && v.Kind() == record.Bool
		} else {
			l.addText(at, batch.Text(v))
		}
		return true
	})
	for i, l := range t.Lines {
		if slices.Reverse(l.Texts); err == nil && l.Count == 0 && len(l.Texts) == 0 {
			l.Latest, err = a.latestTime(ctx, request.Points[i])
		}
	}
	return t, err
}

func (a *api) latestTime(ctx context.Context, p point) (*int64, error) {
	series := p.series()
	selection := history.Selection{Series: func(s record.Series) bool { return s == series }, Field: func(name string) bool { return name == p.Field }}
	readings, _, err := a.historyStore().Latest(ctx, selection, history.Point{}, 1)
	if len(readings) == 0 {
		return nil, err
	}
	return new(readings[0].Time / 1e6), nil
}
