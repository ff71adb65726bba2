package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/edgespool/edgespool/spool"
)

// writeNewFile returns nil once the file is whole and on disk under its name. It replaces no file: an
// earlier export may be the only copy of its records.
func writeNewFile(path string, write func(io.Writer) error) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%s exists already; choose another name", path))
	}
	partial := fmt.Sprintf("%s.%d.part", path, os.Getpid())
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	out := bufio.NewWriterSize(file, 256<<10)
	if err = write(out); err == nil {
		err = cmp.Or(out.Flush(), file.Sync())
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s was made meanwhile; choose another name", path)
	}
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	return spool.SyncDir(filepath.Dir(path))
}
