package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/test/servers"
)

const repository = "../.."

// readAll returns, by path, the files with this extension at or below the roots.
func readAll(t *testing.T, extension string, roots ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, root := range roots {
		// A root may be absent from a partial checkout; the tests fail if they find nothing at all.
		_ = fs.WalkDir(os.DirFS(repository), root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != extension {
				return err
			}
			text, err := os.ReadFile(filepath.Join(repository, path))
			if err != nil {
				t.Error(err)
			}
			texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
			return nil
		})
	}
	if len(texts) == 0 {
		t.Fatalf("no %s file in %v", extension, roots)
	}
	return texts
}

func TestEveryPublishedConfigurationIsValid(t *testing.T) {
	sources := readAll(t, ".yaml", "configs", "cmd/edgespool/builtin.yaml")
	fenced := regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
	for path, source := range sources {
		sources[path] = listKey.ReplaceAllStringFunc(source, func(entry string) string {
			list, _ := filepath.Abs(filepath.Join(repository, filepath.Dir(path), strings.Fields(entry)[1])) // Or else it is not found.
			return "points: '" + list + "'"
		})
	}
	for path, page := range readAll(t, ".md", "README.md", "docs") {
		for _, at := range fenced.FindAllStringSubmatchIndex(page, -1) {
			if strings.HasPrefix(page[at[2]:at[3]], "# configs/") {
				continue // It is a part for a centre to sign, which test/jobs does.
			}
			// Blank lines in place of the page give a fault the page's own line number.
			line := strings.Count(page[:at[2]], "\n")
			sources[fmt.Sprintf("%s after line %d", path, line)] = strings.Repeat("\n", line) + withItsScript(t, withItsList(t, completed(page[at[2]:at[3]]), page), page[at[3]:])
		}
	}
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			cfg, err := config.Parse(withItsSurroundings(t, source), "yaml", catalog())
			if err != nil && strings.Contains(err.Error(), "this is a slim build") {
				t.Skip("it needs the full build")
			}
			if err != nil {
				t.Fatal(err)
			}
			if len(cfg.Warnings) > 0 {
				t.Error(config.Faults(cfg.Warnings))
			}
			if err := validateBySchema(t, source); err != nil {
				t.Errorf("an editor would object: %v", err)
			}
		})
	}
}

var listKey = regexp.MustCompile(`\bpoints: +[\w.-]+\.csv`)

// withItsList points a configuration's point list to the first CSV on its page.
func withItsList(t *testing.T, source, page string) string {
	list := regexp.MustCompile("(?ms)^```csv\n(.*?)^```").FindStringSubmatch(page)
	if list == nil {
		return source
	}
	return listKey.ReplaceAllLiteralString(source, "points: '"+saved(t, list[1])+"'")
}

// completed adds the sections that an excerpt leaves out.
func completed(source string) string {
	has := func(section string) bool { return regexp.MustCompile(`(?m)^ *` + section + `:`).MatchString(source) }
	if has("remote") {
		return source
	}
	if !has("inputs") {
		source += "inputs: {local: {type: broker}}\n"
		if !has("routes") {
			source += "routes: [{topic: '#', format: json}]\n"
		}
	}
	if !has("sinks") {
		source += "sinks: {out: {type: file, dir: out}}\n"
	}
	return source
}

// withItsScript points a configuration's script_file to the next JavaScript on its page.
func withItsScript(t *testing.T, source, restOfPage string) string {
	script := regexp.MustCompile("(?ms)^```js\n(.*?)^```").FindStringSubmatch(restOfPage)
	if script == nil {
		return source
	}
	return regexp.MustCompile(`\bscript_file: +[^\s,}]+`).ReplaceAllLiteralString(source, "script_file: '"+saved(t, script[1])+"'")
}

func saved(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// withItsSurroundings sets the variables that a configuration needs, and points it to real
// certificates and secrets.
func withItsSurroundings(t *testing.T, source string) string {
	for _, match := range regexp.MustCompile(`\$\{(\w+)(:-)?`).FindAllStringSubmatch(source, -1) {
		if hasDefault := match[2] != ""; hasDefault {
			t.Setenv(match[1], "")
		} else {
			t.Setenv(match[1], "a-long-example-value")
		}
	}
	certs := servers.NewCerts(t)
	return regexp.MustCompile(`\b(ca|cert|key|\w*(?:password|token|secret|url)_file): +(?:\$\{\w+\}|[^\s,}])+`).ReplaceAllStringFunc(source, func(entry string) string {
		key, _, _ := strings.Cut(entry, ":")
		path, isCert := map[string]string{"ca": certs.CAFile, "cert": certs.ServerCertFile, "key": certs.ServerKeyFile}[key]
		if !isCert {
			path = saved(t, "example-value\n")
		}
		return key + ": '" + path + "'"
	})
}
