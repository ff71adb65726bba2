package spool

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives blocks to the hole by which bbolt has grown a file. Otherwise each commit would find its own,
// and ext4 would journal two more pages for that. Where it fails, only that saving is lost.
func allocate(path string, size int64) {
	if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
		_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
		_ = file.Close()
	}
}
