package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/cmd/edgespool/simulate"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
)

var writeFixture = flag.String("write-fixture", "", "write today's spool to this new folder under testdata/spools")

// A fixture has taken a Sparkplug birth, a cut-off message and its readings. The sink "early" has all of them.
// The sink "late" has the birth and the first readings, and refused the field "level" of one.
const (
	fixtures                        = "testdata/spools"
	readings, deliveredReadings     = 3000, 100
	refusedReading                  = 7
	fixtureMessages, fixtureRecords = readings + 2, readings + 1
	cutOffPayload                   = `{"volts":`

	birth        = "CIC4noaAMhILCgViZFNlcSAEWAASGgoUTm9kZSBDb250cm9sL1JlYmlydGggC3AAEiAKDlN1cHBseSBWb2x0YWdlEAAYgLiehoAyIAllmplBQRIzChhQcm9wZXJ0aWVzL0hhcmR3YXJlIE1ha2UQARiAuJ6GgDIgDHoMUmFzcGJlcnJ5IFBpEhcKBlVwdGltZRACGIC4noaAMiAHWICjBRgA"
	dataByAlias  = "CIjfnoaAMhIOEAAY/t6ehoAyZc3MREESDRACGP7enoaAMlCFowUYAQ=="
	fixtureRoute = `{topic: "rack/{device}", format: json, measurement: rack, time_field: ts, types: {cycles: integer, energy: unsigned}}`
)

// Every spool that a released format wrote stays here unchanged, and every later version must open it whole.
func TestSpoolsOfEveryFormatOpenWhole(t *testing.T) {
	t.Parallel()
	if *writeFixture != "" {
		makeFixture(t, filepath.Join(fixtures, *writeFixture))
	}
	kept, err := os.ReadDir(fixtures)
	if err != nil || len(kept) == 0 {
		t.Fatalf("there is no fixture: %v", err)
	}
	for _, fixture := range kept {
		t.Run(fixture.Name(), func(t *testing.T) {
			t.Parallel()
			openFixture(t, filepath.Join(fixtures, fixture.Name()))
		})
	}
}

func openFixture(t *testing.T, fixture string) {
	broker := servers.FreeAddr(t)
	agent := agentproc.New(t, agentproc.Options{Config: fixtureConfig(broker, "{type: file, dir: late}")})
	if err := os.CopyFS(filepath.Join(agent.Dir, "data", "spool"), os.DirFS(fixture)); err != nil {
		t.Fatal(err)
	}
	agent.Run(t, "spool", "verify")
	status := agent.Status(t)
	early, late := status.Sinks["early"], status.Sinks["late"]
	if status.Messages.Received != fixtureMessages || status.Messages.DeadLetters != 1 || status.DeadLetters.Waiting != 2 ||
		early.Delivered != fixtureRecords || late.Taken != fixtureRecords || late.Waiting != readings-deliveredReadings || late.RefusedFields != 1 {
		t.Errorf("the books are %+v", status)
	}
	letters := agent.Run(t, "dlq", "show")
	for _, want := range []string{"rack/cut", cutOffPayload, "cut off", "late", "level = high", "type conflict"} {
		if !strings.Contains(letters, want) {
			t.Errorf("the dead letters lack %q:\n%s", want, letters)
		}
	}

	// These two come out right only with the stored aliases, and the stored last second of the series.
	agent.Start(t)
	clash := reading(readings - 1)
	clash.Fields = map[string]any{"volts": json.Number("1.5")}
	publish(t, broker, sparkplug("NDATA", dataByAlias), clash.message())
	agent.WaitDrained(t, fixtureMessages+2)
	if replay := agent.Try(t, "dlq", "replay"); replay.Code != 1 || !strings.Contains(replay.Stdout+replay.Stderr, "cut off") {
		t.Errorf("the cut-off message must fail the replay, which gives %+v", replay)
	}
	if letters := agent.WaitDrained(t, 0).DeadLetters; letters.Waiting != 1 || letters.Replayed != 1 {
		t.Errorf("after the replay the dead letters are %+v", letters)
	}
	agent.Stop(t)
	clash.Time = clash.Time.Add(time.Millisecond)
	fresh := []line{{
		"sparkplug", map[string]string{"group": "Plant-1", "node": "gw-01"},
		map[string]any{"Supply Voltage": json.Number("12.3"), "Uptime": json.Number("86405")}, time.UnixMilli(1718000004990).UTC(),
	}, clash}

	var backlog []line
	for n := deliveredReadings; n < readings; n++ {
		backlog = append(backlog, reading(n))
	}
	requireLines(t, filepath.Join(agent.Dir, "early"), fresh)
	refused := reading(refusedReading)
	// A spool remembers the conflict of types, except in the first format.
	refused.Fields = map[string]any{"level__string": "high"}
	if filepath.Base(fixture) == "format-1" {
		refused.Fields = map[string]any{"level": "high"}
	}
	requireLines(t, filepath.Join(agent.Dir, "late"), slices.Concat(backlog, fresh, []line{refused}))
}

