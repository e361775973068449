package middleware

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// orphanLimit is how long a handler may have run before the loss of its client
// cancels it after all. Without it an endless stream would never end.
const orphanLimit = time.Hour

// An attempt is one run of the handler under a claim.
type attempt struct {
	*operation
	token  core.Token
	number int
	asked  http.Header // the request's headers

	notRun     atomic.Bool // set by NotRun
	unknown    atomic.Bool // set by OutcomeUnknown
	keepWrites atomic.Bool // set by KeepWrites

	renewal hold.Renewal
	saving  inflight.Spool // the answer's body, until the claim has ended
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt {
	a, _ := valueOf(ctx, attemptKey{}).(*attempt)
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
	if notRun, ok := valueOf(ctx, notRunKey{}).(*atomic.Bool); ok {
		notRun.Store(true)
	}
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
	a := &attempt{operation: op, token: claim.Token, number: claim.Attempt, asked: r.Header}

	ctx, release := withDeadlineOf(context.WithValue(op.ctx, attemptKey{}, a), r.Context())
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	began := time.Now()
	a.renewal.Start(op.Lock, began, func() hold.Next {
		if time.Since(began) >= orphanLimit && r.Context().Err() != nil {
			cancel(context.Canceled)
		}
		return a.renew(cancel)
	})

	rec := newRecorder(w, op.MaxResponseSize, inflight.Spool{Client: op.holder(r), Keep: true})
	defer rec.body.Close()
	rec.guess = true
	rec.adaptToGin()
	returned := false
	defer func() {
		if returned {
			return
		}
		// A panic goes on with its stack intact.
		if a.notRun.Load() && !a.unknown.Load() {
			a.release()
		} else {
			a.abandon(nil)
		}
		rec.fail()
	}()
	next.ServeHTTP(rec, withReplayableCodings(op.forHandler(ctx, r)))
	rec.catchUpWithGin()
	end := a.judge(ctx, rec) // which calls the user's ShouldStore, and so may panic too
	returned = true
	a.conclude(ctx, r, rec, end)
}

// renew extends the claim, and cancels the handler if the claim is lost.
func (a *attempt) renew(cancel context.CancelCauseFunc) hold.Next {
	err := a.call(func(ctx context.Context) error { return a.store.Renew(ctx, a.storeKey, a.token) })
	if errors.Is(err, core.ErrNotOwner) {
		cancel(core.ErrNotOwner)
		return hold.Never
	}
	if err != nil {
		a.report(IdempotencyRenewFailed, err)
	}
	return hold.OnSchedule
}

// endLater is the ending of a claim whose framework has yet to answer.
const endLater = keyed.Abandon + 1

func (a *attempt) judge(ctx context.Context, rec *recorder) keyed.Ending {
	switch {
	case a.unknown.Load():
		return keyed.Abandon
	case a.notRun.Load():
		return keyed.Release
	case rec.status == 0 && ctx.Err() != nil, rec.cutShort(): // a handler that gives up silently has not answered 200
		return keyed.Abandon
	case rec.status == 0 && inFramework(rec.client):
		return endLater
	}
	rec.commit(http.StatusOK)
	return a.judgeAnswer(rec.status, rec.sent)
}

func (a *attempt) judgeAnswer(status int, header http.Header) keyed.Ending {
	return keyed.Judge(status, header, a.OnUnknown, a.ShouldStore)
}

// conclude ends the claim, and only then lets the client have the whole answer.
func (a *attempt) conclude(ctx context.Context, r *http.Request, rec *recorder, end keyed.Ending) {
	switch {
	case end == endLater:
		rec.finish()
		rec.after = a.awaitAnswer(r.Context(), rec.client, rec.outer)
	case !a.end(end, rec.response(), &rec.body):
		withhold(rec)
	case rec.status == 0 && errors.Is(context.Cause(ctx), core.ErrNotOwner):
		keyed.Refusal(core.Unknown).Write(rec.client)
	default:
		rec.finish()
	}
}

// end reports false if the answer is still waiting to be stored.
func (a *attempt) end(end keyed.Ending, answer format.Response, body *inflight.Spool) bool {
	switch end {
	case keyed.Save:
		return a.save(answer, body)
	case keyed.Release:
		a.release()
	case keyed.Abandon, endLater:
		a.abandon(nil)
	}
	return true
}

// abandon tries only once, since the lock's lapse has the same effect. A cause
// is a mistake in the service, and is logged.
func (a *attempt) abandon(cause error) {
	a.renewal.StopAndWait() // a renewal that landed later would make the key pending again
	err := a.call(func(ctx context.Context) error { return a.store.Abandon(ctx, a.storeKey, a.token) })
	a.ended(IdempotencyUnknown, cmp.Or(err, cause))
}

func (a *attempt) release() {
	a.insist(IdempotencyReleased, func(ctx context.Context) error { return a.store.Abort(ctx, a.storeKey, a.token) })
}

// save stores answer, which lacks its body. Only a try that has its turn holds all of that in memory.
func (a *attempt) save(answer format.Response, body *inflight.Spool) bool {
	format.MarkEchoes(answer.Header, a.asked)
	head, outcome := answer.Append(nil), IdempotencyStored
	if answer.TooLarge || int64(len(head))+body.Size() > a.MaxResponseSize {
		answer.TooLarge = true
		head, outcome = answer.Append(nil), IdempotencyTooLarge
	} else {
		a.saving = body.Share()
	}
	return a.insist(outcome, func(ctx context.Context) error {
		return a.saving.View(ctx, func(body []byte) error { return a.store.Complete(ctx, a.storeKey, a.token, append(head, body...)) })
	})
}

func (a *attempt) ended(outcome string, err error) {
	a.renewal.Stop()
	a.saving.Close()
	switch {
	case errors.Is(err, core.ErrNotOwner):
		outcome = IdempotencyLost
	case err != nil:
		outcome = IdempotencyUnknown
	}
	a.report(outcome, err)
}

// withhold keeps an unsaved answer from the client, so that nobody ever holds
// an answer that a retry might contradict.
func withhold(rec *recorder) {
	switch {
	case rec.hijacked:
	case rec.streaming:
		failWrites(rec.client)      // gin recovers from the panic
		panic(http.ErrAbortHandler) // how a handler tells net/http to cut the stream
	default:
		rec.showClient(rec.outer)
		problem.New(problem.NotSaved, "Retry with the same key to get the answer.").After(time.Second).Write(rec.client)
	}
}
