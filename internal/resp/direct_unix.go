//go:build unix

package resp

import (
	"net"
	"syscall"
)

// directWriter returns a function that writes as much as the socket takes without
// waiting, or nil if conn is no plain socket. It drops errors: what it could not
// write goes to an ordinary Write, which meets them again.
func directWriter(conn net.Conn) func([]byte) int {
	var socket syscall.Conn
	switch conn := conn.(type) {
	case *net.TCPConn:
		socket = conn
	case *net.UnixConn:
		socket = conn
	default:
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	// These live out here so that a write allocates nothing.
	var data []byte
	var written int
	attempt := func(fd uintptr) (done bool) {
		written, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(b []byte) int {
		data, written = b, 0
		_ = raw.Write(attempt)
		data = nil
		return max(written, 0)
	}
}
