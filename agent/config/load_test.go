package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/alarm/selfcheck"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/process/presence"
)

func TestEverySortOfFieldIsFilled(t *testing.T) {
	dir := t.TempDir()
	c, err := Load(write(t, dir, "f.yaml", `
spool: {dir: ../spool, max_size: 2 GB, when_full: Drop-Oldest}
admin: {listen: Off}
log: {level: DEBUG, format: json}
inputs:
  z: {type: MQTT, protocol: 3.1.1, users: {1001: 0123}}
  a: {type: mqtt, protocol: 5.0}
routes: {topic: "bms/{device}", format: JSON, inputs: z}
sinks:
  db:
    type: InfluxDB
    url: http://db.example:8181
    username: true
    password: 1e3
    version: "2"
    retries: 010
    scale: -0.5
    gzip: No
    timeout: 1h 30m
    nodes: one
    only: {measurement: [a, "b*"], tags: {site: 1.10}}
    order: oldest_first
`), testCatalog)
	if err != nil {
		t.Fatal(err)
	}
	wantDrain := drain.DefaultOptions()
	wantDrain.Order, wantDrain.Only = "oldest_first", drain.Only{Measurement: []string{"a", "b*"}, Tags: map[string][]string{"site": {"1.10"}}}
	want := &Config{
		File:  filepath.Join(dir, "f.yaml"),
		Spool: Spool{Dir: option.Path(filepath.Join(dir, "..", "spool")), MaxSize: 2e9, WhenFull: "drop_oldest", History: defaultSpool.History, HistorySize: 1 << 30},
		Admin: Admin{Listen: AdminOff, LateAfter: defaultAdmin.LateAfter},
		Log:   Log{Level: "debug", Format: "json"},
		Inputs: []Input{
			{"z", "mqtt", &inputOptions{Protocol: "3.1.1", Users: map[string]option.Secret{"1001": "0123"}}},
			{"a", "mqtt", &inputOptions{Protocol: "5"}},
		},
		Routes:   c.Routes,
		Alerts:   selfcheck.DefaultOptions(),
		Presence: presence.DefaultOptions(),
		Sinks: []Sink{{"db", "influxdb", &sinkOptions{
			Login: Login{"true", "1e3"}, URL: "http://db.example:8181", Version: 2, Retries: 10, Scale: -0.5, Gzip: new(false),
			Timeout: option.Duration(90 * time.Minute), Dir: option.Path(filepath.Join(dir, "out")), Nodes: []string{"one"},
		}, wantDrain}},
		Warnings: c.Warnings,
	}
	if !reflect.DeepEqual(c, want) {
		t.Errorf("got  %+v %+v\nwant %+v %+v", c, sinkOf(c), want, sinkOf(want))
	}
	if r := c.Routes[0]; r.Topic != "bms/{device}" || r.Format != "json" || r.Decoder == nil || !reflect.DeepEqual(r.Inputs, []string{"z"}) {
		t.Errorf("route: %+v", r)
	}
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, valid+"spool:\nadmin:\n")
	dir, _ := filepath.Abs("data/spool")
	if c.Spool != (Spool{Dir: option.Path(dir), WhenFull: "block", History: option.Duration(7 * 24 * time.Hour), HistorySize: 1 << 30}) || c.Admin.Listen != "127.0.0.1:8686" || c.Admin.Token != "" ||
		c.Log != (Log{"info", "text"}) || sinkOf(c).Gzip != nil || c.Warnings != nil {
		t.Errorf("%+v", c)
	}
	if got := defaultSpoolDir("/etc/edgespool"); got != "/var/lib/edgespool" {
		t.Errorf("beside a system file: %s", got)
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = valid + "    username: Süd\n    password: |-\n      a\n      \tb\n"
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		return text
	}
	dir := t.TempDir()
	want, err := Load(write(t, dir, "f", clean), testCatalog)
	if err != nil || sinkOf(want).Login != (Login{"Süd", "a\n\tb"}) {
		t.Fatalf("%+v, %v", want, err)
	}
	for name, content := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\uFEFF" + clean,
		"UTF-16 LE":        utf16(unicode.LittleEndian),
		"UTF-16 BE":        utf16(unicode.BigEndian),
		"no last newline":  strings.TrimSuffix(clean, "\n"),
		"document markers": "%YAML 1.2\n---\n" + clean + "...\n",
		"comments":         "# top\n" + strings.Replace(clean, "routes:\n", "routes: # why\n\n\t\n", 1),
		"tab after colon":  strings.Replace(clean, "type: influxdb", "type:\tinfluxdb\t", 1),
		"anchors": `x-base: &base {type: influxdb, url: overridden, username: &name Süd}
x-more: &more {username: ignored, password: "a\n\tb"}
` + edited("    type: influxdb\n", "    <<: [*base, *more]\n"),
		"JSON": "{\n\t\"$schema\": \"x\",\n\t\"inputs\":{\"local\":{\"type\":\"mqtt\"}},\n\t\"routes\": [\n\t\t{\n\t\t\t\"topic\": \"tele\\/#\",\n\t\t\t\"format\": \"tasmota\"\n\t\t}\n\t],\n" +
			`"sinks":{"db":{"type":"influxdb","version":3,"url":"http://db.example","username":"S\u00fcd","password":"a\n\tb"}}}`,
	} {
		if got, err := Load(write(t, dir, "f", content), testCatalog); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestOtherSpellingsOfKeysAndChoicesMeanTheSame(t *testing.T) {
	const usual = valid + "    version: 2\n    only: {tags: {Site: a}}\nspool: {max_size: 1GB, when_full: drop_oldest}\nlog: {level: warn}\n"
	want := mustParse(t, usual)
	for word, others := range map[string][]string{
		"sinks:": {"Sinks:", "SINKS:"}, "type: influxdb": {"Type: Influx-DB"}, "url:": {"URL:"}, "topic:": {"Topic:"}, "tags:": {"Tags:"},
		"max_size": {"max-size", "maxSize", "MAX_SIZE", "max size"}, "drop_oldest": {"drop oldest", "DropOldest"},
		"version: 2": {"version: v2", "version: 2.7", "version: 2.X", "version: 2.7.11"}, "warn": {"WARNING"},
	} {
		for _, other := range others {
			if got := mustParse(t, strings.Replace(usual, word, other, 1)); !reflect.DeepEqual(got, want) {
				t.Errorf("%s gives %+v", other, got)
			}
		}
	}
	if tags := want.Sinks[0].Drain.Only.Tags; tags["Site"] == nil {
		t.Errorf("a name of the user's was respelled: %v", tags)
	}
}

func TestVariables(t *testing.T) {
	t.Setenv("SET", "x")
	t.Setenv("EMPTY", "")
	for written, want := range map[string]string{
		"${SET}": "x", "a${SET}b${SET}": "axbx", `"${SET}"`: "x", "'${SET}'": "x", "${SET:-y}": "x", "${UNSET:-y z}": "y z", "${EMPTY:-y}": "y",
		"${UNSET:-tcp://h:1}": "tcp://h:1", `"${UNSET:-a,b}"`: "a,b", "$${SET}": "${SET}", "$SET$$": "$SET$$", "${UNSET:-}": "", "${EMPTY}": "",
	} {
		for _, source := range []string{
			valid + "    username: " + written + " # ${UNSET}\n",
			edited("\n    type: influxdb\n    url: http://db.example", " {type: influxdb, url: http://db.example, username: "+written+"}"),
		} {
			if got := sinkOf(mustParse(t, source)).Username; got != want {
				t.Errorf("%s gives %q, want %q", written, got, want)
			}
		}
	}
	if got := sinkOf(mustParse(t, valid+"    version: ${UNSET:-}\n    timeout: ${EMPTY}\n")); got.Version != 3 {
		t.Errorf("an empty variable should leave the default: %+v", got)
	}
}

func TestASecretKeepsItsExactText(t *testing.T) {
	for _, text := range []string{"0123", "0x1F", "1_000", "1.50", "+1", "1e3", "No", "TRUE", ".inf", ".NaN", "12:30:45", "2024-01-01", "a#b", "a  b", "99999999999999999999999",
		"tcp://h:1883/x", "127.0.0.1:1883", "a:b", ":1883", "-a", "a-", "a'b", `a"b`, "a&b", "a*b", "a!b", "a%b", "a|b", "a>b", "a?b", "a<<b", "<<a", "a...", "a---", `C:\x`,
	} {
		c := mustParse(t, valid+"    password: "+text+"\nadmin: {token: "+text+", listen: off}\n")
		if block, flow := string(sinkOf(c).Password), string(c.Admin.Token); block != text || flow != text {
			t.Errorf("%q became %q, and in braces %q", text, block, flow)
		}
	}
}

func TestEachDocumentedWayKeepsASecretThatLooksLikeAVariable(t *testing.T) {
	t.Setenv("ECRET1", "other")
	dir := t.TempDir()
	write(t, dir, "f.env", "PASSWORD=$ECRET1\n")
	write(t, dir, "password", "$ECRET1\n")
	for _, line := range []string{"password: '$ECRET1'", "password: ${PASSWORD}", "password_file: password"} {
		c, err := Load(write(t, dir, "f.yaml", valid+"    "+line+"\n"), testCatalog)
		if err != nil || sinkOf(c).Password != "$ECRET1" {
			t.Errorf("%s does not give the secret: %v", line, err)
		}
	}
}

func TestATypedSecretIsKeptOrRefusedButNeverAltered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[a0<.?:=~%@,+\\-][a0 \t!-/:-@\[-`+"`"+`{-~]{0,6}[a0!-/:-@]`).Draw(t, "text")
		written := text
		if rapid.Bool().Draw(t, "quoted") {
			written = "'" + strings.ReplaceAll(text, "'", "''") + "'"
		} else if strings.Contains(text, " #") || strings.Contains(text, "\t#") {
			t.Skip("a comment")
		}
		c, err := Parse(valid+"    password: "+written+"\n", "f", testCatalog)
		if !strings.Contains(text, "${") && (err == nil && string(sinkOf(c).Password) != text || err != nil && written != text) {
			t.Fatalf("%v, %v", c, err)
		}
	})
}

