package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold removes the differences that do not change which word is meant, as between max_size, max-size and MaxSize.
// A sign at the start stays: it may be a minus, or meant to turn a key off.
func fold(word string) string {
	if word = strings.ToLower(strings.TrimSpace(word)); word == "" {
		return ""
	}
	return word[:1] + separators.Replace(word[1:])
}

// spelled returns the one of words that text spells, or "".
func spelled(text string, words []string) string {
	if slices.Contains(words, text) {
		return text
	}
	text = fold(text)
	if at := slices.IndexFunc(words, func(word string) bool { return fold(word) == text }); at >= 0 {
		return words[at]
	}
	return ""
}

// sameName is spelled for names that the user has given, where only letter case makes no difference: line-1 and line_1 may both exist.
func sameName(text string, names []string) string {
	if at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(text)) }); at >= 0 {
		return names[at]
	}
	return ""
}

var (
	// release is a version as its makers write it, such as v2, 1.8 or 1.x.
	release = regexp.MustCompile(`^v?((\d+)(?:\.(?:\d+|x))*)$`)
	// otherNames are folded. Each counts only where what it stands for is a choice.
	otherNames = map[string]string{
		"warning": "warn", "warn": "warning", "json": "jsonl", "lineprotocol": "influx",
		"postgresql": "postgres", "rabbitmq": "amqp", "sparkplugb": "sparkplug", "lark": "feishu",
	}
)

// Chosen returns the one of choices that text spells or is another name for, or "". Flags read their values by it too.
func Chosen(text string, choices []string) string {
	if match := release.FindStringSubmatch(fold(text)); match != nil {
		return cmp.Or(spelled(text, choices), spelled(match[1], choices), spelled(match[2], choices))
	}
	return cmp.Or(spelled(text, choices), spelled(otherNames[fold(text)], choices))
}

// foreignKeys are folded, and give our keys for what other programs call so.
var foreignKeys = map[string][]string{
	"outputs": {"sinks"}, "output": {"sinks"}, "sources": {"inputs"},
	"host": {"url", "listen"}, "port": {"url", "listen"}, "address": {"url", "listen"}, "broker": {"url"}, "server": {"url"}, "servers": {"url"},
	"db": {"database"}, "dataformat": {"format"}, "path": {"dir"}, "above": {"max"}, "below": {"min"},
	"ssl": {"tls"}, "ca": {"tls.ca"}, "cafile": {"ca", "tls.ca"}, "tlsca": {"tls.ca"},
	"cert": {"tls.cert"}, "certfile": {"cert", "tls.cert"}, "tlscert": {"tls.cert"}, "keyfile": {"key", "tls.key"}, "tlskey": {"tls.key"},
}

// meantKey returns the key, with any level below it, that an unknown one most likely stands for, or "".
func meantKey(word string, known []string) string {
	for _, key := range foreignKeys[fold(word)] {
		if first, _, _ := strings.Cut(key, "."); slices.Contains(known, first) {
			return key
		}
	}
	return nearest(word, known)
}

// nearest returns the choice that word most likely misspells, or "".
func nearest(word string, choices []string) string {
	if word = fold(word); word == "" || len(word) > 64 {
		return ""
	}
	best, least := "", min(3, 1+len(word)/3)+1
	for _, choice := range choices {
		folded := fold(choice)
		distance := levenshtein.ComputeDistance(word, folded)
		// Of a short word, two letters may be swapped, but not replaced.
		if longer := max(len(word), len(folded)); distance >= longer || longer <= 3 && distance > 1 && strings.Trim(word, folded) != "" {
			continue
		}
		if min(len(word), len(folded)) >= 3 && (strings.Contains(folded, word) || strings.HasPrefix(word, folded)) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}

// advise names the likely choice, or else all of them.
func advise(likely string, choices []string) string {
	if outer, inner, nested := strings.Cut(likely, "."); nested && !slices.Contains(choices, likely) {
		return fmt.Sprintf("did you mean %s: {%s: ...}?", outer, inner)
	}
	if likely != "" {
		return fmt.Sprintf("did you mean %q?", likely)
	}
	return "choose from " + strings.Join(choices, ", ")
}
