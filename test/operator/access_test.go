package operator_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/servers"
)

// requests has the body of each, by what it takes to make it.
var requests = map[string]map[string]string{
	"public": {"/": "", "/main.js": "", "/healthz": "", "/readyz": "", "/actuator/health": "", "/actuator/health/liveness": "", "/actuator/health/readiness": ""},
	"read": {
		"/api/status": "", "/api/alarms": "", "/metrics": "", "/api/overview": "{}", "/api/history": "{}", "/api/devices": "{}", "/api/devices/brief": "{}",
		"/api/dlq/list": "{}", "/api/dlq/show": "{}", "/api/try": "{}",
	},
	"replay": {"/api/dlq/replay": "{}"},
	"own":    {"/api/dlq/purge": "{}", "/api/link": "{}", "/api/spool/hand-out": "{}", "/api/spool/mark": "{}", "/api/spool/export": "{}", "/api/spool/verify": "{}", "/api/spool/import": "{}"},
}

// may requires that a caller can make the requests of these kinds, and no others.
func may(t *testing.T, client *http.Client, base, who, kinds string, headers ...string) {
	t.Helper()
	for kind, bodies := range requests {
		for path, body := range bodies {
			status, text := ask(t, client, base+path, body, headers...)
			allowed, refused := status == http.StatusOK, status == http.StatusUnauthorized || status == http.StatusForbidden
			if want := strings.Contains(kinds, kind); allowed != want || refused == want {
				t.Errorf("%s gets %d from %s: %.200s", who, status, path, text)
			}
		}
	}
}

func TestOnLoopbackLocalUsersReadAndOtherSitesGetNothing(t *testing.T) {
	t.Parallel()
	s := startSite(t, jsonRoute, fileSink)
	client, base := http.DefaultClient, "http://"+s.admin
	may(t, client, base, "a local user", "public read")
	may(t, client, base, "a local user with an empty token", "public read", "Authorization", "Bearer ")
	may(t, client, base, "another site", "public", "Origin", "https://site.example")
	may(t, client, base, "a page on another local port", "public", "Sec-Fetch-Site", "same-site")
	may(t, client, base, "a site whose name leads here", "public", "Host", "site.example:8686", "Sec-Fetch-Site", "same-origin")

	link, ticket, _ := strings.Cut(strings.TrimSpace(s.expect(0, "status --link")), "#ticket=")
	if link != base+"/" {
		t.Errorf("the link is %s", link)
	}
	may(t, client, base, "a ticket as a token", "public read", "Authorization", "Bearer "+ticket)
	_, text := s.ask("/api/unlock", fmt.Sprintf(`{"ticket":%q}`, ticket))
	key := decode[struct{ Key string }](t, text).Key
	may(t, client, base, "the link's holder", "public read replay", "Authorization", "Bearer "+key)
	s.expect(0, "reload")
	until(t, "the listener is back", func() bool { return strings.Contains(s.Log(), "reloaded") })
	client.CloseIdleConnections()
	may(t, client, base, "the link's holder after a reload", "public read replay", "Authorization", "Bearer "+key)
	for _, spent := range []string{ticket, ""} {
		if status, text := s.ask("/api/unlock", fmt.Sprintf(`{"ticket":%q}`, spent)); status != http.StatusBadRequest {
			t.Errorf("the ticket %q gets %d %s", spent, status, text)
		}
	}
	if seen := s.Log() + s.get("/api/status"); strings.Contains(seen, key) || strings.Contains(seen, ticket) {
		t.Errorf("a secret is in %s", seen)
	}

	file := filepath.Join(s.Dir, "data", "spool", "control")
	if info, err := os.Stat(file); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("other users may read the commands' token: %v, %v", info, err)
	}
	control := decode[struct{ Address string }](t, read(t, file))
	may(t, client, "http://"+control.Address, "a local user on the commands' port", "")
	may(t, client, "http://"+control.Address, "the link's holder on the commands' port", "", "Authorization", "Bearer "+key)
}

func TestWithATokenNothingButTheProbesAnswersWithoutIt(t *testing.T) {
	t.Parallel()
	s, certs := newSite(t), servers.NewCerts(t)
	s.settings = fmt.Sprintf(", token: open-sesame, tls: {cert: %q, key: %q}", certs.ServerCertFile, certs.ServerKeyFile)
	s.configure(jsonRoute, fileSink).Start(t)
	client, base := &http.Client{Transport: &http.Transport{TLSClientConfig: certs.ClientTLS()}}, "https://"+s.admin
	defer client.CloseIdleConnections()
	may(t, client, base, "a stranger", "public")
	may(t, client, base, "a wrong token", "public", "Authorization", "Bearer open")
	may(t, client, base, "the token", "public read replay own", "Authorization", "bearer open-sesame", "Host", "gateway.example")
	if _, text := ask(t, client, base+"/actuator/health", ""); strings.Contains(text, "components") {
		t.Errorf("a stranger gets %s", text)
	}
	if status, text := ask(t, client, base+"/api/dlq/purge", `{"filter":{"topics":"a"}}`, "Authorization", "Bearer open-sesame"); status != http.StatusBadRequest {
		t.Errorf("a misspelt filter gets %d %s", status, text)
	}
	if text := s.expect(0, "status --link", base+"/#ticket=") + s.Log(); strings.Contains(text, "sesame") {
		t.Errorf("the token is in %s", text)
	}
}
