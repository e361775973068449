package ginpenstock

import (
	"bufio"
	"context"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/penstock-gateway/penstock/middleware/internal/adapter"
)

const unwritten = -1

// A writer gives handlers gin's rules on top of the middleware's writer: a status
// is only noted, and it and the headers may change until the body begins.
type writer struct {
	http.ResponseWriter
	outer gin.ResponseWriter
	ctx   context.Context // the handler's

	status int
	size   int  // unwritten until the status is final
	noted  bool // a handler has given the status
	sent   bool // the middleware has it
	late   bool // the middleware has returned, and those outside it are writing
}

var _ gin.ResponseWriter = (*writer)(nil)

// conclude ends the answer of handlers that have returned, unless middleware
// further out may still give it a status or a body.
func (w *writer) conclude(failed bool) adapter.Outcome {
	refused := w.status >= http.StatusBadRequest
	switch {
	case w.sent, w.Written() && (!failed || !refused), w.noted && !failed && !refused:
		w.send()
		return adapter.Outcome{Failed: failed}
	case failed && !refused:
		return adapter.Outcome{Failed: true, Status: http.StatusInternalServerError}
	}
	return adapter.Outcome{Failed: failed, Status: w.status, Noted: true}
}

// leaveToOuter follows the middleware's return from an answer that did not conclude.
func (w *writer) leaveToOuter(client *adapter.Client) {
	w.late = true
	switch {
	case client.Answered:
		w.outer.WriteHeaderNow()
		w.ResponseWriter = adapter.Discard{}
	case client.Noted && client.Status != w.status:
		w.status = client.Status
		w.outer.WriteHeader(w.status)
	case w.noted:
		w.outer.WriteHeader(w.status)
	}
}

func (w *writer) send() {
	if !w.sent {
		w.sent = true
		w.ResponseWriter.WriteHeader(w.status)
	}
}

func (w *writer) WriteHeader(status int) {
	if status <= 0 || w.Written() {
		return
	}
	if w.status, w.noted = status, true; w.late {
		w.sent = true
		w.ResponseWriter.WriteHeader(status) // gin may send it without another call
	}
}

// WriteHeaderNow leaves the sending to gin's own last call, since a body may yet follow.
func (w *writer) WriteHeaderNow() {
	if w.size = max(w.size, 0); w.late {
		w.send()
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.send()
	n, err := w.ResponseWriter.Write(p)
	w.size = max(w.size, 0) + n
	return n, err
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *writer) Flush() {
	w.size = max(w.size, 0)
	w.send()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // gin has no way to say that it failed
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.Written() && w.status == http.StatusSwitchingProtocols {
		w.send()
		w.outer.WriteHeaderNow()
	}
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.sent, w.size = true, max(w.size, 0)
	}
	return conn, rw, err
}

func (w *writer) Status() int {
	if w.late {
		return w.outer.Status()
	}
	return w.status
}

func (w *writer) Size() int {
	if w.late {
		return max(w.size, w.outer.Size())
	}
	return w.size
}

func (w *writer) Written() bool { return w.Size() != unwritten }

// CloseNotify follows the handler's context, since the middleware may keep a
// handler running for a retry when its client has left.
func (w *writer) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { gone <- true })
	return gone
}

func (w *writer) Pusher() http.Pusher { return w.outer.Pusher() }

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
