package servers

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// tempRoot holds the folders of all of this process's servers.
var tempRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "edgespool-servers-")
	if err != nil {
		return "", err
	}
	return dir, removeAtExit(dir)
})

// ProcessDir makes a folder that lasts as long as this process. Only Linux removes it then.
func ProcessDir(name string) (string, error) {
	root, err := tempRoot()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(root, name+"-")
}

// TempDir avoids testing.TB's own, whose names hold characters that servers' configuration files do not take.
func TempDir(t TB, name string) string {
	t.Helper()
	dir, err := ProcessDir(name)
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func writeFile(t TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func writeLines(t TB, dir, name string, lines []string) string {
	t.Helper()
	return writeFile(t, dir, name, []byte(strings.Join(lines, "\n")+"\n"))
}
