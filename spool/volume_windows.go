package spool

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/windows"
)

// SyncDir makes the names in a folder outlast a power cut, where the file system can.
func SyncDir(dir string) error {
	err := syncFile(dir, os.O_RDWR|windows.O_FILE_FLAG_BACKUP_SEMANTICS)
	// Only NTFS and ReFS flush a folder, and only with write access. Elsewhere the segment's own next flush has to do.
	for _, unable := range []error{windows.ERROR_ACCESS_DENIED, windows.ERROR_INVALID_FUNCTION, windows.ERROR_INVALID_HANDLE, errors.ErrUnsupported} {
		if errors.Is(err, unable) {
			return nil
		}
	}
	return err
}

// Volume returns the size of the volume that holds dir, and how much of it is free.
func Volume(dir string) (total, free int64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, 0, err
	}
	var available, size uint64
	err = windows.GetDiskFreeSpaceEx(path, &available, &size, nil)
	return int64(size), int64(available), err
}

// isNoSpace goes by the text, since bbolt does not wrap every error.
func isNoSpace(err error) bool {
	return err != nil && strings.Contains(err.Error(), windows.ERROR_DISK_FULL.Error())
}
