package middleware

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
)

var (
	errUnstorable = errors.New("the answer cannot be committed: it exceeds MaxResponseSize, switches protocols or bypasses the middleware")
	errIncomplete = errors.New("the handler ended without a whole answer")
)

// run calls the handler and ends the transaction, however the handler ends.
func (t *transaction) run(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx, cancel := withDeadlineOf(txtable.With(context.WithValue(t.after.Collect(t.ctx), attemptKey{}, &t.attempt), t.tx), r.Context())
	defer cancel()
	defer t.followUp() // after a rollback too, as the handler may have cached its own writes
	began := time.Now()
	defer t.showLife(began, func() {
		if time.Since(began) >= orphanLimit && r.Context().Err() != nil {
			cancel()
		}
	})()

	rec := newRecorder(w, t.MaxResponseSize, inflight.Spool{Client: t.holder(r), Keep: true})
	defer rec.body.Close()
	rec.guess, rec.held = true, true
	rec.adaptToGin()
	returned := false
	defer func() {
		if !returned { // a panic goes on with its stack intact
			t.discard(nil)
			rec.catchUpWithGin()
			rec.retract()
			rec.fail()
		}
	}()
	next.ServeHTTP(rec, withReplayableCodings(t.forHandler(ctx, r)))
	rec.catchUpWithGin()
	silent := rec.status == 0
	if silent && inFramework(w) {
		returned = true
		t.leaveToFramework(rec, r)
		return
	}
	rec.commit(http.StatusOK)
	keep := rec.status < 400 || rec.status < 500 && t.keepWrites.Load()
	store := keep || t.key != "" && rec.status < 500 && rec.status != http.StatusRequestTimeout && t.ShouldStore(rec.status, rec.sent)
	returned = true

	answer := rec.response()
	format.MarkEchoes(answer.Header, t.asked)
	row := t.row(answer.Append(nil), time.Since(began))
	if rec.body.View(t.ctx, func(body []byte) error { row.Response = append(row.Response, body...); return nil }) != nil {
		answer.TooLarge = true
	}
	switch conflict := t.tx.Conflict(); {
	case conflict != nil && !t.unknown.Load():
		t.fail(rec, conflict, txtable.Problem(conflict))
	case answer.TooLarge || int64(len(row.Response)) > t.MaxResponseSize:
		t.fail(rec, errUnstorable, problem.New(problem.Internal, "The answer is too large to store, so nothing was committed."))
	case rec.cutShort(), silent && ctx.Err() != nil:
		t.fail(rec, errIncomplete, problem.New(problem.Internal, "The handler ended without a whole answer, so nothing was committed."))
	case t.unknown.Load() && rec.status < 400: // a success would tell of writes that are rolled back
		t.fail(rec, nil, keyed.Refusal(core.Unknown))
	case !store, t.notRun.Load(), t.unknown.Load():
		t.fail(rec, nil, nil)
	default:
		t.commit(rec, r, row, keep)
	}
}

// leaveToFramework rolls back a handler that wrote nothing. Its framework may
// yet send an error, but must not send the 200 that silence means.
func (t *transaction) leaveToFramework(rec *recorder, r *http.Request) {
	if o := outcomeOf(rec.client); o.Noted && o.Status < http.StatusBadRequest {
		t.fail(rec, errNoAnswer, problem.New(problem.Internal, "The handler wrote no status, so nothing was committed."))
		return
	}
	t.discard(nil)
	rec.leaveToFramework(r, func() { t.reporter.log(t.ctx, t.event(IdempotencyReleased, errNoAnswer)) })
}

// showLife keeps retries from taking a slow handler for a stalled one. Either
// sign is enough, since the store may be down or the pool used up.
func (t *transaction) showLife(began time.Time, each func()) (stop func()) {
	t.renewal.Start(t.Lock, began, func() hold.Next {
		each()
		if t.token != 0 {
			_ = t.mirror.Call(t.ctx, func(ctx context.Context) error { return t.store.Renew(ctx, t.storeKey, t.token) })
		}
		return hold.OnSchedule
	})
	var heartbeat hold.Renewal
	if t.key != "" {
		heartbeat.Start(t.Lock, began, func() hold.Next {
			ctx, cancel := context.WithTimeout(t.ctx, t.Lock)
			defer cancel()
			if err := t.table.Heartbeat(ctx, t.storeKey, t.Lock); err != nil {
				t.report(IdempotencyRenewFailed, err)
			}
			return hold.OnSchedule
		})
	}
	return func() { t.renewal.Stop(); heartbeat.Stop() }
}

