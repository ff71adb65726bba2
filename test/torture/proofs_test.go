//go:build linux

package torture

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/edgespool/edgespool/test/agentproc"
)

// A defect is one change to one file of the agent, and the faults under which it must be seen to lose messages.
type defect struct {
	name           string
	file, old, new string
	setup
	powerCuts int
	// troubles is a regular expression.
	troubles string
	// quick defects are also tried in the short pass. A plain kill must show them, as not every machine can cut the power.
	quick bool
}

var defects = []defect{
	{
		name: "forget_the_backlog_at_a_start", file: "spool/reader.go",
		old: "p.addPending(missed...)", new: "p.Pending = nil",
		setup: setup{senders: senders{toEmbeddedBroker}, stores: stores{influxDB}, rate: 200, offline: true}, troubles: "^$", quick: true,
	},
	{
		name: "acknowledge_before_the_sync", file: "spool/writer.go",
		old: "w.db.AllocSize = int(step)", new: "w.db.AllocSize, w.db.NoSync = int(step), true",
		setup: setup{senders: senders{viaMosquitto("5")}, stores: stores{influxDB}, rate: 500, offline: true}, powerCuts: 15, troubles: "^$",
	},
	{
		name: "skip_a_directory_sync", file: "spool/folder.go",
		old: "f.testHook(\"renamed\")\n\treturn SyncDir(f.dir)", new: "return nil",
		setup: setup{senders: senders{toEmbeddedBroker}, stores: stores{influxDB}, rate: 500, offline: true, traced: true}, powerCuts: 15, troubles: "^$",
	},
	{
		name: "free_data_on_a_200", file: "spool/reader.go",
		old: "tail = tail.Without(p.Pending)", new: "tail = Ranges(nil)",
		setup: setup{senders: senders{viaMosquitto("5")}, stores: stores{ioTDB}, rate: 200}, troubles: iotdbKills,
	},
}

// The harness is worth something only if it can fail. Of the slow defects, the short pass just checks that they still fit the source.
func TestHarnessCatchesDefects(t *testing.T) {
	t.Parallel()
	var runs sync.WaitGroup
	for _, d := range defects {
		runs.Go(func() {
			t.Run(d.name, func(t *testing.T) {
				overlay := d.overlay(t)
				if !*full && !d.quick {
					return
				}
				d.binary = agentproc.Build(t, "-overlay", overlay)
				r := newRun(t, d.setup)
				r.keepOnly(d.troubles)
				if d.quick {
					r.awaitIntake()
					r.kill()
				}
				r.torment(0, d.powerCuts)
				r.torment(0, 0) // One kill of IoTDB may come just after it has written its log.
				if found := r.audit(); len(found[lost]) == 0 {
					t.Errorf("no loss was seen after %s%s", tally(r.struck), found)
				} else {
					t.Logf("caught, after %d messages and %s:%s", r.ledger.count(acknowledged), tally(r.struck), found)
				}
			})
		})
	}
	runs.Wait()
}

// overlay patches a temporary copy of the file, and returns what tells `go build` to use that.
func (d *defect) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", "..", d.file))
	must(t, err)
	source, err := os.ReadFile(original)
	must(t, err)
	if n := strings.Count(string(source), d.old); n != 1 {
		t.Fatalf("%s has %q %d times; fit the defect to today's source", d.file, d.old, n)
	}
	dir := t.TempDir()
	patched, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(patched, []byte(strings.Replace(string(source), d.old, d.new, 1)), 0o600))
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{original: patched}})
	must(t, err)
	must(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}
