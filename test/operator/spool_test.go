package operator_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/drain"
)

const timedRoute = `{topic: "s/{device}", format: json, measurement: m, time_field: at, types: {big: integer}}`

func TestExportInEveryFormatAndImportElsewhere(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, settle func(*site)) {
		s := startSite(t, timedRoute, unreachable(t, "db")+", "+fileSink)
		s.send(`s/a {"at":"2026-07-01T10:00:00Z","v":1.5,"big":9007199254740993}`, `s/b {"at":"2026-07-02T10:00:00Z","note":"=1+1, \"so\"","on":true}`, `s/c {"v":3}`)
		until(t, "the file has all", func() bool { return strings.Count(s.written(), "\n") == 3 })
		settle(s)

		if got := s.expect(0, "spool export", "Exported 3 records with 5 points"); got != s.written() {
			t.Errorf("the export is\n%s\nand the file sink has\n%s", got, s.written())
		}
		s.expect(0, "spool export -f influx", "m,device=a v=1.5,big=9007199254740993i 1782900000000000000\n", "Exported 3")
		s.expect(0, "spool export --since 2026-07-02T00:00Z --until 2026-07-03T00:00Z", `"device":"b"`, "Exported 1 record ")
		s.expect(0, "spool export --sink db", "Exported 3")
		s.expect(2, "spool export --sink nowhere", "it knows: db, out")
		s.expect(2, "spool export -o x.docx", "names no format")
		s.expect(2, "spool export --mark-delivered", "needs --sink")

		table := filepath.Join(s.Dir, "Site.CSV")
		s.expect(0, "spool export -o "+table)
		s.expect(1, "spool export -o "+table, "exists already")
		rows, err := csv.NewReader(strings.NewReader(read(t, table))).ReadAll()
		if want := []string{"2026-07-02T10:00:00Z", "m", `{"device":"b"}`, "note", "string", `'=1+1, "so"`}; err != nil || len(rows) != 6 || !slices.Equal(rows[3], want) {
			t.Errorf("the table has %q: %v", rows, err)
		}

		stick := filepath.Join(s.Dir, "site.bundle")
		s.expect(0, "spool export --sink db --mark-delivered -o "+stick, "Marked 3 records")
		if db := s.Status(t).Sinks["db"]; db.Waiting != 0 || db.Delivered != 3 {
			t.Errorf("after the export the sink has %+v", db)
		}

		office := newSite(t).configure(jsonRoute, fileSink)
		if s.Running() {
			office.Start(t)
		}
		office.expect(0, "spool import "+stick, "Imported 3 records")
		office.expect(0, "spool import "+stick, "Imported 0 records", "Left out 3 records")
		office.expect(1, "spool import "+table, "not a bundle")
		if office.drain(); office.written() != s.written() {
			t.Errorf("the office has\n%s\nand the site\n%s", office.written(), s.written())
		}
		office.expect(0, "spool import --again "+stick, "Imported 3 records")
	})
}

func TestAFileWithoutAFormatIsOneThatImportReads(t *testing.T) {
	t.Parallel()
	s, stick := startSite(t, timedRoute, unreachable(t, "db")), t.TempDir()
	plain := filepath.Join(stick, "june")
	s.expect(1, "spool export -o "+filepath.Join(stick, "unmounted", "a.bundle"), "there is no folder")
	s.expect(1, "spool import "+stick, "ends in .bundle")
	for i, output := range []string{plain, stick, stick} {
		s.send(fmt.Sprintf(`s/a {"v":%d}`, i))
		s.expect(0, "spool export --sink db --mark-delivered -o "+output, "Marked 1 record", "Wrote "+output)
	}
	s.expect(0, "spool export --sink db --mark-delivered -o "+stick, "no file was written")
	if files, _ := os.ReadDir(stick); len(files) != 3 {
		t.Errorf("three exports with records left %v", files)
	}
	office := newSite(t).configure(jsonRoute, fileSink)
	office.expect(1, "spool import "+s.ConfigFile+" "+stick+" "+plain, "not a bundle", "Imported 3 records", "once the agent runs")
}

func TestAnExportForASinkHasItsAlarmsAndHeedsItsFilter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.more = "rules: {hot: {field: temp, max: 45}}\nalerts: {mute: [sink_down]}"
	s.configure(jsonRoute, strings.Replace(unreachable(t, "db"), "{", "{only: {kind: [data, alarm], tags: {device: a}}, ", 1)).Start(t)
	s.send(`s/a {"temp":50}`, `s/b {"temp":60}`)
	s.Stop(t)
	stick := filepath.Join(s.Dir, "stick.jsonl")
	s.expect(0, "spool export --sink db --mark-delivered -o "+stick, "Exported 2 records", "Marked 2 records")
	contains(t, "the export", read(t, stick), `"fields":{"temp":50.0}`, `"alarm_name":"hot"`)
	if db := s.Status(t).Sinks["db"]; db.Waiting != 0 || db.Delivered != 2 || db.Taken != 2 {
		t.Errorf("after the export the sink has %+v", db)
	}
}

