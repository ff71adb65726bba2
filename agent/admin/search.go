package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/centre"
	"github.com/edgespool/edgespool/agent/store/export"
	"github.com/edgespool/edgespool/agent/store/history"
)

// searchLimit includes the wait for a turn.
const searchLimit = 3 * time.Minute

// searches bounds the memory and the cores that searches of the spool take from the intake and the drains.
var searches = make(chan struct{}, 2)

// defineSearch is define for an operation that searches the spool through package history.
func defineSearch[Q, A any](e endpoint, run func(context.Context, *api, Q) (A, error)) Operation[Q, A] {
	return defineLong(e, limitSearches(run))
}

func limitSearches[Q, A any](run func(context.Context, *api, Q) (A, error)) func(context.Context, *api, Q) (A, error) {
	return func(ctx context.Context, a *api, request Q) (answer A, err error) {
		select {
		case searches <- struct{}{}:
			defer func() { <-searches }()
			answer, err = run(ctx, a, request)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fleet.Misusef("the query did not finish within %d minutes; ask for a shorter span or fewer points", int(searchLimit.Minutes()))
		} else if errors.Is(err, history.ErrCrowded) {
			err = fleet.Misuse(err.Error())
		}
		return answer, err
	}
}

func (a *api) historyStore() history.Store {
	return history.Store{Spool: a.Spool, Clock: a.Clock, TwoCores: a.server == nil}
}

func query(ctx context.Context, a *api, q fleet.Query) (fleet.Page, error) {
	if centre.AsksSpool(a.Config, q) {
		return limitSearches(querySpool)(ctx, a, q)
	}
	return centre.Query(ctx, a.Centre(), q)
}

func querySpool(ctx context.Context, a *api, q fleet.Query) (fleet.Page, error) {
	return a.historyStore().Query(ctx, q)
}

// A csvPage is sent as a file in place of JSON.
type csvPage struct{ fleet.Page }

func queryCSV(ctx context.Context, a *api, q fleet.Query) (csvPage, error) {
	page, err := query(ctx, a, q)
	return csvPage{page}, err
}

func (p csvPage) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	text, err := export.AppendCSVRows(export.CSVHeadingOf(p.Columns), p.Page)
	if err != nil {
		writeError(w, http.StatusInternalServerError, err)
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	for name, value := range map[string]string{"Edgespool-Next": p.Next, "Edgespool-Warning": p.Warning} {
		if value != "" {
			w.Header().Set(name, value)
		}
	}
	w.WriteHeader(http.StatusOK)
	_, _ = w.Write(text) // The caller has gone.
}