// row returns the record of an answer. As in the store, the retention of a slow one counts from its end.
func (t *transaction) row(response []byte, took time.Duration) *txtable.Row {
	row := &txtable.Row{
		Key: t.storeKey, Fingerprint: t.req.Fingerprint, Credential: t.req.Credential,
		Method: t.req.Method, Path: t.req.Path, Response: response, Left: t.req.Retention,
	}
	if took >= t.Lock {
		row.Left += took
	}
	return row
}

// commit stores the answer, with the handler's writes or without, and then sends it.
func (t *transaction) commit(rec *recorder, r *http.Request, row *txtable.Row, keep bool) {
	ctx, cancel := context.WithTimeout(t.ctx, t.SaveWait)
	defer cancel()
	if !keep {
		sound, err := t.tx.Sound(ctx)
		if sound {
			err = t.tx.Undo(ctx)
		}
		if err != nil {
			t.fail(rec, err, txtable.Problem(err))
			return
		} else if !sound {
			t.fail(rec, nil, nil)
			return
		}
	}
	err := t.tx.Commit(ctx, row)
	committed, known := row, true
	switch {
	case err == nil:
	case errors.Is(err, txtable.ErrEnded):
		t.hold(err, err)
		rec.replace(endedProblem().Write)
		return
	case txtable.Refused(err):
		committed = nil
	default:
		committed, known = t.lookUp()
	}
	t.followUp()

	switch {
	case !known:
		t.leaveNoTrace()
		t.report(IdempotencyDelayed, err)
		rec.replace(t.unconfirmed().Write)
	case committed == nil:
		t.free(err)
		rec.replace(txtable.Problem(err).Write)
	case t.key == "":
		t.report(IdempotencySkipped, nil)
		rec.release()
	case committed.Answer(t.req).State == core.Completed && bytes.Equal(committed.Response, row.Response):
		t.mirror.Publish(committed, t.token)
		t.report(IdempotencyStored, nil)
		rec.release()
	default: // this attempt had stalled, and a retry has committed
		rec.replace(func(w http.ResponseWriter) { t.answer(w, r, committed.Answer(t.req)) })
	}
}

// lookUp finds out what became of a commit that got no reply. Only the key's
// lock proves that a transaction without a row is over.
func (t *transaction) lookUp() (row *txtable.Row, known bool) {
	if t.key == "" {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	poll(ctx, func() bool {
		var tx *txtable.Tx
		if tx, row, _ = t.table.Claim(ctx, t.storeKey, t.req.Retention); tx != nil {
			t.rollback(tx)
		}
		known = tx != nil || row != nil
		return known
	})
	return row, known
}

func (t *transaction) unconfirmed() *problem.Problem {
	if t.key == "" {
		return problem.New(problem.NotSaved, "The database did not confirm the commit. The request had no key, so a retry may repeat it.")
	}
	return problem.New(problem.NotSaved, "The database did not confirm the commit. Retry with the same key to get the answer.").After(time.Second)
}

// fail rolls back, and sends p, or the handler's answer if that is nil.
func (t *transaction) fail(rec *recorder, cause error, p *problem.Problem) {
	if ended := t.discard(cause); ended {
		p = endedProblem()
	}
	if p == nil {
		rec.release()
	} else {
		rec.replace(p.Write)
	}
}

// discard rolls back, and frees or holds the key. It reports whether the handler had ended the transaction.
func (t *transaction) discard(cause error) (ended bool) {
	var undoErr error
	if t.key != "" {
		undoErr = t.call(t.tx.Undo)
	}
	switch ended = errors.Is(undoErr, txtable.ErrEnded); {
	case ended:
		t.hold(undoErr, undoErr)
	case t.unknown.Load():
		t.hold(cause, undoErr)
	default:
		t.rollback(t.tx)
		t.free(cause)
	}
	return ended
}

// free follows a transaction that has not committed.
func (t *transaction) free(cause error) {
	if store, key, token := t.store, t.storeKey, t.token; token != 0 {
		t.mirror.Insist(t.ctx, func(ctx context.Context) error { return store.Abort(ctx, key, token) })
	}
	t.leaveNoTrace()
	if t.key == "" {
		t.report(IdempotencySkipped, cause)
	} else {
		t.report(IdempotencyReleased, cause)
	}
}
