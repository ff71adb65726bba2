package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

const (
	layoutGeneral = "general"

	connectTimeout = 30 * time.Second
)

// Options are the keys of a postgres sink.
type Options struct {
	URL          option.Secret   `yaml:"url" required:"true" help:"postgres://HOST:5432/DATABASE, with libpq's parameters such as sslmode."`
	Username     string          `yaml:"username" help:"Login, in place of the URL's."`
	Password     option.Secret   `yaml:"password" help:"Password, in place of the URL's."`
	TLS          option.TLS      `yaml:"tls" help:"Certificates. With any of these keys, TLS is required whatever the URL says."`
	Schema       string          `yaml:"schema" help:"Schema of the sink's own tables."`
	Layout       string          `yaml:"layout" enum:"general,dc3" help:"Whether DC3 point values go to the general tables or to DC3's."`
	HistoryTable string          `yaml:"history_table" help:"SCHEMA.TABLE of the layout's history. It is created unless it exists."`
	LatestTable  string          `yaml:"latest_table" help:"SCHEMA.TABLE of the layout's latest values. It is created unless it exists."`
	Retention    option.Duration `yaml:"retention" help:"How long history, events and commands are kept; at least 1d, and by default for ever."`
	Timeout      option.Duration `yaml:"timeout" help:"Longest time for one write or query."`

	confined bool
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{Schema: "edgespool", Layout: layoutGeneral, Timeout: option.Duration(2 * time.Minute)}
}

// Roles implements sink.Options.
func (o *Options) Roles() sink.Roles { return sink.Roles{Store: o} }

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// isName leaves room for the date of a partition within PostgreSQL's 63 bytes.
func isName(text string) bool { return len(text) <= 50 && identifier.MatchString(text) }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	_, err := o.parse()
	faults := option.Faults{err}
	const rule = "up to 50 letters, digits and _"
	faults.Refuse(!isName(o.Schema), "schema", "a name has "+rule)
	for key, name := range map[string]string{"history_table": o.HistoryTable, "latest_table": o.LatestTable} {
		schema, table, _ := strings.Cut(name, ".")
		faults.Refuse(name != "" && (!isName(schema) || !isName(table)), key, "write SCHEMA.TABLE, each of "+rule)
	}
	faults.Refuse(o.Retention != 0 && o.Retention < option.Duration(day), "retention", "must be at least 1d, since history goes a day at a time")
	faults.Refuse(o.Timeout < option.Duration(time.Second), "timeout", "must be at least 1s")
	return errors.Join(faults...)
}

func (o *Options) parse() (*pgx.ConnConfig, error) {
	address := string(o.URL)
	if o.confined {
		var err error
		if address, err = confine(address); err != nil {
			return nil, err
		}
	}
	// The library's errors quote the URL, and hide a password only where they can find it.
	config, err := pgx.ParseConfig(address)
	if err != nil || !strings.HasPrefix(string(o.URL), "postgres") || strings.Contains(config.Database, "@") {
		return nil, option.Faultf("url", "write postgres://HOST:PORT/DATABASE, with valid parameters and files that can be read; a password with special characters goes under password")
	}
	if o.confined {
		config.Password = ownPassword(address)
	}
	if o.TLS != (option.TLS{}) {
		if err := o.secure(&config.Config); err != nil {
			return nil, err
		}
	}
	config.User, config.Password = cmp.Or(o.Username, config.User), cmp.Or(string(o.Password), config.Password)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "edgespool")
	config.RuntimeParams["timezone"], config.RuntimeParams["client_encoding"] = "UTC", "UTF8"
	// A plan that was made while a table was empty must not be kept.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	return config, nil
}

// secure leaves each of the URL's hosts one way in: TLS, as the key tls describes it.
func (o *Options) secure(config *pgconn.Config) error {
	secure, err := o.TLS.Client()
	if err != nil {
		return err
	}
	ways := slices.CompactFunc(append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port}}, config.Fallbacks...),
		func(a, b *pgconn.FallbackConfig) bool { return a.Host == b.Host && a.Port == b.Port })
	for _, way := range ways {
		way.TLSConfig = secure.Clone()
		way.TLSConfig.ServerName = cmp.Or(secure.ServerName, way.Host)
	}
	config.TLSConfig, config.Fallbacks = ways[0].TLSConfig, ways[1:]
	return nil
}

func (o *Options) connect(ctx context.Context, dial pgconn.DialFunc) (*pgx.Conn, error) {
	config, err := o.parse()
	if err != nil {
		return nil, err
	}
	config.DialFunc = dial
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		_, address := pgconn.NetworkAddress(config.Host, config.Port)
		return nil, cmp.Or(option.Unreachable(address, err), err)
	}
	if session, secure := conn.PgConn().Conn().(*tls.Conn); secure {
		option.PeerOf(ctx).SawTLS(session.ConnectionState())
	}
	return conn, nil
}

func disconnect(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx) // The server undoes what is open either way.
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	return &writer{options: o, env: env, schema: o.schema(), idle: make(chan *pgx.Conn, inFlight)}, nil
}
