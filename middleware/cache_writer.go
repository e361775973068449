package middleware

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
)

// flushGrace is how long the first flush of a storable answer is put off. A
// reverse proxy flushes every body of unknown length, and one that ends in
// this time is stored without waiting on the client that asked for it.
const flushGrace = 100 * time.Millisecond

// A cacheWriter is what the handler writes to during a [cacheLoad]. It holds
// the answer in a recorder while that may be stored, and otherwise sends it on
// or, if an earlier copy is served in its place, drops it.
type cacheWriter struct {
	load *cacheLoad

	mu      sync.Mutex // guards the fields below and load.verdict against the timers
	rec     *recorder
	room    inflight.Hold // for the recorded body
	relay   *cacheRelay
	timers  []*time.Timer // set by the first flush
	stopped bool

	// released is set once the cache has returned. A framework that kept the writer
	// then sends its error through it.
	released bool
}

func newCacheWriter(l *cacheLoad) *cacheWriter {
	relay := &cacheRelay{client: l.w, own: http.Header{}, beforeHeader: func(int) { l.signAndWatch(l.forwarded()) }}
	return &cacheWriter{
		load: l, relay: relay, rec: newRecorder(relay, l.opts.MaxResponseSize, inflight.Spool{Counted: true}),
		room: inflight.Hold{Pool: inflight.Pages, Client: holderOf(l.r, l.tenant, l.caller)},
	}
}

func (w *cacheWriter) Header() http.Header {
	if w.released || w.awaitsBody() {
		return w.load.w.Header()
	}
	return w.rec.Header()
}

func (w *cacheWriter) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.released = true
	w.room.Release()
}

// Unwrap lets [http.ResponseController] reach deadlines and full duplex.
func (w *cacheWriter) Unwrap() http.ResponseWriter { return w.relay }

func (w *cacheWriter) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.released && (w.load.verdict == verdictCover || w.load.coverLate(status)):
	case w.released, w.awaitsBody():
		w.load.w.WriteHeader(status)
	default:
		w.writeHeaderLocked(status)
	}
}

// beginBodyLocked fixes the header, and reports whether the body is to pass
// through the cache at all.
func (w *cacheWriter) beginBodyLocked() bool {
	switch {
	case w.released:
		return w.load.verdict == verdictCover // which drops it
	case w.awaitsBody():
		return w.takeFromGinLocked()
	}
	w.writeHeaderLocked(http.StatusOK)
	return true
}

func (w *cacheWriter) writeHeaderLocked(status int) {
	if w.rec.status != 0 {
		return
	}
	if w.rec.WriteHeader(status); w.rec.status != 0 { // not a 1xx
		canonicalize(w.rec.sent)
		w.load.judge(status, w.rec.sent)
	}
}

// canonicalize respells names that were put straight into the map, or a
// "cache-control" would go unseen.
func canonicalize(h http.Header) {
	for name, values := range h {
		if canonical := http.CanonicalHeaderKey(name); canonical != name {
			h[canonical] = append(h[canonical], values...)
			delete(h, name)
		}
	}
}

// unstoredLocked reports whether the answer is for the client alone, and if so
// sends what was held.
func (w *cacheWriter) unstoredLocked() bool {
	unstored := w.load.verdict == verdictPass || w.load.verdict == verdictFail
	if unstored {
		w.rec.stream()
	}
	return unstored
}

func (w *cacheWriter) passLocked() {
	if w.load.verdict == verdictStore {
		w.load.verdict = verdictPass
		w.load.pass(w.rec.sent)
	}
}

func (w *cacheWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.beginBodyLocked() {
		return w.load.w.Write(p)
	}
	if size := max(w.rec.length, w.rec.written+int64(len(p))); size > w.rec.limit {
		w.passLocked()
	} else if w.load.verdict == verdictStore && size > inflight.Small && !w.room.Try(fillCopies*size) {
		// No marker is left, since the next request may find room.
		_ = inflight.Pages.Refuse(w.room.Client)
		w.load.verdict = verdictPass
		w.load.fail()
	}
	switch {
	case w.load.verdict == verdictStore:
		return w.rec.Write(p)
	case w.unstoredLocked():
		return w.relay.Write(p)
	}
	return len(p), nil
}

// Flush meets [http.Flusher].
func (w *cacheWriter) Flush() { _ = w.FlushError() }

// FlushError is the Flush that [http.ResponseController] prefers.
func (w *cacheWriter) FlushError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.beginBodyLocked() {
		return http.NewResponseController(w.load.w).Flush()
	}
	switch {
	case w.unstoredLocked():
		w.load.claim.Fail() // an error that streams may never end
		return w.relay.FlushError()
	case w.load.verdict != verdictStore, w.load.background:
	case w.rec.streaming:
		w.rec.Flush()
	case w.timers == nil:
		// A stream may never end, so its waiters are let go before their time is up.
		sent := w.rec.sent
		w.timers = []*time.Timer{
			time.AfterFunc(flushGrace, w.flushLate),
			time.AfterFunc(w.load.timing.wait/2, func() { w.load.pass(sent) }),
		}
	}
	return nil
}

func (w *cacheWriter) flushLate() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.rec.Flush()
	}
}

// Hijack meets [http.Hijacker].
func (w *cacheWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	conn, rw, err := w.rec.Hijack()
	if err == nil {
		w.passLocked()
	}
	return conn, rw, err
}

// stop ends the timers. After it, only the request's goroutine is left.
func (w *cacheWriter) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	for _, timer := range w.timers {
		timer.Stop()
	}
}

// finish gives the client the rest of the handler's own answer.
func (w *cacheWriter) finish() {
	if w.rec.hijacked {
		return
	}
	w.rec.finish()
	for name, values := range trailersOf(w.rec.sent, w.rec.header) {
		w.load.w.Header()[http.TrailerPrefix+name] = values
	}
}
