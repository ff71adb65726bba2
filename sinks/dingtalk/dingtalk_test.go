package dingtalk

import (
	"encoding/json"
	"net/url"
	"testing"
	"time"
)

// The conformance suite and the faults of a robot are in package robot.

func TestRequest(t *testing.T) {
	query := url.Values{}
	body, _ := json.Marshal(dialect{Mobiles: []string{"13800000000"}}.Request("hi", "SECexample", time.UnixMilli(1700000000000), query))
	if want := "sign=uroalHrWHORz59talE1o26b8HuX2kOp8WlAN91F9Pj0%3D&timestamp=1700000000000"; query.Encode() != want {
		t.Errorf("got %s, want %s", query.Encode(), want)
	}
	if want := `{"at":{"atMobiles":["13800000000"],"isAtAll":false},"msgtype":"text","text":{"content":"hi"}}`; string(body) != want {
		t.Errorf("got %s, want %s", body, want)
	}
}

func TestACodeMayBeQuoted(t *testing.T) {
	if code, ok := (dialect{}).Code([]byte(`{"errcode":"0","errmsg":"ok"}`)); code != 0 || !ok {
		t.Errorf("got %d, %v", code, ok)
	}
}
