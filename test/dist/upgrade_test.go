//go:build dist && linux

package dist

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/devices"
	"github.com/edgespool/edgespool/test/servers"
)

const releasedCommit = "98c5ab5"

// releasedDeb builds the released package by its own rules, and keeps it for the next run.
func releasedDeb(t *testing.T) string {
	cache, err := filepath.Abs(filepath.Join(repository, ".cache"))
	must(t, err)
	name := "edgespool_" + releasedCommit + "_linux-amd64.deb"
	kept := filepath.Join(cache, name)
	if _, err := os.Stat(kept); err != nil {
		source := t.TempDir()
		clone(t, source)
		run(t, exec.Command("git", "-C", source, "checkout", "--quiet", releasedCommit))
		must(t, os.Symlink(cache, filepath.Join(source, ".cache")))
		run(t, exec.Command("make", "-C", source, "dist", "VERSION="+releasedCommit, "PLATFORMS=linux-amd64", "FLAVOURS=full"))
		run(t, exec.Command("cp", filepath.Join(source, "dist", name), kept+".new"))
		must(t, os.Rename(kept+".new", kept))
	}
	return kept
}

// The keys timezone and types are the changelog's steps that keep the old times and fields.
const editedConfig = `# Edited at the site.
admin: {listen: %q}
inputs:
  main: {type: mqtt, url: %q}
routes:
  - {topic: "meters/{device}", format: json, measurement: meters, time_field: ts}
  - {topic: "bms/{device}", format: json, measurement: bms, time_field: ts, types: {cycles: integer}}
  - {topic: "clocks/{device}", format: json, measurement: clocks, time_field: ts}
  - {topic: "tele/#", format: tasmota, timezone: UTC}
  - {topic: "home/+/temperature", format: value}
  - {topic: "home/+/door", format: value, measurement: door, types: {value: string}}
  - {topic: edgeData/+, format: edgebox, redis: {url: %q}}
rules:
  hot: {measurement: bms, field: temp, max: 45}
sinks:
  main: {type: influxdb, version: 1, url: %q, database: %s, username: agent, password: "${INFLUX_PASSWORD}"}
  notes: {type: file, dir: %s, only: {kind: alarm}}
`

// corrections cure the dead letters of bms and clocks.
const corrections = `sed -i -e 's/cycles: integer/cycles: float/' -e '/clocks/s/ts}/ts, time_format: "02.01.2006 15:04"}/' `

// An upgradeSite also has a twin, which hears the same messages and stays at the released version.
type upgradeSite struct {
	*site
	container
	t        *testing.T
	twin     *agentproc.Agent
	redis    *servers.Redis
	device   *devices.Client
	messages uint64
	rounds   int
}

func (s *upgradeSite) send(topic, payload string) {
	s.device.Publish(topic, payload)
	s.messages++
}

// round sends something for every route but that of the clocks.
func (s *upgradeSite) round() {
	s.rounds++
	n := s.rounds
	for i := range 200 {
		s.send(fmt.Sprint("meters/m", i%4), fmt.Sprintf(`{"ts":%d,"n":%d}`, 1718000000+n*1000+i, n*1000+i))
	}
	s.send("tele/kitchen-plug/SENSOR", fmt.Sprintf(`{"Time":"2024-06-10T08:%02d:00","ENERGY":{"Power":%[1]d}}`, n))
	s.send("home/hall/temperature", fmt.Sprint(20+n))
	s.send("home/hall/door", fmt.Sprint("open ", n))
	s.send("edgeData/North.EB1", string(devices.EdgeBoxPayload(fmt.Sprintf(`[{"object":"BMS01","timestamp":%d,"metrics":{"YC_001":"%d"}}]`, 1718000000000+n, n))))
}

func (s *upgradeSite) rowsOfRounds() map[string]int {
	return map[string]int{"meters": 200 * s.rounds, "tasmota_sensor": s.rounds, "value": s.rounds, "door": s.rounds, "edgebox": s.rounds}
}

// settle waits until both agents have every message, and their books balance.
func (s *upgradeSite) settle(what string, done func(status.Status) bool) {
	s.t.Helper()
	settled := func(got status.Status) bool {
		m, db := got.Messages, got.Sinks["main"]
		return got.Inputs["main"].State == "up" && m.Received-m.Repeats == s.messages && m.Decoded+m.DeadLetters+m.Held == s.messages &&
			db.Taken == db.Delivered+db.Waiting+db.DeadLetters && len(got.Spool.Damage) == 0 && done(got)
	}
	edgespool(s.edgespool).await(s.t, what, settled)
	s.twin.WaitStatus(s.t, what, settled)
}

func whatever(status.Status) bool { return true }

func drained(got status.Status) bool { return got.Sinks["main"].Waiting == 0 }

