package stall

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Streams does for HTTP/2 what [Listener] does for HTTP/1: there a client can
// stall one answer while its connection goes on reading.
func Streams(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 1 {
			next.ServeHTTP(w, r)
			return
		}
		s := &stream{w, http.NewResponseController(w), timeout}
		next.ServeHTTP(s, r)
		s.arm() // for what is still buffered
	})
}

// A stream has a deadline only while it writes. Setting one cannot fail on HTTP/2.
type stream struct {
	http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
}

func (s *stream) arm()    { _ = s.control.SetWriteDeadline(time.Now().Add(s.timeout)) }
func (s *stream) disarm() { _ = s.control.SetWriteDeadline(time.Time{}) }

func (s *stream) Write(p []byte) (written int, err error) {
	defer s.disarm()
	for chunk := range slices.Chunk(p, 64<<10) {
		s.arm()
		n, err := s.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (s *stream) FlushError() error {
	s.arm()
	defer s.disarm()
	return s.control.Flush()
}

func (s *stream) Flush() { _ = s.FlushError() }

func (s *stream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

// Bodies makes reading a request's body fail once its client has sent nothing
// for timeout.
func Bodies(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		b := &body{ReadCloser: r.Body, control: http.NewResponseController(w), timeout: timeout, http1: r.ProtoMajor == 1}
		defer b.release()
		if b.http1 { // net/http reads by itself what the handler leaves
			b.setDeadline(time.Now().Add(timeout))
		}
		guarded := *r
		guarded.Body = b
		next.ServeHTTP(w, &guarded)
	})
}

type body struct {
	io.ReadCloser
	timeout time.Duration
	http1   bool

	mu      sync.Mutex               // a transport may still read after the handler has returned
	control *http.ResponseController // nil once the deadline is no longer ours to set
}

func (b *body) Read(p []byte) (int, error) {
	b.setDeadline(time.Now().Add(b.timeout))
	n, err := b.ReadCloser.Read(p)
	if !b.http1 || err == io.EOF { // it would fail the stream, or cancel the request, with nobody reading
		b.setDeadline(time.Time{})
	}
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *body) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.control != nil {
		_ = b.control.SetReadDeadline(t) // fails only on a closed socket
	}
}

func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.control = nil
}
