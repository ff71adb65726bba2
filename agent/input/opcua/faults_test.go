package opcua

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/test/plc"
)

// outage stops the input once it has the rows, and starts it again after the server has done something.
func (r *rig) outage(stored []string, meanwhile func()) {
	r.Helper()
	r.awaitRows(stored)
	r.running.Stop()
	meanwhile()
	r.start()
}

func TestAGapIsFilledOnceFromAHistoryInPages(t *testing.T) {
	names := strings.Fields("a b c d e f g still")
	r, server := onStandIn(t, plc.Habits{History: true, Page: 7, MaxNodes: 3}, names...)
	r.start()
	var first, all []string
	for i, name := range names {
		first, all = append(first, counted(name, 0, 0)...), append(all, counted(name, 0, 10*(len(names)-1-i))...)
	}
	r.outage(first, func() {
		for i, name := range names {
			count(server, name, 1, 10*(len(names)-1-i))
		}
	})
	r.awaitCount(countFilled, 7)
	r.outage(all, func() {})
	r.await("the subscription", r.Healthy)
	count(server, "still", 1, 1)
	r.awaitRows(all, counted("still", 1, 1))
	if n := r.Counted(countUnfilled); n > 0 {
		t.Errorf("%d gaps are said to be unfilled", n)
	}
}

func TestAContinuationPointThatIsNotNeededIsReleased(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{History: true, Page: 2, HistoryFault: ua.StatusBadInternalError}, "a")
	r.start()
	r.outage(counted("a", 0, 0), func() { count(server, "a", 1, 3) })
	r.awaitRows(counted("a", 0, 0), counted("a", 3, 3))
	server.Set("a", int32(4), second(3).Add(time.Millisecond))
	server.Change(func(h *plc.Habits) { h.HistoryFault = ua.StatusOK })
	r.awaitRows(counted("a", 0, 3), []string{"3.001s a=4"})
	r.await("the release", func() bool { return server.Continuations() == 0 })
}

func TestAGapStaysOpenThroughRestartsUntilItIsFilled(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{History: true, HistoryFault: ua.StatusBadUserAccessDenied}, "a")
	r.start()
	r.outage(counted("a", 0, 0), func() { count(server, "a", 1, 5) })
	r.awaitWarning("BadUserAccessDenied")
	count(server, "a", 6, 7)
	r.outage(append(counted("a", 0, 0), counted("a", 5, 7)...), func() {
		count(server, "a", 8, 12)
		server.Change(func(h *plc.Habits) { h.HistoryFault = ua.StatusOK })
	})
	r.awaitCount(countFilled, 2)
	r.awaitRows(counted("a", 0, 12))
	for _, m := range r.Messages() {
		for i := range m.Decoded.Records.Records {
			if v := m.Decoded.Records.Values(i)[0].Int(); m.Decoded.Past == (v == 0 || v >= 5 && v <= 7 || v == 12) {
				t.Errorf("%d has come with Past %v", v, m.Decoded.Past)
			}
		}
	}
}

func TestAHistoryThatLagsIsAskedAgain(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{History: true, HistoryLag: 3}, "a")
	r.start()
	r.outage(counted("a", 0, 0), func() { count(server, "a", 1, 9) })
	r.awaitRows(counted("a", 0, 6), counted("a", 9, 9))
	count(server, "a", 10, 12)
	r.awaitCount(countFilled, 1)
	r.awaitRows(counted("a", 0, 12))
}

func TestAGapThatCannotBeFilledIsCountedAndLogged(t *testing.T) {
	for name, tc := range map[string]struct {
		habits    plc.Habits
		meanwhile func(*plc.PLC)
		stored    []string
		cause     string
	}{
		"no history": {plc.Habits{}, func(p *plc.PLC) { count(p, "a", 1, 5) }, counted("a", 5, 5), noHistory},
		"a server that only claims one": {plc.Habits{History: true, HistoryFault: ua.StatusBadHistoryOperationUnsupported},
			func(p *plc.PLC) { count(p, "a", 1, 5) }, counted("a", 5, 5), noHistory},
		"a ring that has wrapped":   {plc.Habits{History: true}, func(p *plc.PLC) { count(p, "a", 1, 5); p.Forget("a", 3) }, counted("a", 3, 5), shortHistory},
		"a clock that was set back": {plc.Habits{History: true}, func(p *plc.PLC) { count(p, "a", -9, -8) }, counted("a", -8, -8), clockBack},
	} {
		t.Run(name, func(t *testing.T) {
			r, server := onStandIn(t, tc.habits, "a")
			r.start()
			r.outage(counted("a", 0, 0), func() { tc.meanwhile(server) })
			r.awaitCount(countUnfilled, 1)
			r.awaitRows(counted("a", 0, 0), tc.stored)
			r.await("the log", func() bool { return strings.Contains(r.running.Log(), tc.cause) })
		})
	}
}

