package script

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/edgespool/edgespool/agent/option"
)

// Load checks the keys script, script_file and timeout, and compiles the script. Its errors are option.Faults.
func Load(source string, file option.Path, timeout time.Duration) (program *Program, err error) {
	var timeoutFault error
	if timeout < 10*time.Millisecond || timeout > MaxTimeout {
		timeoutFault = option.Faultf("timeout", "must be between 10ms and %v, since other messages wait meanwhile", MaxTimeout)
	}
	key := "script"
	switch {
	case (source == "") == (file == ""):
		err = errors.New("give either script or script_file")
	case file != "":
		key = "script_file"
		source, err = readSource(string(file))
	}
	if err == nil {
		program, err = Compile(source)
	}
	if err != nil {
		err = &option.Fault{Key: key, Err: err}
	}
	return program, errors.Join(err, timeoutFault)
}

func readSource(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxSource+1))
	return string(source), err
}
