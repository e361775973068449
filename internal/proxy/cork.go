package proxy

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// net/http writes an answer of more than 4 KiB in two pieces, and the second
// costs as much as all the rest of a cache hit. A corkedConn gathers the pieces
// of an answer that is known to be complete, and sends them as one.
//
// It is used only for plain HTTP/1, where one goroutine does all the writing.
type corkedConn struct {
	net.Conn
	held *[]byte // nil unless corked
}

const corkSize = 32 << 10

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

// cork holds back what is written to the request's connection, until uncork.
func cork(ctx context.Context) {
	if c, ok := ctx.Value(corkKey{}).(*corkedConn); ok && c.held == nil {
		c.held = corkBuffers.Get().(*[]byte)
	}
}

// uncork sends what is held, together with what net/http still has.
func uncork(ctx context.Context, w http.ResponseWriter) {
	c, ok := ctx.Value(corkKey{}).(*corkedConn)
	if !ok || c.held == nil {
		return
	}
	if len(*c.held) > 0 {
		_ = http.NewResponseController(w).Flush() // a client that has left needs no answer
	}
	_ = c.release()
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