func TestValuesThatShareATimeComeThroughAGapEachOnce(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{History: true}, "a")
	r.start()
	r.awaitRows(counted("a", 0, 0))
	var rows []string
	set := func(at int, values ...int32) {
		for _, v := range values {
			server.Set("a", v, second(at))
			rows = append(rows, fmt.Sprintf("%ds a=%d", at, v))
		}
	}
	set(1, 1, 0, 1)
	r.outage(append(counted("a", 0, 0), rows...), func() {
		set(1, 0, 1)
		set(2, 0, 1, 0)
	})
	r.awaitCount(countFilled, 1)
	r.awaitRows(counted("a", 0, 0), rows)
}

func TestOnlyAValueThatMayShareItsTimeIsLeftInDoubt(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{History: true}, "a")
	r.start()
	r.outage(counted("a", 0, 0), func() {
		server.Set("a", int32(1), second(1))
		server.Set("a", int32(2), second(1))
		server.Set("a", int32(3), second(1).Add(time.Microsecond))
		server.Set("a", int32(4), second(9))
	})
	r.awaitCount(countFilled, 1)
	stored := func(value int64) {
		r.await(fmt.Sprint("the value ", value), func() bool {
			return slices.ContainsFunc(r.points(), func(p point) bool { return p.value == value })
		})
	}
	server.Set("a", int32(5), second(5)) // The clock goes back.
	stored(5)
	r.running.Stop()
	server.Set("a", int32(6), second(9))
	r.start()
	stored(6)
	server.Set("a", int32(7), second(10))
	stored(7)

	got := map[int64]string{}
	for _, m := range r.Messages() {
		for i, rec := range m.Decoded.Records.Records {
			if v := m.Decoded.Records.Values(i)[0].Int(); got[v] == "" {
				got[v] = fmt.Sprint(rec.Distinct, rec.Crowding)
			}
		}
	}
	if want := "map[0:true 0 1:true 0 2:false 0 3:true 1 4:true 0 5:false 0 6:false 0 7:true 0]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAQualityThatChangesWithinAGapEndsAsGood(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{History: true}, "a")
	r.start()
	r.outage(counted("a", 0, 0), func() {
		server.SetWithStatus("a", int32(1), ua.StatusUncertainLastUsableValue, second(1))
		count(server, "a", 2, 3)
		server.SetWithStatus("a", int32(0), ua.StatusBadSensorFailure, second(4))
		count(server, "a", 5, 5)
	})
	r.awaitRows(counted("a", 0, 3), counted("a", 5, 5),
		[]string{"1s a_quality=UncertainLastUsableValue", "2s a_quality=Good", "4s a_quality=BadSensorFailure", "5s a_quality=Good"})
}

func TestWhatAServerDropsIsReadFromItsHistory(t *testing.T) {
	for name, tc := range map[string]struct {
		habits plc.Habits
		fault  func(*plc.PLC)
		event  string
	}{
		"a queue overflows":              {plc.Habits{Queue: 3}, func(p *plc.PLC) { p.Change(func(h *plc.Habits) { h.Held = true }) }, countOverflow},
		"a notification is lost":         {plc.Habits{}, (*plc.PLC).LoseNotification, countGaps},
		"the subscription goes silent":   {plc.Habits{}, (*plc.PLC).Silence, countSilent},
		"it goes silent without a clock": {plc.Habits{NoClock: true}, (*plc.PLC).Silence, countSilent},
		"the server hangs up":            {plc.Habits{}, (*plc.PLC).HangUp, ""},
	} {
		t.Run(name, func(t *testing.T) {
			tc.habits.History = true
			r, server := onStandIn(t, tc.habits, "a")
			r.impatient()
			r.start()
			r.awaitRows(counted("a", 0, 0))
			// A reconnection on a busy machine may get in the fault's way, so it is made until it has been noticed.
			last := 0
			for noticed := false; !noticed; noticed = tc.event == "" || r.Counted(tc.event) > 0 {
				if last > 200 {
					t.Fatalf("%s was never counted", tc.event)
				}
				tc.fault(server)
				count(server, "a", last+1, last+20)
				server.Change(func(h *plc.Habits) { h.Held = false })
				last += 20
				r.awaitRows(counted("a", 0, last))
			}
		})
	}
}

func TestAFullSpoolPausesTheSubscriptionAndCostsNothing(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{History: true}, "a")
	r.start()
	r.awaitRows(counted("a", 0, 0))
	r.SetBusy(true)
	count(server, "a", 1, 3)
	r.awaitCount(countPauses, 1)
	wantError(t, errors.New(r.Problem()), "the spool takes nothing")
	count(server, "a", 4, 9)
	r.SetBusy(false)
	r.awaitRows(counted("a", 0, 9))
}

