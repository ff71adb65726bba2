package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
)

const (
	pathStatus = "/api/status"
	// maxRequest holds the largest frame of a bundle, in Base64.
	maxRequest = 192 << 20
)

// An api answers the requests to one agent.
type api struct {
	Agent
	// changing lets one change happen at a time, as each builds on the state that the last one stored.
	changing sync.Mutex
}

// An Operation takes a request Q and gives an answer A, both as JSON. Repeating one does no harm.
type Operation[Q, A any] struct {
	endpoint
	run func(*api, Q) (A, error)
}

type endpoint struct {
	method, path string
	// writes says that a stopped agent's spool must be opened for writing.
	writes bool
}

func newAPI(agent Agent) http.Handler {
	a, mux := &api{Agent: agent}, http.NewServeMux()
	for _, operation := range operations {
		operation.register(mux, a)
	}
	return mux
}

type registrar interface{ register(*http.ServeMux, *api) }

func (o Operation[Q, A]) register(mux *http.ServeMux, a *api) {
	mux.HandleFunc(o.method+" "+o.path, func(w http.ResponseWriter, r *http.Request) {
		var request Q
		if o.method == http.MethodPost {
			decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest))
			// A misspelt filter must not select everything.
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&request); err != nil {
				writeError(w, http.StatusBadRequest, fmt.Errorf("read the request: %w", err))
				return
			}
		}
		answer, err := o.perform(a, request)
		if _, wrong := errors.AsType[*Misuse](err); wrong {
			writeError(w, http.StatusBadRequest, err)
		} else if err != nil {
			writeError(w, http.StatusInternalServerError, err)
		} else {
			writeJSON(w, http.StatusOK, answer)
		}
	})
}

func (o Operation[Q, A]) perform(a *api, request Q) (A, error) {
	if o.writes {
		a.changing.Lock()
		defer a.changing.Unlock()
	}
	return o.run(a, request)
}

// A Misuse is a fault of the request.
type Misuse struct{ Cause string }

func (m *Misuse) Error() string { return m.Cause }

func misusef(format string, args ...any) error { return &Misuse{fmt.Sprintf(format, args...)} }

type errorAnswer struct {
	Error string `json:"error"`
}

func writeError(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, errorAnswer{err.Error()})
}

func writeJSON(w http.ResponseWriter, status int, answer any) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // The caller has gone.
}
