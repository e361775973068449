package proxy

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// A client is the outermost writer of an answer. It knows how far the request's
// body has come, since an upstream may answer before it has all of that.
type client struct {
	http.ResponseWriter
	request *http.Request // as net/http made it; only this one gets the trailers
	upload  upload

	handlers  *handlers   // of the config that the request began under
	requestID [1]string   // as a header's lines
	cors      http.Header // nil if that is left to the upstream
	entry     *logEntry

	status  int // of the final header, once that is written
	written int64
	corked  *corkedConn // nil unless the answer is being gathered

	forwarded bool // the body is being sent to the upstream
	early     bool // the final header was written before the body had ended
}

type clientKey struct{}

// clientOf returns the client of a request that has a body.
func clientOf(ctx context.Context) *client { return ctx.Value(clientKey{}).(*client) }

// newClient also returns the request to serve in place of r.
func newClient(w http.ResponseWriter, r *http.Request, h *handlers) (*client, *http.Request) {
	c := &client{ResponseWriter: w, request: r, handlers: h}
	if h.table.Config.AccessLog {
		c.entry = &logEntry{began: time.Now()}
		r = r.WithContext(context.WithValue(r.Context(), logEntryKey{}, c.entry))
	}
	if r.ContentLength != 0 {
		c.upload.ReadCloser = r.Body
		r = r.WithContext(context.WithValue(r.Context(), clientKey{}, c))
		r.Body = &c.upload
	}
	return c, r
}

// Unwrap lets [http.ResponseController] reach the connection.
func (c *client) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *client) WriteHeader(status int) {
	if status < http.StatusOK && status != http.StatusSwitchingProtocols {
		if c.request.ProtoAtLeast(1, 1) { // an older client would take it for the final answer
			c.ResponseWriter.WriteHeader(status)
		}
		return
	}
	c.status = status
	if h := c.Header(); h[requestIDHeader] == nil {
		h[requestIDHeader] = c.requestID[:]
	}
	if c.cors != nil {
		imposeCORS(c.Header(), c.cors)
	}
	if c.early = c.forwarded && c.request.ProtoMajor == 1 && !c.upload.ended.Load(); c.early {
		// net/http would now discard the rest of the body. If that is never read,
		// nobody knows where the next request starts, so there must be none.
		_ = http.NewResponseController(c.ResponseWriter).EnableFullDuplex() // HTTP/1 supports it
		c.Header().Set("Connection", "close")
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *client) Write(p []byte) (int, error) {
	if c.status == 0 {
		c.WriteHeader(http.StatusOK)
	}
	c.cork(len(p))
	n, err := c.ResponseWriter.Write(p)
	c.written += int64(n)
	return n, err
}

// finish sends what is corked, and ends a read of the body that the answer has overtaken.
// Left to net/http, that would lift the deadline and wait for the rest without one.
func (c *client) finish() {
	if c.corked != nil {
		_ = c.FlushError() // a client that has left needs no answer
	}
	if c.early {
		_ = http.NewResponseController(c.ResponseWriter).SetReadDeadline(time.Unix(1, 0)) // fails only on a closed socket
		c.upload.Close()
	}
}

// An upload is a request's body.
type upload struct {
	io.ReadCloser
	began, ended atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	if u.ended.Load() {
		return 0, io.EOF // a Transport asks once more, when net/http may have closed the body
	}
	u.began.Store(true)
	n, err := u.ReadCloser.Read(p)
	u.ended.Store(err == io.EOF)
	return n, err
}
