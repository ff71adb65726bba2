//go:build linux

package torture

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/test/servers"
)

// names follows, through strace, which names the agent has made without syncing their folder.
//
// ext4 keeps such a name once any file has been synced, which often hides a missing sync of the folder. POSIX promises
// no such thing, so after a power cut these names are undone.
type names struct {
	root, trace string
	// known holds what existed when last seen, to tell a creation from an open and a new name from a replacement.
	known    map[string]bool
	unsynced []newName
}

// A newName came from a rename of old, or else from nothing.
type newName struct{ path, old string }

func traceNames(t *testing.T, root string) (*names, error) {
	n := &names{root: root, trace: filepath.Join(servers.TempDir(t, "trace"), "calls"), known: map[string]bool{}}
	wrapper := n.wrapper()
	return n, command(wrapper[0], append(wrapper[1:], "true")...)
}

// wrapper leaves the agent our child (-D), and prints only calls that succeeded (-z), with paths for descriptors (-y).
func (n *names) wrapper() []string {
	return []string{"strace", "-D", "-f", "--seccomp-bpf", "-z", "-y", "-qq", "-e", "signal=none", "-o", n.trace,
		"-e", "trace=openat,mkdirat,?renameat,renameat2,fsync"}
}

var (
	tracedCall = regexp.MustCompile(`(?m)^\d+ +(\w+)\((.*)\) += \d`)
	// A tracedPath is a descriptor, and perhaps a name that is absolute or relative to it.
	tracedPath = regexp.MustCompile(`<([^>]*)>(?:, "([^"]*)")?`)
)

// follow reads the calls of an agent that has ended.
func (n *names) follow(t *testing.T) {
	trace, err := os.ReadFile(n.trace)
	must(t, err)
	must(t, os.Truncate(n.trace, 0))
	for _, call := range tracedCall.FindAllStringSubmatch(string(trace), -1) {
		var paths []string
		for _, p := range tracedPath.FindAllStringSubmatch(call[2], -1) {
			if filepath.IsAbs(p[2]) {
				p[1] = ""
			}
			paths = append(paths, filepath.Join(p[1], p[2]))
		}
		switch name := call[1]; {
		case !strings.HasPrefix(paths[0], n.root):
		case name == "fsync":
			n.unsynced = slices.DeleteFunc(n.unsynced, func(made newName) bool { return filepath.Dir(made.path) == paths[0] })
		case strings.HasPrefix(name, "renameat"):
			delete(n.known, paths[0])
			n.made(newName{paths[1], paths[0]})
		case name == "mkdirat" || strings.Contains(call[2], "O_CREAT"):
			n.made(newName{path: paths[0]})
		}
	}
	n.look(t)
}

func (n *names) made(name newName) {
	if !n.known[name.path] {
		n.known[name.path], n.unsynced = true, append(n.unsynced, name)
	}
}

// look also learns of the calls that a kill kept out of the trace.
func (n *names) look(t *testing.T) {
	clear(n.known)
	must(t, filepath.WalkDir(n.root, func(path string, _ fs.DirEntry, err error) error {
		n.known[path] = true
		return err
	}))
}

func (n *names) forgetUnsynced(t *testing.T) {
	for _, name := range slices.Backward(n.unsynced) {
		var err error
		if name.old == "" {
			err = os.RemoveAll(name.path)
		} else {
			err = os.Rename(name.path, name.old)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
		}
	}
	n.unsynced = nil
	n.look(t)
}
