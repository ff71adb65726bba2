// Package agentproc runs the built agent for tests and benchmarks, as an operator would.
//
// EDGESPOOL_BINARY names a binary to use in place of a fresh build, and EDGESPOOL_WRAPPER a command
// to run it under, such as qemu-arm-static.
package agentproc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/edgespool/edgespool/test/servers"
)

// Patience bounds every wait. It is generous because only a failure waits it out.
const Patience = 2 * time.Minute

// Options describe an agent. Only Config is required.
type Options struct {
	// Config is the YAML file. Without an admin section it gets one that turns the listener off; with one, it
	// must name a port from servers.FreeAddr. Its log level must be info or debug.
	Config string
	// Dir holds the file and, unless that says otherwise, the spool in data/spool. The default is temporary.
	Dir string
	// Binary and Wrapper override the environment.
	Binary  string
	Wrapper []string
	// RunWrapper is a further wrapper, around the running agent but not around other commands.
	RunWrapper []string
	// Env holds further variables, as NAME=value.
	Env []string
}

// An Agent can be started again and again on one folder, adding to one log. It is killed when its test ends.
// Start, Launch, Stop and Kill are for one goroutine.
type Agent struct {
	Dir        string
	ConfigFile string

	argv, runWrapper, env []string
	log                   logBuffer
	cmd                   *exec.Cmd
	exited                <-chan struct{}
	// logStart is where the present run's log begins.
	logStart int
}

// New writes the configuration, and starts nothing.
func New(t servers.TB, opts Options) *Agent {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = servers.TempDir(t, "agent")
	}
	if opts.Binary == "" {
		opts.Binary = Binary(t)
	}
	if opts.Wrapper == nil {
		opts.Wrapper = strings.Fields(os.Getenv("EDGESPOOL_WRAPPER"))
	}
	a := &Agent{
		Dir: opts.Dir, ConfigFile: filepath.Join(opts.Dir, "edgespool.yaml"),
		argv: append(slices.Clone(opts.Wrapper), opts.Binary), runWrapper: opts.RunWrapper, env: opts.Env,
	}
	a.Configure(t, opts.Config)
	t.Cleanup(a.Kill)
	return a
}

// Start runs a new agent on this configuration, and returns once its inputs are open.
func Start(t servers.TB, config string) *Agent {
	t.Helper()
	a := New(t, Options{Config: config})
	a.Start(t)
	return a
}

var (
	adminSection = regexp.MustCompile(`(?m)^admin:`)
	startedLine  = regexp.MustCompile(`msg=started\b|"msg":"started"`)
)

// Configure replaces the file. A running agent is not told.
func (a *Agent) Configure(t servers.TB, config string) {
	t.Helper()
	if !adminSection.MatchString(config) {
		config += "\nadmin: {listen: \"off\"}\n"
	}
	must(t, os.WriteFile(a.ConfigFile, []byte(config), 0o600))
}

// Start runs the agent, and returns once its inputs are open. A subscription may not stand yet: see WaitInputsUp.
func (a *Agent) Start(t servers.TB) {
	t.Helper()
	a.Launch(t)
	must(t, a.AwaitStarted())
}

// Launch runs the agent and returns at once.
func (a *Agent) Launch(t servers.TB) {
	t.Helper()
	if a.Running() {
		t.Fatalf("the agent is already running")
	}
	cmd := a.command(slices.Concat(a.runWrapper, a.argv, []string{"run", "-c", a.ConfigFile}))
	cmd.Stdout, cmd.Stderr = &a.log, &a.log
	a.logStart = len(a.Log())
	exited, err := servers.StartChild(cmd)
	must(t, err)
	a.cmd, a.exited = cmd, exited
}

// AwaitStarted follows Launch, and fails if the agent ends before its inputs are open.
func (a *Agent) AwaitStarted() error {
	deadline := time.After(Patience)
	for {
		text, grown := a.log.since(a.logStart)
		if startedLine.MatchString(text) {
			return nil
		}
		select {
		case <-grown:
		case <-a.exited:
			return fmt.Errorf("the agent ended while starting (%v)%s", a.cmd.ProcessState, a.LogTail())
		case <-deadline:
			return fmt.Errorf("the agent did not start within %v%s", Patience, a.LogTail())
		}
	}
}

// Running reports whether the process is there.
func (a *Agent) Running() bool {
	if a.cmd == nil {
		return false
	}
	select {
	case <-a.exited:
		return false
	default:
		return true
	}
}

// Process is that of the last start, for its id and for signals.
func (a *Agent) Process() *os.Process { return a.cmd.Process }

// Stop sends SIGTERM, requires exit status 0, and returns how long the agent took to end.
func (a *Agent) Stop(t servers.TB) time.Duration {
	t.Helper()
	began := time.Now()
	if err := a.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatalf("stop the agent: %v%s", err, a.LogTail())
	}
	if state := a.Wait(t); !state.Success() {
		t.Fatalf("the agent's stop ended with %v%s", state, a.LogTail())
	}
	return time.Since(began)
}

// Wait returns once the agent has ended.
func (a *Agent) Wait(t servers.TB) *os.ProcessState {
	t.Helper()
	select {
	case <-a.exited:
	case <-time.After(Patience):
		t.Fatalf("the agent did not end within %v%s", Patience, a.LogTail())
	}
	return a.cmd.ProcessState
}

// Kill ends the agent as a crash would.
func (a *Agent) Kill() {
	if a.Running() {
		_ = a.cmd.Process.Kill()
		<-a.exited
	}
}

// Command prepares any command line. It finds the agent's configuration through EDGESPOOL_CONFIG.
func (a *Agent) Command(args ...string) *exec.Cmd {
	return a.command(slices.Concat(a.argv, args))
}

func (a *Agent) command(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = a.Dir
	cmd.Env = slices.Concat(os.Environ(), []string{"EDGESPOOL_CONFIG=" + a.ConfigFile}, a.env)
	return cmd
}

// A Result is what a command printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Try runs a command to its end, whatever its exit status.
func (a *Agent) Try(t servers.TB, args ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := a.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	exited, err := servers.StartChild(cmd)
	must(t, err)
	select {
	case <-exited:
	case <-time.After(Patience):
		err := cmd.Process.Kill()
		<-exited
		must(t, errors.Join(fmt.Errorf("edgespool %s did not end within %v\n%s", strings.Join(args, " "), Patience, &stderr), err))
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command, requires exit status 0, and returns its standard output.
func (a *Agent) Run(t servers.TB, args ...string) string {
	t.Helper()
	result := a.Try(t, args...)
	if result.Code != 0 {
		t.Fatalf("edgespool %s ended with status %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
