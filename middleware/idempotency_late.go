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

var errAnswerStored = errors.New("penstock: the framework was silent for so long that its answer is already stored")

// A lateAnswer ends a claim with what a framework writes after the middleware
// has returned, as echo does for a handler's error. Nothing says when that is
// complete. A JSON body or a declared length shows it, and is saved before it is
// sent; any other answer is saved once the request's context has ended and the framework
// is silent. If the framework may still be at work then, it gets the life of a lock to go on.
type lateAnswer struct {
	http.ResponseWriter // the client's
	attempt             *attempt
	request             context.Context
	outer               http.Header
	adapted             bool // by one of our adapters

	mu      sync.Mutex // guards the rest
	silence *time.Timer
	serving bool // the request's context has not ended, so silence means nothing yet
	sent    http.Header
	answer  format.Response
	early   bool // the context had ended at the last write, so its end was not that of the request
	unsent  bool // the framework will tell when the status leaves, and has not
	left    bool // it has told
	passed  bool // what has left did not come through us
	waited  bool // the lock's life has been granted since the last write
	ended   bool
	closed  bool // silence has ended the answer, and the client must get no other
}

func (a *attempt) awaitAnswer(request context.Context, client http.ResponseWriter, outer http.Header) *lateAnswer {
	late := &lateAnswer{ResponseWriter: client, attempt: a, request: request, outer: outer}
	if framework := adapterOf(client); framework != nil {
		late.adapted, late.unsent, framework.Sent = true, framework.TellsSent, late.departed
	}
	a.late.Store(a.storeKey, late)
	late.mu.Lock()
	late.silence = time.AfterFunc(lateWait, late.fellSilent)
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

// departed notes what the framework hands to the server. Outer middleware may have
// taken our writer out of the way, or may compress a body that is empty.
func (l *lateAnswer) departed(status int, p []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	if len(l.answer.Body) == 0 && (status != 0 && status != l.answer.Status || len(p) > 0 && l.Header().Get("Content-Encoding") == "") {
		l.passed = true
	}
	l.unsent, l.left = false, true
	l.silence.Reset(lateWait)
}

func (l *lateAnswer) fellSilent() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.serving || l.ended {
		return
	}
	bare := len(l.answer.Body) == 0
	unsure := (l.unsent || l.early || l.adapted && l.answer.Status == 0) && (!l.left || !bare)
	if unsure && !l.waited {
		l.waited = true
		l.silence.Reset(l.attempt.Lock)
		return
	}
	if l.passed || unsure && bare {
		l.answer.Status = 0
	}
	l.closed = l.answer.Status != 0
	l.end()
}

func (l *lateAnswer) WriteHeader(status int) {
	if status < http.StatusOK || l.record(status, nil) {
		l.ResponseWriter.WriteHeader(status)
	}
}

func (l *lateAnswer) Write(p []byte) (int, error) {
	if !l.record(0, p) {
		return 0, errAnswerStored
	}
	return l.ResponseWriter.Write(p)
}

// record takes a status or a piece of the body, and reports whether the client may
// have it. Gin may change the header until the body begins.
func (l *lateAnswer) record(status int, p []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		failWrites(l.ResponseWriter)
	}
	if l.ended {
		return !l.closed
	}
	l.early, l.waited = l.request.Err() != nil, false
	if len(l.answer.Body) == 0 {
		l.sent = l.Header().Clone()
		l.answer.Status, l.answer.Header = cmp.Or(status, l.answer.Status, http.StatusOK), format.OwnHeaders(l.outer, l.sent)
	}
	l.answer.Body = append(l.answer.Body, p...)
	size := int64(len(l.answer.Body))
	l.answer.TooLarge = size > l.attempt.MaxResponseSize
	l.silence.Reset(lateWait)
	filled := size == declaredLength(l.sent) && (size > 0 || !l.unsent) // gin's gzip declares 0, and yet lets a body follow
	if l.answer.TooLarge || !format.BodyAllowed(l.answer.Status) || filled || isJSONObject(l.answer.Body) {
		l.end()
	}
	return true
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
