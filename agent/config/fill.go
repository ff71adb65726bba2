package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/process/points"
)

// A loader fills options from the nodes of one file.
type loader struct {
	report
	catalog Catalog
	// dir is where relative paths start.
	dir string
	// secrets are the variables of the secrets file.
	secrets map[string]string
	// secretsFile is empty if they have not come from a file.
	secretsFile option.Path
	// known has the files of credentials that are not to be read from the disk.
	known map[option.Path]string
	// credentials are those of the parts so far, and current is that of the part that is being filled.
	credentials []*Credentials
	current     *Credentials
	// blamed lists the keys that have a fault, so that none is reported again for what follows from it.
	blamed []string
	// routePlaces has the place of each of the configuration's routes.
	routePlaces []routePlace
	// lists has the point lists of the routes, so that those which name one file share it. One with faults is nil.
	lists map[option.Path]*points.List

	// confined is set if there is text from a centre, and overridden lists those of its entries that the local file has too.
	confined   *confinement
	overridden []Fault
	// partial says that the rest has yet to come from a centre, and lacks what that must bring.
	partial bool
	lacks   []string
}

// A place is a value of the file, with the key and line that a fault names.
type place struct {
	child
	key string
}

func (p place) below(c child) place { return place{c, join(p.key, c.name)} }

func (p place) item(i int, c child) place { return place{c, fmt.Sprintf("%s[%d]", p.key, i)} }

// field returns the place of an entry. One that the file lacks is null, on the line of its parent.
func (p place) field(name string) place {
	c, ok := p.value.get(name)
	if !ok {
		c = child{name: name, line: p.line, value: &node{}}
	}
	return p.below(c)
}

func (l *loader) fault(p place, format string, args ...any) {
	l.blame(p.key)
	l.add(p.line, p.key, format, args...)
}

func (l *loader) blame(key string) {
	if !l.Full() {
		l.blamed = append(l.blamed, key)
	}
}

func (l *loader) isBlamed(key string) bool {
	return slices.ContainsFunc(l.blamed, func(blamed string) bool { return within(blamed, key) || within(key, blamed) })
}

// isMapping reports whether p holds keys, or nothing at all. Anything else is a fault.
func (l *loader) isMapping(p place) bool {
	switch p.value.kind {
	case scalar:
		l.fault(p, "expected keys, found a single value; each key needs a colon and a space after it")
	case list:
		l.fault(p, "expected keys, found a list; remove the dashes or square brackets")
	default:
		return true
	}
	return false
}

// A slot is a key and the field that it fills.
type slot struct {
	Key
	field reflect.Value
	// owner points to the struct.
	owner any
}

// slotsOf lists the fields of structs, given by pointer, whose keys stand side by side.
func slotsOf(structs ...any) (slots []slot) {
	for _, pointer := range structs {
		v := reflect.ValueOf(pointer).Elem()
		for _, key := range Keys(v.Type()) {
			slots = append(slots, slot{key, v.FieldByIndex(key.index), pointer})
		}
	}
	return slots
}

// fillStruct sets the slots from the mapping at p. Any other key is a fault, unless the caller reads
// it by itself and lists it in others.
func (l *loader) fillStruct(p place, slots []slot, others ...string) {
	if p.value.kind == scalar && len(slots) > 0 {
		l.fault(p, "expected keys, as in {%s: ...}, found a single value; each key needs a colon and a space after it", slots[0].Name)
		return
	}
	if !l.isMapping(p) {
		return
	}
	known := slices.Clone(others)
	for _, s := range slots {
		if known = append(known, s.Name); isSecret(s.Type) {
			known = append(known, s.Name+fileSuffix)
		}
	}
	l.refuseUnknown(p, known)
	l.fillSlots(p, slots)
}

// fillValid is fillStruct for options that validate themselves.
func (l *loader) fillValid(p place, options interface{ Validate() error }, others ...string) {
	l.fillStruct(p, slotsOf(options), others...)
	l.reportInvalid(p, options.Validate())
}

func (l *loader) refuseUnknown(p place, known []string) {
	seen := map[string]child{}
	for _, c := range p.value.children {
		if l.Full() {
			return
		}
		if name := spelled(c.name, known); name != "" {
			if first, repeated := seen[name]; repeated && first.name != c.name {
				l.add(c.line, join(p.key, name), givenTwice, first.line%linesPerFile)
			}
			seen[name] = c
			continue
		}
		near := meantKey(c.name, known)
		switch start, _, joined := strings.Cut(c.name, ":"); {
		case joined && spelled(start, known) != "":
			l.fault(place{c, join(p.key, spelled(start, known))}, "put a space after the colon")
		case c.value.kind == null && near == "":
			// This may be the end of a secret that a comma has cut in two.
			l.add(c.line, p.key, "a key without a value; quote any value that holds a comma")
		default:
			l.fault(p.below(c), "unknown key; %s", advise(near, known))
			if _, given := p.value.get(near); near != "" && !given {
				l.blame(join(p.key, strings.TrimSuffix(near, fileSuffix)))
			}
		}
	}
}

