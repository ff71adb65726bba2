package ack

import "syscall"

// Hurry is called after writing acknowledgements. A write makes Linux delay its next TCP ACK by 40 ms,
// and a sender that uses Nagle's algorithm, as Mosquitto does, holds back the rest of its window
// until then.
func Hurry(socket syscall.Conn) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1)
		})
	}
}
