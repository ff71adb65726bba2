package remote

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"aead.dev/minisign"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/remote/signed"
)

const day, year = 24 * time.Hour, 365 * 24 * time.Hour

func TestAGoodVersionIsKeptAndThenOnlyItsSignatureIsAskedFor(t *testing.T) {
	inSite(t, func(s *site) {
		if lacks := s.Config().Remote.Lacks; lacks != "inputs and routes" {
			s.Fatalf("the local file lacks %q", lacks)
		}
		s.settleOn("a")
		s.pass(day)
		s.setDown(true, "centre")
		s.restart()
		s.expect("a", "")
		s.expectApplied("a")
		s.stop()
		if s.fetched["north.yaml"] != 1 || s.fetched["lists/a.csv"] != 1 {
			s.Errorf("fetched %v", s.fetched)
		}
	})
}

func TestWhatIsNotSignedForThisGatewayIsRefusedAndNotFetchedInALoop(t *testing.T) {
	changed := func(name string, change func([]byte) []byte) func(*site) map[string][]byte {
		return func(s *site) map[string][]byte {
			files := s.version("b", time.Now(), "")
			files[name] = change(files[name])
			return files
		}
	}
	half := func(file []byte) []byte { return file[:len(file)/2] }
	with := func(more string) func(*site) map[string][]byte {
		return func(s *site) map[string][]byte { return s.version("b", time.Now(), more) }
	}
	for name, tc := range map[string]struct {
		files   func(*site) map[string][]byte
		refused string
	}{
		"a forged file":    {changed("north.yaml", func(file []byte) []byte { return append(file, "# more"...) }), "does not match its signature"},
		"a forged date":    {changed("north.yaml.minisig", func(file []byte) []byte { return bytes.Replace(file, []byte("timestamp:"), []byte("timestamp:9"), 1) }), "does not match its signature"},
		"a forged list":    {changed("lists/a.csv", bytes.ToUpper), "lists/a.csv does not have the hash"},
		"half a file":      {changed("north.yaml", half), "does not match its signature"},
		"half a list":      {changed("lists/a.csv", half), "lists/a.csv does not have the hash"},
		"half a signature": {changed("north.yaml.minisig", half), "the signature is incomplete"},
		"another gateway":  {with("gateway: [south, east*]"), "it is for the gateway south, east*, and this is north"},
		"a local section":  {with("spool: {dir: elsewhere}"), "north.yaml:4: spool: only the gateway's local file"},
		"an older file":    {func(s *site) map[string][]byte { return s.version("b", time.Now().Add(-day), "") }, "it is older"},
		"another key": {func(s *site) map[string][]byte {
			own := s.key
			defer func() { s.key = own }()
			_, s.key, _ = minisign.GenerateKey(nil)
			return s.version("b", time.Now(), "")
		}, "it is signed with the key"},
		"another site's file under this name": {func(s *site) map[string][]byte {
			files := s.version("b", time.Now(), "")
			files["north.yaml.minisig"] = signed.Sign(s.key, "south.yaml", files["north.yaml"], time.Now())
			return files
		}, `signed under the name "south.yaml"`},
	} {
		t.Run(name, func(t *testing.T) {
			inSite(t, func(s *site) {
				s.settleOn("a")
				s.serve(tc.files(s))
				s.pass(day)
				s.expect("a", tc.refused)
				s.restart()
				s.expect("a", tc.refused)
				s.settleOn("c")
				s.expectApplied("a c")
				if s.stop(); s.fetched["north.yaml"] > 20 || s.fetched["lists/a.csv"] > 20 {
					s.Errorf("fetched %v", s.fetched)
				}
				if left, _ := os.ReadDir(string(s.cfg.Remote.Folder)); len(left) != 3 {
					s.Errorf("the folder holds %v, want the state and two versions", left)
				}
			})
		})
	}
}

