//go:build !linux

package servers

import "os/exec"

// Outside Linux, servers and their folders go only by a test's cleanup and by StopShared.

func dieWithParent(*exec.Cmd) {}

func holdForks() (release func()) { return func() {} }

func removeAtExit(string) error { return nil }

func shedRoot(*exec.Cmd) error { return nil }
