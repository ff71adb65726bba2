package option

import (
	"bytes"
	"reflect"
)

// SameButSecrets reports whether two sets of options differ at most in their secrets and in the files of a TLS
// that both have, and in the keys that are tagged to be renewed with those.
func SameButSecrets(a, b any) bool { return same(reflect.ValueOf(a), reflect.ValueOf(b), true) }

// Same reports whether two sets of options mean the same. Here as above, their files may be copies of each other, as
// are those of two versions from a centre.
func Same(a, b any) bool { return same(reflect.ValueOf(a), reflect.ValueOf(b), false) }

func same(a, b reflect.Value, butSecrets bool) bool {
	switch t := a.Type(); {
	case t != b.Type():
		return false
	case t == reflect.TypeFor[Files](), butSecrets && (t == reflect.TypeFor[Secret]() || t == reflect.TypeFor[map[string]Secret]()):
		return true
	case butSecrets && t == reflect.TypeFor[TLS]():
		return a.IsZero() == b.IsZero()
	case t == reflect.TypeFor[Path]() && a.String() != b.String():
		x, errX := Path(a.String()).ReadCredential()
		y, errY := Path(b.String()).ReadCredential()
		return errX == nil && errY == nil && bytes.Equal(x, y)
	case t.Kind() == reflect.Pointer && !a.IsNil() && !b.IsNil():
		return same(a.Elem(), b.Elem(), butSecrets)
	case t.Kind() != reflect.Struct:
		return reflect.DeepEqual(a.Interface(), b.Interface())
	}
	for i := range a.NumField() {
		f := a.Type().Field(i)
		if renewed := butSecrets && f.Tag.Get("renew") != ""; f.IsExported() && !renewed && !same(a.Field(i), b.Field(i), butSecrets) {
			return false
		}
	}
	return true
}
