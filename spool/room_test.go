package spool

import (
	"errors"
	"slices"
	"testing"
)

const smallCap = 1 << 20

// flood adds three times the cap, or until it is refused.
func flood(t *testing.T, s *Spool, queue string) error {
	for range 3 * smallCap / (100 * recordSize) {
		if err := add(s, queue, 100); err != nil {
			return err
		}
		if repackAll(t, s); folderSize(s.folder.dir) > smallCap {
			t.Fatalf("the folder has %d bytes", folderSize(s.folder.dir))
		}
	}
	return nil
}

func TestAFullSpoolBlocksAndStillDrains(t *testing.T) {
	s := mustOpen(t, testOptions(scratch(t), smallCap, ReaderOptions{Name: "db", Queue: "data"}, ReaderOptions{Name: "letters", Queue: DeadLetters}))
	defer s.Close()
	if err := flood(t, s, "data"); !errors.Is(err, ErrFull) || !s.Stats().Full {
		t.Fatalf("got %v", err)
	}
	if held := readable(t, s, "db", "data"); !slices.Equal(held, Ranges{{1, s.Next("data")}}) || held.Count()*recordSize < smallCap*2/5 {
		t.Fatalf("it holds %v", held)
	}
	must(t, s.Commit(Change{Blocks: []Block{makeBlock(DeadLetters, 1, 200)}, Confirm: []Confirmation{{Reader: "db", Done: Ranges{{1, 2001}}, Dead: 200}}, Urgent: true}))
	if err := add(s, "data", 100); err != nil || s.Stats().Full {
		t.Fatalf("after a delivery: %v", err)
	}
}

func TestDropOldestKeepsTheNewest(t *testing.T) {
	s := mustOpen(t, testOptions(scratch(t), smallCap,
		ReaderOptions{Name: "db", Queue: "data", DropOldest: true}, ReaderOptions{Name: "chat", Queue: "alarms", DropOldest: true}))
	defer s.Close()
	must(t, add(s, "alarms", 1))
	must(t, flood(t, s, "data"))
	held, r := readable(t, s, "db", "data"), s.Stats().Readers["db"]
	if !slices.Equal(held, Ranges{{r.Dropped + 1, s.Next("data")}}) || r.Dropped == 0 || held.Count()*recordSize < smallCap*2/5 {
		t.Errorf("it holds %v, with the counts %+v", held, r)
	}
	if readable(t, s, "chat", "alarms").Count() != 1 {
		t.Error("the readings have pushed out the alarm")
	}
}

func TestDeadLettersGiveWayBeyondAQuarter(t *testing.T) {
	s := mustOpen(t, testOptions(scratch(t), smallCap, ReaderOptions{Name: "db", Queue: "data"}, ReaderOptions{Name: "letters", Queue: DeadLetters}))
	defer s.Close()
	must(t, flood(t, s, DeadLetters))
	if err := flood(t, s, "data"); !errors.Is(err, ErrFull) {
		t.Fatalf("got %v", err)
	}
	readers := s.Stats().Readers
	if kept := readers["letters"].WaitingBytes; kept > smallCap/4 || kept < smallCap/8 || readers["db"].Dropped > 0 {
		t.Errorf("got %+v", readers)
	}
}

func TestTheTailIsWhatWasDeliveredLastAndGivesWayFirst(t *testing.T) {
	s := mustOpen(t, testOptions(scratch(t), smallCap, ReaderOptions{Name: "db", Queue: "data", Tail: 100 << 10}))
	defer s.Close()
	for range 40 {
		must(t, add(s, "data", 100))
		repackAll(t, s)
	}
	// The fresh records go first, and the backlog after them.
	s.Stage(nil, Confirmation{Reader: "db", Done: Ranges{{1001, 4001}}})
	s.tidy()
	confirmAll(s, "db")
	s.tidy()
	if tail := s.Reader("db").Tail(); !tail.Contains(1000) || tail.Contains(2000) {
		t.Fatalf("the tail is %v", tail)
	}
	if err := flood(t, s, "data"); !errors.Is(err, ErrFull) || s.Reader("db").Tail().Contains(1000) {
		t.Fatalf("got %v, and the tail is %v", err, s.Reader("db").Tail())
	}
}

func TestAChangeLargerThanTheCapWaitsOnlyForTheBacklog(t *testing.T) {
	s := mustOpen(t, testOptions(scratch(t), smallCap))
	defer s.Close()
	must(t, add(s, "data", 1))
	if err := add(s, "data", 20_000); !errors.Is(err, ErrFull) {
		t.Fatalf("got %v", err)
	}
	confirmAll(s, "db")
	must(t, add(s, "data", 20_000))
}

func TestATrickleEndsUpCompact(t *testing.T) {
	dir := scratch(t)
	s := mustOpen(t, testOptions(dir, 4<<20))
	defer s.Close()
	for i := range 6000 {
		if must(t, add(s, "data", 1)); i%500 == 0 {
			repackAll(t, s)
		}
	}
	must(t, s.roll())
	repackAll(t, s)
	if size := folderSize(dir); size > 6000*recordSize*14/10 || readable(t, s, "db", "data").Count() != 6000 {
		t.Errorf("%d bytes in %v", size, segmentFiles(dir))
	}
}
