package middleware

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/format"
	"github.com/penstock-gateway/penstock/internal/problem"
)

// orphanLimit is how long a handler may have run before the loss of its client
// cancels it after all. Without it an endless stream would never end.
const orphanLimit = time.Hour

// An attempt is one run of the handler under a claim.
type attempt struct {
	*operation
	token  core.Token
	number int

	notRun  atomic.Bool // set by NotRun
	unknown atomic.Bool // set by OutcomeUnknown

	renewal      chan struct{} // holds an element during a renewal, and for good after abandon
	stopRenewing func()
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}

// IdempotencyKey returns the client's key for the request that ctx belongs to,
// or "" if it runs without a claim. It is unique only for one tenant and caller.
func IdempotencyKey(ctx context.Context) string {
	if a := attemptOf(ctx); a != nil {
		return a.key
	}
	return ""
}

// Attempt returns 1 for the first run of a key and 0 for a request without a
// claim. More than 1 means that an earlier run may have taken effect.
func Attempt(ctx context.Context) int {
	if a := attemptOf(ctx); a != nil {
		return a.number
	}
	return 0
}

// NotRun tells the middleware that the request certainly had no effect, as when
// an upstream was never reached. The answer is sent but not stored, and the key
// goes back to what it was. With or without a claim, an enclosing [Limit] gives
// back its estimate of units.
func NotRun(ctx context.Context) {
	markUnused(ctx)
	if a := attemptOf(ctx); a != nil {
		a.notRun.Store(true)
	}
}

// OutcomeUnknown tells the middleware that the request may or may not have
// taken effect, as when an upstream was lost halfway. The answer is sent but
// not stored, and [IdempotencyOptions.OnUnknown] decides what a retry gets. It
// outweighs [NotRun]. Without a claim it does nothing.
func OutcomeUnknown(ctx context.Context) {
	if a := attemptOf(ctx); a != nil {
		a.unknown.Store(true)
	}
}

// run calls the handler and ends the claim, however the handler ends.
func (op *operation) run(w http.ResponseWriter, r *http.Request, next http.Handler, claim core.Claim) {
	a := &attempt{operation: op, token: claim.Token, number: claim.Attempt, renewal: make(chan struct{}, 1)}

	// The handler outlives its client, but not a deadline that the service set.
	ctx, cancel := context.WithCancelCause(context.WithValue(op.ctx, attemptKey{}, a))
	defer cancel(nil)
	if deadline, ok := r.Context().Deadline(); ok {
		var release context.CancelFunc
		ctx, release = context.WithDeadline(ctx, deadline)
		defer release()
	}
	began := time.Now()
	a.stopRenewing = keepAlive(op.Lock, func() bool {
		if time.Since(began) >= orphanLimit && r.Context().Err() != nil {
			cancel(context.Canceled)
		}
		return a.renew(cancel)
	})

	rec := newRecorder(w, op.MaxResponseSize)
	returned := false
	defer func() {
		switch { // a panic goes on with its stack intact
		case returned:
		case a.notRun.Load() && !a.unknown.Load():
			a.release()
		default:
			a.abandon()
		}
	}()
	next.ServeHTTP(rec, op.forHandler(ctx, r))
	end := a.judge(ctx, rec) // which calls the user's Store, and so may panic too
	returned = true
	a.conclude(ctx, rec, end)
}

// renew reports whether to go on renewing.
func (a *attempt) renew(cancel context.CancelCauseFunc) bool {
	select {
	case a.renewal <- struct{}{}:
		defer func() { <-a.renewal }()
	default:
		return false
	}
	err := a.call(func(ctx context.Context) error { return a.store.Renew(ctx, a.storeKey, a.token) })
	if errors.Is(err, core.ErrNotOwner) {
		cancel(core.ErrNotOwner)
		return false
	}
	if err != nil {
		a.report("renew_failed", err)
	}
	return true
}

// An ending is what becomes of a claim whose handler has returned.
type ending int

const (
	endSave ending = iota
	endRelease
	endAbandon
)

func (a *attempt) judge(ctx context.Context, rec *recorder) ending {
	switch {
	case a.unknown.Load():
		return endAbandon
	case a.notRun.Load():
		return endRelease
	case rec.status == 0 && ctx.Err() != nil, rec.cutShort(): // a handler that gives up silently has not answered 200
		return endAbandon
	}
	rec.WriteHeader(http.StatusOK)
	switch {
	case a.OnUnknown == core.Retry && rec.status >= 500 && StoreFinal(rec.status, rec.sent):
		return endAbandon
	case !a.ShouldStore(rec.status, rec.sent):
		return endRelease
	}
	return endSave
}

// conclude ends the claim, and only then lets the client have the whole answer.
func (a *attempt) conclude(ctx context.Context, rec *recorder, end ending) {
	switch {
	case end == endAbandon:
		a.abandon()
	case end == endRelease:
		a.release()
	case !a.save(rec.response()):
		withhold(rec)
		return
	}
	if rec.status == 0 && errors.Is(context.Cause(ctx), core.ErrNotOwner) {
		unknownOutcome().Write(rec.client)
		return
	}
	rec.finish()
}

// abandon tries only once, since the lock's lapse has the same effect.
func (a *attempt) abandon() {
	a.stopRenewing()
	a.renewal <- struct{}{} // a renewal that landed later would make the key pending again
	err := a.call(func(ctx context.Context) error { return a.store.Abandon(ctx, a.storeKey, a.token) })
	a.ended("unknown", err)
}

func (a *attempt) release() {
	a.insist("released", func(ctx context.Context) error { return a.store.Abort(ctx, a.storeKey, a.token) })
}

// save reports false if the answer is still waiting to be stored.
func (a *attempt) save(answer format.Response) bool {
	result := answer.Append(nil)
	if int64(len(result)) > a.MaxResponseSize {
		answer.TooLarge = true
		result = answer.Append(nil)
	}
	outcome := "stored"
	if answer.TooLarge {
		outcome = "too_large"
	}
	return a.insist(outcome, func(ctx context.Context) error { return a.store.Complete(ctx, a.storeKey, a.token, result) })
}

// insist repeats the call that ends the claim, with the lock kept. After
// SaveWait it reports false and goes on in the background.
func (a *attempt) insist(outcome string, end func(context.Context) error) bool {
	err := a.persist(a.SaveWait, end)
	if !worthRetrying(err) {
		a.ended(outcome, err)
		return true
	}
	a.report("delayed", err)
	go func() { a.ended(outcome, a.persist(a.Retention, end)) }()
	return false
}

func (a *attempt) ended(outcome string, err error) {
	a.stopRenewing()
	switch {
	case errors.Is(err, core.ErrNotOwner):
		outcome = "lost"
	case err != nil:
		outcome = "unknown"
	}
	a.report(outcome, err)
}

// withhold keeps an unsaved answer from the client, so that nobody ever holds
// an answer that a retry might contradict.
func withhold(rec *recorder) {
	switch {
	case rec.hijacked:
	case rec.streaming:
		panic(http.ErrAbortHandler) // how a handler tells net/http to cut the stream
	default:
		problem.New(problem.NotSaved, "Retry with the same key to get the answer.").After(time.Second).Write(rec.client)
	}
}
