package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// The limits are generous because a JVM or Erlang on a busy two-core machine is slow; only a failure waits them out.
const (
	startLimit = 8 * time.Minute
	stopLimit  = 2 * time.Minute
	queryLimit = time.Minute
)

// A process is a program that can be run again and again in one folder, adding to one log.
type process struct {
	name string
	dir  string
	argv []string
	// prepare, if set, has the last word on how the program is started.
	prepare            func(*exec.Cmd) error
	stopWith, killWith os.Signal

	cmd    *exec.Cmd
	exited <-chan struct{}
}

func newProcess(t TB, name, dir string, argv ...string) *process {
	p := &process{name: name, dir: dir, argv: argv, stopWith: syscall.SIGTERM, killWith: os.Kill}
	t.Cleanup(p.kill)
	return p
}

// start does nothing if the process is running.
func (p *process) start() error {
	if p.running() {
		return nil
	}
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = p.dir, log, log, environment()
	if p.prepare != nil {
		if err := p.prepare(cmd); err != nil {
			return err
		}
	}
	exited, err := StartChild(cmd)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.cmd, p.exited = cmd, exited
	return nil
}

// StartChild starts a program that, on Linux, dies with this process. The channel closes once cmd.Wait has returned.
func StartChild(cmd *exec.Cmd) (<-chan struct{}, error) {
	dieWithParent(cmd)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux sends the death signal when the starting thread ends, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	return exited, <-started
}

// environment leaves out InfluxDB's variables, which could point a test's server at a developer's own data.
func environment() []string {
	var kept []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "INFLUXDB") {
			kept = append(kept, entry)
		}
	}
	return kept
}

func (p *process) running() bool {
	if p.cmd == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) stop() error {
	if !p.running() {
		return nil
	}
	if err := p.cmd.Process.Signal(p.stopWith); err != nil {
		p.kill() // Windows has no SIGTERM.
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopLimit):
		p.kill()
		return fmt.Errorf("%s did not stop within %v%s", p.name, stopLimit, p.logTail())
	}
}

func (p *process) kill() {
	if p.running() {
		_ = p.cmd.Process.Signal(p.killWith)
		<-p.exited
	}
}

func (p *process) logPath() string {
	return filepath.Join(p.dir, p.name+".log")
}

func (p *process) log() string {
	data, _ := os.ReadFile(p.logPath())
	return string(data)
}

func (p *process) logTail() string {
	lines := strings.Split(strings.TrimSpace(p.log()), "\n")
	return fmt.Sprintf("\n--- end of %s's log ---\n%s", p.name, strings.Join(lines[max(0, len(lines)-40):], "\n"))
}

// launch starts the processes of one server and waits until ready returns nil.
func launch(ready func() error, processes ...*process) error {
	for _, p := range processes {
		if err := p.start(); err != nil {
			return err
		}
	}
	deadline := time.Now().Add(startLimit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		time.Sleep(pause)
		err := ready()
		for _, p := range processes {
			if !p.running() {
				return fmt.Errorf("%s ended while starting (%v)%s", p.name, p.cmd.ProcessState, p.logTail())
			}
		}
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			var logs strings.Builder
			for _, p := range processes {
				logs.WriteString(p.logTail())
			}
			return fmt.Errorf("server not ready within %v: %w%s", startLimit, err, &logs)
		}
	}
}
