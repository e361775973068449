//go:build !unix

package resp

import "net"

// directWriter returns nil: here every write goes through the queue.
func directWriter(net.Conn) func([]byte) int { return nil }
