package middleware

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// A held recorder sends nothing until it is released, since no part of a
// success may reach the client before its transaction commits. Only gin can
// get past it, with the status.

var (
	errHeldTooLarge = errors.New("penstock: the answer exceeds MaxResponseSize")
	errHeldHijack   = fmt.Errorf("penstock: a request in a transaction cannot be hijacked: %w", http.ErrNotSupported)
)

// release sends the answer that was held.
func (rec *recorder) release() {
	rec.held = false
	if rec.streaming {
		rec.forwardBody()
	}
	rec.finish()
}

// replace sends another answer than the one that was held.
func (rec *recorder) replace(write func(http.ResponseWriter)) {
	if rec.streaming {
		rec.retract()
		panic(http.ErrAbortHandler)
	}
	rec.showClient(rec.outer)
	write(rec.client)
}

// retract keeps a status that has got past from leaving the server's buffer.
// A panic would not do, since gin recovers from it and ends the answer.
func (rec *recorder) retract() {
	if rec.streaming {
		failWrites(rec.client)
	}
}

func failWrites(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
}

// leaveToFramework lets an error through, and nothing that looks like success.
func (rec *recorder) leaveToFramework(r *http.Request, onSilence func()) {
	rec.finish()
	if rec.gin != nil {
		rec.gin.WriteHeader(http.StatusInternalServerError) // only noted, so an error may replace it
		return
	}
	if client := adapterOf(rec.client); client != nil && client.CanNote {
		client.Noted = true
		return
	}
	rec.client.Header().Set("Content-Length", "1")
	if r.ProtoMajor == 1 { // HTTP/2 would reset the stream at once
		failWrites(rec.client)
	}
	rec.after = &spoiledWriter{ResponseWriter: rec.client, silence: time.AfterFunc(lateWait, onSilence)}
}

// A spoiledWriter is set up to break its response, until someone writes one.
type spoiledWriter struct {
	http.ResponseWriter
	silence *time.Timer // nil once mended
}

func (w *spoiledWriter) WriteHeader(status int) {
	w.mend()
	w.ResponseWriter.WriteHeader(status)
}

func (w *spoiledWriter) Write(p []byte) (int, error) {
	w.mend()
	return w.ResponseWriter.Write(p)
}

func (w *spoiledWriter) mend() {
	if w.silence == nil {
		return
	}
	w.silence.Stop()
	w.silence = nil
	if w.Header().Get("Content-Length") == "1" {
		w.Header().Del("Content-Length")
	}
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Time{})
}
