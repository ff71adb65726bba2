package line

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/grid-x/serial"

	"github.com/edgespool/edgespool/agent/config/option"
)

// A port is an open serial port or connection.
type port interface {
	// read returns some bytes, or os.ErrDeadlineExceeded.
	read(b []byte, deadline time.Time) (int, error)
	write(b []byte, deadline time.Time) error
	// stale reports whether the port has been silent for so long that opening it anew may help.
	stale() bool
	close()
}

const (
	// leastDialTime allows for one lost packet.
	leastDialTime = 3 * time.Second
	// staleAfter ends a connection that an adapter has forgotten without saying so.
	staleAfter = 10 * time.Second
)

type socket struct {
	conn  net.Conn
	heard time.Time
	// expires is the deadline that conn has.
	expires time.Time
	// release undoes the closing at the end of the line's life.
	release func() bool
}

func dial(life context.Context, s *Settings, timeout time.Duration) (port, error) {
	connect := s.Dial
	if connect == nil {
		connect = func() (net.Conn, error) {
			return (&net.Dialer{Timeout: max(timeout, leastDialTime)}).DialContext(life, "tcp", s.Address)
		}
	}
	conn, err := connect()
	if err != nil {
		if worded := option.Unreachable(s.Address, err); worded != nil {
			err = worded
		}
		return nil, err
	}
	return &socket{conn: direct(conn), heard: time.Now(), release: context.AfterFunc(life, func() { _ = conn.Close() })}, nil
}

// until makes a call that may wait until the deadline. Setting a deadline wakes another thread, so an earlier one
// stays until it has passed.
func (s *socket) until(deadline time.Time, call func([]byte) (int, error), b []byte) (n int, err error) {
	if !s.expires.IsZero() && !s.expires.After(deadline) {
		if n, err = call(b); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	s.expires = deadline
	_ = s.conn.SetDeadline(deadline) // Or else the call fails.
	return call(b[n:])
}

func (s *socket) read(b []byte, deadline time.Time) (int, error) {
	n, err := s.until(deadline, s.conn.Read, b)
	if n > 0 {
		s.heard = time.Now()
		return n, nil
	}
	return 0, err
}

func (s *socket) write(b []byte, deadline time.Time) error {
	_, err := s.until(deadline, s.conn.Write, b)
	return err
}

func (s *socket) stale() bool { return time.Since(s.heard) > staleAfter }

func (s *socket) close() {
	s.release()
	_ = s.conn.Close()
}

type serialPort struct {
	life   context.Context
	port   serial.Port
	unlock func()
}

func openSerial(life context.Context, s *Settings) (port, error) {
	config := s.Port
	// The library has one timeout for all reads, so a longer wait is several of them.
	config.Address, config.Timeout = devicePath(s.Address), max(s.frameGap(), leastSerialWait)
	unlock, err := lockPort(s.Address)
	if err == nil {
		var opened serial.Port
		if opened, err = openPort(&config); err == nil {
			return &serialPort{life, opened, unlock}, nil
		}
		unlock()
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err
	}
	remedy := "check that it is a serial port, and takes these settings"
	switch _, ioctl := errors.AsType[*os.SyscallError](err); {
	case inUse(err):
		err, remedy = ErrInUse, "stop that program, which may be a running agent"
	case errors.Is(err, fs.ErrNotExist):
		remedy = "plug in the adapter, or correct url"
	case errors.Is(err, syscall.EPERM):
		// Linux says this of a device that the service or the container may not open, whatever its group.
		err, remedy = errors.New("not permitted"), "allow the device with DeviceAllow under systemd, or with --device in a container"
	case errors.Is(err, fs.ErrPermission):
		// doctor has another remedy for fs.ErrPermission.
		err, remedy = errors.New("permission denied"), "add the agent's user to the port's group, which is usually dialout, and restart it"
	case ioctl:
		remedy = "its driver has no RS-485 mode, so remove the key rs485, which USB adapters do not need"
	}
	return nil, fmt.Errorf("cannot open %s: %w; %s", s.Address, err, remedy)
}

func (p *serialPort) read(b []byte, deadline time.Time) (int, error) {
	for p.life.Err() == nil {
		n, err := p.port.Read(b)
		switch {
		case err == nil && time.Since(deadline) < time.Second:
			return n, nil
		case err != nil && !errors.Is(err, serial.ErrTimeout):
			return 0, err
		case !time.Now().Before(deadline):
			return 0, os.ErrDeadlineExceeded
		}
	}
	return 0, errStopping
}

func (p *serialPort) write(b []byte, _ time.Time) error {
	n, err := p.port.Write(b)
	if err == nil && n < len(b) {
		return io.ErrShortWrite
	}
	return err
}

func (p *serialPort) stale() bool { return false }

func (p *serialPort) close() {
	_ = p.port.Close()
	p.unlock()
}
