package middleware

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// A recorder keeps a handler's answer for storing, and sees to it that the
// client does not have all of it before finish.
//
// It holds the whole answer until the handler flushes or outgrows the limit.
// From then on it streams, and what the client lacks is the end: the last
// chunk, or the last byte of a declared length.
//
// Errors from the client's side are not passed on, so that a handler finishes
// its answer for the retry when the client has hung up.
type recorder struct {
	client http.ResponseWriter
	limit  int64 // on the recorded body

	guess bool      // store the Content-Type that net/http would guess
	held  bool      // send nothing until release
	gin   *ginState // set by adaptToGin

	// after gets what is written once the middleware has returned. A framework
	// keeps the handler's writer, and sends errors through it.
	after http.ResponseWriter

	outer  http.Header // what the client's map held before the handler ran
	header http.Header // the handler's map; the client's stays as it was until streaming
	sent   http.Header // header as it was at WriteHeader
	own    http.Header // the part of sent to store
	status int         // zero until WriteHeader
	length int64       // the declared Content-Length, or -1

	body    inflight.Spool // which whoever made the recorder closes
	written int64
	last    []byte // the byte that is held back while streaming

	streaming bool
	hijacked  bool
}

func newRecorder(client http.ResponseWriter, limit int64, body inflight.Spool) *recorder {
	outer := client.Header()
	return &recorder{client: client, limit: limit, body: body, outer: maps.Clone(outer), header: outer.Clone(), length: -1}
}

func (rec *recorder) Header() http.Header { return rec.header }

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (rec *recorder) Unwrap() http.ResponseWriter { return rec.client }

func (rec *recorder) WriteHeader(status int) {
	switch {
	case rec.after != nil:
		rec.after.WriteHeader(status)
	case rec.gin != nil:
		rec.gin.noted = true
		rec.gin.WriteHeader(status)
	default:
		rec.commit(status)
	}
}

// commit fixes the status and the headers, unless they are fixed already. Under
// gin the status is the one that gin has noted.
func (rec *recorder) commit(status int) {
	if rec.gin != nil {
		status = rec.gin.Status()
	}
	switch {
	case rec.status != 0:
		return
	case status < 100 || status > 999:
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as net/http does
	case isInterim(status):
		rec.inform(status)
		return
	}
	rec.status, rec.sent = status, rec.header.Clone()
	rec.own = format.OwnHeaders(rec.outer, rec.sent)
	rec.length = declaredLength(rec.sent)
	if status == http.StatusSwitchingProtocols {
		rec.stream()
	}
}

// inform sends a 1xx answer at once.
func (rec *recorder) inform(status int) {
	rec.showClient(rec.header)
	rec.client.WriteHeader(status)
	rec.showClient(rec.outer)
}

func (rec *recorder) showClient(h http.Header) {
	if rec.gin != nil {
		h = maps.Clone(h) // it may be the client's own map
	}
	replaceHeaders(rec.client.Header(), h)
}

func (rec *recorder) Write(p []byte) (int, error) {
	if rec.after != nil {
		return rec.after.Write(p)
	}
	rec.commit(http.StatusOK)
	switch {
	case rec.hijacked:
		return 0, http.ErrHijacked
	case len(p) == 0:
		return 0, nil
	case !format.BodyAllowed(rec.status):
		return 0, http.ErrBodyNotAllowed
	case rec.length >= 0 && rec.written+int64(len(p)) > rec.length:
		return 0, http.ErrContentLength
	case rec.held && rec.written+int64(len(p)) > rec.limit:
		rec.written = rec.limit + 1
		return 0, errHeldTooLarge
	}
	if rec.written+int64(len(p)) > rec.limit {
		rec.stream()
		rec.body.Close()
		rec.body = inflight.Spool{}
	} else {
		_, _ = rec.body.Write(p) // it is kept or counted, and cannot fail
	}
	rec.written += int64(len(p))
	if rec.streaming {
		rec.forward(p, rec.written)
	} else if rec.gin != nil {
		rec.stream() // or what goes to gin directly would overtake it
	}
	return len(p), nil
}

// stream sends what is held, and lets later writes through.
func (rec *recorder) stream() {
	if rec.streaming || rec.held {
		return
	}
	rec.guessType()
	rec.streaming = true
	rec.showClient(rec.sent)
	rec.client.WriteHeader(rec.status)
	rec.forwardBody()
}

