package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config/option"
)

func faultsOf(t testing.TB, source string) Faults {
	t.Helper()
	c, err := Parse(source, "f", testCatalog)
	faults, ok := errors.AsType[Faults](err)
	if !ok || c != nil {
		t.Fatalf("got %+v and %v, want faults, for:\n%.500s", c, err, source)
	}
	return faults
}

func TestOneMistakeGivesOneFaultThatNamesLineAndCause(t *testing.T) {
	t.Setenv("EMPTY", "")
	for name, tc := range map[string]struct{ source, want string }{
		"misspelt key":            {valid + "    pasword: x", `f:9: sinks.db.pasword: unknown key; did you mean "password"?`},
		"misspelt required key":   {edited("url:", "ulr:"), `f:8: sinks.db.ulr: unknown key; did you mean "url"?`},
		"short key like no other": {valid + "    qos: 1", "f:9: sinks.db.qos: unknown key; choose from"},
		"list without brackets":   {valid + "    nodes: a, b", "f:9: sinks.db.nodes: this reads as one item"},
		"list with wide commas":   {valid + "    nodes: [a，b]", "f:9: sinks.db.nodes[0]: this reads as one item"},
		"dashes without spaces":   {valid + "    nodes:\n      -a\n      -b", "f:9: sinks.db.nodes: this reads as one item"},
		"wide colon":              {valid + "    username：ann", "f:9: not valid YAML: this line has a wide colon"},
		"misspelt section":        {edited("sinks:", "Sink:"), `f:5: Sink: unknown key; did you mean "sinks"?`},
		"misspelt in camel case":  {valid + "spool: {maxSise: 1GB}", `did you mean "max_size"?`},
		"key in two spellings":    {valid + "    URL: http://other", "f:9: sinks.db.url: this key is given twice, first on line 8"},
		"key that is turned off":  {valid + "    _username: x", `f:9: sinks.db._username: unknown key`},
		"check under other case":  {valid + "    TLS:\n      ServerName: x\n      CA: absent.pem", "f:11: sinks.db.tls.ca: open "},
		"negative version":        {valid + "    version: -1", "f:9: sinks.db.version: unknown value"},
		"another program's key":   {edited("url:", "host:"), `f:8: sinks.db.host: unknown key; did you mean "url"?`},
		"another's section":       {edited("sinks:", "outputs:"), `f:5: outputs: unknown key; did you mean "sinks"?`},
		"key a level too high":    {valid + "    ca_file: ca.pem", "f:9: sinks.db.ca_file: unknown key; did you mean tls: {ca: ...}?"},
		"variable without braces": {valid + "    password: $DB_PASSWORD", "f:9: sinks.db.password: a variable is written ${NAME}"},
		"the same, in quotes":     {edited("mqtt}", `mqtt, users: {bob: "$UNSET"}}`), "f:2: inputs.local.users.bob: a variable is written ${NAME}"},
		"foreign key":             {valid + "log: {colour: red}", "f:9: log.colour: unknown key; choose from level, format"},
		"key of another format":   {edited("tasmota}", "json, aliases: {a: b}}"), "f:4: routes[0].aliases: unknown key"},
		"misspelt type":           {edited("influxdb", "influx"), `f:7: sinks.db.type: unknown type "influx"; did you mean "influxdb"?`},
		"no type":                 {edited("    type: influxdb\n", ""), "f:6: sinks.db.type: this key is required; choose from influxdb"},
		"type of a full build":    {edited("influxdb", "Postgres"), "f:7: sinks.db.type: this is a slim build, which leaves out postgres"},
		"unknown format":          {edited("tasmota", "xml"), `f:4: routes[0].format: unknown format "xml"; choose from json, tasmota`},
		"bad topic":               {edited("tele/#", "tele/#/x"), "f:4: routes[0].topic: "},
		"unknown input":           {edited("tasmota}", "tasmota, inputs: [locl]}"), `f:4: routes[0].inputs[0]: unknown input "locl"; did you mean "local"?`},
		"input with other signs":  {edited("tasmota}", "tasmota, inputs: [lo-cal]}"), `unknown input "lo-cal"; did you mean "local"?`},
		"port 0 alone":            {valid + "admin: {listen: 0}", "f:9: admin.listen: write an address and a port"},
		"wrong value":             {valid + "    version: 4", `f:9: sinks.db.version: unknown value "4"; choose from 1, 2, 3`},
		"near value":              {valid + "log: {level: warm}", `did you mean "warn"?`},
		"missing key":             {edited("    url: http://db.example\n", ""), "f:6: sinks.db.url: this key is required. Address of the server."},
		"empty required key":      {edited("http://db.example", "${EMPTY}"), "f:8: sinks.db.url: this key must not be empty"},
		"empty user password":     {edited("mqtt}", "mqtt, users: {bob: ${EMPTY}}}"), "f:2: inputs.local.users.bob: the variable is empty"},
		"no value":                {valid + "    password: #1", "f:9: sinks.db.password: no value"},
		"bare duration":           {valid + "    timeout: 30", "f:9: sinks.db.timeout: not a duration: 30 has no unit; write 30s"},
		"size without a unit":     {valid + "spool:\n  max_size: 512", "f:10: spool.max_size: 512B is too small"},
		"number out of range":     {valid + "    retries: 256", "out of range"},
		"decimal comma":           {valid + "    scale: 1,5", "with a point"},
		"not a boolean":           {valid + "    gzip: maybe", "expected true or false"},
		"list for a value":        {valid + "    username: [a]", "expected a single value"},
		"value for keys":          {valid + "    tls: true", "f:9: sinks.db.tls: expected keys, as in {ca: ...}"},
		"list of inputs":          {edited("local: {", "- {"), "f:1: inputs: each input stands under a name"},
		"input without a name":    {edited("local: {type: mqtt}", "type: mqtt"), "f:1: inputs: each input stands under a name"},
		"no input":                {edited("  local: {type: mqtt}\n", ""), "f:1: inputs: at least one input is needed"},
		"no route":                {edited("\n  - {topic: \"tele/#\", format: tasmota}", " []"), "f:3: routes: at least one route is needed"},
		"odd name":                {edited("db:", "../db:"), "f:6: sinks.*: a name has"},
		"names alike":             {valid + "  DB: {type: influxdb, url: http}", `f:9: sinks.DB: this name differs only in letter case from "db" on line 6`},
		"repeated key":            {valid + "    url: http://other", "f:9: url: this key is given twice, first on line 8"},
		"connector's own check":   {valid + "    tls:\n      server_name: x\n      ca: absent.pem", "f:11: sinks.db.tls.ca: open "},
		"drain's own check":       {valid + "    only:\n      tags:\n        a.b: []", "f:11: sinks.db.only.tags.a.b: an empty list"},
		"open admin":              {valid + "admin: {listen: ':8686'}", "f:9: admin.token: other machines can reach"},
		"port alone":              {valid + "admin: {listen: 8686}", "f:9: admin.listen: write an address and a port"},
		"unset variable":          {edited("http://db.example", "${UNSET}"), "f:8: sinks.db.url: the environment variable UNSET is not set"},
		"malformed variable":      {valid + "    username: ${A-b}", "write $${"},
		"nested variable":         {valid + "    username: ${A:-${B}}", "cannot hold another variable"},
		"variable in a key":       {valid + "    only: {tags: {${A}: x}}", "not in keys"},
		"secret and its file":     {valid + "    password: a\n    password_file: b", "f:10: sinks.db.password_file: give either"},
		"absent secret file":      {valid + "    password_file: absent", "f:9: sinks.db.password_file: cannot read this file"},
		"escapes in a path":       {valid + `    dir: "C:\temp\new"`, "single quotes"},
		"unknown escape":          {valid + `    dir: "C:\data"`, "f:9: not valid YAML: a backslash"},
		"tab":                     {valid + "\tversion: 1", "f:9: this line is indented with a tab"},
		"tab after spaces":        {edited("    type: influxdb", "  \ttype: influxdb"), "f:7: this line is indented with a tab"},
		"no-break spaces":         {edited("  local", "\u00a0\u00a0local"), "f:2: this line is indented with no-break"},
		"typographic quotes":      {valid + "    password: “abc”", "f:9: sinks.db.password: these are typographic quotes"},
		"another encoding":        {valid + "    username: S\xfcd", "f:9: this is not UTF-8"},
		"unquoted named level":    {edited(`"tele/#"`, "bms/{device}"), "f:4: not valid YAML"},
		"second document":         {valid + "---\nlog: {}", "f:10: a second document"},
		"merge of a value":        {valid + "    <<: x", "f:9: << takes the alias"},
		"deep brackets":           {strings.Repeat("[", 100_000), "f:1: nested more than 32"},
		"deep dashes":             {strings.Repeat("- ", 100_000), "f:1: nested more than 32"},
		"too many keys":           {strings.Repeat("a: 1\n", maxKeys+1), "f:20001: more than 20000 keys"},
		"copied with its fence":   {"```yaml\n" + valid + "```", "f:1: not valid YAML: remove the ``` lines"},
		"comment of another kind": {"// site\n" + valid, "f:1: not valid YAML: a comment starts with #"},
		"no-break space":          {edited("type: influxdb", "type:\u00a0influxdb"), "f:7: not valid YAML: this line has a no-break space"},
		"alias bomb":              {aliasBomb(), "the aliases expand to more than 4MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			if faults := faultsOf(t, tc.source); len(faults) != 1 || !strings.Contains(faults.Error(), tc.want) {
				t.Errorf("got:\n%v\nwant only: %s", faults, tc.want)
			}
		})
	}
}

