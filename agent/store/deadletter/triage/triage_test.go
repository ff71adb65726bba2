package triage

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/store/deadletter"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// spoolOf has each letter in a block of its own, as a trickle over weeks leaves them.
func spoolOf(t testing.TB, count int, reason func(n int) string) *spool.Spool {
	store, err := spool.Open(spool.Options{
		Dir: t.TempDir(), Readers: []spool.ReaderOptions{{Name: queue.DeadLetterReader, Queue: queue.DeadLetters}}, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	var blocks []spool.Block
	for n := range count {
		var letters deadletter.Messages
		letters.Add(&deadletter.Message{Topic: fmt.Sprint("a/", n%7), Payload: []byte(`{"volts":`), Size: 9, Received: int64(n + 1), Reason: reason(n)})
		if blocks = letters.AppendBlock(blocks); len(blocks) == 1000 || n == count-1 {
			if err := store.Commit(spool.Change{Blocks: blocks}); err != nil {
				t.Fatal(err)
			}
			blocks = nil
		}
	}
	return store
}

func listAll(t testing.TB, store *spool.Spool, filter Filter) []Cause {
	var causes Causes
	for request := (Request{Filter: filter}); !request.Cursor.Done; {
		page, err := List(store, request)
		if err != nil {
			t.Fatal(err)
		}
		for _, cause := range page.Causes {
			causes.Add(cause)
		}
		request.Cursor = page.Cursor
	}
	return causes.Sorted()
}

func TestACauseSelectsExactlyTheLettersOfItsLine(t *testing.T) {
	reasons := []string{"bad: at 1", "bad: at 2", "bad time: bad", "cut \xe2\x82"}
	store := spoolOf(t, 8, func(n int) string { return reasons[n%4] })
	causes := listAll(t, store, Filter{})
	if len(causes) != 3 || causes[0].Cause != "bad" || causes[0].Count != 4 || causes[2].Cause != "cut ?" {
		t.Fatalf("%+v", causes)
	}
	for _, cause := range causes {
		if got := listAll(t, store, Filter{Cause: cause.Cause}); len(got) != 1 || !reflect.DeepEqual(got[0], cause) {
			t.Errorf("%q selects %+v", cause.Cause, got)
		}
	}
}

func TestAListIsBoundedAndStillCountsEveryLetter(t *testing.T) {
	causes, total := listAll(t, spoolOf(t, 2*maxCauses, func(n int) string { return fmt.Sprint("cause ", n) }), Filter{}), uint64(0)
	for _, cause := range causes {
		total += cause.Count
	}
	if len(causes) > maxCauses+1 || causes[0].Cause != otherCauses || total != 2*maxCauses {
		t.Errorf("%d causes have %d letters", len(causes), total)
	}
}

func TestACauseNamesItsTopicsAndEachCanBeSelected(t *testing.T) {
	store := spoolOf(t, 15, func(n int) string { return fmt.Sprint("bad: at ", n) })
	cause := listAll(t, store, Filter{})[0]
	if first := cause.Sources[0]; len(cause.Sources) != listedSources || !cause.MoreSources || first.Name != "a/0" || first.Count != 3 || first.Reason != "bad: at 14" {
		t.Errorf("%+v", cause)
	}
	for _, tc := range []struct {
		filter Filter
		want   uint64
	}{{Filter{Source: "a/1"}, 2}, {Filter{Search: "A/6"}, 2}, {Filter{Search: "at 1"}, 6}, {Filter{Search: "VOLTS"}, 15}} {
		if got := listAll(t, store, tc.filter); len(got) != 1 || got[0].Count != tc.want {
			t.Errorf("%+v selects %+v, want %d letters", tc.filter, got, tc.want)
		}
	}
}

func TestALongReasonIsCutBetweenCharactersAndWithAMark(t *testing.T) {
	page, err := Show(spoolOf(t, 3, func(n int) string { return strings.Repeat("x", n) + strings.Repeat("温", 1000) }), Request{Limit: 3})
	if err != nil || len(page.Letters) == 0 {
		t.Fatal(page, err)
	}
	for _, l := range page.Letters {
		if !strings.HasSuffix(l.Reason, "温…") {
			t.Errorf("it ends in %q", l.Reason[1000:])
		}
	}
}

func TestAPageOfRefusedRecordsCountsTheirTags(t *testing.T) {
	const count, tagSize = 100, 60 << 10
	rows := make([]recordtest.Row, count)
	for i := range rows {
		rows[i] = recordtest.Row{Measurement: "m", Tags: map[string]string{"note": strings.Repeat("x", tagSize)}, Time: int64(i), Fields: map[string]any{"v": 1.0}}
	}
	store, refused := spoolOf(t, 0, nil), deadletter.Refused{Sink: "db", Reason: "the key is too long", Records: recordtest.Batch(rows...)}
	if err := store.Commit(spool.Change{Blocks: refused.AppendBlocks(nil, new(record.Encoder))}); err != nil {
		t.Fatal(err)
	}
	shown := 0
	for request := (Request{}); !request.Cursor.Done; {
		page, err := Show(store, request)
		if err != nil || len(page.Letters)*tagSize > pageSize+tagSize {
			t.Fatalf("a page has %d letters: %v", len(page.Letters), err)
		}
		shown, request.Cursor = shown+len(page.Letters), page.Cursor
	}
	if shown != count {
		t.Errorf("%d letters were shown", shown)
	}
}

func TestThePlaceOfAnErrorIsFoundInThePayload(t *testing.T) {
	// A caret stands where the place is.
	for payload, reason := range map[string]string{
		`{"a":1,^}`:             `invalid JSON: expected a key in double quotes at byte 8, found "}"`,
		"\ufeff {\"a\":1,^}":    `invalid JSON: expected a key in double quotes at byte 8, found "}"`,
		`{"a":^`:                `the JSON is cut off: expected a value after 5 bytes`,
		"m v=1\nm v=^x":         `invalid line protocol: expected a value in line 2 at byte 5, found "x"`,
		"a\nb\n^c":              `the CSV is not UTF-8: see line 3`,
		`{"t":"^line 9","v":1}`: `the time is unreadable: "line 9"`,
		`{"t":1}`:               `there is no value`,
		"a^":                    `at byte 99999999999999999999 in line 99999999999999999999`,
	} {
		got, want := placeOf(reason, []byte(strings.Replace(payload, "^", "", 1))), strings.Index(payload, "^")
		if (got == nil) != (want < 0) || got != nil && *got != want {
			t.Errorf("%q is not placed as in %q", reason, payload)
		}
	}
}

func FuzzPlaceOf(f *testing.F) {
	f.Add(`in line 2 at byte 5, found "x"`, []byte("m v=1\nm v=x"))
	f.Fuzz(func(t *testing.T, reason string, payload []byte) {
		if at := placeOf(reason, payload); at != nil && (*at < 0 || *at > len(payload)) {
			t.Errorf("the place %d is outside the payload", *at)
		}
	})
}

func BenchmarkList100000(b *testing.B) {
	store := spoolOf(b, 100_000, func(int) string { return "invalid JSON: at byte 9" })
	for b.Loop() {
		listAll(b, store, Filter{})
	}
}

func TestAReplayDoesNotTryTheLettersThatItIsToSpare(t *testing.T) {
	store := spoolOf(t, 3, func(n int) string { return []string{"it crashed", "bad", "bad"}[n] })
	page, err := Replay(store, Config{Log: slog.New(slog.DiscardHandler), Spared: "crashed"}, Request{})
	if err != nil {
		t.Fatal(err)
	}
	if kept := page.Kept; len(kept) != 2 || kept[0].Cause != errUnrouted.Error() || kept[1].Cause != "it crashed" || kept[1].Count != 1 {
		t.Errorf("%+v", kept)
	}
}
