package line

import (
	"errors"
	"time"

	"github.com/grid-x/serial"
	"golang.org/x/sys/windows"
)

// leastSerialWait is also the limit on a write here, so it allows for a short frame on a slow line.
const leastSerialWait = 100 * time.Millisecond

// devicePath is the only spelling that opens ports from COM10 on.
func devicePath(name string) string { return `\\.\` + name }

// lockPort has nothing to do, since Windows gives a port to one program at a time.
func lockPort(string) (unlock func(), err error) { return func() {}, nil }

func openPort(config *serial.Config) (serial.Port, error) { return serial.Open(config) }

func inUse(err error) bool { return errors.Is(err, windows.ERROR_ACCESS_DENIED) }
