package spool

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func contentsOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	for _, path := range glob(dir, "*") {
		data, err := os.ReadFile(path)
		must(t, err)
		files[filepath.Base(path)] = string(data)
	}
	return files
}

func TestRefusalsAndInspectionChangeNothing(t *testing.T) {
	t.Parallel()
	dir := scratch(t)
	if _, err := Inspect(Options{Dir: dir, MaxSize: 0}); !errors.Is(err, fs.ErrNotExist) || len(glob(dir, "*")) > 0 {
		t.Fatalf("inspecting an empty folder: %v", err)
	}
	s := mustOpen(t, testOptions(dir, 0))
	must(t, add(s, "data", 3))
	if _, err := Open(testOptions(dir, 0)); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), dir) {
		t.Errorf("a second writer: %v", err)
	}
	if _, err := Inspect(Options{Dir: dir, MaxSize: 0}); !errors.Is(err, ErrLocked) {
		t.Errorf("a reader beside the writer: %v", err)
	}
	must(t, s.Close())

	before := contentsOf(t, dir)
	s, err := Inspect(Options{Dir: dir, MaxSize: 0})
	must(t, err)
	if readable(t, s, "db", "data").Count() != 3 || add(s, "data", 1) == nil {
		t.Error("an inspected spool must read and not write")
	}
	must(t, s.Close())
	mark := glob(dir, markPrefix+"*")[0]
	later := strings.Replace(mark, markPrefix+"2", markPrefix+"3", 1)
	must(t, os.Rename(mark, later))
	if _, err := Open(testOptions(dir, 0)); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a later format: %v", err)
	}
	must(t, os.Rename(later, mark))
	if !maps.Equal(before, contentsOf(t, dir)) {
		t.Error("the folder has changed")
	}
}

func TestOpeningAnOlderSpoolShutsOutTheVersionThatWroteIt(t *testing.T) {
	t.Parallel()
	dir := scratch(t)
	s := mustOpen(t, testOptions(dir, 0))
	must(t, add(s, "data", 3))
	must(t, s.Close())
	mark := glob(dir, markPrefix+"*")[0]
	older := strings.Replace(mark, markPrefix+"2", markPrefix+"1", 1)
	must(t, os.Rename(mark, older))

	s, err := Inspect(Options{Dir: dir})
	must(t, err)
	must(t, s.Close())
	if _, err := os.Stat(older); err != nil {
		t.Errorf("a look at the spool has changed its mark: %v", err)
	}

	var first sync.Once
	options := testOptions(dir, 0)
	options.testHook = func(step string) {
		first.Do(func() {
			if marks := glob(dir, markPrefix+"*"); !slices.Equal(marks, []string{mark}) {
				t.Errorf("after the first change, %s, the marks are %v", step, marks)
			}
		})
	}
	s = mustOpen(t, options)
	must(t, add(s, "data", 1))
	if got := readable(t, s, "db", "data").Count(); got != 4 {
		t.Errorf("%d of 4 records can be read", got)
	}
	must(t, s.Close())
}

func TestAReaderThatLeavesKeepsItsBacklogAndClaimsNoMore(t *testing.T) {
	t.Parallel()
	dir := scratch(t)
	s := mustOpen(t, testOptions(dir, 0, ReaderOptions{Name: "old", Queue: "data"}))
	must(t, add(s, "data", 10))
	must(t, s.Close())
	for range 2 {
		s = mustOpen(t, testOptions(dir, 0))
		must(t, add(s, "data", 5))
		must(t, s.Close())
	}
	s = mustOpen(t, testOptions(dir, 0))
	defer s.Close()
	if got := readable(t, s, "db", "data"); !slices.Equal(got, Ranges{{1, 21}}) {
		t.Errorf("the new reader has %v", got)
	}
	confirmAll(s)
	s.maintain()
	if got := readable(t, s, "old", "data"); !slices.Equal(got, Ranges{{1, 11}}) || !s.Stats().Readers["old"].Absent {
		t.Errorf("the old reader has %v", got)
	}
	if s.Forget("db") == nil {
		t.Error("a reader in use was forgotten")
	}
	must(t, s.Forget("old"))
	if s.maintain(); len(segmentFiles(dir)) != 1 {
		t.Errorf("%v are left", segmentFiles(dir))
	}
}

func TestAStrictChangeNeedsAllItsRecords(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, testOptions(scratch(t), 0))
	defer s.Close()
	must(t, add(s, "data", 4))
	replay := Change{Blocks: []Block{makeBlock("other", 1, 2)}, Confirm: []Confirmation{{Reader: "db", Done: Ranges{{1, 3}}}}, Strict: true}
	must(t, s.Commit(replay))
	if err := s.Commit(replay); !errors.Is(err, ErrNotPending) || s.Next("other") != 3 {
		t.Errorf("the second time: %v", err)
	}
}

func TestAfterAFailedWriteTheSameChangeGoesIn(t *testing.T) {
	t.Parallel()
	dir := scratch(t)
	s := mustOpen(t, testOptions(dir, 0))
	must(t, add(s, "data", 3))
	must(t, s.head.db.Close())
	if add(s, "data", 2) == nil || s.Stats().Err == nil {
		t.Fatal("a commit without its file has succeeded")
	}
	must(t, add(s, "data", 2))
	must(t, s.Close())
	s = mustOpen(t, testOptions(dir, 0))
	defer s.Close()
	if got := readable(t, s, "db", "data"); !slices.Equal(got, Ranges{{1, 6}}) || len(s.Stats().Damage) > 0 {
		t.Errorf("got %v and %v", got, s.Stats().Damage)
	}
}

func TestStagedChangesAreSavedAndThenNothingIsWritten(t *testing.T) {
	t.Parallel()
	dir := scratch(t)
	synctest.Test(t, func(t *testing.T) {
		options := testOptions(dir, 0)
		options.manual = false
		s := mustOpen(t, options)
		defer s.Close()
		must(t, add(s, "data", 3))
		confirmAll(s)
		time.Sleep(6 * time.Second)
		before := contentsOf(t, dir)
		time.Sleep(10 * time.Minute)
		if commits := s.Stats().Commits; commits != 2 || !maps.Equal(before, contentsOf(t, dir)) {
			t.Errorf("%d commits, want 2 and an unchanged folder", commits)
		}
	})
}

func TestWritingReadingAndTidyingAtOnce(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, testOptions(scratch(t), 1<<20, ReaderOptions{Name: "db", Queue: "data", Tail: 64 << 10}))
	defer s.Close()
	const total = 30_000
	var all sync.WaitGroup
	done := make(chan struct{})
	all.Go(func() {
		for s.Next("data") <= total {
			if err := add(s, "data", 50); err != nil && !errors.Is(err, ErrFull) {
				t.Error(err)
			}
		}
	})
	all.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
				s.maintain()
				if _, err := s.repack(t.Context(), time.Now().Add(time.Hour)); err != nil {
					t.Error(err)
				}
			}
		}
	})
	for s.Stats().Readers["db"].Delivered < total && len(s.Stats().Damage) == 0 {
		time.Sleep(20 * time.Millisecond)
		s.Stage(nil, Confirmation{Reader: "db", Done: readable(t, s, "db", "data")})
	}
	close(done)
	all.Wait()
	if stats := s.Stats(); len(stats.Damage) > 0 || stats.Readers["db"].Counts != (Counts{Taken: total, Delivered: total}) {
		t.Errorf("got %+v", stats)
	}
}
