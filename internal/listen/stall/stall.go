// Package stall drops HTTP clients that stop in the middle of a request or an
// answer. The timeouts of net/http bound the whole of either, which would also
// cut long uploads, parked waits and event streams.
package stall

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// Timeout is how long a client may send or take nothing.
const Timeout = time.Minute

// Listener returns a listener on whose connections a write fails once the peer
// has taken nothing for timeout, or at most twice that. It belongs beneath TLS.
func Listener(l net.Listener, timeout time.Duration) net.Listener { return listener{l, timeout} }

type listener struct {
	net.Listener
	timeout time.Duration
}

func (l listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, timeout: l.timeout}
	_ = c.renew() // fails only on a closed socket, which the first read finds too
	return c, nil
}

// A conn moves its deadline only when that has passed, so most writes pay nothing.
type conn struct {
	net.Conn
	timeout time.Duration
	given   atomic.Bool // the deadline is the caller's own, and stands
}

func (c *conn) renew() error { return c.Conn.SetWriteDeadline(time.Now().Add(c.timeout)) }

func (c *conn) Write(p []byte) (written int, err error) {
	for renewed := false; ; renewed = true {
		n, err := c.Conn.Write(p[written:])
		written += n
		if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || c.given.Load() || renewed && n == 0 {
			return written, err
		}
		if err := c.renew(); err != nil {
			return written, err
		}
	}
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	switch wasGiven := c.given.Swap(!t.IsZero()); {
	case !t.IsZero():
		return c.Conn.SetWriteDeadline(t)
	case wasGiven:
		return c.renew()
	}
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
