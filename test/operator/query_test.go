package operator_test

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/test/servers"
)

func TestQueriesAndFilteredExports(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, settle func(*site)) {
		s := startSite(t, timedRoute, unreachable(t, "db"))
		s.send(`s/a {"at":"2026-07-01T10:00:00Z","v":1.5,"note":"=1+1"}`, `s/a {"at":"2026-07-01T10:00:30Z","v":-4.5}`, `s/b {"at":"2026-07-01T10:01:00Z","v":7}`)
		settle(s)

		s.expect(0, "query latest --device a", "2026-07-01T10:00:00Z", "=1+1", "2026-07-01T10:00:30Z", "-4.5")
		s.expect(0, "query history --point v --limit 2", "1.5", "There is more; go on with --after")
		s.expect(0, "query history --device a --point v --every 1m --json", `"count": 2`, `"min": -4.5`, `"max": 1.5`, `"mean": -1.5`)
		s.expect(0, "query history --device a --from 2026-07-02", "No reading in the spool matches")
		s.expect(2, "query history --from 2026-07-01 --to 2026-07-01", "give the next day")
		s.expect(2, "query latest --every 1m", "only history can be aggregated")
		s.expect(2, "query histroy", "is none of latest, history")
		s.expect(2, "query history --csv --json", "not both")
		rows, err := csv.NewReader(strings.NewReader(s.expect(0, "query history --csv"))).ReadAll()
		if want := []string{"2026-07-01T10:00:00Z", "a", "m", `{"device":"a"}`, "note", "'=1+1", "", "0"}; err != nil || len(rows) != 5 || !slices.Equal(rows[1], want) || rows[3][5] != "-4.5" {
			t.Errorf("the table has %q: %v", rows, err)
		}

		for _, source := range []string{"spool export", "spool export --sink db"} {
			s.expect(0, source+" --device a", "Exported 2 records with 3 points")
			s.expect(0, source+" --device a --point note", `"=1+1"`, "Exported 1 record with 1 point")
			s.expect(0, source+" --measurement other", "Exported 0 records")
		}
		stick := filepath.Join(s.Dir, "a.bundle")
		s.expect(2, "spool export --sink db --point v --mark-delivered -o "+stick, "would never be delivered")
		s.expect(0, "spool export --sink db --device a --mark-delivered -o "+stick, "Marked 2 records")
		s.expect(0, "spool export --sink db", `"device":"b"`, "Exported 1 record ")
		s.expect(0, "query latest --device a", "-4.5")
	})
}

func TestQueriesShowTagsAsTheyAreSpelled(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, settle func(*site)) {
		s := startSite(t, timedRoute, unreachable(t, "db"))
		s.send(`s/R&D {"at":"2026-07-01T10:00:00Z","v":1}`)
		settle(s)
		s.expect(0, "query latest", `{"device":"R&D"}`)
		s.expect(0, "query latest --csv", `{""device"":""R&D""}`)
	})
}

func (s *site) postQuery(path string, q fleet.Query) (http.Header, []byte) {
	s.t.Helper()
	request, _ := json.Marshal(q) // It always encodes.
	resp, err := http.Post("http://"+s.admin+path, "application/json", strings.NewReader(string(request)))
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		s.t.Fatalf("%s gives %s %s: %v", request, resp.Status, body, err)
	}
	return resp.Header, body
}

// An answer has the figures of each row, under its time and tags.
type answer map[string]map[string]any

func (a answer) row(at int64, tags map[string]string) map[string]any {
	key := fmt.Sprint(time.Unix(0, at).UTC(), tags)
	if a[key] == nil {
		a[key] = map[string]any{}
	}
	return a[key]
}

func (s *site) answerOfSpool(q fleet.Query) answer {
	all := answer{}
	for {
		var page fleet.Page
		if _, body := s.postQuery("/api/query", q); json.Unmarshal(body, &page) != nil {
			s.t.Fatalf("the answer is %s", body)
		}
		for _, text := range page.Rows {
			var (
				row     map[string]any
				heading struct {
					Time time.Time
					Tags map[string]string
				}
			)
			if err := cmp.Or(json.Unmarshal(text, &row), json.Unmarshal(text, &heading)); err != nil {
				s.t.Fatal(err)
			}
			figures := all.row(heading.Time.UnixNano(), heading.Tags)
			if len(figures) > 0 {
				s.t.Fatalf("%+v gives this row twice: %s", q, text)
			}
			for _, name := range []string{"value", "count", "min", "max", "mean", "sum"} {
				if row[name] != nil {
					figures[name] = row[name]
				}
			}
		}
		if q.After = page.Next; q.After == "" {
			return all
		}
	}
}

