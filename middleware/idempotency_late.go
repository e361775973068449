package middleware

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// lateWait is how long a framework may be silent before its answer counts as over.
const lateWait = time.Second

var errNoAnswer = errors.New("the handler wrote no answer, and the framework sent none through the middleware: " +
	"have the handler write its status, as with echo's NoContent or gin's AbortWithStatus")

// A lateAnswer ends a claim with what a framework writes after the middleware
// has returned, as echo does for a handler's error. Nothing says when that is
// complete. A JSON body or a declared length shows it, and is saved before it is
// sent; any other answer is saved once the request is over and the framework is silent.
type lateAnswer struct {
	http.ResponseWriter // the client's
	attempt             *attempt
	outer               http.Header

	mu      sync.Mutex // guards the rest
	silence *time.Timer
	serving bool // the request's context has not ended, so silence means nothing yet
	sent    http.Header
	answer  format.Response
	ended   bool
}

func (a *attempt) awaitAnswer(request context.Context, client http.ResponseWriter, outer http.Header) *lateAnswer {
	late := &lateAnswer{ResponseWriter: client, attempt: a, outer: outer}
	a.late.Store(a.storeKey, late)
	late.mu.Lock()
	late.silence = time.AfterFunc(lateWait, func() {
		late.mu.Lock()
		defer late.mu.Unlock()
		if !late.serving {
			late.end()
		}
	})
	// A server ends the context when its handler has returned. So may a timeout or the client, earlier.
	if late.serving = request.Value(http.ServerContextKey) != nil && request.Done() != nil; late.serving {
		context.AfterFunc(request, late.served)
	}
	late.mu.Unlock()
	if outcome := outcomeOf(client); outcome.Noted {
		late.record(outcome.Status, nil)
	}
	return late
}

func (l *lateAnswer) served() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.serving = false; !l.ended {
		l.silence.Reset(lateWait)
	}
}

func (l *lateAnswer) WriteHeader(status int) {
	if status >= http.StatusOK {
		l.record(status, nil)
	}
	l.ResponseWriter.WriteHeader(status)
}

func (l *lateAnswer) Write(p []byte) (int, error) {
	l.record(0, p)
	return l.ResponseWriter.Write(p)
}

// record takes a status or a piece of the body. Gin may change the header until the body begins.
func (l *lateAnswer) record(status int, p []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	if len(l.answer.Body) == 0 {
		l.sent = l.Header().Clone()
		l.answer.Status, l.answer.Header = cmp.Or(status, l.answer.Status, http.StatusOK), format.OwnHeaders(l.outer, l.sent)
	}
	l.answer.Body = append(l.answer.Body, p...)
	size := int64(len(l.answer.Body))
	l.answer.TooLarge = size > l.attempt.MaxResponseSize
	l.silence.Reset(lateWait)
	if l.answer.TooLarge || !format.BodyAllowed(l.answer.Status) || size == declaredLength(l.sent) || isJSONObject(l.answer.Body) {
		l.end()
	}
}

func isJSONObject(body []byte) bool { return len(body) > 0 && body[0] == '{' && json.Valid(body) }

func (l *lateAnswer) end() {
	if l.ended {
		return
	}
	l.ended = true
	l.silence.Stop()
	defer l.attempt.late.CompareAndDelete(l.attempt.storeKey, l)
	if l.answer.Status == 0 {
		l.attempt.abandon(errNoAnswer)
		return
	}
	body := inflight.Spool{Counted: true} // a framework's error page is small
	_ = body.Adopt(l.answer.Body)
	l.answer.Body = nil
	l.attempt.end(l.attempt.judgeAnswer(l.answer.Status, l.sent), l.answer, &body)
}
