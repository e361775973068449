package quickhttp

import (
	"net"
	"net/http"
	"runtime/debug"
	"time"
)

// bufferSize is the most that a quick request may take, with its body.
const bufferSize = 8 << 10

type conn struct {
	server *Server
	socket net.Conn
	remote string
	posted bool // the last request was a POST

	second int64  // of the last answer, in Unix time
	date   []byte // that second, for the Date header
}

// wake ends the connection's read. The loop looks at stopping after it has set
// its own deadline, so a wake is never lost.
func (c *conn) wake() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

// serve answers quick requests. It returns what it has read of the first other
// one, or nil if the connection is over.
func (c *conn) serve() (unread []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			c.server.ordinary.ErrorLog.Printf("http: panic serving %s: %v\n%s", c.remote, cause, debug.Stack())
		}
	}()
	buf := make([]byte, bufferSize)
	_ = c.socket.SetReadDeadline(time.Now().Add(c.server.ordinary.ReadHeaderTimeout)) // fails only if reads do
	var data []byte
	for !c.server.stopping.Load() {
		if len(data) == 0 {
			n, _ := c.socket.Read(buf) // whatever the error, there is nobody to tell
			if n == 0 {
				return nil
			}
			data = buf[:n]
		}
		if c.posted && (data[0] == '\r' || data[0] == '\n') {
			data = data[1:] // some clients end a body with a line break, and net/http forgives it
			continue
		}
		size, err := c.answer(data)
		switch {
		case err != nil:
			return nil
		case size == 0:
			return data
		}
		data = data[size:]
	}
	return nil
}

// answer serves the request that data starts with and returns its size, or
// returns zero if it is no quick one.
func (c *conn) answer(data []byte) (size int, err error) {
	x := exchanges.Get().(*exchange)
	r, size := x.parse(data)
	if r != nil && c.server.quick(r) {
		r.RemoteAddr, c.posted = c.remote, r.Method == http.MethodPost
		c.server.ordinary.Handler.ServeHTTP(&x.response, r)
		c.tick()
		_, err = c.socket.Write(x.response.encode(c.date, c.server.stopping.Load()))
	} else {
		size = 0
	}
	x.recycle()
	return size, err
}

// tick does what need not be done more than once a second.
func (c *conn) tick() {
	if now := time.Now(); now.Unix() != c.second {
		c.second, c.date = now.Unix(), appendDate(c.date[:0], now)
		_ = c.socket.SetReadDeadline(now.Add(c.server.ordinary.IdleTimeout + time.Second))
	}
}