func (l *loader) fillSlots(p place, slots []slot) {
	l.confineOptions(p, slots)
	for _, s := range slots {
		at, given := p.field(s.Name), false
		if _, ok := p.value.get(s.Name); ok {
			given = l.fill(at, s.field, s.Enum)
		}
		if given && s.holds != "" {
			l.keepFile(s, at.key)
		}
		if c, ok := p.value.get(s.Name + fileSuffix); ok && isSecret(s.Type) && !l.isBlank(c.value) {
			if given {
				l.fault(p.below(c), "give either %s or %s, not both", s.Name, c.name)
			} else if given = l.fillFromFile(p.below(c), s.field); !given {
				l.blame(at.key)
			}
		}
		if !given {
			l.anchorDefaults(s.field)
		}
		if !s.Required || l.isBlamed(at.key) {
			continue
		}
		if _, ok := p.value.get(s.Name); !given && !ok {
			l.fault(at, "this key is required. %s", s.Help)
		} else if !given || s.field.Kind() == reflect.String && s.field.Len() == 0 {
			l.fault(at, "this key must not be empty. %s", s.Help)
		}
	}
}

// anchorDefaults makes absolute the paths that a constructor has set.
func (l *loader) anchorDefaults(v reflect.Value) {
	switch {
	case v.Type() == pathType:
		v.SetString(l.absolute(v.String()))
	case v.Kind() == reflect.Struct:
		for _, s := range slotsOf(v.Addr().Interface()) {
			l.anchorDefaults(s.field)
		}
	}
}

// fill sets v from the value at p, and reports whether it did.
func (l *loader) fill(p place, v reflect.Value, enum []string) bool {
	if l.Full() || l.isBlank(p.value) {
		return false
	}
	switch kind := v.Kind(); {
	case isText(v.Type()) && (kind != reflect.Map || p.value.kind != mapping):
		return l.fillScalar(p, v, enum)
	case kind == reflect.Pointer:
		fresh := reflect.New(v.Type().Elem())
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem())
		}
		if !l.fill(p, fresh.Elem(), enum) {
			return false
		}
		v.Set(fresh)
	case kind == reflect.Struct:
		l.fillStruct(p, slotsOf(v.Addr().Interface()))
	case kind == reflect.Slice:
		return l.fillSlice(p, v, enum)
	case kind == reflect.Map:
		return l.fillMap(p, v, enum)
	default:
		return l.fillScalar(p, v, enum)
	}
	return true
}

// items returns the places of a list's items. A single value stands for a list of one.
func (p place) items() []place {
	switch p.value.kind {
	case null:
		return nil
	case list:
		items := make([]place, len(p.value.children))
		for i, c := range p.value.children {
			items[i] = p.item(i, c)
		}
		return items
	default:
		return []place{p}
	}
}

func (l *loader) fillSlice(p place, v reflect.Value, enum []string) bool {
	if p.value.kind == null {
		l.fault(p, noValue)
		return false
	}
	v.Set(reflect.MakeSlice(v.Type(), 0, len(p.value.children)))
	for _, item := range p.items() {
		element := reflect.New(v.Type().Elem()).Elem()
		if element.Kind() == reflect.String && l.looksLikeList(item.value) {
			l.fault(item, "this reads as one item; write a list as [a, b], with plain commas, or put the one item in quotes")
		} else if l.fill(item, element, enum) {
			v.Set(reflect.Append(v, element))
		}
	}
	return true
}

// listSigns are commas, also those of a Chinese keyboard, and a dash that lacks its space.
var listSigns = regexp.MustCompile(`[,，、]|^-[\pL_*]`)

// looksLikeList reports whether a single value may be meant as several. As one name, it would silently match nothing.
func (l *loader) looksLikeList(n *node) bool {
	text, _ := l.expand(n.text)
	return n.quote == 0 && listSigns.MatchString(text)
}

func (l *loader) fillMap(p place, v reflect.Value, enum []string) bool {
	if !l.isMapping(p) || p.value.kind == null {
		return false
	}
	t := v.Type()
	v.Set(reflect.MakeMapWithSize(t, len(p.value.children)))
	for _, c := range p.value.children {
		at, element := p.below(c), reflect.New(t.Elem()).Elem()
		name, fromFile := c.name, false
		if isSecret(t.Elem()) {
			name, fromFile = strings.CutSuffix(name, fileSuffix)
		}
		key := reflect.ValueOf(name).Convert(t.Key())
		switch {
		case c.value.kind == null && isSecret(t.Elem()):
			l.fault(place{c, p.key}, "an entry has no value; quote any value that holds a comma or starts with #")
		case l.isBlank(c.value) && isSecret(t.Elem()):
			// Leaving out the only user would let everyone in.
			l.fault(at, "the variable is empty")
		case reference.MatchString(name):
			l.fault(at, "variables work in values, not in keys")
		case v.MapIndex(key).IsValid():
			l.fault(at, "give either the secret or its file, not both")
		case fromFile && l.fillFromFile(at, element), !fromFile && l.fill(at, element, enum):
			v.SetMapIndex(key, element)
		}
	}
	return true
}

// reportInvalid places the faults that a Validate method found in the options at p.
func (l *loader) reportInvalid(p place, err error) {
	if err == nil || l.isSigning() && l.isBlamed(p.key) {
		return
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			l.reportInvalid(p, err)
		}
		return
	}
	if faults, ok := errors.AsType[Faults](err); ok {
		for _, f := range faults {
			l.Add(f)
		}
		return
	}
	if fault, ok := errors.AsType[*option.Fault](err); ok {
		err, p.child = fault.Err, p.find(fault.Key)
		if fault.Key != "" {
			p.key += "." + fault.Key
		}
	}
	if !l.isBlamed(p.key) {
		l.add(p.line, p.key, "%s", l.conceal(err.Error(), p.value))
	}
}
