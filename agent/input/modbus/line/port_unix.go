//go:build unix

package line

import (
	"errors"
	"reflect"
	"time"

	"github.com/grid-x/serial"
	"golang.org/x/sys/unix"
)

const leastSerialWait = 5 * time.Millisecond

func devicePath(name string) string { return name }

// lockPort keeps a second agent or a command off the port, where each would take the other's replies.
func lockPort(path string) (unlock func(), err error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = unix.Close(fd) }
	if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// openPort refuses a descriptor from 1024 on. The library would pass it to select, which then writes beyond its set.
func openPort(config *serial.Config) (serial.Port, error) {
	opened, err := serial.Open(config)
	if err == nil && reflect.ValueOf(opened).Elem().FieldByName("fd").Int() >= 1024 {
		_ = opened.Close()
		return nil, unix.EMFILE
	}
	return opened, err
}

func inUse(err error) bool { return errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EBUSY) }
