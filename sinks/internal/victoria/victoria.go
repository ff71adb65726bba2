// Package victoria knows what VictoriaMetrics confirms and then drops, so that sinks can refuse it beforehand.
package victoria

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

const (
	day = 24 * time.Hour
	// These are the server's: a month, and how far ahead a point may be.
	month, mostAhead = 31 * day, 2 * day
	// These are its lowest defaults for the number of labels, and for the bytes of a label's name and value.
	defaultLabels, defaultName, defaultValue = 30, 256, 4096
)

// Limits are those of one server.
type Limits struct {
	// retention is 0 if the server does not tell it, and any other limit is 0 if there is none.
	retention                    time.Duration
	maxLabels, maxName, maxValue int
	client                       *web.Client
}

// Sent reports whether a reply is from VictoriaMetrics.
func Sent(reply *web.Reply) bool {
	return reply.Header.Get("X-Server-Hostname") != "" && reply.Header.Get("X-Influxdb-Build") == ""
}

// Ask reads the flags that the server was started with. It lists only those that were given.
func Ask(ctx context.Context, c *web.Client, flags *url.URL, env sink.Env) (*Limits, error) {
	reply, err := c.Do(ctx, c.Timeout, http.MethodGet, flags, nil, nil)
	if err != nil && !web.IsBroken(err) {
		return nil, err
	}
	l := &Limits{client: c}
	// vmagent and vminsert keep no data, and know no retention.
	forwards := regexp.MustCompile(`(?m)^-(remoteWrite\.url|storageNode|auth\.config)=`)
	if err == nil && reply.Status == http.StatusOK && (len(reply.Body) == 0 || reply.Body[0] == '-') && !forwards.Match(reply.Body) {
		given := string(reply.Body)
		l.retention, l.maxLabels = retentionIn(given), numberIn(given, "maxLabelsPerTimeseries", defaultLabels)
		l.maxName, l.maxValue = numberIn(given, "maxLabelNameLen", defaultName), numberIn(given, "maxLabelValueLen", defaultValue)
	}
	warning := ""
	if l.retention == 0 {
		warning = fmt.Sprintf("%s is VictoriaMetrics and does not show its retention at /flags, so points older than that are lost uncounted; "+
			"let the agent read that path of the server that keeps the data", c.Host)
	}
	env.Warn("retention", warning)
	return l, nil
}

func numberIn(flags, name string, number int) int {
	if m := regexp.MustCompile(`(?m)^-` + name + `="(\d+)"$`).FindStringSubmatch(flags); m != nil {
		number, _ = strconv.Atoi(m[1])
	}
	return number
}

// retentionIn returns 0 for a retention that it cannot read.
func retentionIn(flags string) time.Duration {
	if !strings.Contains(flags, "-retentionPeriod=") {
		return month
	}
	m := regexp.MustCompile(`(?m)^-retentionPeriod="([\d.]+)([a-zA-Z]?)"$`).FindStringSubmatch(flags)
	if m == nil {
		return 0
	}
	count, _ := strconv.ParseFloat(m[1], 64)
	unit := map[string]time.Duration{"": month, "M": month, "h": time.Hour, "d": day, "w": 7 * day, "y": 365 * day}[m[2]]
	return time.Duration(min(count*float64(unit), float64(200*365*day)))
}

// Refuses returns why the server would drop a record that gets so many labels beside its tags, or "".
func (l *Limits) Refuses(r *record.Record, labels int) string {
	if l.retention == 0 {
		return ""
	}
	for key, value := range r.Series.Tags() {
		if labels++; l.maxName > 0 && len(key) > l.maxName || l.maxValue > 0 && len(value) > l.maxValue {
			return "a tag is longer than VictoriaMetrics keeps; raise its -maxLabelNameLen or -maxLabelValueLen"
		}
	}
	switch at, now := time.Unix(0, r.Time), l.client.Now(); {
	case at.Before(now.Add(-l.retention)):
		return "older than the retention of VictoriaMetrics; raise its -retentionPeriod"
	case at.After(now.Add(mostAhead)):
		return "more than two days ahead of the clock of VictoriaMetrics; correct the device's clock or the server's"
	case l.maxLabels > 0 && labels > l.maxLabels:
		return "more tags than VictoriaMetrics keeps; raise its -maxLabelsPerTimeseries"
	}
	return ""
}
