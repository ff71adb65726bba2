package servers

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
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

// shedRoot is for a server that refuses to run as root: it gives the command, and the folder that it runs in, to nobody.
func shedRoot(cmd *exec.Cmd) error {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return nil
	}
	// The script that starts the program may lie where only root can look.
	script, err := os.ReadFile(cmd.Path)
	cmd.Path, cmd.Args = "/bin/bash", append([]string{"bash", "-c", string(script)}, cmd.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return errors.Join(err, os.Chmod(filepath.Dir(cmd.Dir), 0o711), os.Chown(cmd.Dir, nobody, nobody))
}
