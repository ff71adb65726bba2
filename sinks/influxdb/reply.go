package influxdb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/sink"
)

// largestReply holds InfluxDB 3's list of some five thousand refused lines.
const largestReply = 1 << 20

type reply struct {
	status int
	header http.Header
	// message is the error in the body, or else the whole body.
	message string
	// refused is InfluxDB 3's list of lines. If othersStored, it is complete and all other lines are durable.
	refused      []refusedLine
	othersStored bool
}

type refusedLine struct {
	Number  int    `json:"line_number"`
	Message string `json:"error_message"`
}

// parseReply reads token by token, to get what it can from a body that was cut short.
func parseReply(status int, header http.Header, body []byte) *reply {
	r := &reply{status: status, header: header}
	if len(body) == 0 {
		return r
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	token, err := decoder.Token()
	for isObject := token == json.Delim('{'); isObject && err == nil && decoder.More(); {
		switch token, err = decoder.Token(); token {
		case "error", "message":
			err = decoder.Decode(&r.message)
		case "data":
			err = r.readLines(decoder, body)
			r.othersStored = err == nil
		default:
			err = cmp.Or(err, decoder.Decode(new(json.RawMessage)))
		}
	}
	r.othersStored = r.othersStored && r.message == "partial write of line protocol occurred"
	if r.message == "" {
		r.message = string(body)
	}
	return r
}

func (r *reply) readLines(decoder *json.Decoder, body []byte) error {
	if bytes.HasPrefix(bytes.TrimLeft(body[decoder.InputOffset():], ": "), []byte("{")) {
		// An all-or-nothing write names only its first bad line.
		r.refused = []refusedLine{{}}
		return decoder.Decode(&r.refused[0])
	}
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return errors.New("not a list")
	}
	for decoder.More() {
		var line refusedLine
		if err := decoder.Decode(&line); err != nil {
			return err
		}
		r.refused = append(r.refused, line)
	}
	_, err := decoder.Token()
	return err
}

func (r *reply) mayBlameRecords() bool {
	return r.status == http.StatusBadRequest || r.status == http.StatusUnprocessableEntity || r.status == http.StatusInternalServerError
}

// setUpFaults come with the status of a bad record, but are none.
var setUpFaults = []string{"is pending deletion", "database or rp name", "db name", "Adding a new database would exceed"}

// verdict is what the reply means unless it names a known fault of a record.
func (r *reply) verdict() sink.Verdict {
	switch r.status {
	case http.StatusRequestEntityTooLarge:
		return sink.TooLarge
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		for _, fault := range setUpFaults {
			// A message that repeats a line could hold any text.
			if strings.Contains(r.message, fault) && !strings.Contains(r.message, unparsed) {
				return sink.Retry
			}
		}
		return sink.Suspect
	}
	return sink.Retry
}

func (r *reply) retryAfter(now time.Time) time.Duration {
	const longest = time.Hour
	value := strings.TrimSpace(r.header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(longest/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The server's own clock, since a gateway's may be years off.
	if date, err := http.ParseTime(r.header.Get("Date")); err == nil {
		now = date
	}
	return min(max(until.Sub(now), 0), longest)
}

// explain turns the refusal of a write into an error with a remedy.
func (c *client) explain(r *reply) error {
	var remedy string
	switch {
	case r.status < 300:
		remedy = "InfluxDB confirms with 204, so something else answered, such as a login page; check url"
	case r.status < 400:
		remedy = "redirects are not followed; check url"
		if to, err := url.Parse(r.header.Get("Location")); err == nil && to.Host != "" {
			remedy += ", which leads to " + c.redact(to.Scheme+"://"+to.Host)
		}
	case r.status == http.StatusUnauthorized:
		remedy = "check token, or username and password"
	case r.status == http.StatusForbidden:
		remedy = fmt.Sprintf("check that the account may write to %q", c.database)
	case r.status == http.StatusNotFound && !strings.HasPrefix(r.message, databaseMissing), r.status == http.StatusMethodNotAllowed:
		remedy = "check url, version, org and database"
	case r.status == http.StatusProxyAuthRequired:
		remedy = "check the account in HTTP_PROXY or HTTPS_PROXY"
	default:
		return errors.New(c.quote(r))
	}
	return errors.New(c.quote(r) + "; " + remedy)
}

// quote gives a reply as one short line without secrets.
func (c *client) quote(r *reply) string {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", c.base.Host, r.status, http.StatusText(r.status)))
	message := r.message
	if len(r.refused) > 0 {
		message += ": " + r.refused[0].Message
	}
	if message = c.redact(message); message != "" {
		text += ": " + message
	}
	return text
}

func (c *client) redact(text string) string {
	for _, secret := range c.secrets {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	// A parse error gives its cause after the line that it repeats.
	const half = 200
	if len(text) > 2*half {
		text = text[:half] + "…" + text[len(text)-half:]
	}
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r <= ' ' }), " ")
}