func TestAnUploadThatWasUnderWayIsTakenOnceItIsWhole(t *testing.T) {
	inSite(t, func(s *site) {
		uploading, whole := maps.Clone(s.settleOn("a")), s.version("b", time.Now(), "gateway: nor*")
		uploading["north.yaml.minisig"] = whole["north.yaml.minisig"]
		s.serve(uploading)
		s.pass(6 * time.Minute)
		s.expect("a", "does not match")
		s.serve(whole)
		s.pass(20 * time.Minute)
		s.expect("b", "")
	})
}

func TestAVersionThatCutsTheGatewayOffIsTriedTwiceAndLetsNoOlderOneIn(t *testing.T) {
	inSite(t, func(s *site) {
		first := s.settleOn("a")
		s.settleOn("b")
		between := s.version("c", time.Now().Add(-time.Minute), "")
		s.setDown(true, "typo")
		s.serve(s.version("typo", time.Now(), ""))
		s.awaitTrial()
		s.pass(11 * time.Minute)
		s.expect("b", "to be tried again; it did not reach the sink db within 10m: connection refused")
		s.pass(day)
		s.restart()
		s.pass(10 * day)
		s.expect("b", "rolled back for good")
		for _, older := range []map[string][]byte{first, between} {
			s.serve(older)
			s.pass(time.Hour)
			s.expect("b", "it is older")
		}
		s.expectApplied("a b typo b typo b")
	})
}

func TestAGatewayThatComesBackAsksTheNewVersionToReachWhatIsAboutToReconnect(t *testing.T) {
	inSite(t, func(s *site) {
		s.settleOn("a")
		s.setDown(true, "a", "typo")
		s.serve(s.version("typo", time.Now(), ""))
		s.restart()
		s.pass(30 * time.Second)
		s.setDown(false, "a")
		s.pass(day)
		s.expect("a", "rolled back for good")
	})
}

func TestAnOutageNeverMakesAGoodVersionBadForGood(t *testing.T) {
	t.Run("of the uplink, during three trials", func(t *testing.T) {
		inSite(t, func(s *site) {
			s.settleOn("a")
			s.serve(s.version("b", time.Now(), ""))
			for range 3 {
				s.setDown(true, "b")
				s.awaitTrial()
				s.setDown(true, "centre", "a")
				s.pass(15 * time.Minute)
				s.expect("a", "to be tried again")
				s.setDown(false, "centre", "a")
			}
			s.setDown(false, "b")
			s.pass(day)
			s.expect("b", "")
		})
	})
	t.Run("of the uplink, with nothing to go back to", func(t *testing.T) {
		inSite(t, func(s *site) {
			s.serve(s.version("a", time.Now(), ""))
			s.awaitTrial()
			s.setDown(true, "centre", "a")
			s.pass(day)
			s.expect("a", "")
		})
	})
	t.Run("of a database whose sink the version leaves alone, from the start of the trial", func(t *testing.T) {
		inSite(t, func(s *site) {
			s.settleOn("a")
			s.serve(s.version("a", time.Now(), ""))
			s.awaitTrial()
			s.setDown(true, "a")
			s.pass(15 * time.Minute)
			s.expect("a", "")
			s.expectApplied("a a")
		})
	})
	t.Run("of a database whose sink the version leaves alone", func(t *testing.T) {
		inSite(t, func(s *site) {
			s.settleOn("a")
			first := s.summary().Running
			s.setDown(true, "a")
			if s.settleOn("a"); s.summary().Running == first {
				s.Error("the first version still runs")
			}
		})
	})
}

func TestAChangeOfASinkThatIsAwayIsJudgedOnceThatIsBack(t *testing.T) {
	for next, ends := range map[string]struct{ host, refused string }{"b": {"b", ""}, "typo": {"a", "rolled back for good"}} {
		t.Run(next, func(t *testing.T) {
			inSite(t, func(s *site) {
				s.settleOn("a")
				s.setDown(true, "a", "b", "typo")
				s.serve(s.version(next, time.Now(), ""))
				for range 2 * maxStrikes {
					s.awaitTrial()
					s.pass(15 * time.Minute)
					s.expect("a", "to be tried again; it did not reach the sink db")
				}
				s.setDown(false, "a", "b")
				s.pass(2 * day)
				s.expect(ends.host, ends.refused)
			})
		})
	}
}

