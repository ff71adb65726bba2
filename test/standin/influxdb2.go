package standin

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/test/servers"
)

// StartInfluxDB2 serves /api/v2/write. Its buckets are the store's databases, with their retention.
func StartInfluxDB2(t servers.TB, store servers.InfluxDBClient, opts Options) *Server {
	s := &influxDB2{newStandIn(store, opts)}
	return s.start(t, "/api/v2/write", coded(http.StatusUnauthorized, "unauthorized", "unauthorized access"), s.write)
}

type influxDB2 struct{ standIn }

func coded(status int, code, message string) answer {
	return answer{status, object{"code": code, "message": message}}
}

func (s *influxDB2) write(query url.Values, body string) answer {
	if s.Org != "" && query.Get("org") != s.Org {
		return coded(http.StatusNotFound, "not found", fmt.Sprintf("organization name %q not found", query.Get("org")))
	}
	if precision := query.Get("precision"); precision != "" && precision != "ns" {
		return coded(http.StatusBadRequest, "invalid", "the stand-in takes only nanoseconds")
	}
	var (
		accepted []line
		dropped  string
	)
	for _, l := range parseLines(body) {
		if l.err != nil {
			return coded(http.StatusBadRequest, "invalid", fmt.Sprintf("unable to parse '%s': invalid field format", l.text))
		}
		if reason := refusedBy2(l); reason == "" {
			accepted = append(accepted, l)
		} else if dropped == "" {
			dropped = "partial write: " + reason + " dropped=1"
		}
	}
	status, message := s.forward(query.Get("bucket"), accepted)
	if count, old := strings.CutPrefix(message, "partial write: points beyond retention policy dropped="); old {
		message = fmt.Sprintf("partial write: dropped %s points outside retention policy dropped=%[1]s", count)
	}
	switch {
	case status == http.StatusNoContent && dropped == "":
		return answer{status: status}
	case status == http.StatusNoContent:
		message = dropped
	case status == http.StatusNotFound:
		return coded(status, "not found", fmt.Sprintf("bucket %q not found", query.Get("bucket")))
	case status != http.StatusBadRequest:
		return coded(http.StatusInternalServerError, "internal error", message)
	case strings.Contains(message, "unable to parse"):
		return coded(status, "invalid", strings.TrimPrefix(message, "partial write: "))
	}
	return coded(http.StatusUnprocessableEntity, "unprocessable entity", "failure writing points to database: "+message)
}

func refusedBy2(l line) string {
	for _, key := range l.tags {
		if slices.Contains([]string{"time", "_field", "_measurement"}, key) {
			return fmt.Sprintf("invalid tag key: input tag %q on measurement %q is invalid", key, l.measurement)
		}
	}
	for _, f := range l.fields {
		if f.length > longestString {
			return fmt.Sprintf("input field %q on measurement %q is too long, %d > %d", f.name, l.measurement, f.length, longestString)
		}
	}
	return ""
}
