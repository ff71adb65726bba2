package servers

import (
	"os/exec"
	"syscall"
)

func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

func holdForks() (release func()) {
	syscall.ForkLock.RLock()
	return syscall.ForkLock.RUnlock
}

// sweeper is kept so that the garbage collector does not close its pipe.
var sweeper *exec.Cmd

// removeAtExit leaves a shell waiting on a pipe that closes when this process ends. Unlike a test's
// cleanup, that also happens after a time-out, a panic or Ctrl-C.
func removeAtExit(dir string) error {
	sweeper = exec.Command("sh", "-c", `read -r _; rm -rf "$0" || { sleep 2; rm -rf "$0"; }`, dir)
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := sweeper.StdinPipe(); err != nil {
		return err
	}
	return sweeper.Start()
}
