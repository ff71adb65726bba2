package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
)

// A StoreOpener reaches the database that keeps what the centre knows.
type StoreOpener interface {
	// OpenStore connects, whether or not the sink is running.
	OpenStore(ctx context.Context) (Store, error)
}

// A Store answers for the centre. It is for one goroutine.
type Store interface {
	Query(ctx context.Context, q Query) (Page, error)
	// Gateways lists those of all tenants, the offline first.
	Gateways(ctx context.Context, offset, limit int) (Gateways, error)
	// Retire forgets the state of a gateway that is offline, with that of its devices and alarms.
	Retire(ctx context.Context, g Gateway) error
	// Assign gives a device to a gateway, and raises its token unless that is its owner already.
	Assign(ctx context.Context, device string, to Gateway) (Assignment, error)
	// AddCommand addresses a command to its device's owner, dates it and keeps it. If the same command was
	// added under its id before, c becomes that one.
	AddCommand(ctx context.Context, c *Command, life time.Duration) (fresh bool, err error)
	// RemoveCommand undoes the AddCommand of a command that was not sent.
	RemoveCommand(ctx context.Context, c *Command) error
	Close()
}

// A Query asks for one page of one tenant's rows. What it leaves empty selects all.
type Query struct {
	// Of is latest, history, gateways, devices, alarms, events, owners or commands.
	Of          string `json:"of"`
	Sink        string `json:"sink,omitempty"`
	Tenant      string `json:"tenant,omitempty"`
	Gateway     string `json:"gateway,omitempty"`
	Device      string `json:"device,omitempty"`
	Measurement string `json:"measurement,omitempty"`
	Point       string `json:"point,omitempty"`
	// ID is that of a command.
	ID string `json:"id,omitempty"`
	// From is included and To is not.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Every turns history into aggregates over intervals of this length.
	Every option.Duration `json:"every,omitempty"`
	Limit int             `json:"limit,omitempty"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
	// Local asks the agent's own spool for latest or history, even if it has a database.
	Local bool `json:"local,omitempty"`
}

// The rows of a page.
const (
	DefaultRows = 100
	MaxRows     = 10_000
)

// The columns of latest and history, and of history with Every.
const (
	ValueColumns    = "time device measurement tags point value gateway token"
	IntervalColumns = "time device measurement tags point count min max mean sum"
)

var subjects = []string{"latest", "history", "gateways", "devices", "alarms", "events", "owners", "commands"}

// ErrCursor refuses a query's After.
const ErrCursor = Misuse("after is not the next of a page of this query")

// OfValues reports whether the query is one of latest and history.
func (q *Query) OfValues() bool { return slices.Contains(subjects[:2], strings.ToLower(q.Of)) }

// Check fills in the defaults, and refuses what no store could answer.
func (q *Query) Check() error {
	q.Of, q.Tenant, q.Limit = strings.ToLower(q.Of), cmp.Or(q.Tenant, DefaultTenant), cmp.Or(q.Limit, DefaultRows)
	switch {
	case !IsName(q.Tenant):
		return Misuse("a tenant's name " + NameRule)
	case q.Every != 0 && (q.Of != "history" || time.Duration(q.Every) < time.Millisecond):
		return Misuse("only history can be aggregated, over intervals of at least 1ms")
	case !slices.Contains(subjects, q.Of):
		return Misusef("%q is none of latest, history, gateways, devices, alarms, events, owners and commands", q.Of)
	case !q.To.IsZero() && !q.From.Before(q.To):
		return Misuse("from must be earlier than to; for one whole day, give the next day as to")
	case q.Limit < 0 || q.Limit > MaxRows:
		return Misusef("a page has 1 to %d rows", MaxRows)
	case q.Local && (!q.OfValues() || q.Sink != ""):
		return Misuse("local goes only with latest and history, and not with a sink")
	}
	return nil
}

// IsEvent reports whether a measurement's records are events, which latest and history leave out.
func IsEvent(measurement string) bool {
	return slices.Contains([]string{GatewayState, DeviceState, CommandResult, Event, record.AlarmMeasurement}, measurement)
}

// A Page is the answer to a Query.
type Page struct {
	// Columns are the keys of each row, in the order for people.
	Columns []string          `json:"columns"`
	Rows    []json.RawMessage `json:"rows"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
	// Warning says that rows may be missing.
	Warning string `json:"warning,omitempty"`
}

// EachRow gives visit each row's cells, in the order of the columns.
func (p *Page) EachRow(visit func(cells []json.RawMessage)) error {
	cells, row := make([]json.RawMessage, len(p.Columns)), map[string]json.RawMessage{}
	for _, text := range p.Rows {
		clear(row)
		if err := json.Unmarshal(text, &row); err != nil {
			return err
		}
		for i, column := range p.Columns {
			var tags map[string]string
			if cells[i] = row[column]; column == "tags" && bytes.Contains(cells[i], []byte(`\u`)) && json.Unmarshal(cells[i], &tags) == nil {
				cells[i] = TagsCell(tags)
			}
		}
		visit(cells)
	}
	return nil
}

// TagsCell spells tags as JSON that people read, in which R&D stays R&D.
func TagsCell(tags map[string]string) []byte {
	var cell bytes.Buffer
	encoder := json.NewEncoder(&cell)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(tags) // Strings always encode.
	return bytes.TrimSpace(cell.Bytes())
}

// Gateways is a page of all gateways.
type Gateways struct {
	Total    int             `json:"total"`
	Online   int             `json:"online"`
	Gateways json.RawMessage `json:"gateways"`
}

// An Assignment says who owns a device.
type Assignment struct {
	Device  string `json:"device"`
	Gateway string `json:"gateway"`
	Token   int64  `json:"token"`
	// Former is the owner before this one, if there was any.
	Former string `json:"former,omitempty"`
	// Warning says that the former owner could not be told.
	Warning string `json:"warning,omitempty"`
}

// A Misuse is a fault of the request.
type Misuse string

func (m Misuse) Error() string { return string(m) }

// Misusef makes a Misuse.
func Misusef(format string, args ...any) error { return Misuse(fmt.Sprintf(format, args...)) }
