//go:build unix

package main

import (
	"os"
	"syscall"
	"testing"
	"time"
)

// If the second signal were not caught, it would end this process.
func TestASignalThatComesTwiceAtOnceStopsInOrder(t *testing.T) {
	ctx, stop := untilInterrupted()
	defer stop()
	for range 2 {
		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		<-ctx.Done()
		time.Sleep(10 * time.Millisecond)
	}
}