// requireSameRows compares every series and value, and the times that the devices gave.
func (s *upgradeSite) requireSameRows() {
	s.t.Helper()
	counts := s.rowsOfRounds()
	counts["bms"], counts["clocks"] = 5, 1
	for measurement, want := range counts {
		rows := func(database string) (lines []string) {
			for _, row := range s.db.Query(s.t, database, `SELECT * FROM "`+measurement+`"`) {
				if measurement == "value" || measurement == "door" {
					row.Time = 0
				}
				delete(row.Values, "level__string")
				lines = append(lines, fmt.Sprint(row))
			}
			slices.Sort(lines)
			return lines
		}
		if got, twin := rows("site"), rows("twin"); len(got) != want || !slices.Equal(got, twin) {
			s.t.Errorf("%s should have %d rows, and has %d:\n%s\nThe released version wrote:\n%s", measurement, want, len(got), strings.Join(got, "\n"), strings.Join(twin, "\n"))
		}
	}
}

func TestUpgradeFromTheReleasedPackage(t *testing.T) {
	released := releasedDeb(t)
	s := &upgradeSite{t: t, container: bootSystemd(t), site: newSite(t), redis: servers.StartRedis(t, servers.RedisOptions{})}
	older, newer := s.carry(t, released), s.carry(t, artifact(t, "edgespool_*_linux-amd64.deb"))
	s.device = devices.Connect(t, s.broker.URL)
	run(t, exec.Command(servers.Client(t, "redis_cli", "redis-cli"), "-u", s.redis.URL, "HSET", "site:dataType:North", "YC_001", "INT32"))
	s.redis.Stop(t)
	s.db.Start(t)

	s.sh(t, "dpkg -i "+older)
	s.configure(t, s.edgespool)
	const file = "/etc/edgespool/edgespool.yaml"
	page := servers.FreeAddr(t)
	s.save(t, file, fmt.Sprintf(editedConfig, page, s.broker.URL, s.redis.URL, s.db.URL, "site", "/var/lib/edgespool/notes"))
	s.sh(t, "edgespool service start")
	s.twin = agentproc.New(t, agentproc.Options{
		Binary: filepath.Join(unpackDeb(t, released), "usr/bin/edgespool"), Env: []string{"INFLUX_PASSWORD=" + password},
		Config: fmt.Sprintf(editedConfig, "off", s.broker.URL, s.redis.URL, s.db.URL, "twin", "notes"),
	})
	s.twin.Start(t)
	s.settle("the subscriptions", whatever)

	s.send("bms/r1", `{"ts":1718000000,"temp":20,"level":1}`)
	s.settle("the first row", drained)
	s.send("bms/r1", `{"ts":1718000001,"temp":21,"level":"high"}`)
	s.settle("the refusal", func(got status.Status) bool { return drained(got) && got.DeadLetters.Waiting == 1 })
	s.db.Stop(t)
	s.send("bms/r1", `{"ts":1718000002,"temp":22,"cycles":3.5}`)
	s.send("bms/r1", `{"ts":1718000003,"temp":`)
	s.send("bms/r1", `{"ts":1718000004,"temp":50}`)
	s.send("clocks/c1", `{"ts":"10.06.2024 06:00","drift":1}`)
	s.round()
	s.round()
	s.settle("the backlog", func(got status.Status) bool {
		return got.DeadLetters.Waiting == 4+2 && got.Sinks["notes"].Delivered == 1
	})
	const kept = "cat /etc/edgespool/edgespool.yaml /etc/edgespool/edgespool.env; edgespool dlq show --topic 'bms/#'; edgespool dlq show --topic 'clocks/#'; edgespool dlq show --sink main"
	before := s.sh(t, kept)

	// The devices go on sending, and the first start is killed as soon as it has touched the spool.
	upgraded := make(chan error, 1)
	go func() {
		_, err := try(s.command("sh", "-ec", `dpkg -i `+newer+` &
			timeout 180 sh -c 'until ls /var/lib/edgespool/format-2-*; do sleep 0.002; done' 2>/dev/null
			systemctl kill --signal=KILL edgespool; wait $!`))
		upgraded <- err
	}()
	s.round()
	must(t, <-upgraded)
	s.round()
	s.settle("the upgrade", whatever)
	if s.sh(t, "edgespool check; edgespool spool verify"); s.sh(t, kept) != before {
		t.Errorf("before the upgrade the settings and the letters were\n%s\nand now they are\n%s", before, s.sh(t, kept))
	}
	edgespool(s.edgespool).await(t, "the held messages to leave the dead letters", func(got status.Status) bool {
		return got.Messages.Held == 4 && got.DeadLetters == status.DeadLetterStatus{Waiting: 4} && got.Alarms.Count > 0
	})
	s.tryTheReleasedManual(page)
	s.goBackCarelessly(older, newer)

	s.redis.Start(t)
	s.db.Start(t)
	s.send("bms/r1", `{"ts":1718000005,"temp":30}`)
	s.sh(t, corrections+file+"; edgespool reload; ! edgespool dlq replay")
	run(t, exec.Command("sh", "-c", corrections+s.twin.ConfigFile))
	s.twin.Run(t, "reload")
	s.twin.Try(t, "dlq", "replay")
	s.settle("the delivery", func(got status.Status) bool {
		return drained(got) && got.Messages.Held == 0 && got.DeadLetters.Waiting <= 2 && got.Sinks["notes"].Waiting == 0
	})
	s.requireSameRows()
	if rows := s.db.Query(t, "site", "SELECT level__string FROM bms WHERE device = 'r1' AND time = 1718000001s"); len(rows) != 1 || rows[0].Values["level__string"] != "high" {
		t.Errorf("the refused value is stored as %v", rows)
	}
	if left := s.sh(t, "edgespool dlq show --json"); strings.Contains(left, "\n") || !strings.Contains(left, "cut off") {
		t.Errorf("only the cut-off message should be left of the dead letters:\n%s", left)
	}
	if states := s.sh(t, `grep -h '"hot"' /var/lib/edgespool/notes/* | grep -o 'raised\|cleared'`); states != "raised\ncleared" {
		t.Errorf("the alarm was\n%s", states)
	}

	s.goBackByTheManual(older)
}