func makeFixture(t *testing.T, fixture string) {
	if _, err := os.Stat(fixture); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s must not exist: a fixture is never written again", fixture)
	}
	broker, db := servers.FreeAddr(t), startInfluxDB(t)
	db.Write(t, database, "rack,device=old level=1,level__string=1 1500000000000000000")
	agent := agentproc.Start(t, fixtureConfig(broker, influxSink(db.Addr)))
	send := func(first, end int) {
		publishAt(t, broker, 0, end-first, func(n int) simulate.Message { return reading(first + n).message() })
		agent.WaitStatus(t, "the early sink has all", func(s agentproc.Status) bool { return s.Sinks["early"].Delivered == uint64(1+end) })
	}
	publish(t, broker, sparkplug("NBIRTH", birth), simulate.Message{Topic: "rack/cut", Payload: []byte(cutOffPayload)})
	send(0, deliveredReadings)
	agent.WaitDrained(t, 0)
	db.Stop(t)
	send(deliveredReadings, readings-50)
	// A restart ends the head, which is then repacked. The last readings stay in the next one.
	agent.Stop(t)
	agent.Start(t)
	dir := filepath.Join(agent.Dir, "data", "spool")
	agent.WaitStatus(t, "the backlog is repacked", func(agentproc.Status) bool {
		heads, _ := filepath.Glob(filepath.Join(dir, "*.head"))
		packs, _ := filepath.Glob(filepath.Join(dir, "*.pack"))
		return len(heads) == 1 && len(packs) > 0
	})
	send(readings-50, readings)
	agent.Stop(t)
	if err := os.CopyFS(fixture, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
}

// fixtureConfig has the agent itself be the broker. No node answers, so the stored birth is to apply at once.
func fixtureConfig(broker, late string) string {
	return fmt.Sprintf(`inputs: {site: {type: broker, listen: %q}}
routes: [%s, {topic: "spBv1.0/#", format: sparkplug, rebirth: false}]
sinks: {early: {type: file, dir: early}, late: %s}
`, broker, fixtureRoute, late)
}

func sparkplug(kind, payload string) simulate.Message {
	bytes, _ := base64.StdEncoding.DecodeString(payload)
	return simulate.Message{Topic: "spBv1.0/Plant-1/" + kind + "/gw-01", Payload: bytes}
}

// A line is a record as the file sink writes it.
type line struct {
	Measurement string
	Tags        map[string]string
	Fields      map[string]any
	Time        time.Time
}

// reading has a value of every kind, and floats both short and long.
func reading(n int) line {
	number := func(value any) json.Number { return json.Number(fmt.Sprint(value)) }
	fields := map[string]any{
		"volts": number(float64(48001+n*10%970) / 1000), "third": number(float64(3*n+1) / 3), "alarm": n%5 == 0, "state": fmt.Sprint("Süd ", n%4),
		"cycles": number(math.MinInt64 + int64(n)), "energy": number(math.MaxUint64 - uint64(n)),
	}
	if n%10 == 3 {
		delete(fields, "state")
	}
	if n == refusedReading {
		fields["level"] = "high"
	}
	return line{"rack", map[string]string{"device": fmt.Sprint("r", n%6)}, fields, time.Unix(1718000000+int64(n), 0).UTC()}
}

func (l line) message() simulate.Message {
	fields, _ := json.Marshal(l.Fields)
	return simulate.Message{Topic: "rack/" + l.Tags["device"], Payload: fmt.Appendf(nil, `{"ts":%d,%s`, l.Time.Unix(), fields[1:])}
}

func requireLines(t *testing.T, dir string, want []line) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	if len(files) != 1 {
		t.Fatalf("%s has the files %v", dir, files)
	}
	text, err := os.ReadFile(files[0])
	if count := strings.Count(string(text), "\n"); err != nil || count != len(want) {
		t.Fatalf("%s has %d lines, want %d (%v)", dir, count, len(want), err)
	}
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	for i := range want {
		var got line
		if err := decoder.Decode(&got); err != nil || !reflect.DeepEqual(got, want[i]) {
			t.Fatalf("line %d of %s is %+v (%v), want %+v", i, dir, got, err, want[i])
		}
	}
}
