//go:build dist && linux

package dist

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// unpackDeb returns a folder with the files of a package.
func unpackDeb(t *testing.T, deb string) string {
	root := t.TempDir()
	run(t, exec.Command("dpkg-deb", "--extract", deb, root))
	return root
}

func TestTheManualIsWholeAndItsLinksWork(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)\s:#]+)(?:#[^)]*)?\)`)
	program := unpack(t, "edgespool_*_linux-amd64.tar.gz")
	for _, root := range []string{
		filepath.Dir(program), filepath.Dir(unpack(t, "edgespool-slim_*_linux-amd64.tar.gz")),
		filepath.Join(unpackDeb(t, artifact(t, "edgespool_*_linux-amd64.deb")), "usr/share/doc/edgespool"),
	} {
		for _, name := range strings.Fields(run(t, exec.Command("git", "-C", repository, "ls-files", "README.md", "CHANGELOG.md", "docs", "configs"))) {
			if _, err := os.Stat(filepath.Join(root, name)); err != nil {
				t.Error(err)
			}
		}
		must(t, filepath.WalkDir(root, func(page string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(page) != ".md" {
				return err
			}
			text, err := os.ReadFile(page)
			for _, to := range link.FindAllStringSubmatch(string(text), -1) {
				if _, err := os.Stat(filepath.Join(filepath.Dir(page), to[1])); err != nil {
					t.Errorf("%s: the link to %s leads nowhere", page, to[1])
				}
			}
			return err
		}))
		// This example needs its point list.
		run(t, exec.Command(program, "check", filepath.Join(root, "configs", "modbus-influxdb.yaml")))
	}
}

func TestThePackagedProgramDoesTheJobsOfTheManual(t *testing.T) {
	jobs := exec.Command("go", "test", "-count=1", "-parallel=4", "../jobs")
	jobs.Env = append(os.Environ(), "EDGESPOOL_BINARY="+filepath.Join(unpackDeb(t, artifact(t, "edgespool_*_linux-amd64.deb")), "usr/bin/edgespool"))
	t.Log(run(t, jobs))
}
