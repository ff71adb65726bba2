package servers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// InfluxDB3Client reads from an InfluxDB 3, whether or not this package started it.
type InfluxDB3Client struct {
	URL   string
	Token string
}

// Query runs SQL and fails the test on an error. A table that has had no write yet is an error.
func (c InfluxDB3Client) Query(t TB, database, sql string) []Row {
	t.Helper()
	rows, err := c.TryQuery(database, sql)
	must(t, err)
	return rows
}

// TryQuery is Query for callers that poll or expect an error.
func (c InfluxDB3Client) TryQuery(database, sql string) ([]Row, error) {
	params := url.Values{"db": {database}, "q": {sql}, "format": {"jsonl"}}
	body, err := c.send(http.MethodGet, "/api/v3/query_sql?"+params.Encode(), "")
	var rows []Row
	if err == nil {
		rows, err = influx3Rows(body)
	}
	if err != nil {
		return nil, fmt.Errorf("query %q: %w", sql, err)
	}
	return rows, nil
}

// Write stores line protocol with times in nanoseconds, and fails the test on an error.
func (c InfluxDB3Client) Write(t TB, database, lines string) {
	t.Helper()
	_, err := c.send(http.MethodPost, "/api/v3/write_lp?precision=nanosecond&db="+url.QueryEscape(database), lines)
	must(t, err)
}

func (c InfluxDB3Client) ping() error {
	_, err := c.send(http.MethodGet, "/health", "")
	return err
}

func (c InfluxDB3Client) send(method, path, body string) ([]byte, error) {
	req, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.Token)
	return call(req, nil)
}

func influx3Rows(body []byte) ([]Row, error) {
	var rows []Row
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	for decoder.More() {
		var row Row
		if err := decoder.Decode(&row.Values); err != nil {
			return nil, err
		}
		if text, ok := row.Values["time"].(string); ok {
			stamp, err := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(text, "Z"))
			if err != nil {
				return nil, err
			}
			row.Time = stamp.UnixNano()
			delete(row.Values, "time")
		}
		for name, value := range row.Values {
			if number, ok := value.(json.Number); ok {
				row.Values[name] = exactNumber(number)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// exactNumber relies on the server spelling every float with a point or an exponent.
func exactNumber(number json.Number) any {
	if signed, err := number.Int64(); err == nil {
		return signed
	}
	if unsigned, err := strconv.ParseUint(number.String(), 10, 64); err == nil {
		return unsigned
	}
	float, _ := number.Float64()
	return float
}
