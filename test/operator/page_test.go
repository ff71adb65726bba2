package operator_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/test/servers"
)

// browse starts a browser whose page must neither fail nor ask anything of another address.
func (s *site) browse(url string) *servers.Browser {
	b := servers.StartBrowser(s.t)
	b.Emulate(1200, 900, "light")
	b.Open(url)
	s.t.Cleanup(func() {
		b.Eval("0") // Reads the last events.
		for _, request := range b.Requests {
			if !strings.HasPrefix(request, "http://"+s.admin+"/") {
				s.t.Errorf("the page asked for %s", request)
			}
		}
		if len(b.Complaints) > 0 {
			s.t.Errorf("the browser complains: %q", b.Complaints)
		}
	})
	return b
}

func TestThePageShowsTheSiteAndReplaysWithALink(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)>`
	s := newSite(t)
	s.more = "rules: {hot: {field: temp, max: 45}}"
	s.configure(`{topic: "#", format: json}`, fileSink).Start(t)
	s.send("old/a m v=1", "old/b m v=2", "s/bad "+markup)
	s.Stop(t)
	s.configure(`{topic: "old/#", format: influx}, {topic: "s/{device}", format: json, measurement: m, types: {big: integer}}`, fileSink).Start(t)
	s.send(`s/boiler {"temp":50,"big":9007199254740993,"c":3,"d":4,"fifth":5}`, fmt.Sprintf(`s/<b>%0300d {%q:%[2]q}`, 0, markup))

	b := s.browse("http://" + s.admin)
	b.Await("#flow", "local", "Received 5", "out", "Delivered 2", "Spool")
	b.Await("#alarms", "hot", "temp = 50, above 45")
	b.Await("#devices", "boiler", "9007199254740993", "<b>000", markup)
	b.Click("#devices button", "1 more")
	b.Await("#devices", "fifth 5", "m device=boiler")
	b.Type("#search", "BOIL")
	until(t, "the search has filtered", func() bool { return !strings.Contains(b.Text("#devices"), "<b>") })
	b.Type("#search", "0")
	b.Click("#spans button", "2 days")
	b.Await("#spans [aria-pressed=true]", "2 days")

	b.Type("[name=topic]", "s/new")
	b.Type("[name=payload]", `{"level":0.25}`)
	b.Click("#try button", "Decode")
	b.Await("#tried", "s/{device} (json) gives 1 record", "m device=new", "level 0.25 float")
	b.Type("[name=topic]", "elsewhere")
	b.Click("#try button", "Decode")
	b.Await("#tried", "No route takes")

	b.Await("#letters", "3 waiting")
	b.Click("#letters button", "Show")
	b.Await("#letters pre", "m v=1", markup)
	b.Click("#letters button", "Try")
	b.Await("#tried", "old/# (influx) gives 1 record")
	if got := b.Eval(`document.querySelectorAll("main img, main b b").length`); got != "0" {
		t.Errorf("a device's text became %s elements", got)
	}
	if status := s.Status(t); status.Messages.Received != 5 || status.Sinks["out"].Taken != 2 {
		t.Errorf("trying a payload changed the books: %+v", status)
	}

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		b.Emulate(340, 700, scheme)
		backgrounds[b.Eval("getComputedStyle(document.body).backgroundColor")] = true
		if got := b.Eval("document.documentElement.scrollWidth"); got != "340" {
			t.Errorf("on a phone the page is %s pixels wide", got)
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark give %v", backgrounds)
	}

	b.Click("#letters button", "Replay all")
	b.Await("dialog", "edgespool status --link")
	b.Type("[name=secret]", "guess")
	b.Click("dialog button", "Unlock")
	b.Await("dialog", "neither the token nor a link")
	b.Open(strings.TrimSpace(s.expect(0, "status --link")))
	until(t, "the link has unlocked the page", func() bool { return b.Text("dialog") == "" })
	if address := b.Eval("location.href"); strings.Contains(address, "ticket") {
		t.Errorf("the address is still %s", address)
	}
	b.Click("#letters li button", "Replay")
	b.Await("#letters", "Replayed 2 letters as 2 records. 1 still dead", "1 waiting")
	b.Await("#flow", "Delivered 4")

	s.Stop(t)
	b.Await("#verdict", "The agent does not answer")
	s.settings = ", token: open-sesame"
	s.configure(jsonRoute, fileSink).Start(t)
	b.Click("#verdict button", "Unlock")
	b.Type("[name=secret]", "open-sesame")
	b.Click("dialog button", "Unlock")
	b.Await("#verdict", "All is well")
}

func TestAnotherSiteInTheBrowserReadsAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := startSite(t, jsonRoute, fileSink)
	s.send("s/a bad")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><p>other") }))
	defer other.Close()
	b := servers.StartBrowser(t)
	b.Open(strings.TrimSpace(s.expect(0, "status --link")))
	b.Await("#letters", "1 waiting")
	b.Open(other.URL)
	b.Await("p", "other")
	for _, path := range []string{"/api/status", "/metrics", "/actuator/health"} {
		if got := b.Eval(`fetch("http://%s%s").then(r => r.text(), () => "blocked")`, s.admin, path); got != "blocked" {
			t.Errorf("it read %s: %s", path, got)
		}
	}
	b.Eval(`fetch("http://%s/api/dlq/purge", {method: "POST", mode: "no-cors", credentials: "include", body: "{}"}).catch(() => 0)`, s.admin)
	if letters := s.Status(t).DeadLetters; letters.Waiting != 1 {
		t.Errorf("it purged: %+v", letters)
	}
}

func TestThePageStaysSmallWithManyDevicesAndLetters(t *testing.T) {
	t.Parallel()
	s := startSite(t, jsonRoute, fileSink)
	s.sendMany(110_000, func(n int) string {
		if n < 10_000 {
			return fmt.Sprintf(`s/meter-%05d {"volts":230.1,"amps":%d,"watts":3,"hertz":50,"total":%[2]d}`, n, n)
		}
		return fmt.Sprintf("s/meter-%05d %s", n%10_000, [...]string{`{"volts":`, "nonsense", `{"volts" 1}`}[n%3])
	})
	b := s.browse("http://" + s.admin)
	b.Await("#states", "All 10,000")
	b.Await("#letters [aria-busy=false]", "100,000 waiting")
	if sum := b.Eval(`[...document.querySelectorAll("#letters .pill")].reduce((sum, e) => sum + +e.innerText.replace(",", ""), 0)`); sum != "100000" {
		t.Errorf("the causes add up to %s", sum)
	}
	t.Log("milliseconds for each request:", b.Eval(`performance.getEntriesByType("resource").filter(e => e.name.includes("/api/")).map(e => e.name.split("/api/")[1] + " " + Math.round(e.duration)).join(", ")`))

	began := time.Now()
	b.Click("#devices button", "Next")
	b.Await("#devices", "13–24 of 10,000")
	b.Type("#search", "09999")
	b.Await("#devices", "meter-09999", "amps 9999")
	b.Click("#letters button", "Show")
	b.Await("#letters", "Next letters")
	t.Log("turning a page, searching and opening a cause took", time.Since(began))

	// A new letter must not make it read the others again.
	b.Eval("performance.clearResourceTimings()")
	s.send("s/meter-00000 nonsense")
	b.Await("#letters [aria-busy=false]", "100,001 waiting")
	for measure, most := range map[string]int{
		`performance.getEntriesByType("resource").filter(e => e.name.endsWith("dlq/list")).length`: 1,
		`Math.max(...performance.getEntriesByType("resource").map(e => e.encodedBodySize))`:        10_000,
		`document.querySelectorAll("*").length`:                                                    1000,
	} {
		if got := b.Eval("%s <= %d || %[1]s", measure, most); got != "true" {
			t.Errorf("%s is %s, want at most %d", measure, got, most)
		}
	}
}
