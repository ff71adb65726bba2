package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const referencePattern = `\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}\n]*)?\}`

var (
	reference = regexp.MustCompile(referencePattern)
	// anyOpening matches an escaped opening, a whole reference, or an opening that is neither.
	anyOpening = regexp.MustCompile(`\$\$\{|` + referencePattern + `|\$\{`)

	// Unicode keeps these code points for a program's own use, so no file has them.
	masker   = strings.NewReplacer("{", "\uFDD0", "}", "\uFDD1", ":", "\uFDD2")
	unmasker = strings.NewReplacer("\uFDD0", "{", "\uFDD1", "}", "\uFDD2", ":")
)

// maskReferences hides the punctuation of each ${NAME} from the parser, which would take it for
// structure in {token: ${NAME}}.
func maskReferences(source string) string {
	return reference.ReplaceAllStringFunc(source, masker.Replace)
}

// lookup finds a variable in the environment, or else in the secrets file.
func (l *loader) lookup(name string) (value string, set bool) {
	if value, set = lookupEnv(name); !set {
		value, set = l.secrets[name]
	}
	return value, set
}

var inQuotes = regexp.MustCompile(`^(?:"[^"]*"|'[^']*')$`)

// lookupEnv removes what a file of variables may have left on a value: a line ending, and the quotes that Docker's
// --env-file passes on. Quotes stay on variables that are not our own.
func lookupEnv(name string) (value string, set bool) {
	value, set = os.LookupEnv(name)
	if value = strings.TrimRight(value, "\r\n"); setting.MatchString(name) && inQuotes.MatchString(value) {
		value = value[1 : len(value)-1]
	}
	return value, set
}

func getenv(name string) string {
	value, _ := lookupEnv(name)
	return value
}

var braceless = regexp.MustCompile(`^\$[A-Z][A-Z0-9_]+$`)

// isBracelessVariable reports whether a shell would take n for a variable. As there, single quotes make it text.
func (n *node) isBracelessVariable() bool { return n.quote != '\'' && braceless.MatchString(n.text) }

// expand replaces the references in the text of one value. What a variable holds is never looked at again.
func (l *loader) expand(text string) (expanded string, faults []error) {
	expanded = anyOpening.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			faults = append(faults, errors.New("a variable is written ${NAME} or ${NAME:-default}; for the text ${ itself write $${"))
			return ""
		}
		name, fallback, hasFallback := strings.Cut(match[2:len(match)-1], ":-")
		value, set := l.lookup(name)
		switch {
		case strings.Contains(fallback, "${"):
			faults = append(faults, fmt.Errorf("the default of %s cannot hold another variable", name))
		case value == "" && hasFallback:
			return fallback
		case !set:
			faults = append(faults, fmt.Errorf("the environment variable %[1]s is not set; set it, write it in %[2]s, or give a default with ${%[1]s:-default}",
				name, filepath.Base(SecretsFile(l.File))))
		}
		return value
	})
	return expanded, faults
}

var urlPassword = regexp.MustCompile(`(://[^:/@\s]*:)\S*@`)

// conceal cleans a connector's message about n, which may quote the value: any variable may hold a
// secret, and so may a URL.
func (l *loader) conceal(message string, n *node) string {
	// A shorter value would match all over the message, and be guessed from the holes.
	const shortest = 4
	n.eachScalar(func(text string) {
		for _, match := range reference.FindAllStringSubmatch(text, -1) {
			if value, _ := l.lookup(match[1]); len(value) >= shortest {
				quoted := fmt.Sprintf("%q", value)
				name := "${" + match[1] + "}"
				message = strings.NewReplacer(value, name, quoted[1:len(quoted)-1], name).Replace(message)
			}
		}
	})
	return urlPassword.ReplaceAllString(message, "${1}[secret]@")
}
