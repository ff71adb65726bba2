package admin

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/spool"
)

// takeAllTurns keeps every search waiting until the test ends.
func takeAllTurns(t *testing.T) {
	usual := searches
	searches = make(chan struct{})
	t.Cleanup(func() { searches = usual })
}

func TestAQueryEndsWhenItsCallerGoes(t *testing.T) {
	takeAllTurns(t)
	handler, began, ended := newSite(t).handler(func(*http.Request) role { return owner }), make(chan struct{}), make(chan error)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		close(began)
		handler.ServeHTTP(w, r)
		ended <- r.Context().Err()
	}))
	defer server.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { <-began; cancel() }()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/api/query", strings.NewReader(`{"of":"latest"}`+strings.Repeat(" ", 1000)))
	if err != nil {
		t.Fatal(err)
	}
	if response, err := server.Client().Do(request); err == nil {
		t.Errorf("it was answered without a turn: %s, %v", response.Status, response.Body.Close())
	}
	select {
	case err := <-ended:
		if !errors.Is(err, context.Canceled) {
			t.Errorf("it ended with %v", err)
		}
	case <-time.After(searchLimit / 2):
		t.Error("it goes on")
		<-ended
	}
}

func TestAQueryLetsAStoppedAgentStartAndHasATimeLimit(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		takeAllTurns(t)
		runAgent := func() {
			store, err := spool.Open(spool.Options{Dir: dir})
			if err == nil {
				err = errors.Join(store.Commit(spool.Change{State: map[string][]byte{"ran": {1}}}), store.Close())
			}
			if err != nil {
				t.Error(err)
			}
		}
		runAgent()
		ended := make(chan error)
		go func() {
			_, err := Query.Call(t.Context(), &Client{Config: &config.Config{Spool: config.Spool{Dir: option.Path(dir)}}}, fleet.Query{Of: "latest"})
			ended <- err
		}()
		time.Sleep(time.Second)
		runAgent()
		if err := <-ended; err == nil || !strings.Contains(err.Error(), "did not finish within 3 minutes") {
			t.Errorf("it ended with %v", err)
		}
	})
}
