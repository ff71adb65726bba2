// Package option has the types in which connectors declare their settings.
//
// Settings are a struct whose constructor sets the defaults. Its fields carry these tags:
//
//	yaml:"name"      the key, or ",inline" for a struct whose keys stand beside the others
//	help:"text"      one sentence for editors and the reference
//	enum:"a,b"       the values allowed
//	required:"true"  the key must be given
//	holds:"key"      the Path names a key, a certificate or authorities; its struct embeds Files
//	renew:"true"     a running input takes a change of it as it does a new secret
//
// A field is a string, bool, number, struct, slice, map with string keys, pointer to one of those
// (nil if the key is absent), or any encoding.TextUnmarshaler. A slice also takes a single value, and so
// does a map that is a TextUnmarshaler.
package option

import (
	"fmt"
	"log/slog"
)

// A Fault blames one key, so that the message can name its line. Validate methods return several
// through errors.Join.
type Fault struct {
	// Key is relative to the struct that was validated, with dots between levels, as in "tls.ca".
	Key string
	Err error
}

// Faultf makes a Fault.
func Faultf(key, format string, args ...any) error {
	return &Fault{Key: key, Err: fmt.Errorf(format, args...)}
}

func (f *Fault) Error() string { return f.Key + ": " + f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

// Faults collects what a Validate method finds, for errors.Join.
type Faults []error

// Add adds err as a Fault of key, unless it is nil.
func (f *Faults) Add(key string, err error) {
	if err != nil {
		*f = append(*f, &Fault{Key: key, Err: err})
	}
}

// Addf adds a Fault.
func (f *Faults) Addf(key, format string, args ...any) { f.Add(key, fmt.Errorf(format, args...)) }

// Refuse adds a Fault if wrong is true.
func (f *Faults) Refuse(wrong bool, key, cause string) { f.Refusef(wrong, key, "%s", cause) }

// Refusef is Refuse for a cause that has to be formatted.
func (f *Faults) Refusef(wrong bool, key, format string, args ...any) {
	if wrong {
		f.Addf(key, format, args...)
	}
}

// A Path names a file. The loader makes it absolute, starting from the configuration's folder.
type Path string

// Confined is for options that come to a file, or to a secret of this machine, other than by a key of type Path.
type Confined interface {
	// Confine is called before Validate if the options are from a centre. They may then open only what allow
	// passes, and take nothing from the environment.
	Confine(allow func(Path) error)
}

// A Secret never prints; string(s) gives its text. The key NAME_file reads the secret NAME from a file.
type Secret string

const redacted = "[secret]"

func (Secret) String() string               { return redacted }
func (Secret) GoString() string             { return redacted }
func (Secret) LogValue() slog.Value         { return slog.StringValue(redacted) }
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
