package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"aead.dev/minisign"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/remote/kept"
	"github.com/edgespool/edgespool/agent/remote/signed"
	"github.com/edgespool/edgespool/agent/sink"
)

type inputOptions struct {
	input.Options `yaml:"-"`
}

func (*inputOptions) Validate() error      { return nil }
func (*inputOptions) Traits() input.Traits { return input.Traits{NoRoutes: true} }

type sinkOptions struct {
	sink.Options `yaml:"-"`
	Gateway      string      `yaml:"gateway"`
	Host         string      `yaml:"host"`
	List         option.Path `yaml:"list"`
}

func (*sinkOptions) Validate() error { return nil }

var catalog = config.Catalog{
	Inputs: map[string]func() input.Options{"poll": func() input.Options { return &inputOptions{} }},
	Sinks:  map[string]func() sink.Options{"link": func() sink.Options { return &sinkOptions{} }, "db": func() sink.Options { return &sinkOptions{} }},
}

// A site is a gateway with its centre, on synctest's clock. Its sinks work unless their host is down.
type site struct {
	*testing.T
	dir  string
	key  minisign.PrivateKey
	stop func()
	// crashes is the streak that the next start finds.
	crashes int

	mu       sync.Mutex
	follower *Follower
	cfg      *config.Config
	files    map[string][]byte
	down     map[string]bool
	records  uint64
	// devices is the time between two messages, or 0 for none. The version for the host "deaf" hears none.
	devices time.Duration
	heard   uint64
	heardAt time.Time
	// applied has the host of the sink db for each change, and fetched counts by name.
	applied []string
	fetched map[string]int
	// atStep is called before and after all that the Follower asks of the agent or the centre.
	atStep func()
}

func inSite(t *testing.T, test func(s *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		public, key, err := minisign.GenerateKey(nil)
		s := &site{T: t, dir: t.TempDir(), key: key, files: map[string][]byte{}, down: map[string]bool{}, fetched: map[string]int{}, atStep: func() {}}
		s.must(err)
		s.must(os.MkdirAll(filepath.Join(s.dir, "data", "spool"), 0o700))
		s.must(os.WriteFile(s.localFile(), fmt.Appendf(nil, "remote: {public_key: %s}\nsinks: {centre: {type: link, gateway: north, host: centre}}", public), 0o600))
		s.start()
		defer func() { s.stop() }()
		test(s)
	})
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) localFile() string { return filepath.Join(s.dir, "edgespool.yaml") }

func (s *site) start() {
	s.Helper()
	cfg, err := config.Load(s.localFile(), catalog)
	s.must(err)
	s.must(cfg.Remote.Unusable)
	s.startWith(cfg)
}

func (s *site) startWith(cfg *config.Config) {
	log := slog.New(slog.DiscardHandler)
	if err := CountStart(cfg.Remote, s.crashes, log); err != nil {
		cfg = Before(cfg, err)
	}
	s.cfg, s.follower = cfg, New(s, cfg, log, nil)
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { s.follower.Run(ctx) })
	s.stop = func() { cancel(); running.Wait() }
}

func (s *site) restart() {
	s.Helper()
	s.stop()
	s.start()
}

func (s *site) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *site) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// version is a file whose sink db leads to this host, signed at this time, with a list that goes with it.
func (s *site) version(host string, at time.Time, more string) map[string][]byte {
	list := []byte("the list for " + host)
	text := fmt.Appendf(nil, "inputs: {in: {type: poll}}\nsinks: {db: {type: db, host: %s, list: lists/a.csv}}\nfiles: {lists/a.csv: %q}\n%s", host, signed.Hash(list), more)
	return map[string][]byte{"north.yaml": text, "north.yaml.minisig": signed.Sign(s.key, "north.yaml", text, at), "lists/a.csv": list}
}

func (s *site) serve(files map[string][]byte) { s.locked(func() { s.files = files }) }

func (s *site) setDown(down bool, hosts ...string) {
	s.locked(func() {
		for _, host := range hosts {
			s.down[host] = down
		}
	})
}

// settleOn makes a version the good one.
func (s *site) settleOn(host string) map[string][]byte {
	s.Helper()
	files := s.version(host, time.Now(), "")
	s.serve(files)
	s.pass(20 * time.Minute)
	s.expect(host, "")
	return files
}

func hostOf(cfg *config.Config) string {
	if db := cfg.Sink("db"); db != nil {
		return db.Options.(*sinkOptions).Host
	}
	return "none"
}

func (s *site) summary() *kept.Summary { return s.follower.Summary(s.Config()) }

// expect checks that the version with this host runs and is good, and what is said to be refused.
func (s *site) expect(host, refused string) {
	s.Helper()
	got := s.summary()
	if now := hostOf(s.Config()); now != host || got.OnTrial || !strings.Contains(got.Refused, refused) || refused == "" && got.Refused != "" {
		s.Fatalf("the host is %s with %+v, want %s and the refusal %q", now, got, host, refused)
	}
}

func (s *site) awaitTrial() {
	s.Helper()
	for began := time.Now(); !s.summary().OnTrial; s.pass(time.Second) {
		if time.Since(began) > 24*time.Hour {
			s.Fatalf("no trial begins: %+v", s.summary())
		}
	}
}

func (s *site) expectApplied(want string) {
	s.Helper()
	var got string
	if s.locked(func() { got = strings.Join(s.applied, " ") }); got != want {
		s.Fatalf("applied %q, want %q", got, want)
	}
}

func (s *site) Config() (cfg *config.Config) {
	s.locked(func() { cfg = s.cfg })
	return cfg
}

func (s *site) step() { s.locked(func() { s.atStep() }) }

func (s *site) Apply(version *kept.Version) error {
	s.step()
	defer s.step()
	cfg, err := s.Config().Remote.With(version)
	if err == nil && hostOf(cfg) == "unopenable" {
		err = errors.New("the port is taken")
	}
	if err == nil {
		s.locked(func() { s.cfg, s.applied = cfg, append(s.applied, hostOf(cfg)) })
	}
	return err
}

func (s *site) Confirm() { s.step() }

func (s *site) Replay(time.Time) {}

func (s *site) Parts() map[string]Part {
	s.mu.Lock()
	defer s.mu.Unlock()
	parts := map[string]Part{}
	s.records++
	if s.devices > 0 && time.Since(s.heardAt) >= s.devices && hostOf(s.cfg) != "deaf" {
		s.heard, s.heardAt = s.heard+1, time.Now()
	}
	parts["input in"] = Part{Records: s.heard, Routed: true}
	for _, declared := range s.cfg.Sinks {
		if parts["sink "+declared.Name] = (Part{Records: s.records}); s.down[declared.Options.(*sinkOptions).Host] {
			parts["sink "+declared.Name] = Part{Problem: "connection refused", Away: true}
		}
	}
	return parts
}

func (s *site) Link(string) fleet.Files { return s }

func (s *site) Fetch(_ context.Context, name string, _ int) ([]byte, error) {
	s.step()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fetched[name]++; s.down["centre"] || s.files[name] == nil {
		return nil, errors.New("cannot reach the centre")
	}
	return s.files[name], nil
}