func aliasBomb() string {
	source := "x-0: &a0 [x]\n"
	for i := range 80 {
		source += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	return source + valid + "    nodes: *a80"
}

func TestAllFaultsAreListedInTheOrderOfTheFile(t *testing.T) {
	var lines []int
	for _, f := range faultsOf(t, `sinks:
  db:
    type: influxdb
    url: ftp://db
    url: again
    password: ${UNSET}
  other:
    type: kafka
    order: random
routes:
  - {topic: a, format: xml, inputs: nobody}
inputs: {local: {type: mqtt, protocol: 4}}
spool: {max_size: big}
`) {
		lines = append(lines, f.Line)
	}
	if got := fmt.Sprint(lines); got != "[4 5 6 8 9 11 11 12 13]" {
		t.Errorf("faults on lines %s", got)
	}
}

func TestAReportIsBounded(t *testing.T) {
	var source strings.Builder
	for i := range 10 * option.MaxFileFaults {
		fmt.Fprintf(&source, "key%d: 1\n", i)
	}
	if n := len(faultsOf(t, source.String())); n != option.MaxFileFaults+1 {
		t.Errorf("%d faults", n)
	}
}

func TestAFileThatCannotBeReadIsAFault(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		filepath.Join(dir, "absent"): "absent: cannot read the configuration",
		dir:                          "cannot read the configuration",
		write(t, dir, "huge", strings.Repeat("#", int(maxFileSize)+1)): "larger than 1MiB",
		write(t, dir, "empty", ""):                                     "has no settings",
	} {
		_, err := Load(path, testCatalog)
		if _, ok := errors.AsType[Faults](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoFaultShowsASecret(t *testing.T) {
	t.Setenv("SECRET", `hunter2"`)
	sources := []string{
		edited("http://db.example", "ftp://me:hunter2@db"),
		edited("http://db.example", "ftp://db?token=${SECRET}"),
		edited("influxdb", "${SECRET}"),
		edited("influxdb", "influxdb\n      password hunter2"),
		edited("{type: mqtt}", "{type: mqtt, users: {bob: a,hunter2}}"),
		valid + "admin: {token hunter2}",
		valid + "admin: {token: a,hunter2}",
		valid + "admin: {token=hunter2}",
		"hunter2",
	}
	for _, line := range []string{
		"password: *hunter2", "password: &hunter2", "password: !hunter2", "password: @hunter2", "password: |hunter2", "password: >hunter2",
		`password: "hunter2`, `password: "hunter2\q"`, "password: hunter2: x", "password: {hunter2", "password: [hunter2]", "password: {hunter2}",
		"password:hunter2", "password hunter2", "pasword: hunter2", "password: hunter2${", "password_file: hunter2", "password: hunter2\n   bad: indent",
		"password: hunter2\n    password: hunter2", "timeout: ${SECRET}", "version: ${SECRET}", "retries: ${SECRET}", "tls: {ca: ${SECRET}}",
	} {
		sources = append(sources, valid+"    "+line+"\n")
	}
	for _, source := range sources {
		if report := faultsOf(t, source).Error(); strings.Contains(report, "hunter2") {
			t.Errorf("the secret shows in: %s", report)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(valid + "    only: {measurement: [a, 'b'], tags: {x: ${A:-b}}}\n    username: >-\n      text\n    ? timeout\n    : !!str 5s\n")
	f.Add("x-a: &a {type: mqtt}\n" + edited("{type: mqtt}", "{<<: *a}") + "spool: {max_size: 1GB}\nadmin: {listen: off}\n")
	f.Add(`{"inputs":{"a":{"type":"mqtt"}},"routes":[{"topic":"a/{b}","format":"json","inputs":["a"]}],"sinks":{"b":{"type":"influxdb","url":"http"}}}`)
	f.Fuzz(func(t *testing.T, source string) {
		if strings.Contains(source, fileSuffix) || strings.Contains(source, "tls") {
			t.Skip("it could name any file of this machine")
		}
		c, err := Parse(source, "f", testCatalog)
		if faults, ok := errors.AsType[Faults](err); ok {
			if strings.Count(faults.Error(), "\n") != len(faults)-1 {
				t.Fatalf("a fault takes several lines: %q", faults.Error())
			}
		} else if err != nil || len(c.Inputs) == 0 || len(c.Routes) == 0 || len(c.Sinks) == 0 {
			t.Fatalf("%+v, %v", c, err)
		}
	})
}
