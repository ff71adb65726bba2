package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A table is a schema and a name, both in lower case, as SQL folds those that people write.
type table struct{ schema, name string }

func tableOf(text string) table {
	schema, name, _ := strings.Cut(strings.ToLower(text), ".")
	return table{schema, name}
}

// String is the table's name in SQL.
func (t table) String() string { return pgx.Identifier{t.schema, t.name}.Sanitize() }

type column struct{ name, kind, constraint string }

// A layout is a table of history and one of latest values.
type layout struct {
	history, latest table
	// columns are those that the sink writes to both. Latest may have more.
	columns, latestOnly []column
	// identity makes a row of history unique, and time partitions it.
	identity, time string
	// index is a further one on history, if the queries need one.
	index string
	// subject is the key of latest. Its row gives way only to one of greater rank.
	subject, rank string
	// derived gives the columns of latestOnly for a row of history.
	derived string
}

// A schema is where one sink's tables are.
type schema struct {
	name    string
	general layout
	// dc3 is nil unless it is the sink's layout.
	dc3 *layout
}

const (
	notNull   = "NOT NULL"
	timestamp = "timestamp with time zone"
	double    = "double precision"
)

func (o *Options) schema() *schema {
	s := &schema{name: strings.ToLower(o.Schema)}
	s.general = layout{
		history: table{s.name, "history"}, latest: table{s.name, "latest"},
		columns: []column{
			{"point_id", "bigint", notNull}, {"time", timestamp, notNull}, {"token", "bigint", notNull}, {"number", double, ""},
			{"nanos", "smallint", notNull}, {"kind", "smallint", notNull}, {"text", "text", ""},
		},
		latestOnly: []column{{"subject", "uuid", notNull}},
		identity:   "point_id, time, nanos", time: "time", subject: "subject", rank: "token, time, nanos, point_id",
		derived: s.sql(", (SELECT subject FROM {s}.points WHERE id = point_id) AS subject"),
	}
	chosen := &s.general
	if o.Layout == layoutDC3 {
		s.dc3 = &layout{
			history: table{"dc3_history", "dc3_point_value"}, latest: table{"dc3_history", "dc3_point_latest"},
			columns: []column{
				{"tenant_id", "bigint", notNull}, {"device_id", "bigint", notNull}, {"point_id", "bigint", notNull}, {"driver_id", "bigint", notNull},
				{"fencing_token", "bigint", notNull}, {"sequence", "bigint", notNull}, {"create_time", timestamp, notNull}, {"operate_time", timestamp, notNull},
				{"num_value", double, ""}, {"schema_version", "integer", notNull},
				{"message_id", "text", notNull}, {"driver_node", "text", notNull}, {"raw_value", "text", notNull}, {"cal_value", "text", notNull},
			},
			identity: "message_id, create_time, device_id", time: "create_time", index: "tenant_id, device_id, point_id, create_time",
			subject: "tenant_id, device_id, point_id", rank: "fencing_token, create_time, sequence, message_id",
		}
		chosen = s.dc3
	}
	chosen.history, chosen.latest = cmp.Or(tableOf(o.HistoryTable), chosen.history), cmp.Or(tableOf(o.LatestTable), chosen.latest)
	return s
}

// sql puts the schema's name for each {s}. Only names from the configuration ever become part of a statement.
func (s *schema) sql(text string) string {
	return strings.ReplaceAll(text, "{s}", pgx.Identifier{s.name}.Sanitize())
}

func (s *schema) layouts() []*layout {
	if s.dc3 == nil {
		return []*layout{&s.general}
	}
	return []*layout{&s.general, s.dc3}
}

// migrations lead from each version of the schema to the next. One that was released never changes.
var migrations = []string{`
	CREATE TABLE {s}.points (
		id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, key uuid NOT NULL UNIQUE, subject uuid NOT NULL,
		tenant text NOT NULL, gateway text NOT NULL, device text NOT NULL, measurement text NOT NULL, tags jsonb NOT NULL, point text NOT NULL);
	CREATE INDEX ON {s}.points (tenant, device, id);

	CREATE TABLE {s}.owners (
		tenant text, device text, token bigint, gateway text NOT NULL, since timestamptz NOT NULL, PRIMARY KEY (tenant, device, token));

	CREATE TABLE {s}.events (
		tenant text, time timestamptz, key uuid, gateway text NOT NULL, kind text NOT NULL, device text NOT NULL,
		name text NOT NULL, state text NOT NULL, detail jsonb NOT NULL, PRIMARY KEY (tenant, time, key));
	CREATE INDEX ON {s}.events (tenant, name) WHERE kind = 'command';
	CREATE INDEX ON {s}.events USING brin (time);

	CREATE TABLE {s}.states (
		kind text, tenant text, subject uuid, time timestamptz NOT NULL, nanos bigint NOT NULL, gateway text NOT NULL, device text NOT NULL,
		name text NOT NULL, state text NOT NULL, detail jsonb NOT NULL, PRIMARY KEY (kind, tenant, subject)) WITH (fillfactor = 50);

	CREATE VIEW {s}.gateways AS
		SELECT tenant, gateway, time AS last_contact,
			state = 'online' AND extract(epoch FROM now() - time) < (detail ->> 'timeout_seconds')::float8 AS online,
			detail -> 'backlog' AS backlog, detail -> 'backlog_seconds' AS backlog_seconds, detail ->> 'version' AS version
		FROM {s}.states WHERE kind = 'gateway';

	CREATE TABLE {s}.commands (
		tenant text, id text, gateway text NOT NULL, token bigint NOT NULL, type text NOT NULL, device text NOT NULL, point text NOT NULL,
		value text NOT NULL, params jsonb NOT NULL, time timestamptz NOT NULL, expires timestamptz NOT NULL, PRIMARY KEY (tenant, id));
	CREATE INDEX ON {s}.commands (tenant, time, id)`,
}

