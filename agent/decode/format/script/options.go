// Package script decodes payloads with a user's JavaScript.
package script

import (
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/goiot"
	"github.com/edgespool/edgespool/agent/internal/script"
)

// Options are the format's keys.
type Options struct {
	Script     string          `yaml:"script" help:"JavaScript that defines main(text, message). Write $${ for ${, which would start a variable."`
	ScriptFile option.Path     `yaml:"script_file" help:"File that holds the script."`
	Timeout    option.Duration `yaml:"timeout" help:"Longest time that the script may take for one message, up to 2s."`
	Protocol   string          `yaml:"protocol" help:"First part of a go-iot-platform measurement. Default: by the type of the input."`

	// program is set by Validate, so that the script that runs is the one that was checked.
	program *script.Program
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{Timeout: option.Duration(script.DefaultTimeout)} }

// Validate implements format.Options.
func (o *Options) Validate() (err error) {
	o.program, err = script.Load(o.Script, o.ScriptFile, time.Duration(o.Timeout))
	return err
}

// Capabilities implements format.Options.
func (*Options) Capabilities() format.Capabilities { return format.Capabilities{} }

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) {
	if o.program == nil {
		if err := o.Validate(); err != nil {
			return nil, err
		}
	}
	d := &decoder{runner: o.program.NewRunner(time.Duration(o.Timeout))}
	d.other = goiot.RecordReader{Result: d, Protocol: o.Protocol}
	return d, nil
}
