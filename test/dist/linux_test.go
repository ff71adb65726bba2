//go:build dist && linux

package dist

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/test/servers"
)

func bootSystemd(t *testing.T) container {
	// Only with these can a container's systemd hold a service to its DeviceAllow.
	t.Setenv("SYSTEMD_NSPAWN_UNIFIED_HIERARCHY", "1")
	c := startContainer(t, debian(t, "systemd-sysv", "dbus", "procps", "rpm", "socat"), "--boot", "--system-call-filter=bpf")
	await(t, "the boot", func() error { _, err := try(c.command("systemctl", "is-active", "multi-user.target")); return err })
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(try(c.command("journalctl", "-u", "edgespool", "-n", "60")))
		}
	})
	return c
}

// serviceLife takes an installed service through a first run, a crash, an upgrade and a removal, all with a backlog.
func serviceLife(t *testing.T, c container, install, upgrade, remove string) {
	s := newSite(t)
	c.sh(t, install)
	s.configure(t, c.edgespool)
	c.sh(t, "edgespool service start; edgespool service status")
	s.collect(t, c.edgespool, func() { c.sh(t, "kill -KILL "+c.agent(t)) })

	const modes = "stat -c '%a %U:%G' /etc/edgespool /etc/edgespool/edgespool.env /var/lib/edgespool"
	if got := c.sh(t, modes); got != "2750 root:edgespool\n640 root:edgespool\n700 edgespool:edgespool" {
		t.Errorf("%s gives\n%s", modes, got)
	}
	const settings = "cat /etc/edgespool/edgespool.yaml /etc/edgespool/edgespool.env"
	before, old := c.sh(t, settings), c.agent(t)
	c.sh(t, upgrade)
	if s.awaitTaken(t, c.edgespool); c.agent(t) == old {
		t.Error("the upgrade left the old process running")
	}

	c.sh(t, remove)
	c.sh(t, "! pgrep -u edgespool")
	if left := c.sh(t, "find /etc/systemd /etc/init.d /etc/rc?.d /etc/runlevels -name '*edgespool*' 2>/dev/null || true"); left != "" {
		t.Errorf("the removal left %s", left)
	}
	c.sh(t, install+"; edgespool service start")
	if s.deliver(t, c.edgespool); c.sh(t, settings) != before {
		t.Error("the configuration has changed")
	}
	c.sh(t, "edgespool service stop && ! edgespool service status && ! pgrep -u edgespool")

	// A trial as root must leave nothing that the service cannot write.
	c.sh(t, "rm -rf /var/lib/edgespool/*; timeout --preserve-status 5 edgespool run; edgespool spool verify")
	if roots := c.sh(t, "find /var/lib/edgespool -user root"); roots != "" {
		t.Errorf("root owns %s", roots)
	}
}

func TestDeb(t *testing.T) {
	c := bootSystemd(t)
	install := "dpkg -i " + c.carry(t, artifact(t, "edgespool_*_linux-amd64.deb"))
	serviceLife(t, c, install, install, "dpkg --purge edgespool")

	if complaints := c.sh(t, "systemctl is-enabled --quiet edgespool; systemd-analyze verify --man=no edgespool.service 2>&1"); complaints != "" {
		t.Error(complaints)
	}
	t.Log(c.sh(t, "systemd-analyze security edgespool | tail -n 1"))

	c.sh(t, `mkdir /etc/systemd/system/edgespool.service.d
		printf '[Service]\nWatchdogSec=8\nTimeoutAbortSec=1\n' >/etc/systemd/system/edgespool.service.d/hurry.conf
		systemctl daemon-reload; edgespool service start`)
	first := c.agent(t)
	c.sh(t, "cd /etc/edgespool; echo wrong >>edgespool.yaml; ! systemctl reload edgespool && sed -i '$d' edgespool.yaml && systemctl reload edgespool")
	if c.sh(t, "sleep 20"); c.agent(t) != first {
		t.Fatal("the watchdog ended a sound agent")
	}
	c.sh(t, "kill -STOP "+first)
	await(t, "the watchdog", func() error {
		_, err := try(c.command("sh", "-c", fmt.Sprintf("! kill -0 %s && edgespool health", first)))
		return err
	})

	c.sh(t, "dpkg -i "+c.carry(t, artifact(t, "edgespool-slim_*_linux-amd64.deb"))+"; edgespool service status")
}

const meterPoints = "device,unit_id,name,address,type,scale\nmeter,1,volts,40001,uint16,0.1\n"

// A pseudo-terminal stands for the port, with socat as its cable to the meter.
func TestTheServicePollsASerialPort(t *testing.T) {
	c, meter := bootSystemd(t), servers.StartPymodbus(t, "rtu+tcp", map[int]servers.ModbusUnit{1: {Holding: map[int][]uint16{0: {2301}}}})
	c.sh(t, "dpkg -i "+c.carry(t, artifact(t, "edgespool_*_linux-amd64.deb"))+
		"; systemd-run socat pty,rawer,link=/dev/ttyMETER,group=dialout,mode=660 tcp:"+strings.TrimPrefix(meter.URL, "rtu+tcp://"))
	c.save(t, "/etc/edgespool/meter.csv", meterPoints)
	c.save(t, "/etc/edgespool/edgespool.yaml", `inputs:
  bus: {type: modbus, url: "rtu:///dev/ttyMETER", every: 1s, timeout: 1m, points: meter.csv}
sinks:
  out: {type: file, dir: /var/lib/edgespool/out}
`)
	c.sh(t, "edgespool service start")
	edgespool(c.edgespool).await(t, "the hint", func(got status.Status) bool { return strings.Contains(got.Inputs["bus"].Problem, "dialout") })
	c.sh(t, "usermod -aG dialout edgespool; systemctl restart edgespool")
	await(t, "a reading", func() error {
		_, err := try(c.command("grep", "-r", `"volts":230.1`, "/var/lib/edgespool/out"))
		return err
	})
}

