package admin

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/export"
)

// csvPageSize bounds a page, but for its last row.
const csvPageSize = 1 << 20

type csvRequest struct {
	trendSpan
	// After is the Next of the page before.
	After string `json:"after"`
}

type csvAnswer struct {
	// Text has a row for each time and a column for each point. That of the first page begins with the header.
	Text     string `json:"text"`
	Readings int    `json:"readings"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// readTrendCSV gives every reading of a trend, with all its digits.
func readTrendCSV(ctx context.Context, a *api, request csvRequest) (page csvAnswer, err error) {
	if err := request.validate(); err != nil {
		return page, err
	}
	var (
		text    []byte
		row     = make([][]byte, 1+len(request.Points))
		rowTime int64
		from    = time.UnixMilli(request.From)
	)
	endRow := func() {
		if row[0] != nil {
			text = append(append(text, bytes.Join(row, []byte(","))...), '\n')
			clear(row)
		}
	}
	if request.After != "" {
		next, err := strconv.ParseInt(request.After, 10, 64)
		if err != nil {
			return page, fleet.Misusef("after must be the next of the page before")
		}
		from = time.Unix(0, next)
	} else {
		row[0] = []byte("\ufefftime") // Without the byte-order mark, a spreadsheet garbles a unit such as °C.
		for i, p := range request.Points {
			name := cmp.Or(p.Name, p.Field)
			if unit, _ := a.unitAndLimits(p.series(), p.Field); unit != "" {
				name += " (" + unit + ")"
			}
			row[1+i] = export.AppendCell(nil, name)
		}
		endRow()
	}
	err = request.scan(ctx, a, from, func(batch *record.Batch, at int64, point int, v record.Value) bool {
		if row[0] == nil || at != rowTime {
			if endRow(); len(text) >= csvPageSize {
				page.Next = strconv.FormatInt(at, 10)
				return false
			}
			row[0], rowTime = time.Unix(0, at).UTC().AppendFormat(nil, time.RFC3339Nano), at
		}
		row[1+point] = export.AppendValueCell(nil, batch, v)
		page.Readings++
		return true
	})
	endRow()
	page.Text = string(text)
	return page, err
}
