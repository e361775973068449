package middleware

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
)

// judgeTerms decides on the handler's own header, and again on the header as the
// client gets it. So outer middleware can restrict storage, and never widen it.
func (l *cacheLoad) judgeTerms(status int, own http.Header) (httpcache.Terms, bool) {
	if !l.background && l.signed == nil {
		l.outer = l.w.Header().Clone() // the handler can reach it too, through a session in its context
		canonicalize(l.outer)
		if hidden, read := hiddenHeader(l.w); read {
			l.hidden = hidden
		}
	}
	whole := joinOuter(l.hidden, l.outer)
	format.MergeHeaders(whole, own)
	for name, values := range l.lateHeaders() {
		whole[name] = slices.Concat(values, whole[name])
	}
	whole["Set-Cookie"] = slices.Concat(whole["Set-Cookie"], l.hidden["Set-Cookie"], l.outer["Set-Cookie"], l.signed["Set-Cookie"])

	now := time.Now()
	terms, storable := httpcache.Judge(status, own, l.audience, l.route, now)
	asSent, storableAsSent := httpcache.Judge(status, whole, l.audience, l.route, now)
	// The body is stored before outer compression, and the key has the origin.
	asSent.Vary = slices.DeleteFunc(format.VaryNames(whole["Vary"]), func(name string) bool {
		return name == "accept-encoding" || name == "origin"
	})
	return terms.Within(asSent), storable && storableAsSent && !l.identified.Load() &&
		!httpcache.RedirectsToItself(l.page, l.rules, l.r.Header, status, own)
}

// signAndWatch completes the client's header, and notes it for lateHeaders.
func (l *cacheLoad) signAndWatch(status string) {
	l.sign(status)
	if l.identified.Load() {
		httpcache.MakePrivate(l.w.Header())
	}
	l.signed = maps.Clone(l.w.Header())
}

// lateHeaders returns the lines that outer middleware has set or added since the
// header left the cache. Setting the same text anew counts: a "private" of its own
// is not the one that the cache wrote.
func (l *cacheLoad) lateHeaders() http.Header {
	if l.signed == nil {
		return nil
	}
	late := http.Header{}
	for name, values := range l.w.Header() {
		switch before := l.signed[name]; {
		case len(values) > len(before) && slices.Equal(values[:len(before)], before):
			late[name] = values[len(before):]
		case len(values) > 0 && (&values[0] != &before[0] || len(values) != len(before)):
			late[name] = values
		}
	}
	canonicalize(late)
	return late
}

// fillOnceSent is fill for an answer whose header has been written. An outer Vary
// is the sign of a session library or of compression, which may be holding the
// header back from the middleware outside it.
func (l *cacheLoad) fillOnceSent(reply format.Response) {
	if len(l.outer["Vary"]) > 0 && intercepted(l.w) {
		_ = http.NewResponseController(l.w).Flush()
	}
	l.fill(reply)
}

// A headerFirst is the client's writer for an answer that may be stored only once
// outer middleware has seen its header. It calls settle after the first bytes, and
// before the bulk of the body, which a slow client could hold up.
type headerFirst struct {
	http.ResponseWriter
	settle func()
}

// firstBytes is enough to start any wrapper off, and fits in any socket's buffer.
const firstBytes = 512

func (w *headerFirst) Write(p []byte) (n int, err error) {
	if w.settle != nil {
		n, err = w.ResponseWriter.Write(p[:min((len(p)+1)/2, firstBytes)])
	}
	if w.finish(); err != nil {
		return n, err
	}
	rest, err := w.ResponseWriter.Write(p[n:])
	return n + rest, err
}

func (w *headerFirst) finish() {
	if settle := w.settle; settle != nil {
		w.settle = nil
		settle()
	}
}