func TestAVersionThatCannotBeOpenedIsTriedTwiceAndOnceMoreAfterAReload(t *testing.T) {
	inSite(t, func(s *site) {
		s.settleOn("a")
		s.serve(s.version("unopenable", time.Now(), ""))
		s.pass(day)
		s.expect("a", "for good; it could not be started: the port is taken")
		s.follower.Wake()
		s.pass(time.Minute)
		s.expect("a", "to be tried again")
	})
}

func TestAVersionThatCrashesTheAgentIsRolledBack(t *testing.T) {
	inSite(t, func(s *site) {
		s.settleOn("a")
		s.serve(s.version("b", time.Now(), ""))
		for range maxStrikes {
			s.awaitTrial()
			for range maxRestarts {
				if host := hostOf(s.Config()); host != "b" {
					s.Fatalf("too early, the host is %s", host)
				}
				s.restart()
				s.pass(10 * time.Second)
			}
			s.expect("a", "crashed or was restarted 3 times")
		}
		s.pass(10 * day)
		s.expect("a", "for good")
	})
}

func TestAVersionThatKeepsCrashingTheAgentAfterItsTrialIsRolledBack(t *testing.T) {
	inSite(t, func(s *site) {
		crash := func(times int) {
			for range times {
				s.crashes++
				s.restart()
				s.pass(10 * time.Second)
			}
		}
		s.settleOn("a")
		crash(2 * maxCrashes)
		s.settleOn("b")
		crash(maxCrashes - 1)
		s.expect("b", "")
		s.crashes = 0
		for range 2 * maxCrashes {
			s.restart() // A power cut is no crash.
		}
		crash(maxCrashes - 1)
		s.expect("b", "")
		crash(1)
		s.expect("a", "crashed 6 times in a row")
		crash(2 * maxCrashes)
		s.expect("a", "crashed 6 times in a row")
		s.settleOn("c")
	})
}

// snapshots copies the gateway's folder at each step, as a crash there would leave it.
func (s *site) snapshots(during func()) (dirs []string) {
	s.locked(func() {
		s.atStep = func() {
			dirs = append(dirs, s.TempDir())
			if err := os.CopyFS(dirs[len(dirs)-1], os.DirFS(s.dir)); err != nil {
				s.Error(err)
			}
		}
	})
	during()
	s.stop()
	s.atStep = func() {}
	return dirs
}

func TestACrashAtAnyStepLeavesOneVersionWholeAndTheChangeGoesOn(t *testing.T) {
	for next, ends := range map[string]struct{ host, refused string }{"b": {"b", ""}, "typo": {"a", "rolled back"}} {
		t.Run(next, func(t *testing.T) {
			inSite(t, func(s *site) {
				s.settleOn("a")
				s.setDown(true, "typo")
				s.serve(s.version(next, time.Now(), ""))
				seen := map[string]bool{}
				for _, s.dir = range s.snapshots(func() { s.pass(17 * time.Minute) }) {
					cfg, err := config.Load(s.localFile(), catalog)
					s.must(err)
					list, err := os.ReadFile(string(cfg.Sink("db").Options.(*sinkOptions).List))
					if seen[hostOf(cfg)] = true; err != nil || string(list) != "the list for "+hostOf(cfg) {
						s.Fatalf("the host %s goes with %q (%v)", hostOf(cfg), list, err)
					}
					s.start()
					s.pass(2 * time.Hour)
					s.expect(ends.host, ends.refused)
					s.stop()
				}
				if len(seen) != 2 {
					s.Errorf("the crashes left only %v", seen)
				}
			})
		})
	}
}

