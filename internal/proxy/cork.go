package proxy

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
)

// net/http writes an answer of more than 4 KiB in two pieces, and the second
// costs as much as all the rest of a cache hit. A corkedConn gathers the pieces
// of an answer that is already complete, and sends them as one.
//
// It is used only for plain HTTP/1, where one goroutine does all the writing.
type corkedConn struct {
	net.Conn
	held *[]byte // nil unless corked
}

// A body of up to leastCorked bytes leaves in one piece anyway.
const leastCorked, corkSize = 2 << 10, 32 << 10

var corkBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, corkSize)) }}

type corkListener struct{ net.Listener }

func (l corkListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &corkedConn{Conn: conn}, nil
}

type corkKey struct{}

func withCork(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, corkKey{}, conn)
}

// cork holds back what is written to the client, if a first write of this size is
// the whole body. Middleware may keep the last byte for a moment.
func (c *client) cork(size int) {
	if size <= leastCorked || size > corkSize || c.written > 0 {
		return
	}
	conn, ok := c.request.Context().Value(corkKey{}).(*corkedConn)
	if length, err := strconv.Atoi(c.Header().Get("Content-Length")); ok && err == nil && length <= size+1 && c.corked == nil {
		c.corked, conn.held = conn, corkBuffers.Get().(*[]byte)
	}
}

// FlushError sends what net/http has, together with what is held.
func (c *client) FlushError() error {
	err := http.NewResponseController(c.ResponseWriter).Flush()
	if c.corked != nil {
		err, c.corked = cmp.Or(err, c.corked.release()), nil
	}
	return err
}

func (c *corkedConn) Write(p []byte) (int, error) {
	if c.held != nil && len(*c.held)+len(p) <= corkSize {
		*c.held = append(*c.held, p...)
		return len(p), nil
	}
	if err := c.release(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *corkedConn) release() (err error) {
	held := c.held
	if held == nil {
		return nil
	}
	if len(*held) > 0 {
		_, err = c.Conn.Write(*held)
	}
	c.held, *held = nil, (*held)[:0]
	corkBuffers.Put(held)
	return err
}
