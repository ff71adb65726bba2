package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// WriteFile replaces a file whole, so that a power cut leaves the old one or the new.
func WriteFile(path string, text []byte, mode fs.FileMode) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	_ = file.Chmod(mode) // Some file systems have no modes to set.
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// AddSecrets sets variables in a secrets file, and keeps its other lines and its mode. A new file is private.
func AddSecrets(path string, secrets map[string]string) error {
	text, err := readText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s: %w", path, err)
	}
	var lines []string
	for line := range strings.Lines(newlines.Replace(text)) {
		if match := assignment.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
			if _, replaced := secrets[match[1]]; replaced {
				continue
			}
		}
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if strings.ContainsAny(secrets[name], "\r\n") {
			return fmt.Errorf("%s holds a line break", name)
		}
		lines = append(lines, name+"='"+secrets[name]+"'")
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm() &^ 0o007
	}
	return WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), mode)
}
