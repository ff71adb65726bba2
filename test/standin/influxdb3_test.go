package standin_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/servers"
	"github.com/edgespool/edgespool/test/standin"
)

// described builds the requests that the recording gives only in words.
func described() map[string]string {
	var fields []string
	for i := range 500 {
		fields = append(fields, fmt.Sprintf("f%d=1", i))
	}
	return map[string]string{
		"too many columns": "m v=1 1\nx,d=a " + strings.Join(fields, ",") + " 1",
		"a long string":    `big s="` + strings.Repeat("x", 1_100_000) + `" 1`,
		"too large":        strings.Repeat("m v=1 1\n", 1_500_000),
		"not UTF-8":        "m s=\"\xff\" 1",
	}
}

// details are the parts of a reply that the stand-in does not copy.
var details = regexp.MustCompile(`,"original_line":"(\\.|[^\\"])*"|: invalid utf-8 sequence.*`)

func normal(reply string) string {
	var parsed any
	if reply = details.ReplaceAllString(reply, ""); json.Unmarshal([]byte(reply), &parsed) != nil {
		return reply
	}
	return fmt.Sprint(parsed)
}

func TestInfluxDB3AnswersAsARealOneWasRecorded(t *testing.T) {
	server := standin.StartInfluxDB3(t, servers.StartInfluxDB(t, servers.InfluxDBOptions{}).InfluxDBClient, standin.Options{})
	post := func(query, body string) (int, string) {
		resp, err := http.Post(server.URL+"/api/v3/write_lp?"+query, "text/plain", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		reply, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(reply)
	}
	for i := range 4 {
		post(fmt.Sprintf("db=other%d&precision=nanosecond", i), "m v=1 1")
	}
	recording, err := os.ReadFile("testdata/influxdb3-replies.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	requests := described()
	for text := range bytes.Lines(recording) {
		var want struct {
			Case, Query, Request, Reply string
			Status                      int
		}
		if err := json.Unmarshal(text, &want); err != nil {
			t.Fatal(err)
		}
		status, reply := post(want.Query, want.Request+requests[want.Case])
		if status != want.Status || normal(reply) != normal(want.Reply) {
			t.Errorf("%s: got %d %s, want %d %s", want.Case, status, reply, want.Status, want.Reply)
		}
	}
}
