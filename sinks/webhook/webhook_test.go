package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/sinktest"
)

// proxy is never dialled. Loopback addresses, which all other tests use, bypass it.
const proxy = "proxy.test:3128"

func TestMain(m *testing.M) {
	// net/http reads the environment only once.
	_ = os.Setenv("HTTP_PROXY", "http://"+proxy)
	_ = os.Setenv("NO_PROXY", "none.test")
	os.Exit(m.Run())
}

type posted struct {
	Text    string
	Alarms  []record.Alarm
	Records []json.RawMessage
}

func serve(t *testing.T, handle http.HandlerFunc) *Options {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	o := NewOptions().(*Options)
	o.Hook.URL = option.Secret(server.URL + "/hook")
	return o
}

func TestConformance(t *testing.T) {
	sinktest.Suite{Networked: true, New: func(t *testing.T, _ string) sinktest.Destination {
		var (
			mu    sync.Mutex
			lines bytes.Buffer
		)
		o := serve(t, func(w http.ResponseWriter, r *http.Request) {
			var body posted
			if given := r.Header.Get("Authorization"); given != "Bearer right" {
				http.Error(w, "who is "+given, http.StatusUnauthorized)
			} else if json.NewDecoder(r.Body).Decode(&body) != nil {
				w.WriteHeader(http.StatusBadRequest)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, line := range body.Records {
				fmt.Fprintf(&lines, "%s\n", line)
			}
		})
		denied := *o
		o.Token, denied.Token = "right\n", sinktest.WrongSecret
		return sinktest.Destination{Options: o, Denied: &denied, Read: func(t *testing.T) []recordtest.Row {
			mu.Lock()
			defer mu.Unlock()
			return sinktest.ParseJSON(t, lines.Bytes())
		}}
	}}.Run(t)
}

func TestAlarmsArePostedSignedAsTextAndAsData(t *testing.T) {
	bodies := make(chan posted, 1)
	o := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/hook" {
			return
		}
		text, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key!"))
		mac.Write(text)
		user, password, _ := r.BasicAuth()
		if r.Header.Get(signatureHeader) != fmt.Sprintf("sha256=%x", mac.Sum(nil)) || r.Header.Get("X-Site") != "7" || user+password != "mepass" {
			t.Errorf("the header is %v", r.Header)
		}
		var body posted
		_ = json.Unmarshal(text, &body)
		bodies <- body
	})
	o.Secret, o.Username, o.Password, o.Headers = "key!", "me", "pass", map[string]option.Secret{"x-site": "7"}
	want := []record.Alarm{sinktest.Alarm(record.Raised, "<a>"), sinktest.Alarm(record.Cleared, "b")}
	if got := sinktest.Connect(t, o).Write(t.Context(), sinktest.Alarms(want...)); got.Verdict != sink.Written {
		t.Fatalf("got %+v", got)
	}
	if got := <-bodies; !reflect.DeepEqual(got.Alarms, want) || len(got.Records) > 0 || !strings.Contains(got.Text, "RAISED warning hot: bms device=＜a＞") {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyARefusalOfTheContentCanBlameARecord(t *testing.T) {
	for status, want := range map[int]sink.Verdict{
		202: sink.Written, 302: sink.Retry, 400: sink.Suspect, 403: sink.Retry, 404: sink.Retry, 413: sink.TooLarge, 429: sink.Retry, 500: sink.Retry,
	} {
		o := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "7")
			http.Error(w, fmt.Sprint(r.RequestURI, r.URL.Path, r.URL.Query(), r.Header), status)
		})
		o.Hook.URL += "/s3cret%20in-path?key=s3cret+in%2Fquery"
		o.Headers = map[string]option.Secret{"X-Key": "Key s3cret-in-header"}
		got := sinktest.Connect(t, o).Write(t.Context(), sinktest.Alarms(sinktest.Alarm(record.Raised, "a")))
		if got.Verdict != want || want != sink.Written && got.After != 7*time.Second || strings.Contains(fmt.Sprint(got.Err), "s3cret") {
			t.Errorf("%d gave %+v", status, got)
		}
	}
}

func TestTheProxyOfTheEnvironmentIsUsed(t *testing.T) {
	asked := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { asked <- r.RequestURI }))
	defer server.Close()
	o := NewOptions().(*Options)
	o.Hook.URL = "http://hooks.test/in"
	s, err := o.Open(sink.Env{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != proxy {
			return nil, fmt.Errorf("dialled %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if got := s.Write(t.Context(), sinktest.Alarms(sinktest.Alarm(record.Raised, "a"))); got.Err != nil || <-asked != "http://hooks.test/in" {
		t.Errorf("got %+v", got)
	}
}

func TestFaultsNameTheKeyAndNoSecret(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"url: must look like https://":      func(o *Options) { o.Hook.URL = "hooks.test/s3cret" },
		"url: must not hold an account":     func(o *Options) { o.Hook.URL = "https://me:s3cret@hooks.test" },
		"url: must hold neither":            func(o *Options) { o.Hook.URL += "s3cret#1" },
		"headers.X-Key: holds a control":    func(o *Options) { o.Headers = map[string]option.Secret{"X-Key": "s3cret\r\nHost: x"} },
		"headers.authorization: is set alr": func(o *Options) { o.Token, o.Headers = "s3cret", map[string]option.Secret{"authorization": "x"} },
	} {
		o := NewOptions().(*Options)
		o.Hook.URL = "https://hooks.test/"
		spoil(o)
		if got := fmt.Sprint(o.Validate()); !strings.HasPrefix(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
