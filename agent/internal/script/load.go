package script

import (
	"errors"
	"regexp"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
)

var fileName = regexp.MustCompile(`(?i)^\S+\.js$`)

// Load checks the keys script, script_file and timeout, and compiles the script. Its errors are option.Faults.
func Load(source string, file option.Path, timeout time.Duration) (program *Program, err error) {
	var faults option.Faults
	key := "script"
	switch {
	case (source == "") == (file == ""):
		err = errors.New("give either script or script_file")
	case fileName.MatchString(source):
		err = errors.New("this key takes the JavaScript itself; name a file with script_file")
	case file != "":
		key = "script_file"
		var text []byte
		text, err = file.ReadText(MaxSource)
		source = string(text)
	}
	if err == nil {
		program, err = Compile(source)
	}
	faults.Add(key, err)
	faults.Refusef(timeout < 10*time.Millisecond || timeout > MaxTimeout, "timeout", "must be from 10ms to %v, since other messages wait meanwhile", MaxTimeout)
	return program, errors.Join(faults...)
}
