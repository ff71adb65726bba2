//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A volume is ext4 on a loop device, which counts the writes of one subject as flash would see them.
type volume struct {
	*scope
	mountPoint string
}

// mountVolume fails without the right to mount.
func (s *scope) mountVolume() (*volume, error) {
	dir := s.tempDir()
	image, v := filepath.Join(dir, "image"), &volume{s, filepath.Join(dir, "mount")}
	for _, argv := range [][]string{
		// The tables are written now, and not in the background while we count.
		{"mkfs.ext4", "-q", "-b", "4096", "-N", "4096", "-J", "size=16", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "1G"},
		{"mkdir", v.mountPoint},
		{"mount", "-o", "loop", image, v.mountPoint},
	} {
		if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w: %s", argv[0], err, strings.TrimSpace(string(out)))
		}
	}
	s.Cleanup(func() { _ = unix.Unmount(v.mountPoint, unix.MNT_DETACH) })
	return v, nil
}

// written flushes the volume, and returns the bytes that its device has been given.
func (v *volume) written() int64 {
	const sectorSize, sectorsWritten = 512, 6
	dir, err := os.Open(v.mountPoint)
	v.must(err)
	defer func() { _ = dir.Close() }()
	v.must(unix.Syncfs(int(dir.Fd())))
	var st unix.Stat_t
	v.must(unix.Fstat(int(dir.Fd()), &st))
	stats, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(st.Dev), unix.Minor(st.Dev)))
	v.must(err)
	sectors, err := strconv.ParseInt(strings.Fields(string(stats))[sectorsWritten], 10, 64)
	v.must(err)
	return sectors * sectorSize
}

// eachFile passes over files that vanish meanwhile.
func eachFile(dir string, visit func(path string, info fs.FileInfo)) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			visit(path, info)
		}
		return nil
	})
}

// diskUsage returns the space that the files of a folder take.
func diskUsage(dir string) (bytes int64) {
	eachFile(dir, func(_ string, info fs.FileInfo) { bytes += info.Sys().(*syscall.Stat_t).Blocks * 512 })
	return bytes
}

// evict takes a file, or those of a folder, out of the page cache, as a reboot would.
func evict(dir string) {
	eachFile(dir, func(path string, _ fs.FileInfo) {
		if file, err := os.Open(path); err == nil {
			_ = file.Sync()
			_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
			_ = file.Close()
		}
	})
}
