package sparkplug

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

const unknownAlias = "an alias is not known"

func TestAliasesSurviveARestartWhichAsksForOneRebirth(t *testing.T) {
	s := newSite(t)
	s.send("NBIRTH/n", message(0, bdSeq(1), declaring("a", 0)))
	s.send("DBIRTH/n/d", message(1, declaring("b", 0)))
	s.expect(s.send("DDATA/n/d", message(2, aliased(0, -1))), map[string]any{"b": int64(-1)})
	if len(s.published) > 0 {
		t.Fatalf("a healthy node was sent %v", s.published)
	}
	s.restart()
	held := s.send("NDATA/n", message(7, aliased(0, -2)))
	s.wait(5 * time.Second) // The node does not answer.
	s.expect(s.send("DDATA/n/d", message(8, aliased(0, -3))), map[string]any{"b": int64(-3)})
	s.expect(s.retry(held), map[string]any{"a": int64(-2)})
	if !slices.Equal(s.published, []string{"spBv1.0/g/NCMD/n"}) {
		t.Errorf("published %v", s.published)
	}
}

func TestRebirthsAreRequestedOncePerNodeInThirtySeconds(t *testing.T) {
	s := newSite(t)
	for seq := range uint64(61) {
		s.expectError(s.send("NDATA/n", message(seq, aliased(1, 1))), unknownAlias)
		s.expectError(s.send("DDATA/m/d", message(seq, aliased(1, 1))), unknownAlias)
		s.wait(time.Second)
	}
	if len(s.published) != 6 || s.counts["rebirths_requested"] != 6 {
		t.Errorf("published %v", s.published)
	}
	s.wait(-time.Hour)
	if s.send("NDATA/n", message(61, aliased(1, 1))); len(s.published) != 7 {
		t.Error("a clock that was set back holds up requests")
	}
	quiet := newSite(t, func(o *Options) { o.Rebirth = false })
	if quiet.send("NDATA/n", message(1, aliased(1, 1))); len(quiet.published) > 0 {
		t.Errorf("with rebirth off, published %v", quiet.published)
	}
}

func TestAGapIsCountedAndItsDataKept(t *testing.T) {
	s := newSite(t)
	s.send("NBIRTH/n", message(0, declaring("a", 1)))
	for seq := uint64(1); seq < 600; seq++ {
		s.send([]string{"NDATA/n", "DBIRTH/n/d", "DDEATH/n/d"}[seq%3], message(seq%256))
		s.send("NCMD/n", nil)
	}
	if len(s.counts) > 0 {
		t.Fatalf("an unbroken sequence gave %v", s.counts)
	}
	held := s.send("NDATA/n", message(103, aliased(1, 5)))
	s.send("NDATA/n", message(109))
	s.wait(30 * time.Second)
	s.send("NDATA/n", message(110)) // The second gap's request was only put off.
	if want := map[string]int{"sequence_gaps": 2, "rebirths_requested": 2}; !maps.Equal(s.counts, want) {
		t.Errorf("counted %v", s.counts)
	}
	s.send("NBIRTH/n", message(0, declaring("a", 1)))
	s.expect(s.retry(held), map[string]any{"a": int64(5)})
}

func TestKnownMetricsAreKeptBesideUnknownOnes(t *testing.T) {
	s := newSite(t)
	s.send("NBIRTH/n", message(0, declaring("a", 1), declaring("twin", 2), declaring("other twin", 2)))
	d := s.send("NDATA/n", message(1, aliased(1, 5), aliased(2, 6), aliased(3, 7)))
	if s.expect(d, map[string]any{"a": int64(5)}); !strings.Contains(fmt.Sprint(d.Partial), "2 metrics") {
		t.Errorf("the rest was explained as %v", d.Partial)
	}
}

func TestABrokenBirthVoidsTheAliasesBeforeIt(t *testing.T) {
	for _, topic := range []string{"NBIRTH/n", "DBIRTH/n/d"} {
		s := newSite(t)
		s.send("NBIRTH/n", message(0))
		s.send("DBIRTH/n/d", message(1, declaring("a", 1)))
		s.expectError(s.send(topic, message(2, declaring("b", 1))[:5]), "cut off")
		s.expectError(s.send("DDATA/n/d", message(3, aliased(1, 5))), unknownAlias)
	}
}

