package middleware

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// A cacheRelay passes an answer straight on to the client, and makes one call
// before the final header goes out.
type cacheRelay struct {
	client       http.ResponseWriter
	beforeHeader func(status int)
	announced    bool

	// own, unless nil, is the handler's header map, kept apart from that of
	// outer middleware so that there is no doubt who set what.
	own http.Header
}

func (c *cacheRelay) Header() http.Header {
	if c.own != nil {
		return c.own
	}
	return c.client.Header()
}

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (c *cacheRelay) Unwrap() http.ResponseWriter { return c.client }

// announce completes the client's header, once.
func (c *cacheRelay) announce(status int) {
	if !c.announced {
		c.announced = true
		c.showOwn()
		c.beforeHeader(status)
	}
}

func (c *cacheRelay) showOwn() {
	h := c.client.Header()
	cookies := slices.Concat(h["Set-Cookie"], c.own["Set-Cookie"])
	format.MergeHeaders(h, c.own)
	if len(cookies) > 0 {
		h["Set-Cookie"] = cookies
	}
}

func (c *cacheRelay) WriteHeader(status int) {
	if !isInterim(status) {
		c.announce(status)
	} else if !c.announced {
		// The handler may yet withdraw what it shows in a 1xx answer.
		h := c.client.Header()
		defer replaceHeaders(h, h.Clone())
		c.showOwn()
	}
	c.client.WriteHeader(status)
}

func (c *cacheRelay) Write(p []byte) (int, error) {
	c.announce(http.StatusOK)
	return c.client.Write(p)
}

// ReadFrom keeps the server's way of sending files without copying them.
func (c *cacheRelay) ReadFrom(r io.Reader) (int64, error) {
	c.announce(http.StatusOK)
	return io.Copy(c.client, r)
}

// Flush meets [http.Flusher].
func (c *cacheRelay) Flush() { _ = c.FlushError() }

// FlushError is the Flush that [http.ResponseController] prefers.
func (c *cacheRelay) FlushError() error {
	c.announce(http.StatusOK)
	return http.NewResponseController(c.client).Flush()
}

// Hijack meets [http.Hijacker].
func (c *cacheRelay) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(c.client).Hijack()
}

// noClient is where an answer goes that nobody is to see.
type noClient struct{}

var errNoClient = errors.New("penstock: nobody is reading this response")

func (noClient) Header() http.Header       { return http.Header{} }
func (noClient) WriteHeader(int)           {}
func (noClient) Write([]byte) (int, error) { return 0, errNoClient }
