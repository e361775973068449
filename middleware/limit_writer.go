package middleware

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

// A limitWriter stands between a handler and its client. It sees the RateLimit
// items that the handler adds, and the usage that it gives in its answer.
//
// It keeps the end of the answer from the client until the permit is back, or a
// client's next request could be refused because of its last. The server sends
// the end of a chunked answer after the handler has returned, so only an answer
// of known length needs care.
type limitWriter struct {
	http.ResponseWriter
	release  []func()     // free the permits; nil if there are none, or none any more
	onStatus func(int)    // is told the answer's status before the client is; may be nil
	linger   *linger      // nil if no usage is awaited
	tally    *answerTally // nil if none is awaited in the body

	status   int    // of the answer; zero until the handler has given it
	left     int64  // of the declared length, or -1; it is followed only under a permit
	last     []byte // the byte that is held back
	started  bool
	bodiless bool // the header is the whole answer
}

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (w *limitWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *limitWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.start(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *limitWriter) start(status int) {
	if w.started {
		return
	}
	w.started = true
	w.answered(status)
	gate.RenameAdded(w.Header())
	inBody := w.tally.begin(status, w.Header())
	if w.release != nil && !w.bodiless && format.BodyAllowed(status) {
		w.left = declaredLength(w.Header())
	}
	if w.linger != nil && !inBody {
		w.linger.sawHeader(w.Header())
	}
}

// answered notes the answer's status, unless it has one already.
func (w *limitWriter) answered(status int) {
	if w.status == 0 {
		if w.status = status; w.onStatus != nil {
			w.onStatus(status)
		}
	}
}

func (w *limitWriter) Write(p []byte) (int, error) {
	if w.start(http.StatusOK); w.tally == nil {
		return w.send(p)
	}
	w.linger.progress()
	if n, err := w.send(w.tally.pass(p)); err != nil {
		return min(n, len(p)), err
	}
	return len(p), nil
}

func (w *limitWriter) send(p []byte) (int, error) {
	size := len(p)
	switch {
	case w.last != nil && size > 0:
		return 0, http.ErrContentLength
	case size > 0 && int64(size) <= w.left:
		if w.left -= int64(size); w.left == 0 && w.release != nil {
			p, w.last = p[:size-1], []byte{p[size-1]}
		}
	}
	n, err := w.ResponseWriter.Write(p)
	if err = w.linger.excuse(err); err != nil {
		return n, err
	}
	return size, nil
}

// ReadFrom keeps the server's way of sending files without copying them.
func (w *limitWriter) ReadFrom(r io.Reader) (int64, error) {
	if w.release != nil || w.linger != nil {
		return io.Copy(struct{ io.Writer }{w}, r)
	}
	w.start(http.StatusOK)
	return io.Copy(w.ResponseWriter, r)
}

// CloseNotify is what gin's Stream asks of the writer under it.
func (w *limitWriter) CloseNotify() <-chan bool {
	for inner := range unwrapped(w.ResponseWriter) {
		if notifier, ok := inner.(interface{ CloseNotify() <-chan bool }); ok && w.linger == nil {
			return notifier.CloseNotify()
		}
	}
	return nil
}

// Flush meets [http.Flusher].
func (w *limitWriter) Flush() { _ = w.FlushError() }

// FlushError is what [http.ResponseController] calls.
func (w *limitWriter) FlushError() error {
	if w.start(http.StatusOK); w.left == 0 {
		w.finish()
	}
	return w.linger.excuse(http.NewResponseController(w.ResponseWriter).Flush())
}

// Hijack meets [http.Hijacker].
func (w *limitWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.answered(http.StatusSwitchingProtocols); w.last != nil {
		w.finish()
	}
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// finish frees the permit, and then lets the client have the end of the answer.
func (w *limitWriter) finish() {
	if !w.started {
		gate.RenameAdded(w.Header())
	}
	for _, release := range w.release {
		release()
	}
	if w.last != nil {
		_, _ = w.ResponseWriter.Write(w.last) // a client that has gone needs no end
	}
	w.release, w.last = nil, nil
}