// noisy is a message of 200 bytes that do not compress well.
func noisy(n int) string {
	text := ""
	for i, x := 0, uint64(n+1); i < 12; i++ {
		x = x*6364136223846793005 + 1442695040888963407
		text += fmt.Sprintf("%016x", x)
	}
	return fmt.Sprintf(`s/a {"n":%d,"noise":%q}`, n, text)
}

func TestADamagedBundleGivesWhatIsIntactAndAGoodCopyTheRest(t *testing.T) {
	t.Parallel()
	const count = 6000
	s := startSite(t, jsonRoute, unreachable(t, "db"))
	s.sendMany(count, noisy)
	good, bad := filepath.Join(s.Dir, "good.bundle"), filepath.Join(s.Dir, "bad.bundle")
	s.expect(0, "spool export -o "+good, "Exported 6,000 records")
	bytes := []byte(read(t, good))
	bytes[len(bytes)/2] ^= 1
	write(t, bad, string(bytes))

	office := newSite(t).configure(jsonRoute, fileSink)
	office.expect(1, "spool import "+bad, "the bundle is damaged", "copy it again")
	if got := office.Status(t).Sinks["out"].Waiting; got < count/4 || got >= count {
		t.Errorf("%d of %d records were imported", got, count)
	}
	office.expect(0, "spool import "+good, "Left out")
	if got := office.Status(t).Sinks["out"].Waiting; got != count {
		t.Errorf("%d of %d records were imported", got, count)
	}
}

func TestVerifyFindsDamageAndChangesNothing(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, settle func(*site)) {
		s := startSite(t, jsonRoute, unreachable(t, "db"))
		s.sendMany(2000, noisy)
		settle(s)
		s.expect(0, "spool verify", "2,000 records intact")

		files := func() map[string]string {
			all := map[string]string{}
			paths, _ := filepath.Glob(filepath.Join(s.Dir, "data", "spool", "*"))
			for _, path := range paths {
				all[path] = read(t, path)
			}
			return all
		}
		largest, before := "", files()
		for path, content := range before {
			if len(content) > len(before[largest]) {
				largest = path
			}
		}
		file, err := os.OpenFile(largest, os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		// Each page but the first few, since some are free.
		for at := 5 * os.Getpagesize(); at < len(before[largest]); at += os.Getpagesize() {
			if _, err := file.WriteAt([]byte("damage"), int64(at+2000)); err != nil {
				t.Fatal(err)
			}
		}
		_ = file.Close()

		before = files()
		s.expect(1, "spool verify", filepath.Base(largest), "found damage in 1 file")
		if !s.Running() && fmt.Sprint(before) != fmt.Sprint(files()) {
			t.Error("verify changed the spool")
		}
	})
}

func TestForgetGivesUpOnlyASinkThatHasLeft(t *testing.T) {
	runningAndStopped(t, func(t *testing.T, settle func(*site)) {
		s := startSite(t, jsonRoute, unreachable(t, "old")+", "+unreachable(t, "db"))
		s.send(`s/a {"v":1}`, `s/a {"v":2}`)
		s.Stop(t)
		s.configure(jsonRoute, unreachable(t, "db")).Start(t)
		s.send(`s/a {"v":3}`)
		settle(s)

		s.expect(0, "status", "edgespool spool forget old")
		s.expect(2, "spool forget db", "is in the agent's configuration")
		s.expect(2, "spool forget db --yes", "is in the agent's configuration")
		s.expect(2, "spool forget typo", "it knows: db, old")
		s.expect(2, "spool forget old", "Give up 2 records", "--yes")
		s.expect(0, "spool forget old --yes", "backlog of 2 records")
		if sinks := s.Status(t).Sinks; len(sinks) != 1 || sinks["db"].Waiting != 3 {
			t.Errorf("the sinks are %+v", sinks)
		}
	})
}

func TestATrialOfThinningChangesOnlyWhatItsFlagsName(t *testing.T) {
	t.Parallel()
	s := startSite(t, `{topic: "s/{device}", format: json, time_field: ts}`, "trend: {type: file, dir: out, aggregate: {every: 1m, of: [mean, min, max]}}")
	s.send(`s/a {"ts":"2024-06-10T06:00:00Z","v":1}`, `s/a {"ts":"2024-06-10T06:01:00Z","v":2}`)
	for _, c := range []struct {
		flags  string
		points uint64
	}{{"--every 5m", 3}, {"--of sum", 2}, {"--every 5m --of sum", 1}, {"--deadband 5", 1}, {"", 6}} {
		var trial drain.Trial
		printed := s.expect(0, "spool thin trend --from 2024-01-01 --json "+c.flags)
		if err := json.Unmarshal([]byte(printed), &trial); err != nil || trial.Sent.Points != c.points {
			t.Errorf("with %q, want %d points sent, got %s", c.flags, c.points, printed)
		}
	}
}
