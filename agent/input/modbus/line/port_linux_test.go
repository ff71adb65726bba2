package line

import (
	"errors"
	"os"
	"testing"

	"github.com/grid-x/serial"
	"golang.org/x/sys/unix"
)

func TestASerialPortIsRefusedADescriptorThatSelectCannotTake(t *testing.T) {
	var taken []*os.File
	for len(taken) < 1024 {
		f, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		taken = append(taken, f)
	}
	// The lock gets the first descriptor that is freed, and the library the second.
	for i, want := range []error{unix.EMFILE, nil} {
		_ = taken[i].Close()
		p, err := openSerial(t.Context(), &Settings{Endpoint: Endpoint{"rtu", "/dev/ptmx"}, Port: serial.Config{BaudRate: 9600, Parity: "N"}})
		if err == nil {
			p.close()
		}
		if !errors.Is(err, want) {
			t.Errorf("with %d low descriptors free, got %v", i+1, err)
		}
	}
}
