package config

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func setAll(t *testing.T, lines string) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		t.Setenv("EDGESPOOL_"+name, value)
	}
}

func TestVariablesGiveWhatTheSameFileWould(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".", "password", "pa$${ss}\r\n")
	setAll(t, `
		INPUT_USERS_ALICE=a, ${b}
		INPUT_PROTOCOL=
		ROUTES= tele/#=Tasmota , bms/{device} = json,
		ROUTE_TAGS_SITE_NAME=north
		SINK_TYPE='InfluxDB'
		SINK_URL="http://db.example"
		SINK_PASSWORD_FILE=password
		SINK_NODES=a, b
		SINK_ONLY_TAGS_DEVICE=rack*,spare
		SPOOL_MAX_SIZE=2 GB
		LOG_LEVEL=debug`)
	t.Setenv("EDGESPOOL_SINK_TLS_SERVER_NAME", "db\r")
	got, err := FromEnvironment(testCatalog)
	if err != nil || !InEnvironment() {
		t.Fatal(err)
	}
	want := mustParse(t, `
spool: {max_size: 2GB}
log: {level: debug}
inputs: {main: {type: mqtt, users: {alice: "a, $${b}"}}}
routes:
  - {topic: "tele/#", format: tasmota, tags: {site_name: north}}
  - {topic: "bms/{device}", format: json, tags: {site_name: north}}
sinks:
  main: {type: influxdb, url: "http://db.example", password_file: password, nodes: [a, b], tls: {server_name: db}, only: {tags: {device: ["rack*", spare]}}}
`)
	got.Credentials, want.Credentials = nil, nil // Each has its own source.
	if want.File = ""; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAFaultNamesItsVariable(t *testing.T) {
	for change, want := range map[string]string{
		"SINK_URL=hunter2":        "EDGESPOOL_SINK_URL: ",
		"SINK_URL=":               "EDGESPOOL_SINK_URL: this key is required",
		"SINK_TYPE=":              "EDGESPOOL_SINK_TYPE: this key is required",
		"SINK_PASWORD=hunter2":    `EDGESPOOL_SINK_PASWORD: unknown key; did you mean "password"?`,
		"SINK_TLS_CA=missing.pem": "EDGESPOOL_SINK_TLS_CA: ",
		"ROUTES=":                 "EDGESPOOL_ROUTES: no route is given",
		"ROUTES=a=json b=json":    "is not one route",
		"ROUTES=a=jsn":            "EDGESPOOL_ROUTES: unknown format",
		"ROUTE_TOPIC=a":           "not in EDGESPOOL_ROUTE_TOPIC",
		"ROUTE_TIMEZONE=Mars":     "EDGESPOOL_ROUTE_TIMEZONE: ",
		"ADMIN_LISTEN=:8686":      "EDGESPOOL_ADMIN_TOKEN: other machines",
	} {
		t.Run(change, func(t *testing.T) {
			setAll(t, "ROUTES=a=json,b=json\nSINK_TYPE=influxdb\nSINK_URL=http://db.example\n"+change)
			_, err := FromEnvironment(testCatalog)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v, want one line with %s", err, want)
			}
		})
	}
}

func TestAFileWarnsOfTheVariablesThatItDisplaces(t *testing.T) {
	setAll(t, "SINK_URL=http://other.example\nSINK_PASSWORD=used\nSPOOL_DIR=/data")
	c, err := Load(write(t, t.TempDir(), "f.yaml", valid+"    password: ${EDGESPOOL_SINK_PASSWORD}\n"), testCatalog)
	if err != nil || len(c.Warnings) != 1 || c.Warnings[0].Key != "EDGESPOOL_SINK_URL" {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestTheSecretsFileGivesValuesAsWritten(t *testing.T) {
	dir := t.TempDir()
	path := write(t, dir, "site.yaml", valid+"    password: ${SITE_PASSWORD}\n")
	for text, want := range map[string]string{
		`SITE_PASSWORD=a$b\n${c}#d=e"`:                 `a$b\n${c}#d=e"`,
		"\ufeff# note\r\n\r\n SITE_PASSWORD = ab \r\n": "ab",
		`export SITE_PASSWORD=" a # b "`:               " a # b ",
		`SITE_PASSWORD='it's'`:                         "it's",
		`SITE_PASSWORD=#1`:                             "#1",
	} {
		write(t, dir, "site.env", text)
		if c, err := Load(path, testCatalog); err != nil || string(sinkOf(c).Password) != want {
			t.Errorf("%q does not give %q: %v", text, want, err)
		}
	}
	for text, want := range map[string]string{
		"hunter2":                                  "site.env:1: expected NAME=value",
		"SITE_PASSWORD=hunter2 # old":              "site.env:1: SITE_PASSWORD: the # may start a comment",
		"SITE_PASSWORD='hunter2":                   "must end the line",
		"SITE_PASSWORD=“hunter2”":                  "typographic",
		"SITE_PASSWORD=hunter2\xe4":                "not UTF-8",
		"SITE_PASSWORD=hunter2\nSITE_PASSWORD=new": "site.env:2: SITE_PASSWORD: this variable is given twice",
		"OTHER=hunter2":                            "write it in site.env",
	} {
		write(t, dir, "site.env", text)
		if _, err := Load(path, testCatalog); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	write(t, dir, filepath.Base(SecretsFile(path)), "SITE_PASSWORD=file")
	t.Setenv("SITE_PASSWORD", "environment")
	if c, err := Load(path, testCatalog); err != nil || sinkOf(c).Password != "environment" {
		t.Errorf("the environment did not win: %v", err)
	}
}

func FuzzSecretValue(f *testing.F) {
	f.Add(` "a" # b`)
	f.Fuzz(func(t *testing.T, written string) {
		if value, err := secretValue(written); err == nil && !strings.Contains(written, value) {
			t.Errorf("%q became %q", written, value)
		}
	})
}