func TestAVariableNeverBecomesYAML(t *testing.T) {
	t.Setenv("SECRET", "")
	piece := rapid.SampledFrom([]string{"\n", "version: 1", "}", ", ", "#", `"`, "'", "${SECRET}", "$${", "*a", " ", "\\", "ü", "“"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "text"), "")
		os.Setenv("SECRET", text)
		c, err := Parse(valid+"    password: ${SECRET}\n    username: "+strconv.Quote(strings.ReplaceAll(text, "${", "$${")), "f", testCatalog)
		if err != nil || sinkOf(c).Login != (Login{text, option.Secret(strings.TrimRight(text, "\n"))}) || sinkOf(c).Version != 3 {
			t.Fatalf("%+v, %v", c, err)
		}
	})
}

func TestASecretComesFromAFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "secret", "\uFEFF pass word \r\n  \r\n")
	source := edited("{type: mqtt}", "{type: mqtt, users: {bob_file: secret}}") + "    password: ${UNSET:-}\n    password_file: secret\n"
	c, err := Load(write(t, dir, "f.yaml", source), testCatalog)
	if err != nil {
		t.Fatal(err)
	}
	if a, b := sinkOf(c).Password, c.Inputs[0].Options.(*inputOptions).Users["bob"]; a != " pass word" || b != a {
		t.Errorf("got %q and %q", string(a), string(b))
	}
}

