package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config"
)

// withSecret returns a configuration whose input a and sink db have the secret in one file, and a way to write that.
func withSecret(r *trial) (source string, write func(string)) {
	write = func(secret string) {
		r.must(os.WriteFile(filepath.Join(filepath.Dir(r.file), "secret"), []byte(secret), 0o600))
	}
	write("first")
	return edited("a: {type: trial}", "a: {type: trial, token_file: secret}\n  b: {type: trial}",
		"db: {type: trial}", "db: {type: trial, token_file: secret}\n  other: {type: trial}"), write
}

func TestARenewalOpensAgainOnlyThePartsThatHaveTheSecret(t *testing.T) {
	r := newTrial(t)
	source, write := withSecret(r)
	r.must(r.start(source))
	r.send("a", "t/1", 1)
	write("second")
	r.awaitOrder("input a acknowledged 1", "input a stopped", "input a opened", "sink db closed")
	r.send("a", "t/1", 2)
	r.awaitOrder("sink db wrote old 1")
	r.awaitOrder("sink db closed", "sink db wrote old 2")
	if events := strings.Join(r.noted(""), "\n"); strings.Contains(events, "input b stopped") || strings.Contains(events, "sink other closed") {
		t.Errorf("other parts were touched:\n%s", events)
	}
	r.must(r.stop())
	r.expectAllClosed()
}

func TestChangedFilesAreTriedOnceSettledAndAreAWarningOnlyIfThatLasts(t *testing.T) {
	r := newTrial(t)
	source, write := withSecret(r)
	r.source = source
	cfg, err := r.load()
	r.must(err)
	of := cfg.Credentials[0]
	look := func(secret string) config.Values {
		write(secret)
		found, _ := of.Look()
		return found
	}
	half, whole := look("sec"), look("second")

	var state renewal
	now, tries := time.Unix(1, 0), 0
	expect := func(after time.Duration, found config.Values, wantTries int, wantTrouble bool) {
		t.Helper()
		now = now.Add(after)
		trouble := state.step(now, of.InUse, found, nil, func() error { tries++; return errTrial })
		if tries != wantTries || (trouble != nil) != wantTrouble {
			t.Fatalf("%d tries, and the trouble %v", tries, trouble)
		}
	}
	expect(lookEvery, of.InUse, 0, false)
	expect(lookEvery, of.InUse, 0, false)
	expect(lookEvery, half, 0, false)
	expect(lookEvery, whole, 0, false)
	expect(lookEvery, whole, 1, false)
	expect(lookEvery, whole, 1, false)
	expect(renewalTime, whole, 2, true)
	expect(lookEvery, of.InUse, 2, false)
}

func TestAServersCertificateThatEndsSoonRaisesAnAlert(t *testing.T) {
	r := newTrial(t)
	r.must(r.start(edited("db: {type: trial", "db: {type: trial, expiring: true")))
	r.await("the alert", func() bool {
		active := r.status().Alarms.Active
		return len(active) == 1 && active[0].Name == "certificate_expiring"
	})
	r.must(r.stop())
	r.expectAllClosed()
}
