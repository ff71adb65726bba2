//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// patience is how long a case may make no progress. It covers the agent's longest wait between tries.
const patience = time.Minute

// A scope owns the processes and files of one case. It is the servers.TB of this program.
type scope struct {
	*bench
	name     string
	cleanups []func()
}

type abort struct {
	reason  string
	skipped bool
}

// try runs a case if it is selected.
func (b *bench) try(name string, run func(*scope)) {
	if b.only.MatchString(name) {
		b.within(name, run)
	}
}

// within runs a function, cleans up after it, and reports its failure.
func (b *bench) within(name string, run func(*scope)) {
	if b.ctx.Err() != nil {
		return
	}
	s := &scope{bench: b, name: name}
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		switch cause := recover().(type) {
		case nil:
		case abort:
			if cause.skipped {
				fmt.Printf("\nNot run: %s: %s.\n", name, cause.reason)
			} else {
				b.failures++
				fmt.Printf("\n**Failed**: %s: %s\n", name, cause.reason)
			}
		default:
			panic(cause)
		}
	}()
	run(s)
}

func (s *scope) Helper()          {}
func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *scope) Fatalf(format string, args ...any) {
	panic(abort{reason: fmt.Sprintf(format, args...)})
}

func (s *scope) Skipf(format string, args ...any) {
	panic(abort{reason: fmt.Sprintf(format, args...), skipped: true})
}

func (s *scope) must(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

func (s *scope) tempDir() string {
	dir, err := os.MkdirTemp(s.dir, "edgespool-bench-")
	s.must(err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *scope) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
		s.Fatalf("interrupted")
	}
}
