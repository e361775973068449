package quickhttp

import (
	"net"
	"sync"
)

// A handover is the ordinary server's listener.
type handover struct {
	net.Listener // the real one
	conns        chan net.Conn
	errs         chan error
	closed       chan struct{}
	closing      sync.Once
}

func newHandover(l net.Listener) *handover {
	return &handover{Listener: l, conns: make(chan net.Conn), errs: make(chan error), closed: make(chan struct{})}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case err := <-h.errs:
		return nil, err
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return h.Listener.Close()
}

func (h *handover) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		conn.Close()
	}
}

// fail passes on an error of the real listener, and reports whether anyone took it.
func (h *handover) fail(err error) bool {
	select {
	case h.errs <- err:
		return true
	case <-h.closed:
		return false
	}
}

// A resumedConn gives again what was read from it and not used.
type resumedConn struct {
	net.Conn
	unread []byte
}

func (c *resumedConn) Read(p []byte) (int, error) {
	if c.unread == nil {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}
