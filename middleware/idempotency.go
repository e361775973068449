package middleware

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/format"
	"github.com/penstock-gateway/penstock/internal/problem"
)

// Idempotency runs a POST, PUT, PATCH or DELETE that has an Idempotency-Key at
// most once, and gives every retry the first answer. Keys are scoped by the
// tenant and caller of [Identify].
//
// It cannot make the handler's own commit and the saving of its answer one
// step. If the process dies between the two, retries are told that the outcome
// is unknown: see [IdempotencyOptions.OnUnknown].
func Idempotency(store core.Replays) func(http.Handler) http.Handler {
	return IdempotencyWith(store, IdempotencyOptions{})
}

// IdempotencyWith is [Idempotency] with options. It panics on a wrong one.
func IdempotencyWith(store core.Replays, opts IdempotencyOptions) func(http.Handler) http.Handler {
	mustConstruct("IdempotencyWith", store, opts.Validate())
	m := &idempotency{
		IdempotencyOptions: opts.withDefaults(),
		store:              store,
		credentials:        format.NewCredentials(opts.CredentialHeaders),
		reporter:           newReporter(opts.Observer, opts.Logger),
		withdrawals:        make(chan struct{}, maxWithdrawals),
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, next) })
	}
}

type idempotency struct {
	IdempotencyOptions
	store       core.Replays
	credentials format.Credentials
	reporter    *reporter
	withdrawals chan struct{} // holds one element for each withdrawal under way
}

// An operation is one request on its way through the middleware.
type operation struct {
	*idempotency
	ctx            context.Context // the request's values without its cancellation
	tenant, caller string
	key            string // as the client gave it
	storeKey       string
	body           []byte
	bodyRead       bool
}

func (m *idempotency) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if !slices.Contains(m.Methods, r.Method) {
		next.ServeHTTP(w, r)
		return
	}
	op := &operation{idempotency: m, ctx: context.WithoutCancel(r.Context())}
	op.tenant, op.caller = m.Identify.of(r)

	if p := op.read(w, r); p != nil {
		markUnused(op.ctx)
		op.refuse(w, "rejected", p)
		return
	}
	// Mounted twice, the inner one would find the outer one's claim and refuse.
	if outer := attemptOf(r.Context()); op.key == "" || outer != nil && outer.storeKey == op.storeKey {
		op.report("skipped", nil)
		next.ServeHTTP(w, op.forHandler(r.Context(), r))
		return
	}
	claim, err := op.begin(r)
	if err == nil && claim.State == core.Acquired {
		op.run(w, r, next, claim)
		return
	}
	markUnused(op.ctx)
	switch {
	case err != nil && r.Context().Err() != nil:
		op.refuse(w, "cancelled", problem.FromStore(err))
	case err != nil:
		op.report("error", err)
		problem.FromStore(err).Write(w)
	case claim.State == core.Completed:
		op.replay(w, r, claim.Result)
	default:
		outcome, p := claimProblem(claim.State)
		op.refuse(w, outcome, p)
	}
}

// read finds the key and, if there is one, takes in the body.
func (op *operation) read(w http.ResponseWriter, r *http.Request) *problem.Problem {
	if op.Key.needsBody {
		if p := op.readBody(w, r); p != nil {
			return p
		}
	}
	key, err := op.Key.find(r, op.body)
	switch missing := errors.Is(err, format.ErrKeyMissing); {
	case missing && op.Required:
		return problem.New(problem.KeyMissing, "Send a key in "+op.Key.place+", and the same one with each retry.")
	case missing:
		return nil
	case err != nil:
		return problem.New(problem.KeyInvalid, fmt.Sprintf("In %s, %v.", op.Key.place, err))
	}
	op.key, op.storeKey = key, format.IdempotencyKey(op.tenant, op.caller, key)
	return op.readBody(w, r)
}

func (op *operation) readBody(w http.ResponseWriter, r *http.Request) *problem.Problem {
	if op.bodyRead || r.Body == nil || r.Body == http.NoBody {
		return nil
	}
	if r.ContentLength > op.MaxRequestSize {
		return bodyTooLarge(op.MaxRequestSize)
	}
	// A declared length is only a promise, so it reserves little.
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 64<<10)+bytes.MinRead))
	_, err := buf.ReadFrom(http.MaxBytesReader(w, r.Body, op.MaxRequestSize))

	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(tooLarge.Limit)
	}
	if err != nil {
		return problem.New(problem.Malformed, "The body could not be read to its end.")
	}
	hadBody := r.ContentLength > 0 || len(r.PostForm) > 0 || r.MultipartForm != nil // a chunked one leaves no length
	if buf.Len() == 0 && hadBody && !op.NoFingerprint {
		// Every body would look the same, and a different request get a replay.
		return problem.New(problem.Misconfigured, "The body was consumed before the idempotency middleware could read it.")
	}
	op.body, op.bodyRead = buf.Bytes(), true
	return nil
}

func bodyTooLarge(limit int64) *problem.Problem {
	return problem.New(problem.TooLarge, fmt.Sprintf("The body may have at most %d bytes.", limit))
}

// forHandler returns r with ctx and with its body still to be read.
func (op *operation) forHandler(ctx context.Context, r *http.Request) *http.Request {
	r = r.WithContext(ctx)
	if op.bodyRead {
		r.Body = io.NopCloser(bytes.NewReader(op.body))
	}
	return r
}

func (op *operation) begin(r *http.Request) (core.Claim, error) {
	req := core.Request{
		Fingerprint: format.NoFingerprint,
		Lock:        op.Lock, Retention: op.Retention, Wait: op.Wait, OnUnknown: op.OnUnknown,
		ClaimID: rand.Text(),
	}
	if !op.NoFingerprint {
		req.Fingerprint = format.Fingerprint(r.Method, format.Target(r), r.Header.Get("Content-Type"), op.body)
	}
	if op.caller == "" {
		req.Credential = op.credentials.Digest(r)
	}
	parent := op.ctx
	if op.Wait > 0 {
		parent = r.Context() // nobody waits for a client that has left
	}
	ctx, cancel := context.WithTimeout(parent, op.Wait+op.Timeout)
	defer cancel()

	claim, err := op.store.Begin(ctx, op.storeKey, req)
	if (problem.IsOutage(err) || errors.Is(err, context.Canceled)) && !errors.Is(err, core.ErrNotSent) {
		op.withdraw(req)
	}
	return claim, err
}

func claimProblem(state core.ClaimState) (outcome string, p *problem.Problem) {
	switch state {
	case core.Pending:
		return "in_progress", problem.New(problem.InProgress,
			"A request with this key is still running. Retry with the same key to get its answer.").After(time.Second)
	case core.Conflict:
		return "conflict", problem.New(problem.KeyReused,
			"The method, path, query or body differs from the first request with this key.")
	case core.OtherCredentials:
		return "other_credentials", problem.New(problem.OtherCredentials,
			"This key was first used with other credentials. If that was you, the request may have run: do not send it under a new key.")
	}
	return "held", unknownOutcome()
}

func unknownOutcome() *problem.Problem {
	return problem.New(problem.OutcomeUnknown,
		"An attempt with this key ended without an answer and may have taken effect. Do not send the request under a new key.")
}

func (op *operation) refuse(w http.ResponseWriter, outcome string, p *problem.Problem) {
	op.report(outcome, nil)
	p.Write(w)
}

func (op *operation) report(outcome string, err error) {
	op.reporter.report(op.ctx, Event{
		Middleware: KindIdempotency, Outcome: outcome, Tenant: op.tenant, Caller: op.caller, Key: op.key, Err: err,
	})
}
