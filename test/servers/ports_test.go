package servers

import (
	"net"
	"testing"
)

func TestPortIsReservedWhileNothingListensOnIt(t *testing.T) {
	if _, ok := reserve(FreePort(t)); ok {
		t.Error("a port was reserved twice")
	}
}

func TestPortInUseByAnotherProgramIsPassedOver(t *testing.T) {
	var port int
	var other net.Listener
	t.Run("take a port and drop its reservation", func(sub *testing.T) {
		port = FreePort(sub)
		var err error
		other, err = net.Listen("tcp", loopback(port))
		must(sub, err)
		t.Cleanup(func() { _ = other.Close() })
	})
	if _, ok := reserve(port); ok {
		t.Error("a port in use was reserved")
	}
}