func TestAReplayUsesOnlyTheAliasesOfItsOwnSession(t *testing.T) {
	born := func(n uint64) func(*site) {
		return func(s *site) { s.send("NBIRTH/n", message(0, bdSeq(n))) }
	}
	died := func(n uint64) func(*site) {
		return func(s *site) { s.send("NDEATH/n", members(bdSeq(n))) }
	}
	otherMeaning := func(s *site) { s.send("DBIRTH/n/d", message(2, declaring("other", 1))) }
	gap := func(s *site) { s.send("NDATA/n", message(77)) }
	later := func(s *site) { s.wait(time.Hour) }
	earlier := func(s *site) { s.wait(-time.Hour) }
	type steps = []func(*site)
	for name, tc := range map[string]struct {
		before, after steps
		recovers      bool
	}{
		"the agent joined late and was answered": {nil, steps{born(4)}, true},
		"a device's birth was lost":              {steps{born(4)}, steps{born(4)}, true},
		"only the device is born again":          {steps{born(4)}, nil, true},
		"the node was born again twice":          {nil, steps{born(4), later, (*site).restart, born(4)}, true},
		"the birth after a death was lost":       {steps{born(4), died(4)}, steps{born(5)}, true},
		"the will of an earlier session is late": {steps{born(4)}, steps{died(3), born(4)}, true},
		"the node died first":                    {nil, steps{died(4), born(5)}, false},
		"the node died and does not count":       {steps{born(0)}, steps{died(0), born(0)}, false},
		"the node restarted and does not count":  {steps{born(0)}, steps{later, born(0)}, false},
		"a death was lost":                       {steps{born(4)}, steps{born(5)}, false},
		"a gap may hide a session":               {nil, steps{gap, born(4)}, false},
		"the birth is no answer":                 {nil, steps{later, born(4)}, false},
		"the agent was away meanwhile":           {nil, steps{(*site).restart, born(4)}, false},
		"the session has ended since":            {nil, steps{born(4), died(4), born(5)}, false},
		"the clock was set back":                 {steps{born(4)}, steps{earlier, died(4), born(5)}, false},
		"the alias changed within the session":   {steps{born(4)}, steps{otherMeaning, born(4)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for _, step := range tc.before {
				step(s)
			}
			letter := s.send("DDATA/n/d", message(1, aliased(1, -5)))
			s.expectError(letter, unknownAlias)
			for _, step := range tc.after {
				step(s)
			}
			s.send("DBIRTH/n/d", message(uint64(1+wire.FlagIf(tc.after == nil, 1)), declaring("a", 1)))
			if tc.recovers {
				s.expect(s.replay(letter), map[string]any{"a": int64(-5)})
			} else {
				s.expectError(s.replay(letter), unknownAlias)
			}
		})
	}
}

// The node gives its alias another meaning in each session, and any message but a death may be lost.
func TestNoValueEverGetsTheNameOfAnotherSession(t *testing.T) {
	recovered := 0
	rapid.Check(t, func(t *rapid.T) {
		s := newSite(t)
		counts := rapid.Uint64Range(0, 1).Draw(t, "counts its sessions")
		var session, seq uint64
		letters := map[*decoded]string{}
		name := func() string { return fmt.Sprint("session ", session) }
		arrives := func(t *rapid.T) bool { return rapid.IntRange(0, 2).Draw(t, "luck") > 0 }
		births := func(t *rapid.T) {
			if seq = 2; arrives(t) {
				s.send("NBIRTH/n", message(0, bdSeq(session*counts)))
			}
			if arrives(t) {
				s.send("DBIRTH/n/d", message(1, declaring(name(), 1)))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"rebirth": births,
			"reconnect": func(t *rapid.T) {
				s.send("NDEATH/n", members(bdSeq(session*counts)))
				session++
				births(t)
			},
			"data": func(t *rapid.T) {
				if seq++; arrives(t) {
					if d := s.send("DDATA/n/d", message(seq-1, aliased(1, 1))); d.Err != nil {
						letters[&d] = name()
					} else {
						s.expect(d, map[string]any{name(): int64(1)})
					}
				}
			},
			"wait":    func(*rapid.T) { s.wait(40 * time.Second) },
			"restart": func(*rapid.T) { s.restart() },
			"": func(*rapid.T) {
				for letter, name := range letters {
					again := []decoded{s.replay(*letter)}
					if errors.Is(letter.Err, format.ErrHeld) {
						again = append(again, s.retry(*letter))
					}
					for _, d := range again {
						if d.Err == nil {
							s.expect(d, map[string]any{name: int64(1)})
							recovered++
						}
					}
				}
			},
		})
	})
	if recovered == 0 {
		t.Error("no letter was ever recovered")
	}
}

