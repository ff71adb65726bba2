//go:build linux

package torture

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sys/unix"

	"github.com/edgespool/edgespool/test/servers"
)

const (
	volumeSize = 128 << 20

	ext4Shutdown   = 0x8004587d // EXT4_IOC_SHUTDOWN
	ext4NoLogFlush = 2          // EXT4_GOING_FLAGS_NOLOGFLUSH
	immutableFlag  = 0x10       // FS_IMMUTABLE_FL
)

// A volume is an ext4 file system on a loop device of its own.
type volume struct{ image, dir string }

func newVolume(t *testing.T) (*volume, error) {
	if os.Getenv(privateMounts) == "" {
		return nil, errors.New("only root may mount a volume")
	}
	root := servers.TempDir(t, "volume")
	v := &volume{image: filepath.Join(root, "image"), dir: filepath.Join(root, "mounted")}
	err := errors.Join(os.Mkdir(v.dir, 0o700), os.WriteFile(v.image, nil, 0o600), os.Truncate(v.image, volumeSize))
	if err == nil {
		err = command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0", v.image)
	}
	if err == nil {
		err = v.mount()
	}
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = v.unmount() })
	return v, nil
}

// mount turns off ext4's own mercies: the commit every five seconds, and the flush of a file that replaces another.
func (v *volume) mount() error {
	return command("mount", "-t", "ext4", "-o", "loop,commit=3600,noauto_da_alloc,errors=remount-ro", v.image, v.dir)
}

// unmount waits out a child that was being forked while a file was open.
func (v *volume) unmount() error {
	return backoff.Retry(func() error { return unix.Unmount(v.dir, 0) },
		backoff.WithMaxRetries(backoff.NewConstantBackOff(10*time.Millisecond), 3000))
}

func (v *volume) remount(t *testing.T) {
	t.Helper()
	must(t, v.unmount())
	must(t, v.mount())
}

// cutPower stops the file system dead: what was not synced is gone after the next remount.
func (v *volume) cutPower(t *testing.T) {
	t.Helper()
	dir, err := os.Open(v.dir)
	must(t, err)
	defer dir.Close()
	must(t, unix.IoctlSetPointerInt(int(dir.Fd()), ext4Shutdown, ext4NoLogFlush))
}

// turnReadOnly does what ext4 does on an error of its disk. Only a remount ends it.
func (v *volume) turnReadOnly(t *testing.T) {
	t.Helper()
	must(t, unix.Mount("", v.dir, "", unix.MS_REMOUNT, "abort"))
}

func (v *volume) fillerPath() string { return filepath.Join(v.dir, "filler") }

// fill takes every free block, as another program might.
func (v *volume) fill(t *testing.T) {
	t.Helper()
	filler, err := os.OpenFile(v.fillerPath(), os.O_WRONLY|os.O_CREATE, 0o600)
	must(t, err)
	defer filler.Close()
	for offset, step := int64(0), int64(volumeSize); step >= 4096; {
		if err := unix.Fallocate(int(filler.Fd()), 0, offset, step); errors.Is(err, unix.ENOSPC) {
			step /= 2
		} else {
			must(t, err)
			offset += step
		}
	}
	must(t, filler.Sync())
}

// free syncs, so that a power cut does not bring the filler back.
func (v *volume) free(t *testing.T) {
	t.Helper()
	filler, err := os.OpenFile(v.fillerPath(), os.O_WRONLY|os.O_TRUNC, 0)
	must(t, err)
	must(t, errors.Join(filler.Sync(), filler.Close()))
}

// refuseWrites makes every write fail, on open files too, or ends that.
func (v *volume) refuseWrites(t *testing.T, refuse bool) {
	t.Helper()
	must(t, filepath.WalkDir(v.dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = setImmutable(path, refuse)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
}

func setImmutable(path string, immutable bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err != nil {
		return err
	}
	if flags &^= immutableFlag; immutable {
		flags |= immutableFlag
	}
	return errors.Join(unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags)), file.Sync())
}

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	v, err := newVolume(t)
	if err != nil {
		leaveOut(t, "power cuts", err)
		return
	}
	path, synced := filepath.Join(v.dir, "file"), rand.Text()
	file, err := os.Create(path)
	must(t, err)
	_, err = file.WriteString(synced)
	must(t, errors.Join(err, file.Sync()))
	_, err = file.WriteAt([]byte("never synced"), 0)
	must(t, errors.Join(err, file.Close()))

	v.cutPower(t)
	v.remount(t)
	if kept, err := os.ReadFile(path); string(kept) != synced {
		t.Errorf("the file holds %q (%v), want %q", kept, err, synced)
	}
}
