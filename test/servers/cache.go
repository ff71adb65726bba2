package servers

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// cacheDir is worked out at start-up because a test may change its working directory.
var cacheDir = filepath.Join(moduleRoot(), ".cache", "servers")

func moduleRoot() string {
	if _, file, _, _ := runtime.Caller(0); filepath.IsAbs(file) {
		return filepath.Join(filepath.Dir(file), "..", "..")
	}
	// A binary built with -trimpath does not know where its source is.
	start, _ := os.Getwd()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return start
}

// fetched returns the path of a program that scripts/fetch-servers provides for the server.
func fetched(t TB, server, program string) string {
	t.Helper()
	path := filepath.Join(cacheDir, server, "bin", program)
	if _, err := os.Stat(path); err != nil {
		reason := "run scripts/fetch-servers"
		if recorded, err := os.ReadFile(filepath.Join(cacheDir, server+".missing")); err == nil {
			reason = strings.TrimSpace(string(recorded))
		}
		unavailable(t, server, reason)
	}
	return path
}

func unavailable(t TB, server, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing, and CI may skip nothing: %s", server, reason)
	}
	t.Skipf("%s is missing: %s", server, reason)
}