// begin starts every transaction. A commit must be on disk when it is confirmed, and the locks of an agent
// that has vanished must not hold up the others for long.
const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '1min';
	SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`

func transact(ctx context.Context, conn *pgx.Conn, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, work)
}

// alter lets one agent at a time change tables.
func alter(ctx context.Context, conn *pgx.Conn, work func(pgx.Tx) error) error {
	return transact(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext('edgespool'), 0)"); err != nil {
			return err
		}
		return work(tx)
	})
}

// exists reads the catalogue itself, since a session's cache of names may not know what another has just made.
func exists(ctx context.Context, tx pgx.Tx, t table) (hasSchema, hasTable bool, err error) {
	err = tx.QueryRow(ctx, `SELECT count(n.oid) > 0, count(c.oid) > 0
		FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2 WHERE n.nspname = $1`, t.schema, t.name).Scan(&hasSchema, &hasTable)
	return hasSchema, hasTable, err
}

// ensure runs create unless the table exists, so an account that may create nothing can use what is there.
func ensure(ctx context.Context, tx pgx.Tx, t table, create string) error {
	hasSchema, hasTable, err := exists(ctx, tx, t)
	if err != nil || hasTable {
		return err
	}
	if !hasSchema {
		create = "CREATE SCHEMA " + pgx.Identifier{t.schema}.Sanitize() + "; " + create
	}
	if _, err := tx.Exec(ctx, create); err != nil {
		return fmt.Errorf("create the table %s: %w", t, err)
	}
	return nil
}

// migrate brings the tables to this version, all or none.
func (s *schema) migrate(ctx context.Context, conn *pgx.Conn) error {
	return alter(ctx, conn, func(tx pgx.Tx) error { return s.update(ctx, tx) })
}

func (s *schema) update(ctx context.Context, tx pgx.Tx) error {
	var version int
	err := ensure(ctx, tx, table{s.name, "migrations"}, s.sql("CREATE TABLE {s}.migrations (version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())"))
	if err == nil {
		err = tx.QueryRow(ctx, s.sql("SELECT coalesce(max(version), 0) FROM {s}.migrations")).Scan(&version)
	}
	if err != nil {
		return err
	}
	if version > len(migrations) {
		return fmt.Errorf("the schema %s is of version %d, and this agent knows only %d; upgrade it", s.name, version, len(migrations))
	}
	for ; version < len(migrations); version++ {
		if _, err := tx.Exec(ctx, s.sql(fmt.Sprintf("%s; INSERT INTO {s}.migrations VALUES (%d)", migrations[version], version+1))); err != nil {
			return fmt.Errorf("migrate the schema %s to version %d: %w", s.name, version+1, err)
		}
	}
	for _, l := range s.layouts() {
		if err := l.create(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

func declare(columns []column) string {
	var parts []string
	for _, c := range columns {
		parts = append(parts, c.name+" "+c.kind+" "+c.constraint)
	}
	return strings.Join(parts, ", ")
}

func names(columns []column) string {
	var parts []string
	for _, c := range columns {
		parts = append(parts, c.name)
	}
	return strings.Join(parts, ", ")
}

// ownMark is the comment of a history whose partitions the sink looks after.
const ownMark = "Partitioned by edgespool"

func (l *layout) create(ctx context.Context, tx pgx.Tx) error {
	history := fmt.Sprintf(`CREATE TABLE %[1]s (%s, PRIMARY KEY (%s)) PARTITION BY RANGE (%s);
		CREATE TABLE %s PARTITION OF %[1]s DEFAULT; COMMENT ON TABLE %[1]s IS '%[6]s'`, l.history, declare(l.columns), l.identity, l.time, l.outliers(), ownMark)
	if l.index != "" {
		history += fmt.Sprintf("; CREATE INDEX ON %s (%s)", l.history, l.index)
	}
	if err := ensure(ctx, tx, l.history, history); err != nil {
		return err
	}
	// The spare room lets a row be updated without touching the index.
	all := slices.Concat(l.columns, l.latestOnly)
	if err := ensure(ctx, tx, l.latest, fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)) WITH (fillfactor = 50)", l.latest, declare(all), l.subject)); err != nil {
		return err
	}
	if err := verify(ctx, tx, l.history, l.columns, l.identity); err != nil {
		return err
	}
	return verify(ctx, tx, l.latest, all, l.subject)
}

// verify checks a table that someone else may have made. A binary COPY into a column of another type would
// store nonsense, and without the unique index a replay would store rows twice.
func verify(ctx context.Context, tx pgx.Tx, t table, columns []column, key string) error {
	var (
		kinds  map[string]string
		unique bool
	)
	err := tx.QueryRow(ctx, `SELECT
		(SELECT jsonb_object_agg(attname, replace(format_type(atttypid, NULL), 'character varying', 'text')) FROM pg_attribute WHERE attrelid = $1::text::regclass),
		EXISTS (SELECT FROM pg_index, LATERAL (SELECT array_agg(attname::text) AS names FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey)) i
			WHERE indrelid = $1::text::regclass AND indisunique AND indisvalid AND indpred IS NULL AND names @> $2 AND names <@ $2)`,
		t.String(), strings.Split(key, ", ")).Scan(&kinds, &unique)
	if err != nil {
		return err
	}
	for _, c := range columns {
		if kinds[c.name] != c.kind {
			return fmt.Errorf("the table %s needs a column %s of type %s, and has %s", t, c.name, c.kind, cmp.Or(kinds[c.name], "none"))
		}
	}
	if !unique {
		return fmt.Errorf("the table %s needs a unique index on (%s), which is what makes a replay harmless", t, key)
	}
	return nil
}
