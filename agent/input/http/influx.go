package http

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/listener"
)

// influxTopics starts the topic of a write, and the database ends it.
const influxTopics = "influx/"

// An influxEndpoint is one of InfluxDB's paths for line protocol.
type influxEndpoint struct {
	// database is the name of the parameter that names it.
	database string
	// precision is the unit of timestamps when the request names none; 0 leaves it to their size.
	precision time.Duration
}

var influxEndpoints = map[string]*influxEndpoint{
	"/write":           {"db", time.Nanosecond},
	"/api/v2/write":    {"bucket", time.Nanosecond},
	"/api/v3/write_lp": {"db", 0},
}

// precisions has the spellings of all three versions.
var precisions = map[string]time.Duration{
	"n": time.Nanosecond, "ns": time.Nanosecond, "nanosecond": time.Nanosecond,
	"u": time.Microsecond, "us": time.Microsecond, "µ": time.Microsecond, "microsecond": time.Microsecond,
	"ms": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "second": time.Second,
	"m": time.Minute, "h": time.Hour, "auto": 0,
}

var errQuery = &listener.Refusal{Status: http.StatusNotImplemented, Text: "this agent takes writes, and answers no queries"}

// maxQuery is ample for a CREATE DATABASE.
const maxQuery = 4 << 10

// answerQuery agrees to CREATE DATABASE, which many clients send first and cannot do without. There is nothing
// to do for it, as the sink names the database.
func (s server) answerQuery(ctx context.Context, w http.ResponseWriter, r *http.Request) *listener.Refusal {
	r.Body = http.MaxBytesReader(w, r.Body, maxQuery)
	query := strings.TrimRight(r.FormValue("q"), "; \r\n")
	words := strings.Fields(strings.ToUpper(query))
	if len(words) < 3 || words[0] != "CREATE" || words[1] != "DATABASE" || strings.Contains(query, ";") {
		return errQuery
	}
	_, refusal := s.Admit(ctx, r)
	if refusal == nil {
		w.Header()["Content-Type"] = jsonType
		_, _ = io.WriteString(w, `{"results":[{"statement_id":0}]}`)
	}
	return refusal
}

// read sets the precision of m, and returns its topic.
func (e *influxEndpoint) read(query url.Values, m *input.Message) (topic string, refusal *listener.Refusal) {
	database := query.Get(e.database)
	if database == "" {
		return "", listener.Malformed("the parameter %s is required", e.database)
	}
	m.Precision = e.precision
	if name := query.Get("precision"); name != "" {
		var known bool
		if m.Precision, known = precisions[strings.ToLower(name)]; !known {
			return "", listener.Malformed("the precision %.20q is not one of ns, us, ms, s, m, h and auto", name)
		}
	}
	return influxTopics + database, nil
}
