package remote

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/remote/kept"
	"github.com/edgespool/edgespool/spool"
)

func writeState(folder kept.Folder, state *kept.State) error {
	text, _ := json.Marshal(state) // It holds only text and numbers.
	return writeFile(folder, folder.StateFile(), text)
}

// writeFile returns once the file, and each folder on the way to it, would outlast a power cut.
func writeFile(folder kept.Folder, path string, data []byte) error {
	spoolDir := filepath.Dir(string(folder))
	if _, err := os.Stat(spoolDir); err != nil {
		return err // A spool that has vanished must not come back as an empty folder.
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	err := config.WriteFile(path, data, 0o640)
	for ; err == nil && path != spoolDir; path = filepath.Dir(path) {
		err = spool.SyncDir(filepath.Dir(path))
	}
	return err
}

// prune deletes the versions that nothing needs, and what a crash has left half written.
func (f *Follower) prune() {
	if f.save() != nil {
		return // The state on disk may still name them.
	}
	folder := f.remote.Folder
	needed := []string{filepath.Base(folder.StateFile()), f.offered}
	for _, version := range []*kept.Version{f.state.Good, f.state.Previous, f.running()} {
		if version != nil {
			needed = append(needed, version.ID)
		}
	}
	entries, _ := os.ReadDir(string(folder)) // What is left now goes the next time.
	for _, entry := range entries {
		if !slices.Contains(needed, entry.Name()) {
			_ = os.RemoveAll(filepath.Join(string(folder), entry.Name()))
		}
	}
}
