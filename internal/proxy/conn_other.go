//go:build !linux

package proxy

import "net"

func tcpStateOf(net.Conn) tcpState { return tcpState{} }
