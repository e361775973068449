package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// resetWait is how long a request that crossed the upstream's close waits for
// the reset that proves it was not read. That takes one round trip.
const resetWait = time.Second

// An upstreamConn is a connection to the upstream. It follows each request far
// enough to know when the upstream cannot have read any of it.
type upstreamConn struct {
	net.Conn
	closed chan struct{}
	once   sync.Once

	mu      sync.Mutex // guards the rest, and the fields of each delivery
	over    bool       // nothing more is written
	current *delivery
}

// A delivery is the sending of one request.
type delivery struct {
	conn   *upstreamConn
	before tcpState

	writes   int  // that are under way or have sent something
	reset    bool // a write met a reset that no orderly close had preceded
	rejected bool // see awaitRejection
}

// A tcpState is what the kernel knows of a connection. It is zero if it does not tell.
type tcpState struct {
	acked      uint64 // the bytes that the peer has acknowledged
	peerClosed bool   // the peer sends no more
	gone       bool   // it has also reset the connection
}

func newUpstreamConn(conn net.Conn) *upstreamConn {
	c := &upstreamConn{Conn: conn, closed: make(chan struct{})}
	c.current = &delivery{conn: c}
	return c
}

func (c *upstreamConn) state() tcpState {
	socket := c.Conn
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	return tcpStateOf(socket)
}

// deliver comes before each request. If the upstream has closed the connection
// and the Transport has yet to notice, it sees to it that nothing is written.
func (c *upstreamConn) deliver() *delivery {
	d := &delivery{conn: c, before: c.state()}
	if d.before.peerClosed {
		c.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = d
	return d
}

// mayHaveArrived reports, once the request has failed, whether the upstream can
// have read any of it. A handler may act on the headers alone.
func (d *delivery) mayHaveArrived() bool {
	if d == nil {
		return false
	}
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	return d.writes > 0 && (!d.rejected || d.reset)
}

// Write reports a failure only once the connection is closed. An upstream that
// refuses a request may hang up without reading its body, and a Transport that
// heard of that first would throw the answer away. The Transport is always
// reading, so it meets the answer or the failure, and then closes.
func (c *upstreamConn) Write(p []byte) (int, error) {
	n, err := c.write(p)
	if err != nil {
		<-c.closed
	}
	return n, err
}

func (c *upstreamConn) write(p []byte) (int, error) {
	c.mu.Lock()
	if c.over {
		c.mu.Unlock()
		return 0, net.ErrClosed
	}
	d := c.current
	d.writes++
	c.mu.Unlock()

	n, err := c.Conn.Write(p)
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if n == 0 {
			d.writes--
		}
		d.reset = d.reset || errors.Is(err, syscall.ECONNRESET) // the read then gets a mere EOF
	}
	return n, err
}

func (c *upstreamConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	c.mu.Lock()
	d := c.current
	written := d.writes > 0
	c.over = c.over || !written // an upgraded connection may go on writing
	c.mu.Unlock()
	if written && c.awaitRejection(d.before.acked) {
		c.mu.Lock()
		defer c.mu.Unlock()
		d.rejected = true
	}
	return n, err
}

// awaitRejection follows an orderly close, whose segment acknowledges all that
// the upstream had received. If that is none of the request, and the request
// then draws a reset, it came to a closed socket. A reset alone proves nothing:
// a server may send one after it has run a request that it never acknowledged.
func (c *upstreamConn) awaitRejection(acked uint64) bool {
	for began := time.Now(); time.Since(began) < resetWait; time.Sleep(time.Millisecond) {
		switch now := c.state(); {
		case now == tcpState{}, now.acked != acked:
			return false
		case now.gone:
			return true
		}
	}
	return false
}

// CloseWrite passes on the half-close of an upgraded connection. TCP and TLS both have it.
func (c *upstreamConn) CloseWrite() error { return c.Conn.(halfCloser).CloseWrite() }

func (c *upstreamConn) Close() error {
	c.mu.Lock()
	c.over = true
	c.mu.Unlock()
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
