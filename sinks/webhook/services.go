package webhook

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/edgespool/edgespool/sinks/internal/web"
)

// A service says how one chat service takes a plain text.
type service struct {
	leastPause time.Duration
	body       func(text, chat string, header http.Header) []byte
	// read tells the service's own confirmation from, say, the login page of a proxy. wait is a pause that the body asks for.
	read   func(reply *web.Reply) (sent bool, wait time.Duration)
	remedy string
}

var services = map[string]service{
	// A bot may send a group 20 messages a minute.
	"telegram": {3 * time.Second, telegramBody, readTelegram, "check chat, that the bot is a member of it, and that url ends in /botTOKEN/sendMessage"},
	"slack":    {time.Second, slackBody, readSlack, "check that url is that of an incoming webhook, and that its channel exists"},
	"teams":    {time.Second, teamsBody, readTeams, "check that url is that of a workflow which is turned on"},
	// On its default settings, ntfy gives a sender one more request every five seconds.
	"ntfy": {5 * time.Second, ntfyBody, readNtfy, "check that url ends in the topic, and the credentials"},
}

type object = map[string]any

// Without a parse_mode, Telegram reads no mark-up.
func telegramBody(text, chat string, _ http.Header) []byte {
	return web.JSON(object{"chat_id": chat, "text": text, "link_preview_options": object{"is_disabled": true}})
}

func readTelegram(reply *web.Reply) (bool, time.Duration) {
	var answer struct {
		OK         bool
		Parameters struct {
			RetryAfter uint16 `json:"retry_after"`
		}
	}
	_ = json.Unmarshal(reply.Body, &answer) // What is no JSON confirms nothing.
	return answer.OK && reply.Status == http.StatusOK, time.Duration(answer.Parameters.RetryAfter) * time.Second
}

// Slack reads <, > and & even without mark-up. The digest has no angle brackets but the operator's own, which may mention people.
func slackBody(text, _ string, _ http.Header) []byte {
	return web.JSON(object{"text": strings.ReplaceAll(text, "&", "&amp;"), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

// An incoming webhook answers ok. A workflow's webhook and Slack's own API say so in JSON.
func readSlack(reply *web.Reply) (bool, time.Duration) {
	var answer struct{ OK bool }
	_ = json.Unmarshal(reply.Body, &answer) // What is no JSON leaves it false.
	return reply.Status == http.StatusOK && (answer.OK || string(bytes.TrimSpace(reply.Body)) == "ok"), 0
}

// A TextBlock would be read as Markdown. A TextRun is not, but it does fill in {{DATE()}} and {{TIME()}}.
func teamsBody(text, _ string, _ http.Header) []byte {
	var blocks []object
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "{{", "｛｛"), "\n") {
		blocks = append(blocks, object{"type": "RichTextBlock", "inlines": []object{{"type": "TextRun", "text": line}}})
	}
	card := object{"type": "AdaptiveCard", "version": "1.4", "body": blocks, "msteams": object{"width": "Full"}}
	return web.JSON(object{"type": "message", "attachments": []object{{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}}})
}

// A workflow answers 202, and the older kind of webhook 200 with a 1.
func readTeams(reply *web.Reply) (bool, time.Duration) {
	body := string(bytes.TrimSpace(reply.Body))
	return reply.Status == http.StatusAccepted || reply.Status == http.StatusOK && (body == "1" || body == ""), 0
}

func ntfyBody(text, _ string, header http.Header) []byte {
	header.Set("Content-Type", "text/plain; charset=utf-8")
	return []byte(text)
}

func readNtfy(reply *web.Reply) (bool, time.Duration) {
	var answer struct{ ID, Event string }
	_ = json.Unmarshal(reply.Body, &answer) // What is no JSON confirms nothing.
	return reply.Status == http.StatusOK && answer.ID != "" && answer.Event == "message", 0
}
