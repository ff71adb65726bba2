package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/intake"
)

const pathPing = "/api/ping"

// Ping returns nil if the agent of a configuration is running and not stuck. Unlike an Operation it
// never opens the spool, and so cannot get in the way of an agent that is starting.
func Ping(ctx context.Context, cfg *config.Config) error {
	agent, err := readControl(string(cfg.Spool.Dir))
	if err != nil {
		return explainDenial(err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c := &Client{agent: agent}
	switch _, err = c.send(ctx, endpoint{method: http.MethodGet, path: pathPing}, nil); {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the agent has not answered for %v", patience)
	case err != nil:
		return fmt.Errorf("no agent is running on the spool %s", cfg.Spool.Dir)
	}
	return nil
}

func answerPing(next http.Handler, in *intake.Intake) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == pathPing {
			in.Live()
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
