package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/edgespool/edgespool/test/servers"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"edgespool": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			// The race detector otherwise waits a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("PORT", strconv.Itoa(servers.FreePort(t)))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "await": await},
	})
}

// exits is `exits STATUS PROGRAM ARG...`: exec, for one exact status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// await is `await COUNT REGEXP GLOB`: it waits until the files hold that many matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	pattern, found := regexp.MustCompile(args[1]), 0
	for deadline := time.Now().Add(time.Minute); found != want; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("%s has %d matches of %s, want %d", args[2], found, pattern, want)
		}
		paths, _ := filepath.Glob(ts.MkAbs(args[2]))
		found = 0
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			found += len(pattern.FindAll(text, -1))
		}
	}
}

// call runs a command in this process.
func call(stdin string, args ...string) (status int, stdout, stderr string) {
	var out, log bytes.Buffer
	status = execute(args, &console{in: strings.NewReader(stdin), out: &out, log: &log})
	return status, out.String(), log.String()
}
