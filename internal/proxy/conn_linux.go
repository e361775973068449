package proxy

import (
	"net"

	"golang.org/x/sys/unix"
)

func tcpStateOf(conn net.Conn) (state tcpState) {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return state
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return state
	}
	_ = raw.Control(func(fd uintptr) { // a socket that we have closed tells nothing
		// The handshake counts as a byte, so zero is a kernel that does not count.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Bytes_acked > 0 {
			gone := info.State == unix.BPF_TCP_CLOSE
			state = tcpState{acked: info.Bytes_acked, peerClosed: gone || info.State == unix.BPF_TCP_CLOSE_WAIT, gone: gone}
		}
	})
	return state
}
