package agentproc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/edgespool/edgespool/test/servers"
)

const mainPackage = "github.com/edgespool/edgespool/cmd/edgespool"

var plainBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("EDGESPOOL_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return build(nil)
})

// Binary returns $EDGESPOOL_BINARY, or else builds the agent, once in each test binary.
func Binary(t servers.TB) string {
	t.Helper()
	path, err := plainBinary()
	must(t, err)
	return path
}

// Build builds a further binary with flags for `go build`, such as -tags or -overlay.
func Build(t servers.TB, flags ...string) string {
	t.Helper()
	path, err := build(flags)
	must(t, err)
	return path
}

// startDir is taken at start-up because a test may leave the module.
var startDir, _ = os.Getwd()

func build(flags []string) (string, error) {
	dir, err := servers.ProcessDir("build")
	if err != nil {
		return "", err
	}
	// These are the Makefile's flags, so that the two share compiled packages.
	args := append([]string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", dir + string(filepath.Separator)}, flags...)
	cmd := exec.Command("go", append(args, mainPackage)...)
	cmd.Dir, cmd.Env = startDir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return exec.LookPath(filepath.Join(dir, "edgespool"))
}

func must(t servers.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
