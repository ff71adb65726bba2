package servers

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below every system's ephemeral range, so that no outgoing connection takes one
// while its server is down. Each has a twin, portCount lower, on which its owner listens: a lock that
// all test binaries see and that the kernel frees however the owner dies.
const (
	firstPort = 26000
	portCount = 6000
)

// FreePort returns a loopback TCP port that no other caller, in any process, gets until the test ends.
func FreePort(t TB) int {
	t.Helper()
	start := rand.IntN(portCount)
	for i := range portCount {
		port := firstPort + (start+i)%portCount
		if lock, ok := reserve(port); ok {
			t.Cleanup(func() { _ = lock.Close() })
			return port
		}
	}
	t.Fatalf("no free port from %d to %d", firstPort, firstPort+portCount-1)
	return 0
}

// FreeAddr is FreePort as 127.0.0.1:PORT.
func FreeAddr(t TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

func reserve(port int) (lock net.Listener, ok bool) {
	lock, err := net.Listen("tcp", loopback(port-portCount))
	if err != nil {
		return nil, false
	}
	// A child forked now would hold the probe open for a moment after we close it.
	defer holdForks()()
	probe, err := net.Listen("tcp", loopback(port))
	if err != nil {
		_ = lock.Close()
		return nil, false
	}
	_ = probe.Close()
	return lock, true
}

func loopback(port int) string {
	return "127.0.0.1:" + strconv.Itoa(port)
}