func TestANodeThatIsMissingIsNamedAndTakenWhenItComes(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{}, "a", "b")
	server.Remove("b", epoch)
	r.impatient()
	r.start()
	r.awaitWarning("1 of 2 nodes cannot be collected, such as b of plc (ns=1;s=b): the server has no such node")
	count(server, "b", 1, 1)
	r.awaitRows(counted("a", 0, 0), counted("b", 1, 1))
	r.await("the warning's end", func() bool { return r.warnings() == "" })

	server.Remove("b", second(2))
	r.awaitWarning("1 of 2 nodes")
	count(server, "b", 3, 3)
	r.await("the new node's value", func() bool { return r.latest("b") == int64(3) })
}

func (r *rig) latest(field string) (value any) {
	for _, p := range r.points() {
		if p.field == field {
			value = p.value
		}
	}
	return value
}

func TestAClockThatWasNeverSetIsCorrectedAndNamed(t *testing.T) {
	t.Parallel()
	boot := time.Unix(3600, 0)
	server := plc.Start(t, plc.Habits{History: true, Skew: time.Until(boot)})
	server.Set("a", int32(0), boot.Add(-30*time.Minute))
	r := newRig(t, server.URL, "address,name", "ns=1;s=a,a")
	r.start()
	r.awaitWarning("the server's clock showed 1970-01-01T01:")
	r.await("the value", func() bool { return len(r.points()) == 2 })
	if got := r.points(); (time.Since(got[0].time)-30*time.Minute).Abs() > 5*time.Minute || got[1].field != record.DeviceTimeField || got[1].value != 1800.0 {
		t.Errorf("stored %v", got)
	}
}

func TestAReloadEndsTheSubscriptionOnlyForOtherNodes(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{}, "a", "b")
	r.setList("address,name", "ns=1;s=a,a")
	r.start()
	r.awaitRows(counted("a", 0, 0))
	reload := func(list ...string) {
		next := *r.Options
		r.Options = &next
		r.setList(list...)
		must(t, next.Validate())
		must(t, next.Traits().Renew(r.collector, nil))
	}
	reload("address,name,unit", "ns=1;s=a,a,V")
	count(server, "a", 1, 5)
	r.awaitRows(counted("a", 0, 5))
	reload("address,name", "ns=1;s=a,a", "ns=1;s=b,b")
	r.awaitRows(counted("a", 0, 5), counted("b", 0, 0))
	if n := r.Counted(countGaps); n > 0 {
		t.Errorf("%d gaps", n)
	}
}

func TestAWriteWithoutAnAnswerIsNotSentAgain(t *testing.T) {
	r, server := onStandIn(t, plc.Habits{SilentWrites: true}, "a")
	r.start()
	r.awaitRows(counted("a", 0, 0))
	_, err := r.collector.WritePoint(t.Context(), "plc", "a", "1", input.Limits{})
	if err == nil || errors.Is(err, input.ErrNotSent) || errors.Is(err, input.ErrRefused) {
		t.Errorf("the outcome is not known, but the error is %v", err)
	}
	count(server, "a", 2, 2)
	r.awaitRows(counted("a", 0, 0), counted("a", 2, 2))
	if n := server.Writes(); n != 1 {
		t.Errorf("%d writes", n)
	}
}

func TestANodeThatDoesNotChangeMatchesItsRowAfterARestartAndAReload(t *testing.T) {
	r, _ := onStandIn(t, plc.Habits{}, "a")
	list := []string{"address,name", "ns=1;s=a,a", "ns=1;s=absent,absent"}
	r.setList(list...)
	r.start()
	r.await("the value", func() bool { return slices.ContainsFunc(r.points(), func(p point) bool { return p.field == "a" }) })
	r.running.Stop()
	for _, begin := range []func(){r.start, func() { must(t, r.Validate()); must(t, r.Traits().Renew(r.collector, nil)) }} {
		r.Options = new(*r.Options)
		r.setList(list...)
		begin()
		r.await("only the absent node is unmatched", func() bool {
			unmatched := points.Usages([]*points.Use{r.list.Use()})[0].Unmatched
			return len(unmatched) == 1 && unmatched[0].Point == "absent"
		})
	}
}

func TestACopyOfTheListInAnotherFolderNeedsNoNewSubscription(t *testing.T) {
	at := func(rows string) *Options {
		path := filepath.Join(t.TempDir(), "plc.csv")
		must(t, os.WriteFile(path, []byte("address,name,scale\n"+rows), 0o600))
		return &Options{Points: option.Path(path)}
	}
	// Each version from a centre has a folder of its own.
	if !option.SameButSecrets(at("i=1,a,1"), at("i=1,a,2")) {
		t.Error("the input would be started again, which leaves a gap")
	}
}
