package status

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

// A story plays an agent that takes 100 records a second, of 100 bytes each, into a spool of 1 GB.
type story struct {
	*Monitor
	now, since                   time.Time
	recordBytes                  float64
	state                        string
	received, delivered, dropped uint64
}

func (s *story) status() *Status {
	waiting := s.received - s.delivered
	return &Status{
		Running: true,
		Inputs:  map[string]InputStatus{"in": {Messages: Messages{Received: s.received}}},
		Sinks: map[string]SinkStatus{"db": {
			State: s.state, Since: s.since, Delivered: s.delivered, Dropped: s.dropped, Waiting: waiting, BacklogAgeSeconds: float64(waiting / 100), Late: waiting > 6000,
		}},
		Spool: SpoolStatus{Bytes: int64(100 * waiting), Usable: 1e9, RecordBytes: s.recordBytes},
	}
}

func (s *story) play(d time.Duration, state string, deliveryRate uint64) *Status {
	if state != s.state {
		s.state, s.since = state, s.now
	}
	for end := s.now.Add(d); s.now.Before(end); {
		s.update(s.status(), s.now)
		s.addSample(s.status(), s.now)
		s.now, s.received = s.now.Add(sampleEvery), s.received+500
		s.delivered = min(s.delivered+5*deliveryRate, s.received)
	}
	status := s.status()
	s.update(status, s.now)
	status.assess(s.now)
	return status
}

func TestRatesAndEstimatesFollowAnOutage(t *testing.T) {
	s := &story{Monitor: newMonitor(), now: time.Now()}
	expect := func(what string, got *float64, want float64) {
		t.Helper()
		if (got == nil) != (want == 0) || got != nil && (*got < want || *got > want+1) {
			t.Errorf("%s is %v, want %v", what, orNone(got), want)
		}
	}

	calm := s.play(time.Hour, up, 100)
	if calm.Rates.Messages != 100 || calm.Sinks["db"].Rate != 100 || calm.Health != Healthy || calm.Summary != "Data is flowing" {
		t.Errorf("%+v", calm)
	}
	expect("the time until full, without a backlog,", calm.Spool.FullSeconds, 0)

	down := s.play(30*time.Second, "down", 0)
	expect("the time until full", down.Spool.FullSeconds, 100_000-30)
	expect("the time to drain, while down,", down.Sinks["db"].DrainSeconds, 0)
	if down.Health != record.Warning || len(down.Problems) != 1 || !strings.Contains(down.Problems[0].Text, "down for 30s") {
		t.Errorf("%+v", down)
	}
	if late := s.play(16*time.Hour-30*time.Second, "down", 0); late.Summary != "The spool is filling up" || !strings.Contains(late.Problems[0].Text, "58% of the spool; at this rate it is full in 11h46m") {
		t.Errorf("%+v", late)
	}

	if slow := s.play(time.Minute, up, 100); !strings.Contains(slow.Problems[len(slow.Problems)-1].Text, "not shrinking") {
		t.Errorf("%+v", slow)
	}
	s.play(time.Minute, "down", 0)
	back := s.play(15*time.Second, up, 1100)
	expect("the time to drain", back.Sinks["db"].DrainSeconds, float64(back.Sinks["db"].Waiting/1000))
	if back = s.play(10*time.Minute, up, 1100); back.Summary != "Catching up" || back.Spool.FullSeconds != nil {
		t.Errorf("%+v", back)
	}
	if over := s.play(2*time.Hour, up, 1100); over.Health != Healthy {
		t.Errorf("%+v", over)
	}
}

func TestASpoolThatDrainsIsNeverSaidToFill(t *testing.T) {
	for _, outage := range []time.Duration{17 * time.Hour, 25 * time.Hour} {
		s := &story{Monitor: newMonitor(), now: time.Now()}
		if down := s.play(outage, "down", 0); down.Summary != "The spool is filling up" {
			t.Fatalf("after %v: %s", outage, down.Summary)
		}
		var back *Status
		for range 24 {
			if back = s.play(sampleEvery, up, 150); back.Spool.FullSeconds != nil || strings.Contains(back.Summary, "filling") {
				t.Fatalf("after %v: %+v", outage, back)
			}
		}
		if want := map[bool]string{false: "Catching up", true: "The spool is nearly full, but draining"}[outage > 24*time.Hour]; back.Summary != want {
			t.Errorf("after %v: %q, want %q", outage, back.Summary, want)
		}
	}
}