func TestBirthsAndDeathsAreAnnounced(t *testing.T) {
	s := newSite(t)
	expect := func(node, first, second bool) {
		t.Helper()
		if want := map[string]bool{"g/n": node, "g/n/1": first, "g/n/2": second}; !maps.Equal(s.online, want) {
			t.Fatalf("online: %v, want %v", s.online, want)
		}
	}
	s.send("NBIRTH/n", message(0, bdSeq(4)))
	s.send("DBIRTH/n/1", message(1))
	s.send("DBIRTH/n/2", message(2))
	s.send("DDEATH/n/2", message(3))
	s.send("NDEATH/n", members(bdSeq(3)))
	expect(true, true, false)
	s.send("NDEATH/n", members(bdSeq(4)))
	expect(false, false, false)
}

func TestBirthsStayWithinTheirRoomAndTheLongestSilentGoFirst(t *testing.T) {
	const room = 16 << 10
	s := newSite(t, func(o *Options) { o.MaxBirths = room })
	s.send("NBIRTH/busy", message(0, declaring("a", 1)))
	for i := range uint64(500) {
		s.send(fmt.Sprint("NBIRTH/n", i), message(0, declaring(strings.Repeat("x", 200), 1)))
		s.send(fmt.Sprint("NDATA/unborn", i), message(0))
		s.send(fmt.Sprint("DBIRTH/huge", i, "/d"), message(0, slices.Repeat([]spb.Message{declaring(strings.Repeat("x", 4000), 1)}, 5)...))
		s.expect(s.send("NDATA/busy", message(i+1, aliased(1, 5))), map[string]any{"a": int64(5)})
		if i%100 == 0 {
			s.restart()
			s.send("NDATA/busy", message(i+1))
			s.wait(time.Minute)
		}
	}
	size := 0
	for key, value := range s.stored {
		size += len(key) + len(value)
	}
	if size > room || s.counts["births_forgotten"] < 950 {
		t.Errorf("%d bytes are stored; counted %v", size, s.counts)
	}
	s.expectError(s.send("NDATA/n0", message(1, aliased(1, 5))), unknownAlias)
}

func TestACommandsAliasIsStaleUntilABirthLeadsUpToNow(t *testing.T) {
	s := newSite(t)
	expect := func(metric string, want format.Alias) {
		t.Helper()
		if got := s.router.Alias("in", "spBv1.0/g/DBIRTH/n/d", metric); got != want {
			t.Errorf("%s has %+v, want %+v", metric, got, want)
		}
	}
	born := func(alias uint64) {
		s.send("NBIRTH/n", message(0, bdSeq(1), declaring("a", 1)))
		s.send("DBIRTH/n/d", message(1, declaring("a", alias), named("plain", spb.Int16), declaring("x", 9), declaring("y", 9)))
	}
	expect("a", format.Alias{})
	born(2)
	expect("a", format.Alias{Number: 2, Known: true})
	expect("plain", format.Alias{})
	expect("x", format.Alias{})
	s.restart()
	expect("a", format.Alias{Number: 2, Known: true, Stale: true})
	born(3)
	expect("a", format.Alias{Number: 3, Known: true})
	s.send("NDATA/n", message(9, aliased(1, 1)))
	expect("a", format.Alias{Number: 3, Known: true, Stale: true})
}
