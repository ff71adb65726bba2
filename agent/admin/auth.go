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
	// crossSite is another web site in the operator's browser. It gets the page's files and the probes' verdicts.
	crossSite role = iota + 1
	// An anonymous caller may also hand in a ticket.
	anonymous
	viewer
	// An operator may replay.
	operator
	// The owner has admin.token, or can read the spool's folder.
	owner
)

// An authenticator gives the callers of one listener their roles. No cookie plays a part, so a browser adds no right
// to another site's request, and sends no secret to another local user's port.
type authenticator struct {
	token    string
	loopback bool
	keys     *pageKeys
}

func (g authenticator) roleOf(r *http.Request) role {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if given = strings.TrimSpace(given); !strings.EqualFold(scheme, "Bearer") {
		given = ""
	}
	switch {
	case sameSecret(given, strings.TrimSpace(g.token)):
		return owner
	case g.keys != nil && g.keys.accepts(given):
		return operator
	case !sameOrigin(r):
		return crossSite
	case g.token != "" || !g.loopback:
		return anonymous
	case !IsLoopback(r.Host):
		return crossSite
	}
	return viewer
}

func sameSecret(given, secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

func refuse(w http.ResponseWriter, caller role) {
	if caller == crossSite {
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
