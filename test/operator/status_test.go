package operator_test

import (
	"bufio"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/servers"
)

func TestBeforeTheFirstRunTheCommandsExplainAndLeaveNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t).configure(jsonRoute, fileSink)
	s.expect(0, "status", "not running", "there is no spool in", "edgespool run -c "+s.ConfigFile, "local", "History: none yet; at most 7d")
	if got := s.Status(t); got.Health != status.Stopped || got.Sinks["out"].Type != "file" {
		t.Errorf("%+v", got)
	}
	for _, command := range []string{"dlq list", "dlq replay", "dlq purge --yes", "spool verify", "spool export", "spool forget out", "status --link"} {
		s.expect(1, command, "there is no spool in")
	}
	if _, err := os.Stat(filepath.Join(s.Dir, "data")); err == nil {
		t.Error("a command made a spool")
	}
}

func TestStatusHasTheBooksAndOneHintOnRoundedIntegers(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, settle func(*site)) {
		s := startSite(t, jsonRoute, unreachable(t, "db"))
		s.send(`s/a {"n":9007199254740993,"m":9007199254740995}`, `s/b {"k":9007199254740997}`, "s/c {", "other 1")
		s.WaitStatus(t, "the sink is down", func(got agentproc.Status) bool { return got.Sinks["db"].State == "down" })
		settle(s)

		got := s.Status(t)
		if want := (status.Messages{Received: 4, Decoded: 2, Ignored: 1, DeadLetters: 1, Records: 2, Points: 3}); got.Messages != want {
			t.Errorf("the books have %+v, want %+v", got.Messages, want)
		}
		if db := got.Sinks["db"]; db.Waiting != 2 || db.BacklogBytes == 0 || db.BacklogAgeSeconds == 0 || !strings.Contains(db.LastError, "cannot reach") {
			t.Errorf("the sink has %+v", db)
		}
		if len(got.Hints) != 1 || !strings.HasPrefix(got.Hints[0], "3 integers") || strings.Contains(got.Hints[0], `"n" of route`) != s.Running() {
			t.Errorf("the hints are %q", got.Hints)
		}
		if text := s.expect(0, "status", "! sink db", "cannot reach", "Dead letters: 1 waiting"); strings.Contains(text, "ticket") || strings.Contains(text, "\x1b") {
			t.Errorf("what is no terminal got %q", text)
		} else if strings.Contains(text, " online") != s.Running() {
			t.Errorf("only a running agent knows who is online: %s", text)
		}
		if !s.Running() {
			s.expect(1, "doctor", "it is not running")
		}
	})
}

func TestStatusAndTheLogSayWhatAnOutageKeepsBack(t *testing.T) {
	t.Parallel()
	redis := servers.FreeAddr(t)
	s := startSite(t, jsonRoute+`, {topic: edgeData/+, format: edgebox, redis: {url: "redis://`+redis+`"}}`, unreachable(t, "db"))
	s.send(`s/a {"n":1}`, "edgeData/Site.EB1 "+string(devices.EdgeBoxPayload(`[{"object":"a","timestamp":1718000000000,"metrics":{"v":1}}]`)))
	s.expect(0, "status", "1 held message")
	s.Stop(t)
	s.Start(t)
	for _, part := range []string{"waiting=1", "cannot reach Redis at " + redis} {
		until(t, "the log has "+part, func() bool { return strings.Contains(s.Log(), part) })
	}
}

func TestWatchFollowsTheAgentThroughAStop(t *testing.T) {
	t.Parallel()
	s := startSite(t, jsonRoute, fileSink)
	watch := s.Command("status", "--watch", "--json")
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	watch.Stdout = in
	exited, err := servers.StartChild(watch)
	if _ = in.Close(); err != nil {
		t.Fatal(err)
	}
	defer watch.Process.Kill() //nolint:errcheck // It has ended, unless the test failed.
	lines := bufio.NewScanner(out)
	next := func() status.Status {
		lines.Scan()
		return decode[status.Status](t, lines.Text())
	}
	if !next().Running {
		t.Error("it does not see the agent")
	}
	s.send(`s/a {"v":1}`)
	s.Stop(t)
	until(t, "it sees the stop", func() bool {
		status := next()
		return !status.Running && status.Messages.Decoded == 1
	})
	_ = watch.Process.Signal(os.Interrupt)
	if <-exited; !watch.ProcessState.Success() {
		t.Errorf("Ctrl-C gave %v", watch.ProcessState)
	}
}

func TestATakenAdminPortStopsNothingAndGetsNoTicket(t *testing.T) {
	t.Parallel()
	s := newSite(t).configure(jsonRoute, fileSink)
	squatter, err := net.Listen("tcp", s.admin)
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	s.Start(t)
	s.send(`s/a {"v":1}`)
	s.expect(0, "status", "choose another admin.listen")
	s.expect(1, "status --link", "there is no status page")
}