func TestWhatCopyingLeavesAroundAValueDoesNotCount(t *testing.T) {
	t.Setenv("NAME", "ann\r\n")
	want := sinkOf(mustParse(t, valid+"    username: ann\n    password: a b\n    dir: out\n"))
	for _, lines := range []string{
		"    username: ann\u00a0\n    password: a b\u200b\n    dir: \u202aout\n",
		"    username\u200b: ann\u3000\n    password: >\n      a b\n    dir: out\ufeff\n",
		"    username: ${NAME}\n    password: |\n      a b\n",
	} {
		if got := sinkOf(mustParse(t, valid+lines)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %q, %q and %q", lines, got.Username, string(got.Password), got.Dir)
		}
	}
	got := sinkOf(mustParse(t, valid+"    username: 'ann\u00a0'\n    nodes: ['a, b', -1]\n"))
	if got.Username != "ann\u00a0" || !reflect.DeepEqual(got.Nodes, []string{"a, b", "-1"}) {
		t.Errorf("quotes give %q and %q", got.Username, got.Nodes)
	}
}

func TestATildeIsTheHomeFolder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	if got := sinkOf(mustParse(t, valid+"    dir: ~/out\n")).Dir; string(got) != filepath.Join(home, "out") {
		t.Errorf("got %s", got)
	}
}

func TestRoutesLoadWithoutTheSecrets(t *testing.T) {
	routes, err := LoadRoutes(write(t, t.TempDir(), "f.yaml", valid+"    password: ${UNSET}\n"), testCatalog)
	if err != nil || len(routes) != 1 || routes[0].Topic != "tele/#" {
		t.Errorf("%+v, %v", routes, err)
	}
}

func TestPartsWithoutEffectArePointedOut(t *testing.T) {
	for routes, want := range map[string]string{
		`[{topic: "a/#", format: json}, {topic: "a/{x}/b", format: json}]`:                                         "f.yaml:2: routes[1]: no message reaches this route",
		`[{topic: "a/+", format: json}, {topic: "a/{x}", format: json, inputs: one}]`:                              "routes[1]: no message reaches",
		`[{topic: a, format: json, inputs: one}, {topic: a, format: json, inputs: two}, {topic: a, format: json}]`: "routes[2]: no message reaches",
		`[{topic: a, format: json, inputs: one}]`:                                                                  "f.yaml:1: inputs.two: no route applies",
		`[{topic: "a/*", format: json}]`:                                                                           "routes[0].topic: a * in a topic is no wildcard",
		`[{topic: "a/+", format: json}, {topic: "a/#", format: json}]`:                                             "",
		`[{topic: "#", format: json}, {topic: "$SYS/load", format: json}]`:                                         "",
		`[{topic: "#", format: json, inputs: one}, {topic: a, format: json}]`:                                      "",
	} {
		c := mustParse(t, "inputs: {one: {type: mqtt}, two: {type: mqtt}}\nroutes: "+routes+"\nsinks: {db: {type: influxdb, url: http}}")
		if got := Faults(c.Warnings).Error(); !strings.Contains(got, want) || len(c.Warnings) != min(1, len(want)) {
			t.Errorf("%s: got %q, want %q", routes, got, want)
		}
	}
}
