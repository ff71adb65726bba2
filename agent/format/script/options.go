// Package script decodes payloads with a user's JavaScript.
package script

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/format/jsonscan"
	"github.com/edgespool/edgespool/agent/option"
	"github.com/edgespool/edgespool/agent/script"
)

// Options are the format's keys.
type Options struct {
	Script     string          `yaml:"script" help:"JavaScript that defines main(text, message)."`
	ScriptFile option.Path     `yaml:"script_file" help:"File that holds the script."`
	Timeout    option.Duration `yaml:"timeout" help:"Longest time that the script may take for one message."`
	Protocol   string          `yaml:"protocol" help:"First part of a go-iot-platform measurement. Default: by the type of the input."`

	// program is set by Validate, so that the script that runs is the one that was checked.
	program *script.Program
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{Timeout: option.Duration(script.DefaultTimeout)} }

// Validate implements format.Options.
func (o *Options) Validate() error {
	var timeout error
	if t := time.Duration(o.Timeout); t < 10*time.Millisecond || t > script.MaxTimeout {
		timeout = option.Faultf("timeout", "must be between 10ms and %v, since other messages wait meanwhile", script.MaxTimeout)
	}
	return errors.Join(o.compile(), timeout)
}

func (o *Options) compile() (err error) {
	key, source := "script", o.Script
	switch {
	case (o.Script == "") == (o.ScriptFile == ""):
		return option.Faultf(key, "give either script or script_file")
	case o.ScriptFile != "":
		key = "script_file"
		source, err = readSource(string(o.ScriptFile))
	}
	if err == nil {
		o.program, err = script.Compile(source)
	}
	if err != nil {
		return &option.Fault{Key: key, Err: err}
	}
	return nil
}

func readSource(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), script.MaxSource+1))
	return string(source), err
}

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) {
	timeout := time.Duration(o.Timeout)
	return &decoder{
		runner: o.program.NewRunner(timeout), timeout: timeout, protocol: o.Protocol, scanner: jsonscan.Scanner{NonFinite: true},
	}, nil
}
