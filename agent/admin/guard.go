package admin

import (
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard lets a request with the token do everything. Without it, a listener on loopback gives the status
// to local programs, but not to a web site in the operator's browser.
func guard(next http.Handler, token string, loopback bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case hasToken(r, token):
			next.ServeHTTP(w, r)
		case loopback && (!isLoopback(r.Host) || !sameOrigin(r)):
			writeError(w, http.StatusForbidden, errors.New("without the token, the Host must be this machine and the Origin this listener"))
		case loopback && r.Method == http.MethodGet && r.URL.Path == pathStatus:
			next.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, errors.New("this needs admin.token, in the header Authorization: Bearer TOKEN"))
		}
	})
}

func hasToken(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

// isLoopback looks no name up: a web site can make its own name point here.
func isLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func sameOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin == "" || strings.EqualFold(host, r.Host)
}
