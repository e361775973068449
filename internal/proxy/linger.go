package proxy

import (
	"net"
	"sync"
	"time"
)

const (
	// A closed connection listens until its peer has been quiet for lingerQuiet,
	// and no longer than lingerLimit.
	lingerQuiet = 2 * time.Second
	lingerLimit = 30 * time.Second

	maxLingering = 1000 // connections; further ones are closed at once
)

// A lingerListener's connections drop what their client still sends after Close.
// Closing a socket with unread input resets it, and a client that reads only
// when its upload is done would never see that it was refused.
type lingerListener struct {
	net.Listener
	lingering chan struct{} // holds an element for each connection that does
}

func newLingerListener(l net.Listener) net.Listener {
	return lingerListener{l, make(chan struct{}, maxLingering)}
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

func (l lingerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if half, ok := conn.(halfCloser); ok {
		return &lingerConn{halfCloser: half, lingering: l.lingering}, nil
	}
	return conn, err
}

type lingerConn struct {
	halfCloser
	lingering chan struct{}
	once      sync.Once
}

func (c *lingerConn) Close() (err error) {
	c.once.Do(func() {
		select {
		case c.lingering <- struct{}{}:
			_ = c.CloseWrite() // on a broken socket the first read fails too
			go c.linger()
		default:
			err = c.halfCloser.Close()
		}
	})
	return err
}

func (c *lingerConn) linger() {
	defer func() { <-c.lingering }()
	defer c.halfCloser.Close()
	buf := make([]byte, 8<<10)
	for end := time.Now().Add(lingerLimit); time.Now().Before(end); {
		_ = c.SetReadDeadline(time.Now().Add(lingerQuiet))
		if _, err := c.Read(buf); err != nil {
			return
		}
	}
}
