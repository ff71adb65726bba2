//go:build dist && linux

package dist

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A container is a fresh Debian that shares the host's network, and so reaches the test's servers.
type container struct{ root, init string }

// debian returns a copy of a minimal system with these packages. The original is kept for the next run.
func debian(t *testing.T, packages ...string) string {
	original := filepath.Join(repository, ".cache", "debian", strings.Join(append([]string{"minbase"}, packages...), "+"))
	if _, err := os.Stat(original); err != nil {
		making := original + ".new"
		must(t, errors.Join(os.RemoveAll(making), os.MkdirAll(filepath.Dir(making), 0o700)))
		if len(packages) == 0 {
			run(t, exec.Command("debootstrap", "--variant=minbase", "bookworm", making))
		} else {
			run(t, exec.Command("mv", debian(t), making))
			install := []string{"--", "apt-get", "install", "--yes", "--no-install-recommends"}
			run(t, nspawn(making, append([]string{"--setenv=DEBIAN_FRONTEND=noninteractive"}, append(install, packages...)...)...))
		}
		must(t, os.Rename(making, original))
	}
	root := filepath.Join(t.TempDir(), "root")
	run(t, exec.Command("cp", "-a", original, root))
	return root
}

func nspawn(root string, args ...string) *exec.Cmd {
	return exec.Command("systemd-nspawn", append([]string{"--quiet", "--register=no", "--keep-unit", "--console=pipe", "--directory", root}, args...)...)
}

// startContainer runs systemd-nspawn with these arguments until the test ends.
func startContainer(t *testing.T, root string, args ...string) container {
	c, cmd := container{root: root}, nspawn(root, args...)
	launch(t, cmd, syscall.SIGTERM)
	await(t, "the container", func() error {
		children, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", cmd.Process.Pid))
		c.init = strings.TrimSpace(string(children))
		// Until its root has changed, a command would run on the host.
		inside, _ := os.Stat("/proc/" + c.init + "/root/")
		if want, _ := os.Stat(root); c.init == "" || !os.SameFile(inside, want) {
			return errors.Join(errors.New("it has not started"), err)
		}
		return nil
	})
	return c
}

func (c container) command(args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--target", c.init, "--all", "--root", "--wd", "env"}, args...)...)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"}
	return cmd
}

func (c container) edgespool(args ...string) *exec.Cmd {
	return c.command(append([]string{"edgespool"}, args...)...)
}

func (c container) sh(t *testing.T, script string) string {
	t.Helper()
	return run(t, c.command("sh", "-ec", script))
}

// carry puts a file into the container as a USB stick would, and returns its path there.
func (c container) carry(t *testing.T, file string) string {
	run(t, exec.Command("cp", file, filepath.Join(c.root, "root")))
	return "/root/" + filepath.Base(file)
}

func (c container) save(t *testing.T, path, text string) {
	must(t, os.WriteFile(filepath.Join(c.root, path), []byte(text), 0o644))
}

// agent returns the id of the service's process, which must not be root's.
func (c container) agent(t *testing.T) string {
	t.Helper()
	return c.sh(t, `pgrep -u edgespool -f '^/usr/.*bin/edgespool .*run'`)
}