// No hardware is behind these nodes, so the one who may open them learns that there is no such device.
func TestTheServiceMayOpenSerialPortsAndNoOtherDevice(t *testing.T) {
	c := bootSystemd(t)
	c.sh(t, "dpkg -i "+c.carry(t, artifact(t, "edgespool_*_linux-amd64.deb"))+"; usermod -aG dialout edgespool")
	c.save(t, "/etc/edgespool/meter.csv", meterPoints)
	config := "sinks: {out: {type: file, dir: /var/lib/edgespool/out}}\ninputs:\n"
	numbers := map[string]string{"ttyS": "4 255", "ttyACM": "166 255", "ttyUSB": "188 511", "other": "60 255"}
	for name, number := range numbers {
		c.sh(t, fmt.Sprintf("mknod -m 660 /dev/%s c %s; chgrp dialout /dev/%[1]s", name, number))
		config += fmt.Sprintf("  %s: {type: modbus, url: \"rtu:///dev/%[1]s\", points: meter.csv}\n", name)
	}
	c.save(t, "/etc/edgespool/edgespool.yaml", config)
	c.sh(t, "edgespool service start")
	for name := range numbers {
		want := "no such device"
		if name == "other" {
			want = "DeviceAllow"
		}
		edgespool(c.edgespool).await(t, name+" to say "+want, func(got status.Status) bool { return strings.Contains(got.Inputs[name].Problem, want) })
	}
}

func TestRPM(t *testing.T) {
	c := bootSystemd(t)
	// Debian's rpm knows of no /bin/sh.
	install := "rpm -U --nodeps " + c.carry(t, artifact(t, "edgespool_*_linux-amd64.rpm"))
	serviceLife(t, c, install, install+" --replacepkgs", "rpm -e edgespool")
}

func TestServiceInstall(t *testing.T) {
	for name, boot := range map[string]func(*testing.T) container{
		"systemd": bootSystemd,
		"sysv": func(t *testing.T) container {
			return startContainer(t, debian(t, "procps"), "--as-pid2", "sleep", "infinity")
		},
		"openrc": func(t *testing.T) container {
			c := startContainer(t, debian(t, "procps", "openrc"), "--as-pid2", "sleep", "infinity")
			// A container has no clock or kernel of its own to set up.
			c.sh(t, "rm /etc/runlevels/sysinit/*; openrc sysinit; openrc default")
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := boot(t)
			install := c.carry(t, unpack(t, "edgespool-slim_*_linux-amd64.tar.gz")) + " service install"
			serviceLife(t, c, install, install, "edgespool service uninstall")
		})
	}
}

// The README's two commands, and go install, on a Debian that has only Go, make and git. It borrows the
// host's Go with its caches and authorities. CLEAN_FLAGS is added to make test, to narrow it.
func TestCleanDebian(t *testing.T) {
	goEnv := strings.Fields(run(t, exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE", "GOPROXY")))
	root := debian(t, "make", "git", "ca-certificates")
	clone(t, filepath.Join(root, "src"))
	c := startContainer(t, root,
		"--bind-ro="+goEnv[0]+":/usr/local/go", "--bind="+goEnv[1]+":/root/.cache/go-build", "--bind="+goEnv[2]+":/root/go/pkg/mod",
		"--bind-ro=/etc/ssl/certs/ca-certificates.crt", "--as-pid2", "sleep", "infinity")
	// debootstrap leaves this file to the installer.
	c.save(t, "/etc/hosts", "127.0.0.1 localhost\n")
	c.sh(t, "ln -s /usr/local/go/bin/go /usr/local/bin; go env -w GOPROXY='"+goEnv[3]+"'")

	c.sh(t, "make -C /src build")
	launch(t, c.command("make", "-C", "/src", "run"), syscall.SIGKILL)
	await(t, "make run", func() error {
		_, err := try(c.command("sh", "-ec", "cd /src; bin/edgespool health -c configs/quickstart.yaml; bin/edgespool simulate --count 10; grep -r measurement data/out"))
		return err
	})
	t.Log(c.sh(t, "cd /src; make test "+os.Getenv("CLEAN_FLAGS")+" 2>&1"))
	c.sh(t, "cd /src; go install -trimpath ./cmd/edgespool; /root/go/bin/edgespool version")
	t.Log(c.sh(t, `git config --global url./src.insteadOf https://github.com/edgespool/edgespool; rm /root/go/bin/edgespool
		GOPRIVATE=github.com/edgespool go install -trimpath github.com/edgespool/edgespool/cmd/edgespool@$(git -C /src rev-parse HEAD)
		/root/go/bin/edgespool version`))
}

// It needs dist/ to be of the present commit.
func TestAnotherCheckoutGivesTheSameBytes(t *testing.T) {
	source := t.TempDir()
	clone(t, source)
	version := strings.Fields(run(t, exec.Command(unpack(t, "edgespool_*_linux-amd64.tar.gz"), "version")))[1]
	again := exec.Command("sh", "-c", "umask 077; make dist FLAVOURS=slim PLATFORMS='linux-armv7 windows-amd64' VERSION="+version)
	again.Dir, again.Env = source, append(os.Environ(), "TZ=Asia/Shanghai")
	run(t, again)
	want, err := os.ReadFile(artifact(t, "SHA256SUMS"))
	must(t, err)
	for sum := range strings.SplitSeq(run(t, exec.Command("cat", filepath.Join(source, "dist", "SHA256SUMS"))), "\n") {
		if !strings.Contains(string(want), sum) {
			t.Errorf("another build gave %s", sum)
		}
	}
}
