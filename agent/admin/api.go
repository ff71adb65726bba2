package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/edgespool/edgespool/agent/admin/page"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/status"
)

const (
	// maxOwnRequest holds the largest frame of a bundle, in Base64. Only the owner may send that much.
	maxOwnRequest = 192 << 20
	maxRequest    = 2 << 20
)

// An api answers the requests to one agent.
type api struct {
	status.Agent
	// server is nil while the agent is stopped.
	server *Server
	// trying keeps viewers from running more than one decoder at a time.
	trying   sync.Mutex
	recalled recallStore
}

// changing lets one change happen at a time, as each builds on the state that the last one stored. It is not part of
// an api, since a renewal of credentials makes a new one while requests are under way.
var changing sync.Mutex

// An Operation takes a request Q and gives an answer A, both as JSON, unless A is an http.Handler. Call may send a
// request twice, so only operations for which that is harmless are exported.
type Operation[Q, A any] struct {
	endpoint
	run func(context.Context, *api, Q) (A, error)
}

type endpoint struct {
	method, path string
	effect       effect
	// minRole is the lowest role that may call it.
	minRole role
	// long says that it may take minutes. It ends when its caller goes, and if it only reads, leaves a stopped agent's spool unlocked.
	long bool
}

// An effect says what an endpoint may change. Each allows what those before it do.
type effect int

const (
	// reads changes nothing.
	reads effect = iota
	// acts changes something outside the spool: the running agent, a centre's database or a device.
	acts
	// writesSpool runs one at a time, and has a stopped agent's spool opened for writing.
	writesSpool
	// createsSpool makes the spool if there is none.
	createsSpool
)

// handler refuses a request if roleOf gives its caller a lower role than the endpoint needs.
func (a *api) handler(roleOf func(*http.Request) role) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, minRole role, serve func(http.ResponseWriter, *http.Request, role)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if caller := roleOf(r); caller < minRole {
				refuse(w, caller)
			} else {
				serve(w, r, caller)
			}
		})
	}
	for e, serve := range operations {
		handle(e.method+" "+e.path, e.minRole, func(w http.ResponseWriter, r *http.Request, caller role) { serve(a, w, r, caller) })
	}
	handle("GET /api/session", viewer, serveSession)
	handle("GET /metrics", viewer, a.serveMetrics)
	handle("GET /healthz", crossSite, a.serveLiveness)
	handle("GET /readyz", crossSite, a.serveReadiness)
	handle("GET /actuator/health", crossSite, a.serveActuator)
	handle("GET /actuator/health/{group}", crossSite, a.serveActuator)
	// The page's files hold nothing of the site, and a link from elsewhere may lead to them.
	page.Register(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", page.Policy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (o Operation[Q, A]) serve(a *api, w http.ResponseWriter, r *http.Request, caller role) {
	var request Q
	if o.method == http.MethodPost {
		limit := int64(maxRequest)
		if caller == owner {
			limit = maxOwnRequest
		}
		body := http.MaxBytesReader(w, r.Body, limit)
		decoder := json.NewDecoder(body)
		// A misspelt filter must not select everything.
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			writeError(w, http.StatusBadRequest, fmt.Errorf("read the request: %w", err))
			return
		}
		_, _ = io.Copy(io.Discard, body) // Only then does the server notice that the caller has gone.
	}
	if o.effect >= writesSpool {
		changing.Lock()
		defer changing.Unlock()
	}
	answer, err := o.run(r.Context(), a, request)
	if misuse, ok := errors.AsType[fleet.Misuse](err); ok {
		writeError(w, http.StatusBadRequest, misuse)
	} else if err != nil {
		writeError(w, http.StatusInternalServerError, err)
	} else if file, ok := any(answer).(http.Handler); ok {
		file.ServeHTTP(w, r)
	} else {
		writeJSON(w, http.StatusOK, answer)
	}
}

type errorAnswer struct {
	Error string `json:"error"`
}

func writeError(w http.ResponseWriter, code int, err error) {
	writeJSON(w, code, errorAnswer{err.Error()})
}

func writeJSON(w http.ResponseWriter, code int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(answer) // The caller has gone.
}
