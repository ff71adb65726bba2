// Package postgres is the centre's sink: history and latest values, the state of gateways and devices, owners
// and commands. It also answers the queries.
//
// Every writer takes its locks in one order: table by table, and within a table by key.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

const (
	inFlight = 2
	// batchPoints is large because latest costs the same for a point however often a batch has it.
	batchPoints = 100_000
	// tries bounds the transactions of one Write.
	tries = 4
)

// The SQLSTATE codes that matter here.
const (
	uniqueViolation = "23505"
	deadlock        = "40P01"
	lockTimeout     = "55P03"
	undefinedTable  = "42P01"
)

type writer struct {
	options *Options
	env     sink.Env
	schema  *schema

	idle       chan *pgx.Conn
	partitions partitions
	catalog    catalog
	plans      sync.Pool
	// replaying says that the last batch had rows that were there already, so the next may too.
	replaying atomic.Bool
}

func (w *writer) Traits() sink.Traits {
	return sink.Traits{InFlight: inFlight, BatchPoints: batchPoints, Takes: sink.DataAndAlarms, Corrections: true, Check: w.check}
}

func (w *writer) Connect(ctx context.Context) error {
	_ = w.Close()
	// The database may have been restored since, with other ids.
	w.catalog.forget()
	return w.withConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if err := w.schema.migrate(ctx, conn); err != nil {
			return err
		}
		_, err := w.maintain(ctx, conn, true)
		return err
	})
}

// check goes through the migration only to see whether that would succeed.
func (w *writer) check(ctx context.Context) (proved string, err error) {
	undo := errors.New("the check is over")
	err = w.withConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		proved = "logged in to PostgreSQL " + conn.PgConn().ParameterStatus("server_version") + "; the tables fit or can be made"
		return alter(ctx, conn, func(tx pgx.Tx) error { return cmp.Or(w.schema.update(ctx, tx), undo) })
	})
	if errors.Is(err, undo) {
		return proved, nil
	}
	return "", err
}

func (w *writer) withConn(ctx context.Context, use func(context.Context, *pgx.Conn) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(w.options.Timeout))
	defer cancel()
	var conn *pgx.Conn
	select {
	case conn = <-w.idle:
	default:
		if conn, err = w.options.connect(ctx, w.env.Dial); err != nil {
			return err
		}
	}
	if err = use(ctx, conn); !conn.IsClosed() {
		select {
		case w.idle <- conn:
		default:
			disconnect(conn)
		}
	}
	return err
}

func (w *writer) Close() error {
	for {
		select {
		case conn := <-w.idle:
			disconnect(conn)
		default:
			return nil
		}
	}
}

func (w *writer) Write(ctx context.Context, batch *record.Batch) sink.Result {
	p, _ := w.plans.Get().(*plan)
	if p == nil {
		p = new(plan)
	}
	err := w.withConn(ctx, func(ctx context.Context, conn *pgx.Conn) error { return w.write(ctx, conn, batch, p) })
	if err != nil {
		return resultOf(err)
	}
	defer w.plans.Put(p)
	return sink.Result{Verdict: sink.Written, Refusals: p.refusals, Altered: p.altered}
}

func (w *writer) write(ctx context.Context, conn *pgx.Conn, batch *record.Batch, p *plan) error {
	cutoff, err := w.maintain(ctx, conn, false)
	if err != nil {
		return err
	}
	if err := w.plan(ctx, conn, batch, cutoff, p); err != nil {
		return err
	}
	for i := range p.loads {
		if err := w.partitions.createMissing(ctx, conn, &p.loads[i]); err != nil {
			return err
		}
	}
	skipDuplicates := w.replaying.Load()
	for try := 1; ; try++ {
		var (
			replayed  int64
			conflicts []sink.Refusal
		)
		err := transact(ctx, conn, func(tx pgx.Tx) error {
			if err := p.deleteCorrected(ctx, tx, w.schema); err != nil {
				return err
			}
			for i := range p.loads {
				known, err := p.loads[i].store(ctx, tx, skipDuplicates)
				// In DC3's layout a message's id tells its value from any other.
				if err == nil && known > 0 && p.loads[i].layout == &w.schema.general {
					conflicts, err = p.conflicts(ctx, tx, batch)
				}
				if replayed += known; err != nil {
					return err
				}
			}
			return w.schema.storeEvents(ctx, tx, p.events)
		})
		// Another program's order of locks, or a hypertable's, may differ from ours.
		if code := codeOf(err); try == tries || code != deadlock && (skipDuplicates || code != uniqueViolation) {
			w.replaying.Store(replayed > 0)
			p.refusals = append(p.refusals, conflicts...)
			return err
		}
		skipDuplicates = true
	}
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && len(refusal.Code) == 5 {
		return refusal.Code
	}
	return ""
}

func resultOf(err error) sink.Result {
	// These classes are about a value, a constraint or a limit: perhaps one record's fault.
	if code := codeOf(err); code != "" && slices.Contains([]string{"22", "23", "54"}, code[:2]) {
		return sink.Result{Verdict: sink.Suspect, Err: fmt.Errorf("PostgreSQL refuses the rows: %w", err)}
	}
	return sink.Result{Err: err}
}
