package servers

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Postgres is a server that keeps its data over Stop or Kill, and Start.
type Postgres struct {
	daemon
	Addr string // 127.0.0.1:PORT
	URL  string // Of the superuser, with its password.
	// Certs has the server's certificate, for a client that asks for TLS.
	Certs *Certs
}

// StartPostgres starts a server on its default settings that lives until the test ends.
func StartPostgres(t TB) *Postgres {
	t.Helper()
	const password = "test-password"
	dir, port := TempDir(t, "postgres"), FreePort(t)
	data := filepath.Join(dir, "data")
	secret := writeLines(t, dir, "password", []string{password})
	must(t, os.Chmod(secret, 0o644)) // The server may run as another user.
	initdb := exec.Command(fetched(t, "postgres", "initdb"), "--pgdata", data, "--username", "postgres", "--auth", "scram-sha-256",
		"--pwfile", secret, "--encoding", "UTF8", "--locale", "C", "--no-sync")
	initdb.Dir = dir
	must(t, shedRoot(initdb))
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}

	p := &Postgres{Addr: loopback(port), URL: "postgres://postgres:" + password + "@" + loopback(port) + "/postgres?sslmode=disable"}
	// The server takes only a key that its own user owns, so that user copies it.
	p.Certs = NewCerts(t)
	for name, from := range map[string]string{"server.crt": p.Certs.ServerCertFile, "server.key": p.Certs.ServerKeyFile} {
		pem, err := os.ReadFile(from)
		must(t, err)
		install := exec.Command("sh", "-c", `umask 077 && cat > "$0"`, filepath.Join(data, name))
		install.Dir, install.Stdin, install.SysProcAttr = dir, bytes.NewReader(pem), initdb.SysProcAttr
		must(t, install.Run())
	}
	p.process = newProcess(t, "postgres", dir, fetched(t, "postgres", "postgres"), "-D", data, "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-l")
	// SIGQUIT ends every backend without a checkpoint, so the next start recovers as from a crash.
	// SIGKILL would leave the backends running, and SIGTERM waits for the clients.
	p.process.prepare, p.process.stopWith, p.process.killWith = shedRoot, syscall.SIGINT, syscall.SIGQUIT
	p.ready = func() error {
		// The file's last line is the server's state.
		state, err := os.ReadFile(filepath.Join(data, "postmaster.pid"))
		if err == nil && !strings.HasSuffix(strings.TrimSpace(string(state)), "ready") {
			err = errors.New("it is still starting")
		}
		return err
	}
	p.Start(t)
	return p
}

// SharedPostgres returns this test binary's server, started on first use. Each test keeps to a schema of
// its own, and one that stops the server starts it again.
func SharedPostgres(t TB) *Postgres {
	t.Helper()
	return share(t, &shared.postgres, StartPostgres)
}
