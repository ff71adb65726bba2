//go:build unix

package spool

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// SyncDir makes the names in a folder outlast a power cut, where the file system can.
func SyncDir(dir string) error {
	// Some network and shared-folder file systems have no such call.
	if err := syncFile(dir, os.O_RDONLY); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// Volume returns the size of the volume that holds dir, and how much of it is free.
func Volume(dir string) (total, free int64, err error) {
	var volume unix.Statfs_t
	err = unix.Statfs(dir, &volume)
	block := int64(volume.Bsize) //nolint:unconvert // Its type varies with the system.
	return int64(volume.Blocks) * block, int64(volume.Bavail) * block, err
}

// isNoSpace goes by the text, since bbolt does not wrap every error.
func isNoSpace(err error) bool {
	return err != nil && (strings.Contains(err.Error(), unix.ENOSPC.Error()) || strings.Contains(err.Error(), unix.EDQUOT.Error()))
}