// answerOfInflux knows that the sink stores a text in a field of numbers under another name.
func answerOfInflux(t *testing.T, db *servers.InfluxDB, q fleet.Query) answer {
	all, every := answer{}, time.Duration(q.Every)
	from := fmt.Sprintf(" FROM m WHERE time >= %d AND time < %d", q.From.UnixNano(), q.To.UnixNano())
	if q.Device != "" {
		from += fmt.Sprintf(" AND device = '%s'", q.Device)
	}
	if every > 0 {
		statement := "SELECT count(%[1]s), min(%[1]s), max(%[1]s), mean(%[1]s), sum(%[1]s), count(%[1]s__string) AS texts%s GROUP BY time(%dms), * fill(none)"
		for _, r := range db.Query(t, "site", fmt.Sprintf(statement, q.Point, from, every.Milliseconds())) {
			numbers, _ := r.Values["count"].(int64)
			texts, _ := r.Values["texts"].(int64)
			delete(r.Values, "texts")
			r.Values["count"] = float64(numbers + texts)
			maps.Copy(all.row(r.Time, r.Tags), r.Values)
		}
		return all
	}
	statement := fmt.Sprintf("SELECT %[1]s AS number, %[1]s__string AS text%s GROUP BY *", q.Point, from)
	if q.Of == "latest" {
		statement += " ORDER BY time DESC LIMIT 1"
	}
	for _, r := range db.Query(t, "site", statement) {
		all.row(r.Time, r.Tags)["value"] = cmp.Or(r.Values["number"], r.Values["text"])
	}
	return all
}

func TestAnswersEqualThoseOfInfluxDB(t *testing.T) {
	t.Parallel()
	var (
		db      = servers.StartInfluxDB(t, servers.InfluxDBOptions{Databases: []string{"site"}})
		s       = startSite(t, `{topic: "s/{device}", format: json, measurement: m, time_field: at}`, influxSink("db", db.Addr))
		random  = rand.New(rand.NewPCG(19, 0))
		start   = time.Date(2026, time.July, 1, 10, 0, 0, 0, time.UTC)
		devices = []string{"", "late", "meter", "rack"}
		sent    []string
	)
	const rounds, each = 3, 500
	message := func(n int) string {
		if n > 20 && random.IntN(15) == 0 {
			return sent[random.IntN(len(sent))]
		}
		device, at, fields := devices[1+n%3], start.Add(time.Duration(n)*1100*time.Millisecond), 3
		switch device {
		case "late":
			at = at.Add(-time.Duration(random.IntN(600)) * time.Second)
		case "rack":
			fields = 80
		}
		payload := fmt.Sprintf(`s/%s {"at":%q`, device, at.Format(time.RFC3339Nano))
		for field := range fields {
			// Quarters add up exactly in any order.
			if chance := random.IntN(20); chance == 0 && n > 20 && field < 2 {
				payload += fmt.Sprintf(`,"p%d":"fault %d"`, field, n)
			} else if chance > 1 || field == 2 || n <= 20 {
				payload += fmt.Sprintf(`,"p%d":%v`, field, float64(random.IntN(4000)-2000)/4)
			}
		}
		return payload + "}"
	}
	for round := range rounds {
		for n := range each {
			sent = append(sent, message(round*each+n))
		}
		if s.send(sent[round*each:]...); round == 0 {
			// An import stores these records a second time.
			again := filepath.Join(s.Dir, "again.bundle")
			s.expect(0, "spool export -o "+again)
			s.expect(0, "spool import --again "+again)
		}
		if s.drain(); round == 1 {
			s.Stop(t)
			s.Start(t)
		}
	}
	until(t, "the records of the first run are repacked", func() bool {
		packs, _ := filepath.Glob(filepath.Join(s.Dir, "data", "spool", "*.pack"))
		return len(packs) > 0
	})

	compared := 0
	for range 60 {
		q := fleet.Query{
			Of: []string{"latest", "history", "history", "history"}[random.IntN(4)], Device: devices[random.IntN(4)],
			Point: fmt.Sprint("p", []int{0, 1, 2, 57}[random.IntN(4)]), Limit: 50 + random.IntN(500),
			From: start.Add(time.Duration(random.IntN(2000_000)-600_000) * time.Millisecond),
		}
		if q.To = q.From.Add(time.Duration(1+random.IntN(2000_000)) * time.Millisecond); q.Of == "history" && random.IntN(3) > 0 {
			_ = q.Every.UnmarshalText(fmt.Appendf(nil, "%dms", 500+random.IntN(200_000))) // It is well formed.
		}
		got, want := s.answerOfSpool(q), answerOfInflux(t, db, q)
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
			if !maps.Equal(got[key], want[key]) {
				t.Fatalf("%+v at %s: the spool has %v and InfluxDB %v", q, key, got[key], want[key])
			}
		}
		compared += len(want)
	}
	if compared < 2000 {
		t.Errorf("only %d rows were compared", compared)
	}

	header, text := s.postQuery("/api/query.csv", fleet.Query{Of: "history", Limit: 3})
	if strings.Count(string(text), "\r\n") != 4 || header.Get("Edgespool-Next") == "" || !strings.HasPrefix(header.Get("Content-Type"), "text/csv") {
		t.Errorf("the CSV has the header %v and the text\n%s", header, text)
	}
	points := db.Query(t, "site", "SELECT count(*) FROM m")[0].Values
	total := int64(1)
	for _, count := range points {
		total += count.(int64)
	}
	s.Stop(t)
	if lines := strings.Count(s.expect(0, "query history --csv"), "\r\n"); int64(lines) != total || lines <= fleet.MaxRows {
		t.Errorf("all pages have %d lines, for a heading and %d values", lines, total-1)
	}
}