func TestAVersionThatCrashesTheAgentWhileItIsAppliedIsGivenUp(t *testing.T) {
	inSite(t, func(s *site) {
		s.settleOn("a")
		s.serve(s.version("b", time.Now(), ""))
		s.stop()
		for range maxRestarts {
			// The last step before the trial is the end of Apply.
			dirs := s.snapshots(func() { s.start(); s.awaitTrial() })
			s.dir = dirs[len(dirs)-1]
		}
		s.start()
		s.pass(time.Minute)
		s.expect("a", "crashed or was restarted 3 times")
	})
}

func TestDamagedFilesAreFetchedAgain(t *testing.T) {
	inSite(t, func(s *site) {
		s.settleOn("a")
		s.stop()
		r := s.cfg.Remote
		s.must(os.WriteFile(r.Folder.File(r.Version.ID, "lists/a.csv"), nil, 0o600))
		s.must(os.WriteFile(filepath.Join(string(r.Folder), ".left over"), nil, 0o600))
		cfg, err := config.Load(s.localFile(), catalog)
		if s.must(err); cfg.Remote.Unusable == nil || cfg.Remote.Version != nil {
			s.Fatalf("it starts with %+v", cfg.Remote)
		}
		s.startWith(cfg)
		s.pass(20 * time.Minute)
		s.expect("a", "")
	})
}

func TestAWrongDateLocksNoSiteOut(t *testing.T) {
	take := func(s *site, host string, files map[string][]byte) {
		s.Helper()
		s.serve(files)
		s.pass(20 * time.Minute)
		s.expect(host, "")
	}
	t.Run("a signature from the far future", func(t *testing.T) {
		inSite(t, func(s *site) {
			older := s.version("older", time.Now().Add(-time.Hour), "")
			s.settleOn("a")
			future := s.version("b", time.Now().Add(70*year), "")
			take(s, "b", future)
			replaces := "replaces: " + s.summary().Running
			s.serve(older)
			s.pass(time.Hour)
			s.expect("b", "it is older")
			take(s, "c", s.version("c", time.Now(), replaces))
			s.serve(future)
			s.pass(time.Hour)
			s.expect("c", "it is older")
			s.settleOn("d")
		})
	})
	for name, ahead := range map[string]time.Duration{"a gateway's clock that is decades behind": 27 * year, "one that is decades ahead": -27 * year} {
		t.Run(name, func(t *testing.T) {
			inSite(t, func(s *site) {
				now := func() time.Time { return time.Now().Add(ahead) }
				take(s, "a", s.version("a", now(), ""))
				for _, older := range []time.Time{now().Add(-day), now().Add(-max(ahead, year))} {
					s.serve(s.version("older", older, ""))
					s.pass(time.Hour)
					s.expect("a", "it is older")
				}
				take(s, "b", s.version("b", now().Add(70*year), ""))
				id := s.summary().Running
				s.serve(s.version("c", now(), ""))
				s.pass(time.Hour)
				s.expect("b", "add the line replaces: "+id)
				take(s, "c", s.version("c", now(), "replaces: "+id))
				take(s, "d", s.version("d", now(), ""))
			})
		})
	}
	t.Run("two signatures of one second", func(t *testing.T) {
		inSite(t, func(s *site) {
			first, second := s.version("a", time.Now(), ""), s.version("b", time.Now(), "")
			take(s, "a", first)
			take(s, "b", second)
			s.serve(first)
			s.pass(time.Hour)
			s.expect("b", "it is older")
		})
	})
}

func TestAVersionUnderWhichABusyInputHearsNothingIsRolledBack(t *testing.T) {
	for every, ends := range map[time.Duration]struct{ host, refused string }{
		time.Second: {"a", "for good; it did not reach the input in within 10m: it makes no more records"},
		// So slow a device may be silent by chance.
		15 * time.Minute: {"deaf", ""},
	} {
		t.Run(every.String(), func(t *testing.T) {
			inSite(t, func(s *site) {
				s.locked(func() { s.devices = every })
				s.settleOn("a")
				s.serve(s.version("deaf", time.Now(), ""))
				s.pass(day)
				s.expect(ends.host, ends.refused)
			})
		})
	}
}
