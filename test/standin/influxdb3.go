package standin

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/edgespool/edgespool/test/servers"
)

// The limits of InfluxDB 3 Core.
const (
	maxRequest   = 10 << 20
	maxDatabases = 5
	maxColumns   = 500
)

// StartInfluxDB3 serves /api/v3/write_lp. Like the real one it creates a database on its first write.
func StartInfluxDB3(t servers.TB, store servers.InfluxDBClient, opts Options) *Server {
	s := &influxDB3{standIn: newStandIn(store, opts), databases: map[string]tables{}}
	return s.start(t, "/api/v3/write_lp", failure(http.StatusUnauthorized, "the request was not authenticated"), s.write)
}

type influxDB3 struct {
	standIn
	mu        sync.Mutex
	databases map[string]tables
}

// tables gives the type of each column of each table.
type tables map[string]map[string]string

var databaseName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func failure(status int, message string) answer { return answer{status, object{"error": message}} }

func (s *influxDB3) write(query url.Values, body string) answer {
	database := query.Get("db")
	switch {
	case !databaseName.MatchString(database):
		return failure(http.StatusBadRequest,
			"invalid character in database or rp name: must be ASCII, containing only letters, numbers, underscores, or hyphens")
	case len(body) > maxRequest:
		return answer{http.StatusRequestEntityTooLarge, fmt.Sprintf("max request size (%d bytes) exceeded", maxRequest)}
	case !utf8.ValidString(body):
		return answer{http.StatusBadRequest, "body content is not valid utf8"}
	case query.Get("precision") != "nanosecond" || query.Has("no_sync"):
		return failure(http.StatusBadRequest, "the stand-in takes only durable writes in nanoseconds")
	}
	accepted, verdict := s.validate(database, parseLines(body), query.Get("accept_partial") != "false")
	if len(accepted) > 0 {
		if status, message := s.forward(database, accepted); status != http.StatusNoContent {
			return failure(http.StatusInternalServerError, "the stand-in's store: "+message)
		}
	}
	return verdict
}

func (s *influxDB3) validate(database string, lines []line, partial bool) (accepted []line, verdict answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.databases[database] == nil {
		if len(s.databases) == maxDatabases {
			return nil, failure(http.StatusUnprocessableEntity, fmt.Sprintf("Adding a new database would exceed limit of %d databases", maxDatabases))
		}
		if _, err := s.store.TryQuery("", fmt.Sprintf("CREATE DATABASE %q", database)); err != nil {
			return nil, failure(http.StatusInternalServerError, err.Error())
		}
		s.databases[database] = tables{}
	}
	var refused []object
	status, changed := http.StatusBadRequest, tables{}
	for i, l := range lines {
		if changed[l.measurement] == nil {
			changed[l.measurement] = map[string]string{"time": "timestamp"}
			maps.Copy(changed[l.measurement], s.databases[database][l.measurement])
		}
		err := admit(changed[l.measurement], l)
		if err == nil {
			accepted = append(accepted, l)
			continue
		}
		entry := object{"error_message": err.Error(), "line_number": i + 1, "original_line": l.text[:min(len(l.text), 20)]}
		if !partial {
			return nil, answer{http.StatusBadRequest, object{"error": "line protocol parsing error", "data": entry}}
		}
		if refused = append(refused, entry); strings.Contains(err.Error(), "would exceed") {
			status = http.StatusUnprocessableEntity
		}
	}
	maps.Copy(s.databases[database], changed)
	if refused == nil {
		return accepted, answer{status: http.StatusNoContent}
	}
	return accepted, answer{status, object{"error": "partial write of line protocol occurred", "data": refused}}
}

// admit adds a line's columns to its table. As on the real server, those before a fault stay.
//
//nolint:staticcheck // The errors are InfluxDB 3's words.
func admit(columns map[string]string, l line) error {
	if l.err != nil {
		return l.err
	}
	var wanted []field
	for _, key := range l.tags {
		wanted = append(wanted, field{name: key, kind: "tag"})
	}
	for _, f := range l.fields {
		if f.length > longestString {
			return errors.New("String is greater than 1MB")
		}
		wanted = append(wanted, field{name: f.name, kind: "field::" + f.kind})
	}
	seen := map[string]bool{}
	for _, c := range wanted {
		switch kind, exists := columns[c.name]; {
		case exists && kind != c.kind:
			return fmt.Errorf("invalid column type for column '%s', expected iox::column_type::%s, got iox::column_type::%s", c.name, kind, c.kind)
		case seen[c.name]:
			return fmt.Errorf("invalid line protocol - multiple instances of '%s' field found", c.name)
		case !exists && len(columns) > maxColumns:
			return fmt.Errorf("Update to schema would exceed number of columns per table limit of %d columns", maxColumns)
		}
		columns[c.name], seen[c.name] = c.kind, true
	}
	return nil
}
