package service

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSystemdHearsOneNoticeForEachPassedCheck(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path is short.
	systemd, err := net.ListenPacket("unixgram", "notify")
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	_ = systemd.SetDeadline(time.Now().Add(time.Minute))
	t.Setenv("NOTIFY_SOCKET", "notify")
	t.Setenv("WATCHDOG_USEC", "400")
	t.Setenv("WATCHDOG_PID", "")
	expect := func(want string) {
		t.Helper()
		notice := make([]byte, 100)
		if n, _, err := systemd.ReadFrom(notice); string(notice[:n]) != want {
			t.Fatalf("got %q (%v), want %s", notice[:n], err, want)
		}
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	asked, pass := make(chan struct{}), make(chan struct{})
	NotifySystemd(ctx, func() { asked <- struct{}{}; <-pass })
	expect("READY=1")
	for range 3 {
		<-asked
		pass <- struct{}{}
		expect("WATCHDOG=1")
	}
	<-asked
	stop()
	expect("STOPPING=1")
}

func TestOnlyAStuckAgentIsCrashed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay, crashes atomic.Int64
		var watching sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		delay.Store(int64(stuckAfter - time.Second))
		watching.Go(func() { watch(ctx, func() { time.Sleep(time.Duration(delay.Load())) }, func() { crashes.Add(1) }) })
		if time.Sleep(24 * time.Hour); crashes.Load() != 0 {
			t.Error("a slow agent was crashed")
		}
		delay.Store(int64(time.Hour))
		if time.Sleep(3 * stuckAfter); crashes.Load() != 1 {
			t.Error("a stuck agent was left alone")
		}
		stop()
		watching.Wait()
	})
}

func TestAFullLogIsRotated(t *testing.T) {
	dir := t.TempDir()
	log, line := OpenLog(filepath.Join(dir, "agent.log")), strings.Repeat("x", 1<<20-1)+"\n"
	defer log.Close()
	for _, text := range []string{line, line, "newest\n"} {
		if _, err := log.Write([]byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	text, _ := os.ReadFile(filepath.Join(dir, "agent.log"))
	if older, _ := filepath.Glob(filepath.Join(dir, "agent-*.log")); string(text) != "newest\n" || len(older) != 1 {
		t.Errorf("the log has %d bytes, beside %v", len(text), older)
	}
}
