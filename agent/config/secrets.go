package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"
)

// SecretsFile names the file of variables that goes with a configuration. The loader reads it, and
// not the service manager, so that it works the same under each of them and for a command run by hand.
func SecretsFile(config string) string {
	return strings.TrimSuffix(config, filepath.Ext(config)) + ".env"
}

var (
	assignment = regexp.MustCompile(`^(?:export\s+)?([A-Za-z_]\w*)\s*=(.*)$`)
	comment    = regexp.MustCompile(`\s#`)
)

// ReadSecrets reads lines of NAME=value. A missing file holds none. Its error is a Faults.
//
// The dotenv libraries expand $ and backslashes, which would silently change a password.
func ReadSecrets(path string) (map[string]string, error) {
	r, secrets, lines := newReport(path), map[string]string{}, map[string]int{}
	text, err := readText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.add(0, "", "cannot read the secrets: %v", err)
	}
	for i, line := range strings.Split(newlines.Replace(text), "\n") {
		if line = trimInvisible(line); line == "" || line[0] == '#' {
			continue
		}
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			r.add(i+1, "", "expected NAME=value")
			continue
		}
		name := match[1]
		value, err := secretValue(match[2])
		if err != nil {
			r.add(i+1, name, "%v", err)
		} else if first := lines[name]; first > 0 {
			r.add(i+1, name, "this variable is given twice, first on line %d", first)
		}
		secrets[name], lines[name] = value, i+1
	}
	return secrets, r.Err()
}

func secretValue(written string) (string, error) {
	value := trimInvisible(written)
	switch first, _ := utf8.DecodeRuneInString(value); {
	case strings.ContainsRune(value, utf8.RuneError):
		return "", errors.New("this is not UTF-8 text; save the file as UTF-8")
	case first == '"' || first == '\'':
		if len(value) < 2 || value[len(value)-1] != value[0] {
			return "", errors.New("a value that starts with a quote must end the line with it; a comment takes a line of its own")
		}
		return value[1 : len(value)-1], nil
	case strings.ContainsRune(typographicQuotes, first):
		return "", errors.New(`these are typographic quotes; type straight ones (")`)
	case comment.MatchString(written):
		return "", errors.New("the # may start a comment or belong to the value; quote the value, or give the comment a line of its own")
	}
	return value, nil
}
