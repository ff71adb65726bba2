package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/config/option"
)

const noValue = "no value; give one or remove the key, and quote a value that starts with # or is the word null"

const typographicQuotes = "“”„‘’"

// isBlank reports whether n holds only variables that are empty. Such a value counts as absent, so
// that ${NAME:-} makes a key optional.
func (l *loader) isBlank(n *node) bool {
	if n.kind != scalar || !strings.HasPrefix(n.text, "${") {
		return false
	}
	text, faults := l.expand(n.text)
	return text == "" && faults == nil
}

// text returns the single value at p, with its variables replaced.
func (l *loader) text(p place) (string, bool) {
	switch p.value.kind {
	case null:
		l.fault(p, noValue)
		return "", false
	case list, mapping:
		l.fault(p, "expected a single value; quote one that starts with [ or {")
		return "", false
	}
	if first, _ := utf8.DecodeRuneInString(p.value.text); p.value.quote == 0 && strings.ContainsRune(typographicQuotes, first) {
		l.fault(p, `these are typographic quotes; type straight ones (")`)
		return "", false
	}
	if l.isSigning() && l.confined.signer.expectsVariables(p.value.text) {
		l.blame(p.key)
		return "", false
	}
	text, faults := l.expand(p.value.text)
	for _, err := range faults {
		l.fault(p, "%v", err)
	}
	return text, faults == nil
}

// choose returns the one of choices that the value at p spells. The noun says what they are.
func (l *loader) choose(p place, noun string, choices []string) (string, bool) {
	return l.chooseBy(Chosen, p, noun, choices)
}

func (l *loader) chooseBy(match func(text string, choices []string) string, p place, noun string, choices []string) (string, bool) {
	text, ok := l.text(p)
	if !ok {
		return "", false
	}
	if choice := match(text, choices); choice != "" {
		return choice, true
	}
	if written := p.value.text; isPlainWord(written) && len(written) <= 24 {
		noun += " " + strconv.Quote(written)
	}
	l.fault(p, "unknown %s; %s", noun, advise(nearest(text, choices), choices))
	return "", false
}

func (l *loader) fillScalar(p place, v reflect.Value, enum []string) bool {
	var text string
	var ok bool
	if enum != nil {
		text, ok = l.choose(p, "value", enum)
	} else {
		text, ok = l.text(p)
	}
	if ok && isRemote(p.line) {
		text, ok = l.confine(p, text, v.Type() == pathType)
	}
	if !ok {
		return false
	}
	if v.Type() == secretType && l.current != nil {
		l.current.hasSecret = true
	}
	if v.Type() == secretType && p.value.quote == '|' {
		text = trimInvisible(text) // YAML ends a block with a line break.
	}
	if v.Type() == secretType && p.value.isBracelessVariable() {
		// Taken as it stands, it would be a password that anyone can guess.
		l.fault(p, "a variable is written ${NAME}, with the braces; if this is the secret itself, put it in single quotes")
		return false
	}
	if err := l.setScalar(v, text); err != nil {
		l.fault(p, "%s", l.conceal(err.Error(), p.value))
		return false
	}
	return true
}

func (l *loader) setScalar(v reflect.Value, text string) error {
	trimmed := strings.TrimSpace(text)
	switch {
	case isText(v.Type()):
		return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	case v.Type() == pathType:
		path, err := l.path(text)
		v.SetString(path)
		return err
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		yes := sameName(text, []string{"true", "yes", "on", "y", "1"}) != ""
		if !yes && sameName(text, []string{"false", "no", "off", "n", "0"}) == "" {
			return errors.New("expected true or false")
		}
		v.SetBool(yes)
	case v.CanInt():
		n, err := strconv.ParseInt(trimmed, 10, v.Type().Bits())
		if err != nil {
			return wholeNumberError(err, "a whole number")
		}
		v.SetInt(n)
	case v.CanUint():
		n, err := strconv.ParseUint(trimmed, 10, v.Type().Bits())
		if err != nil {
			return wholeNumberError(err, "a whole number from 0 up")
		}
		v.SetUint(n)
	case v.CanFloat():
		f, err := strconv.ParseFloat(trimmed, v.Type().Bits())
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return errors.New("expected a number, with a point before any fraction (1.5)")
		}
		v.SetFloat(f)
	default:
		panic(fmt.Sprintf("config: an option cannot have the type %v", v.Type()))
	}
	return nil
}

func wholeNumberError(err error, want string) error {
	if errors.Is(err, strconv.ErrRange) {
		return errors.New("the number is out of range")
	}
	return fmt.Errorf("expected %s, in digits only", want)
}

// path makes absolute a path as the file writes it.
func (l *loader) path(text string) (string, error) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New(`the path holds a control character; a backslash in double quotes starts an escape, so use single quotes, as in 'C:\temp'`)
	}
	if text == "~" || strings.HasPrefix(filepath.ToSlash(text), "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot tell what ~ stands for (%w); write the whole path", err)
		}
		text = filepath.Join(home, text[1:])
	}
	return l.absolute(text), nil
}

func (l *loader) absolute(path string) string {
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	case os.IsPathSeparator(path[0]):
		// On Windows such a path lacks only its drive.
		return filepath.Clean(filepath.VolumeName(l.dir) + path)
	}
	return filepath.Join(l.dir, path)
}

// fillFromFile sets the secret v to the text of the file that p names, without the white space at its end.
func (l *loader) fillFromFile(p place, v reflect.Value) bool {
	var path option.Path
	if !l.fill(p, reflect.ValueOf(&path).Elem(), nil) {
		return false
	}
	content, err := l.readCredential(path, p.key)
	if err != nil {
		l.fault(p, "cannot read this file: %v (a relative path starts at %s)", withoutPath(err), l.dir)
		return false
	}
	secret := option.Secret(strings.TrimRightFunc(string(option.DecodeText([]byte(content))), isInvisible))
	switch {
	case secret == "":
		l.fault(p, "this file is empty")
		return false
	case len(secret) > int(maxFileSize):
		l.fault(p, "cannot read this file: it is larger than %v", maxFileSize)
		return false
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.ValueOf(&secret))
	default:
		v.Set(reflect.ValueOf(secret))
	}
	return true
}
