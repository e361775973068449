// Package socket makes reads and writes on a TCP connection cheaper.
//
// Go's sockets never block, yet package net announces each system call to the
// scheduler as one that might. A write takes long enough for the scheduler to
// hand the processor to another thread, and on a busy server those hand-overs
// cost a fifth of the time. A [Conn] makes the same calls unannounced, and waits
// in the runtime's poller like any other.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// Wrap returns a [Conn] in place of a TCP connection, on the systems that have
// them. Any other connection is returned as it is.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok || !supported {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &Conn{TCPConn: tcp, raw: raw}
	c.in.attempt = func(fd uintptr) (done bool) {
		rouseMonitor()
		c.in.n, c.in.err = read(fd, c.in.data)
		return c.in.err == nil || !errors.Is(c.in.err, syscall.EAGAIN)
	}
	c.out.attempt = func(fd uintptr) (done bool) {
		c.out.n, c.out.err = write(fd, c.out.data)
		return true
	}
	return c
}

// Listener returns a listener that wraps its connections.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return Wrap(conn), err
}

// A Conn behaves as the connection that it embeds.
type Conn struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// A transfer is the read or the write under way. It lives in the connection so
// that neither allocates.
type transfer struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (done bool)
	data    []byte
	n       int
	err     error
}

// Read implements [net.Conn].
func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return c.TCPConn.Read(p)
	}
	t := &c.in
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = p
	err := c.raw.Read(t.attempt)
	t.data = nil
	switch {
	case err != nil:
		return 0, c.readError(errors.Unwrap(err))
	case t.err != nil:
		return 0, c.readError(os.NewSyscallError("read", t.err))
	case t.n == 0:
		return 0, io.EOF
	}
	return t.n, nil
}

func (c *Conn) readError(cause error) error {
	return &net.OpError{Op: "read", Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: cause}
}

// Write implements [net.Conn].
func (c *Conn) Write(p []byte) (int, error) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	sent := c.offer(p)
	if sent == len(p) {
		return sent, nil
	}
	n, err := c.TCPConn.Write(p[sent:])
	return sent + n, err
}

// Offer writes as much of p as the socket takes without waiting. It drops
// errors: what it could not write goes to Write, which meets them again.
func (c *Conn) Offer(p []byte) int {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	return c.offer(p)
}

func (c *Conn) offer(p []byte) int {
	t := &c.out
	t.data = p
	err := c.raw.Write(t.attempt)
	if t.data = nil; err != nil || t.err != nil {
		return 0
	}
	return t.n
}
