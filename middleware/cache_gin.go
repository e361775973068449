package middleware

import "github.com/penstock-gateway/penstock/internal/httpx/format"

// Generic wrappers for gin let a handler reach gin's writer directly, and its WriteHeader
// only notes a status. So within gin the handler works on the client's header until
// its first Write, and the body is never held back.

// awaitsBody reports whether the handler is within gin and has yet to write.
func (w *cacheWriter) awaitsBody() bool { return w.load.gin != nil && w.rec.status == 0 }

// takeFromGinLocked makes the status and header that the handler has given gin those
// of the load. It reports false if gin has sent them already.
func (w *cacheWriter) takeFromGinLocked() bool {
	l := w.load
	if l.gin.Written() {
		return false
	}
	h := l.w.Header()
	for name, values := range h {
		if values = format.AddedLines(l.outer[name], values); len(values) > 0 {
			w.rec.header[name] = values
		}
	}
	replaceHeaders(h, l.outer)
	if w.writeHeaderLocked(l.gin.Status()); l.verdict == verdictStore {
		w.rec.stream()
	}
	return true
}

// ginSentOnlyOurs reports whether the recorded body is all that the client got.
func (l *cacheLoad) ginSentOnlyOurs() bool {
	rec := l.writer.rec
	return int64(max(l.gin.Size(), 0)+len(rec.last)) == rec.written
}
