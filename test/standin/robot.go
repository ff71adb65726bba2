package standin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// What a Robot takes.
const (
	RobotToken  = "5f1d0c7e9b3a4d2e8c6b"
	RobotSecret = "SEC0a1b2c3d4e5f"
)

// A Robot is a DingTalk or Feishu group robot as its maker describes it, set to demand signatures.
type Robot struct {
	// URL holds RobotToken.
	URL string

	mu       sync.Mutex
	messages []string
	code     int
	ahead    time.Duration
}

// Messages returns the texts that the group has got.
func (r *Robot) Messages() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.messages)
}

// Fail answers every message with this code, until it is 0 again.
func (r *Robot) Fail(code int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.code = code
}

// SetClock puts the robot's clock ahead of this machine's.
func (r *Robot) SetClock(ahead time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ahead = ahead
}

// startRobot serves a robot whose read returns a message's text, or the code of what is wrong with it.
func startRobot(t testing.TB, path, reply string, read func(req *http.Request, body []byte, now time.Time) (string, int)) *Robot {
	r := &Robot{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, 20_000))
		r.mu.Lock()
		defer r.mu.Unlock()
		now := time.Now().Add(r.ahead)
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		if err != nil || req.Method != http.MethodPost {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		text, code := read(req, body, now)
		if r.code != 0 {
			code = r.code
		}
		if code == 0 {
			r.messages = append(r.messages, text)
		}
		// Repeating the address shows whether a sink passes secrets on.
		fmt.Fprintf(w, reply, code, req.RequestURI)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL + path + RobotToken
	return r
}

func signedBy(sign, key, text string) bool {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return sign == base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// StartDingTalk starts a robot that lives until the test ends.
func StartDingTalk(t testing.TB) *Robot {
	return startRobot(t, "/robot/send?access_token=", `{"errcode":%d,"errmsg":%q}`, func(req *http.Request, body []byte, now time.Time) (string, int) {
		var message struct {
			MsgType string
			Text    struct{ Content string }
		}
		query := req.URL.Query()
		ms, _ := strconv.ParseInt(query.Get("timestamp"), 10, 64)
		switch {
		case query.Get("access_token") != RobotToken:
			return "", 400101
		case now.Sub(time.UnixMilli(ms)).Abs() > time.Hour || !signedBy(query.Get("sign"), RobotSecret, query.Get("timestamp")+"\n"+RobotSecret):
			return "", 310000
		case json.Unmarshal(body, &message) != nil || message.MsgType != "text" || message.Text.Content == "":
			return "", 400105
		}
		return message.Text.Content, 0
	})
}

// StartFeishu starts a bot that lives until the test ends.
func StartFeishu(t testing.TB) *Robot {
	const path = "/open-apis/bot/v2/hook/"
	return startRobot(t, path, `{"code":%d,"msg":%q,"data":{}}`, func(req *http.Request, body []byte, now time.Time) (string, int) {
		var message struct {
			Timestamp, Sign string
			Type            string `json:"msg_type"`
			Content         struct{ Text string }
		}
		err := json.Unmarshal(body, &message)
		seconds, _ := strconv.ParseInt(message.Timestamp, 10, 64)
		switch {
		case req.URL.Path != path+RobotToken:
			return "", 19001
		case err != nil || message.Type != "text" || message.Content.Text == "":
			return "", 9499
		case now.Sub(time.Unix(seconds, 0)).Abs() > time.Hour || !signedBy(message.Sign, message.Timestamp+"\n"+RobotSecret, ""):
			return "", 19021
		}
		return message.Content.Text, 0
	})
}
