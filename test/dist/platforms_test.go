//go:build dist && linux

package dist

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// One spool goes from platform to platform. Each does the main job, and leaves a backlog for the next.
func TestPlatformsShareASpool(t *testing.T) {
	s, dir, wine := newSite(t), t.TempDir(), newWine(t)
	under := func(emulator ...string) edgespool {
		return func(args ...string) *exec.Cmd { return exec.Command(emulator[0], append(emulator[1:], args...)...) }
	}
	configured := false
	for _, platform := range []struct {
		name, archive string
		runner        edgespool
	}{
		{"amd64", "edgespool_*_linux-amd64.tar.gz", under("env")},
		{"armv7-slim", "edgespool-slim_*_linux-armv7.tar.gz", under("qemu-arm-static", "-cpu", "cortex-a7")},
		{"arm64", "edgespool_*_linux-arm64.tar.gz", under("qemu-aarch64-static", "-cpu", "cortex-a53")},
		{"armv7", "edgespool_*_linux-armv7.tar.gz", under("qemu-arm-static", "-cpu", "cortex-a7")},
		{"windows", "edgespool_*_windows-amd64.zip", wine.command},
		{"armv6-slim", "edgespool-slim_*_linux-armv6.tar.gz", under("qemu-arm-static", "-cpu", "arm1176")},
		{"amd64-slim", "edgespool-slim_*_linux-amd64.tar.gz", under("env")},
	} {
		passed := t.Run(platform.name, func(t *testing.T) {
			program := unpack(t, platform.archive)
			if binary, err := elf.Open(program); err == nil {
				defer binary.Close()
				if binary.Section(".interp") != nil {
					t.Error("the binary is not static")
				}
			}
			e := func(args ...string) *exec.Cmd {
				cmd := platform.runner(append([]string{program}, args...)...)
				cmd.Dir = dir
				return cmd
			}
			if !configured {
				s.configure(t, e, "-c", "edgespool.yaml", "--timezone", "Asia/Shanghai")
				configured = true
			}
			kill := launch(t, e("run"), syscall.SIGKILL)
			s.collect(t, e, func() {
				kill()
				kill = launch(t, e("run"), syscall.SIGKILL)
			})
			s.deliver(t, e)
			s.publish(100)
			s.awaitTaken(t, e)
			kill()
			run(t, e("spool", "verify"))
		})
		if !passed {
			break
		}
	}
}

func TestWindowsService(t *testing.T) {
	s, wine, program := newSite(t), newWine(t), unpack(t, "edgespool_*_windows-amd64.zip")
	e := func(args ...string) *exec.Cmd { return wine.command(append([]string{program}, args...)...) }
	home := filepath.Join(wine.prefix, "drive_c", "ProgramData", "edgespool")
	defer func() {
		if log, _ := os.ReadFile(filepath.Join(home, "logs", "edgespool.log")); t.Failed() || !strings.Contains(string(log), "msg=stopped") {
			t.Errorf("the service's log:\n%s", log)
		}
	}()
	run(t, e("service", "install"))
	s.configure(t, e, "--timezone", "Europe/Berlin")
	run(t, e("service", "start"))
	s.collect(t, e, func() {
		tasks := run(t, wine.command("wmic", "process", "get", "Name,ProcessId"))
		id := regexp.MustCompile(`edgespool\.exe\s+(\d+)`).FindStringSubmatch(strings.ReplaceAll(tasks, "\x00", ""))
		if id == nil {
			t.Fatalf("the service is not among %s", tasks)
		}
		run(t, wine.command("taskkill", "/f", "/pid", id[1]))
		// Wine never notices that a service has died, but does start it at the next boot.
		wine.reboot(t)
	})
	run(t, e("service", "install")) // An upgrade.
	run(t, e("service", "status"))
	s.deliver(t, e)
	run(t, e("service", "uninstall"))
	if _, err := try(e("service", "status")); err == nil || !strings.Contains(err.Error(), "not installed") {
		t.Errorf("after uninstall: %v", err)
	}
	run(t, e("spool", "verify"))
}

type wine struct{ prefix string }

// Go needs this call, which Wine 8 lacks.
const randomDLL = `#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE to, SIZE_T size) { return SystemFunction036(to, size); }`

func newWine(t *testing.T) wine {
	w := wine{t.TempDir()}
	t.Cleanup(w.halt)
	must(t, w.command("wineboot", "--init").Run())
	w.reboot(t) // The first boot leaves two service managers.
	dll := filepath.Join(w.prefix, "drive_c", "windows", "system32", "bcryptprimitives.dll")
	if _, err := os.Stat(dll); err != nil {
		compile := exec.Command("x86_64-w64-mingw32-gcc", "-shared", "-o", dll, "-x", "c", "-", "-ladvapi32")
		compile.Stdin = strings.NewReader(randomDLL)
		run(t, compile)
	}
	return w
}

func (w wine) command(args ...string) *exec.Cmd {
	cmd := exec.Command("wine", args...)
	cmd.Env = append(os.Environ(), "WINEPREFIX="+w.prefix, "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe=")
	return cmd
}

// server controls the Wine of this prefix alone.
func (w wine) server(flag string) error {
	cmd := exec.Command("wineserver", flag)
	cmd.Env = w.command().Env
	return cmd.Run()
}

func (w wine) halt() { _, _ = w.server("--kill"), w.server("--wait") }

func (w wine) reboot(t *testing.T) {
	w.halt()
	must(t, w.server("--persistent"))
	must(t, w.command("cmd", "/c", "exit").Run())
}
