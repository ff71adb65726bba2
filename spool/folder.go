package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

// formatVersion is stored in the name of the mark, where a damaged page cannot affect it. The mark is an empty file
// whose name also holds the IDs of the spool and of its newest head. The version covers what the blocks hold too, as a
// program that cannot decode a block takes it for damage and gives up its records.
const formatVersion = 2

const (
	lockName   = "lock"
	markPrefix = "format-"

	extHead      = ".head"
	extPack      = ".pack"
	extTemporary = ".new"
	extDamaged   = ".damaged"
	// A tombstone is the empty file that a deleted segment leaves, so that deleting needs no commit.
	extDelivered = ".delivered"
	extDropped   = ".dropped"
)

// A segmentID has a sequence number in its upper 32 bits. The lower 32 are random, and seed the file's checksums.
type segmentID uint64

func (id segmentID) next() segmentID { return (id>>32+1)<<32 | segmentID(rand.Uint32()) }

func (id segmentID) name(ext string) string { return fmt.Sprintf("%016x%s", uint64(id), ext) }

// A folder knows the names of a spool's files, and makes changes to them durable.
type folder struct {
	dir      string
	lock     *flock.Flock
	locked   fs.FileInfo
	mark     string
	testHook func(step string)
}

func lockFolder(dir string, readOnly bool, testHook func(string)) (*folder, error) {
	f := &folder{dir: dir, testHook: testHook}
	if testHook == nil {
		f.testHook = func(string) {}
	}
	f.lock = flock.New(f.path(lockName), flock.SetPermissions(0o600))
	try := f.lock.TryLock
	if readOnly {
		// Readers share the lock, and a folder that is no spool gets none.
		try = f.lock.TryRLock
		if files, err := f.list(); err != nil || files.id == "" && len(files.segments) == 0 {
			return nil, cmp.Or(err, fs.ErrNotExist)
		}
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if ok, err := try(); !ok {
		return nil, cmp.Or(err, ErrLocked)
	}
	var err error
	if f.locked, err = os.Stat(f.path(lockName)); err != nil {
		f.unlock()
		return nil, err
	}
	return f, nil
}

func (f *folder) unlock() { _ = f.lock.Close() } // The lock ends with the process anyway.

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

// syncParents keeps a power cut from losing a new spool. An installer, or a run that was killed, may have made its
// folders without syncing them.
func (f *folder) syncParents() {
	dir, _ := filepath.Abs(f.dir)
	for ; filepath.Dir(dir) != dir; dir = filepath.Dir(dir) {
		_ = SyncDir(filepath.Dir(dir)) // One may be closed to us, or on a read-only volume.
	}
}

// A file is a segment's file on disk. Its extension tells its role.
type file struct {
	id   segmentID
	ext  string
	size int64
}

func (f file) name() string { return f.id.name(f.ext) }

// A listing has a folder's files by role, oldest first. Files that are not the spool's are left out.
type listing struct {
	// format, id and newest are those of the mark.
	format int
	id     string
	newest segmentID

	segments, tombstones, temporary, damaged []file
	highest                                  segmentID
}

func (f *folder) list() (found listing, err error) {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return found, err
	}
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), markPrefix); ok {
			if err := f.readMark(rest, &found); err != nil {
				return found, err
			}
			continue
		}
		ext := filepath.Ext(entry.Name())
		id, _ := strconv.ParseUint(strings.TrimSuffix(entry.Name(), ext), 16, 64)
		this := file{id: segmentID(id), ext: ext}
		if this.name() != entry.Name() {
			continue
		}
		if info, err := entry.Info(); err == nil {
			this.size = info.Size()
		}
		found.highest = max(found.highest, this.id)
		switch ext {
		case extHead, extPack:
			found.segments = append(found.segments, this)
		case extDelivered, extDropped:
			found.tombstones = append(found.tombstones, this)
		case extTemporary:
			found.temporary = append(found.temporary, this)
		case extDamaged:
			found.damaged = append(found.damaged, this)
		}
	}
	return found, nil
}

func (f *folder) readMark(name string, found *listing) error {
	parts := strings.Split(name, "-")
	version, _ := strconv.Atoi(parts[0])
	if version > formatVersion {
		return fmt.Errorf("it is of format %d and this version reads %d: %w", version, formatVersion, ErrNewerFormat)
	}
	if len(parts) != 3 {
		return nil
	}
	if newest, err := strconv.ParseUint(parts[2], 16, 64); err == nil && segmentID(newest) >= found.newest {
		f.mark, found.format, found.id, found.newest = markPrefix+name, version, parts[1], segmentID(newest)
		found.highest = max(found.highest, found.newest)
	}
	return nil
}

func (l *listing) find(id segmentID) (file, bool) {
	i, ok := slices.BinarySearchFunc(l.segments, id, func(f file, id segmentID) int { return cmp.Compare(f.id, id) })
	if !ok {
		return file{}, false
	}
	return l.segments[i], true
}

// setMark puts the newest head's ID into the mark, so that the next start notices if that file is missing.
func (f *folder) setMark(id string, newest segmentID) error {
	name := fmt.Sprintf("%s%d-%s-%s", markPrefix, formatVersion, id, newest.name(""))
	if f.mark == "" || os.Rename(f.path(f.mark), f.path(name)) != nil {
		if err := os.WriteFile(f.path(name), nil, 0o600); err != nil {
			return err
		}
	}
	f.mark = name
	f.testHook("marked")
	return nil
}

// publish gives a synced temporary file its final name.
func (f *folder) publish(id segmentID, ext string) error {
	if err := os.Rename(f.path(id.name(extTemporary)), f.path(id.name(ext))); err != nil {
		return err
	}
	f.testHook("renamed")
	return SyncDir(f.dir)
}

// toTombstone renames a segment to its tombstone and, unless the file is kept for reuse, empties it.
func (f *folder) toTombstone(name, tombstone string, keep bool) error {
	if os.Rename(f.path(name), f.path(tombstone)) != nil {
		return f.remove(name) // A full disk may have no room for another name.
	}
	if f.testHook("deleted"); keep {
		return nil
	}
	return os.Truncate(f.path(tombstone), 0)
}

func (f *folder) remove(name string) error {
	defer f.testHook("removed")
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// present reports whether the folder is still the one that was locked. An I/O error does not count as its absence.
func (f *folder) present() bool {
	_, err := statSame(f.path(lockName), f.locked)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

// statSame is os.Stat, but reports the file as missing if another has taken its name.
func statSame(path string, opened fs.FileInfo) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err == nil && !os.SameFile(info, opened) {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return info, err
}

func syncFile(path string, flag int) error {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