func TestAnAlarmTakesTheHeadlineIfItIsWorseThanTheHealth(t *testing.T) {
	for _, tc := range [][3]string{
		{Healthy, record.Critical, "critical Critical alarm: hot, and 2 other alarms"},
		{record.Warning, record.Critical, "critical Critical alarm: hot, and 2 other alarms"},
		{Healthy, record.Warning, "warning Alarm: hot, and 2 other alarms"},
		{Healthy, record.Info, "ok summary"},
		{record.Critical, record.Critical, "critical summary"},
	} {
		s := Status{Running: true, Health: tc[0], Summary: "summary", Alarms: Alarms{3, []record.Alarm{{Name: "hot", Severity: tc[1]}}}}
		if level, text := s.Headline(); level+" "+text != tc[2] {
			t.Errorf("%q gives %s %s", tc, level, text)
		}
	}
}

func TestTheVerdictClaimsNoMoreThanTheFigures(t *testing.T) {
	now := time.Now()
	down := SinkStatus{State: "down", Since: now.Add(-3 * time.Second), LastError: "refused"}
	restarted := down
	restarted.Waiting, restarted.BacklogAgeSeconds = 9, 12*24*3600
	for want, tc := range map[string]struct {
		rates Rates
		sink  SinkStatus
	}{
		"All is well, and quiet":                   {Rates{}, SinkStatus{State: up}},
		"Data is flowing":                          {Rates{}, SinkStatus{State: up, Rate: 5}},
		"Messages are coming, but give no records": {Rates{Messages: 5}, SinkStatus{State: up}},
		"A sink is down, but nothing is waiting; sink db has been down for 3s: refused":           {Rates{}, down},
		"Data is safe, but waiting; sink db has been down for 3s, and is 12 days behind: refused": {Rates{}, restarted},
	} {
		s := Status{Running: true, Rates: tc.rates, Sinks: map[string]SinkStatus{"db": tc.sink}}
		s.assess(now)
		got := s.Summary
		for _, problem := range s.Problems {
			got += "; " + problem.Text
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheTimeUntilFullGoesByTheSizeOfRepackedRecords(t *testing.T) {
	s := &story{Monitor: newMonitor(), now: time.Now(), recordBytes: 10}
	if left := orNone(s.play(100*time.Second, "down", 0).Spool.FullSeconds); left != 999_001 {
		t.Errorf("%v seconds are left", left)
	}
}

func TestDataIsNotCalledSafeWhileItIsDropped(t *testing.T) {
	s := &story{Monitor: newMonitor(), now: time.Now()}
	s.play(time.Minute, "down", 0)
	s.dropped = 7
	if status := s.play(time.Minute, "down", 0); status.Health != record.Critical || !strings.Contains(status.Problems[0].Text, "lost 7 records") {
		t.Errorf("%+v", status)
	}
	if status := s.play(time.Hour, up, 1000); status.Health != Healthy {
		t.Errorf("%+v", status)
	}
}

func TestTheHistoryIsBoundedAndCoversTwoDays(t *testing.T) {
	s := &story{Monitor: newMonitor(), now: time.Now().Add(-72 * time.Hour)}
	s.play(72*time.Hour, "down", 0)
	moments := s.History(1e9)
	if oldest := Seconds(moments[0].AgeSeconds); len(moments) > 400 || oldest < 47*time.Hour || oldest > 49*time.Hour {
		t.Errorf("there are %d moments, from %v ago", len(moments), oldest)
	}
	for i := 1; i < len(moments); i++ {
		if moments[i].Waiting["db"] <= moments[i-1].Waiting["db"] {
			t.Fatalf("moment %d is out of order", i)
		}
	}
}

func TestOnlyALastingSilenceIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			p     probe
			calls atomic.Int32
		)
		disk := make(chan struct{})
		live := func() {
			calls.Add(1)
			<-disk
		}
		if answered, stuck := p.check(live); answered || stuck {
			t.Errorf("a slow commit gives %v, %v", answered, stuck)
		}
		time.Sleep(stuckAfter)
		if _, stuck := p.check(live); !stuck || calls.Load() != 1 {
			t.Errorf("a hung disk gives %v after %d calls", stuck, calls.Load())
		}
		close(disk)
		if answered, stuck := p.check(live); !answered || stuck {
			t.Errorf("the recovery gives %v, %v", answered, stuck)
		}
	})
}

func TestRetainedMessagesThatComeAgainAreNotSaidToGiveNoRecords(t *testing.T) {
	m, start := new(Monitor), time.Now()
	at := func(repeats uint64) *Status {
		return &Status{Running: true, Inputs: map[string]InputStatus{"in": {Messages: Messages{Received: repeats, Repeats: repeats}}}}
	}
	m.addSample(at(0), start)
	s := at(40)
	if m.addTrends(s, start.Add(rateSpan)); s.Rates.Messages != 4 || s.activity() != "All is well, and quiet" {
		t.Errorf("%v messages a second give %q", s.Rates.Messages, s.activity())
	}
}