// tryTheReleasedManual runs what a script may have taken from that manual, as far as it changes nothing.
func (s *upgradeSite) tryTheReleasedManual(page string) {
	s.sh(s.t, `cd /root; edgespool health; edgespool version; edgespool service status; edgespool reload; edgespool schema
		edgespool status --link; edgespool devices --json; edgespool alarms --json | grep '"hot"'
		edgespool dlq list --json; edgespool dlq show --limit 0 --reason 'CUT OFF' --since 2h | grep bms/r1
		edgespool dlq show --json --topic 'clocks/+' | edgespool decode --jsonl | grep '"error"'
		echo '{"temperature":21}' | edgespool decode -c /usr/share/edgespool/configs/quickstart.yaml --topic sensors/boiler | grep 21.0
		edgespool spool export --sink main --output north.bundle; edgespool spool export --sink main --format influx | grep ^meters`)
	for _, path := range []string{"/healthz", "/metrics", "/api/status", "/api/alarms"} {
		run(s.t, exec.Command(servers.Client(s.t, "curl", "curl"), "--fail", "--noproxy", "*", "http://"+page+path))
	}
}

// goBackCarelessly installs the older package over a backlog, which it must refuse and leave as it is.
func (s *upgradeSite) goBackCarelessly(older, newer string) {
	const sums = "sha256sum /var/lib/edgespool/*.head /var/lib/edgespool/format-*"
	before := s.sh(s.t, "edgespool service stop >&2; "+sums)
	s.sh(s.t, "dpkg -i "+older+"; ! systemctl start edgespool")
	await(s.t, "the refusal", func() error {
		_, err := try(s.command("sh", "-c", "journalctl -u edgespool | grep 'a newer edgespool wrote it'"))
		return err
	})
	if s.sh(s.t, sums) != before {
		s.t.Error("the older version has changed the spool")
	}
	s.round()
	s.sh(s.t, "dpkg -i "+newer)
	s.settle("the second upgrade", whatever)
}

// goBackByTheManual has the devices send while no agent runs.
func (s *upgradeSite) goBackByTheManual(older string) {
	manual := s.sh(s.t, "cat /usr/share/doc/edgespool/docs/install.md")
	steps := regexp.MustCompile("(?s)To go back.*?```sh\n(.*?)\n(.*?)```").FindStringSubmatch(strings.NewReplacer("sudo ", "", "OLDER.deb", older).Replace(manual))
	if steps == nil {
		s.t.Fatal("the manual does not say how to go back")
	}
	s.sh(s.t, `id=$(journalctl -u edgespool | grep -o 'client_id=[a-z0-9]*' | tail -n 1)
		sed -i "s/type: mqtt/&, client_id: ${id#*=}/" /etc/edgespool/edgespool.yaml`)
	s.sh(s.t, steps[1])
	s.round()
	s.sh(s.t, steps[2]+"edgespool version | grep "+releasedCommit)
	await(s.t, "the last round", func() error { return errors.Join(s.hasEveryRound("site"), s.hasEveryRound("twin")) })
	s.requireSameRows()
}

func (s *upgradeSite) hasEveryRound(database string) error {
	for measurement, want := range s.rowsOfRounds() {
		if rows, err := s.db.TryQuery(database, `SELECT * FROM "`+measurement+`"`); len(rows) < want {
			return errors.Join(fmt.Errorf("%s has %d of %d rows in %s", database, len(rows), want, measurement), err)
		}
	}
	return nil
}
