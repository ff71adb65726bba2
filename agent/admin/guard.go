package admin

import (
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/edgespool/edgespool/agent/input/access"
)

// A role is what a caller may do. Each includes those before it.
type role int

const (
	// foreign is another web site in the operator's browser. It gets the page's files and the probes' verdicts.
	foreign role = iota + 1
	// A stranger may also hand in a ticket.
	stranger
	viewer
	// An operator may replay.
	operator
	// The owner has admin.token, or can read the spool's folder.
	owner
)

// A gate gives the callers of one listener their roles. No cookie plays a part, so a browser adds no right
// to another site's request, and sends no secret to another local user's port.
type gate struct {
	token    string
	loopback bool
	passes   *passes
}

func (g gate) admit(r *http.Request) role {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if given = strings.TrimSpace(given); !strings.EqualFold(scheme, "Bearer") {
		given = ""
	}
	switch {
	case sameSecret(given, strings.TrimSpace(g.token)):
		return owner
	case g.passes != nil && sameSecret(given, g.passes.key):
		return operator
	case !sameOrigin(r):
		return foreign
	case g.token != "" || !g.loopback:
		return stranger
	case !IsLoopback(r.Host):
		return foreign
	}
	return viewer
}

// everything admits callers that have proved their right in another way.
func everything(*http.Request) role { return owner }

func sameSecret(given, secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

func refuse(w http.ResponseWriter, caller role) {
	if caller == foreign {
		writeError(w, http.StatusForbidden, errors.New("without the token, the Host must be this machine and the Origin this listener"))
		return
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	writeError(w, http.StatusUnauthorized, errors.New("this needs admin.token, in the header Authorization: Bearer TOKEN"))
}

func serveSession(w http.ResponseWriter, _ *http.Request, caller role) {
	writeJSON(w, http.StatusOK, map[string]bool{"may_replay": caller >= operator})
}

// IsLoopback looks no name up: a web site can make its own name point here.
func IsLoopback(hostAndPort string) bool {
	return access.IsLoopback((&url.URL{Host: hostAndPort}).Hostname())
}

// sameOrigin also passes what no browser sent, and an address that the operator typed.
func sameOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin" || site == "none"
	}
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin == "" || strings.EqualFold(host, r.Host)
}