// forwardBody sends all that has been recorded.
func (rec *recorder) forwardBody() {
	if _, err := io.Copy(&forwarder{rec: rec}, rec.body.Reader()); err != nil {
		failWrites(rec.client) // a body with a gap must not pass for a whole one
	}
}

// A forwarder takes the recorded body from its start.
type forwarder struct {
	rec *recorder
	end int64
}

func (f *forwarder) Write(p []byte) (int, error) {
	f.end += int64(len(p))
	f.rec.forward(p, f.end)
	return len(p), nil
}

// guessType gives an answer the Content-Type that net/http would, so that it is
// stored. A replay never guesses.
func (rec *recorder) guessType() {
	_, typed := rec.sent["Content-Type"]
	if rec.guess && !typed && !rec.streaming && rec.body.Size() > 0 && rec.sent.Get("Content-Encoding") == "" {
		guess := http.DetectContentType(rec.body.Head(512))
		rec.sent.Set("Content-Type", guess)
		rec.own.Set("Content-Type", guess)
	}
}

// forward sends p, which ends at this offset of the body.
func (rec *recorder) forward(p []byte, end int64) {
	if len(p) > 0 && end == rec.length {
		p, rec.last = p[:len(p)-1], []byte{p[len(p)-1]}
	}
	if len(p) > 0 {
		if rec.gin != nil {
			defer rec.gin.countFrom(rec.gin.size())
		}
		_, _ = rec.client.Write(p)
	}
}

// Flush meets [http.Flusher].
func (rec *recorder) Flush() {
	if rec.after != nil {
		_ = http.NewResponseController(rec.client).Flush()
		return
	}
	rec.commit(http.StatusOK)
	if rec.held || rec.hijacked || !rec.streaming && (rec.length == 0 || !format.BodyAllowed(rec.status)) {
		return // the header would be the whole answer
	}
	rec.stream()
	_ = http.NewResponseController(rec.client).Flush()
}

// Hijack meets [http.Hijacker].
func (rec *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if rec.held {
		return nil, nil, errHeldHijack
	}
	if rec.status != 0 {
		rec.stream()
	}
	conn, rw, err := http.NewResponseController(rec.client).Hijack()
	if err == nil {
		rec.hijacked, rec.streaming = true, true
		if rec.status == 0 {
			rec.status = http.StatusSwitchingProtocols
		}
	}
	return conn, rw, err
}

// cutShort reports whether the handler wrote less than it declared.
func (rec *recorder) cutShort() bool {
	return !rec.hijacked && !rec.gin.bypassed() && format.BodyAllowed(rec.status) && rec.written < rec.length
}

// response returns the answer of a handler that has returned, without its body.
func (rec *recorder) response() format.Response {
	rec.guessType()
	trailers := trailersOf(rec.sent, rec.header)
	format.StripUnstored(trailers)
	return format.Response{
		Status: rec.status, Header: rec.own, Trailer: trailers,
		TooLarge: rec.written > rec.limit || rec.hijacked || rec.gin.bypassed() || rec.status == http.StatusSwitchingProtocols,
	}
}

// finish gives the client the rest of the answer. If the handler wrote none,
// that is left to outer middleware or the server, as it would be without us.
func (rec *recorder) finish() {
	switch {
	case rec.hijacked:
		return
	case rec.status == 0:
		rec.showClient(rec.header)
		rec.stepAside()
		return
	}
	rec.stream()
	if rec.last != nil {
		_, _ = rec.client.Write(rec.last)
	}
	// Declared trailers go under their own names, others under the prefix.
	trailers := trailersOf(rec.sent, rec.header)
	for name, values := range trailers {
		if _, undeclared := rec.header[http.TrailerPrefix+name]; undeclared {
			name = http.TrailerPrefix + name
		}
		rec.client.Header()[name] = values
	}
}

// fail follows a handler's panic. What is held is never sent.
func (rec *recorder) fail() {
	if rec.status != 0 && !rec.streaming && inFramework(rec.client) && adapterOf(rec.client) == nil {
		rec.client.WriteHeader(http.StatusInternalServerError) // a generic wrapper believes that it has answered
	}
	rec.stepAside()
}

func (rec *recorder) stepAside() { rec.after, rec.header = rec.client, rec.client.Header() }
