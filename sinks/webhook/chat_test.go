package webhook

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/sinktest"
	"github.com/edgespool/edgespool/test/servers"
)

func ntfyOptions(url string) *Options {
	o := NewOptions().(*Options)
	o.Shape, o.Hook.URL, o.Notice.Title = "ntfy", option.Secret(url), ""
	return o
}

// storm has more to say than any message can hold, in signs that grow when they are made harmless.
func storm() *record.Batch {
	var alarms []record.Alarm
	for n := range 500 {
		a := sinktest.Alarm(record.Raised, strings.Repeat("<&\"", 100))
		a.Name = fmt.Sprint(n, strings.Repeat("@", 100))
		alarms = append(alarms, a)
	}
	return sinktest.Alarms(alarms...)
}

func TestNtfy(t *testing.T) {
	server := servers.StartNtfy(t)
	sinktest.Suite{Networked: true, Abridges: true, New: func(_ *testing.T, mark string) sinktest.Destination {
		return sinktest.Destination{Options: ntfyOptions(server.URL + "/" + mark), Read: func(t *testing.T) []recordtest.Row {
			return sinktest.ParseJSON(t, []byte(strings.Join(server.Messages(t, mark), "\n")))
		}}
	}}.Run(t)
	// ntfy makes a longer text an attachment, or refuses it.
	got := sinktest.Connect(t, ntfyOptions(server.URL+"/storm")).Write(t.Context(), storm())
	if texts := server.Messages(t, "storm"); got.Verdict != sink.Written || len(texts) != 1 || !strings.HasPrefix(texts[0], "500 raised") {
		t.Errorf("got %+v and %q", got, texts)
	}
	if got := sinktest.Connect(t, ntfyOptions(server.URL)).Write(t.Context(), storm()); got.Verdict != sink.Retry || !strings.Contains(got.Err.Error(), "ends in the topic") {
		t.Errorf("without a topic: %+v", got)
	}
}

type answer struct {
	status int
	body   string
}

// post returns what the shape posts for a batch, and makes of the answer.
func post(t *testing.T, shape string, batch *record.Batch, a answer) (body string, result sink.Result) {
	bodies := make(chan []byte, 1)
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			text, _ := io.ReadAll(r.Body)
			bodies <- text
			w.WriteHeader(a.status)
			_, _ = io.WriteString(w, a.body+strings.Repeat(r.URL.Path, a.status/404))
		}
	})
	o.Hook.URL += "/bot123:s3cret-token/sendMessage"
	if o.Shape, o.Notice.Title, o.Notice.Template = shape, "Site", "{{state}} {{tags.device}}"; shape == "telegram" {
		o.Chat = " -100 "
	}
	result = sinktest.Connect(t, o).Write(t.Context(), batch)
	return strings.TrimSpace(string(<-bodies)), result
}

func TestEachShapeKeepsADevicesTextPlainAndWithinTheLimit(t *testing.T) {
	odd := sinktest.Alarms(sinktest.Alarm(record.Raised, "*a_b* <!here> &lt; {{DATE}}"))
	for shape, tc := range map[string]struct {
		confirms answer
		want     string
	}{
		"telegram": {answer{200, `{"ok":true,"result":{}}`}, `{"chat_id":"-100","link_preview_options":{"is_disabled":true},"text":"Site\nraised *a_b* ＜!here＞ &lt; {{DATE}}"}`},
		"slack":    {answer{200, "ok"}, `{"mrkdwn":false,"text":"Site\nraised *a_b* ＜!here＞ &amp;lt; {{DATE}}","unfurl_links":false,"unfurl_media":false}`},
		"teams":    {answer{202, ""}, `{"inlines":[{"text":"raised *a_b* ＜!here＞ &lt; ｛｛DATE}}","type":"TextRun"}],"type":"RichTextBlock"}`},
	} {
		if body, got := post(t, shape, odd, tc.confirms); got.Verdict != sink.Written || !strings.Contains(body, tc.want) {
			t.Errorf("%s: got %+v for %s", shape, got, body)
		}
		var message struct{ Text string }
		body, _ := post(t, shape, storm(), tc.confirms)
		if err := json.Unmarshal([]byte(body), &message); err != nil || len(body) > 28_000 || shape == "telegram" && len(message.Text) > 4096 {
			t.Errorf("%s: %d bytes with a text of %d, %v", shape, len(body), len(message.Text), err)
		}
	}
}

func TestOnlyTheServicesOwnAnswerConfirms(t *testing.T) {
	one := sinktest.Alarms(sinktest.Alarm(record.Raised, "a"))
	for shape, service := range services {
		for _, a := range []answer{{200, "<html>Log in</html>"}, {200, `{"ok":false}`}, {400, "chat not found"}, {404, "no such page: "}, {413, ""}, {502, "ok"}} {
			if _, got := post(t, shape, one, a); got.Verdict != sink.Retry || got.After < service.leastPause || strings.Contains(got.Err.Error(), "s3cret") {
				t.Errorf("%s: %v gave %+v", shape, a, got)
			}
		}
	}
	// Taken for a failure, either would be sent again for ever.
	for _, body := range []string{"ok", `{"ok":true}`} {
		if _, got := post(t, "slack", one, answer{200, body}); got.Verdict != sink.Written {
			t.Errorf("Slack's %s gave %+v", body, got)
		}
	}
	if _, got := post(t, "telegram", one, answer{400, `{"ok":false,"parameters":{"retry_after":41}}`}); got.After != 41*time.Second {
		t.Errorf("the wait that Telegram asks for gave %+v", got)
	}
}
