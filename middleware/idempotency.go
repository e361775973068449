package middleware

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
)

// Idempotency runs a POST, PUT, PATCH or DELETE that has an Idempotency-Key at
// most once, and gives every retry the first answer. Keys are scoped by the
// tenant and caller of [Identify].
//
// The handler's own commit and the saving of its answer are two steps, unless
// [IdempotencyOptions.Database] makes them one. If the process dies between the
// two, retries are told that the outcome is unknown: see [IdempotencyOptions.OnUnknown].
func Idempotency(store core.Replays) func(http.Handler) http.Handler {
	return IdempotencyWith(store, IdempotencyOptions{})
}

// IdempotencyWith is [Idempotency] with options. It panics on a wrong one.
func IdempotencyWith(store core.Replays, opts IdempotencyOptions) func(http.Handler) http.Handler {
	mustConstruct("IdempotencyWith", store, opts.Validate())
	m := newIdempotency(store, opts)
	mustConstruct("IdempotencyWith", store, m.useDatabase())
	mustConstruct("IdempotencyWith", store, m.useResolver())
	mounted.add(m)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, next) })
	}
}

type idempotency struct {
	IdempotencyOptions
	store       core.Replays
	credentials format.Credentials
	reporter    *reporter
	retries     *retry.Group
	questions   core.Questions // nil without a Resolver
	late        sync.Map       // has the store key of each [lateAnswer] that has yet to end

	table  *txtable.Table // nil without a Database, as is mirror
	mirror *txtable.Mirror
}

func newIdempotency(store core.Replays, opts IdempotencyOptions) *idempotency {
	return &idempotency{
		IdempotencyOptions: opts.withDefaults(),
		store:              store,
		credentials:        format.NewCredentials(opts.CredentialHeaders),
		reporter:           newReporter(opts.Observer, opts.Logger),
		retries:            retry.Of(store),
	}
}

// An operation is one request on its way through the middleware.
type operation struct {
	*idempotency
	ctx            context.Context // the request's values without its cancellation
	tenant, caller string
	key            string // as the client gave it
	storeKey       string
	body           inflight.Spool
	fingerprint    string
	bodyRead       bool
	form           []byte // stands in for a body that outer middleware has parsed
	trimUsage      bool   // the stored stream has a chunk of usage that the client did not ask for
}

// covers ignores the case of the method, as some servers do.
func (m *idempotency) covers(r *http.Request) bool {
	return slices.Contains(m.Methods, strings.ToUpper(r.Method))
}

func (m *idempotency) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if !m.covers(r) {
		next.ServeHTTP(w, r)
		return
	}
	op := &operation{idempotency: m, ctx: context.WithoutCancel(r.Context())}
	op.tenant, op.caller = m.Identify.of(r)
	defer op.body.Close()

	p := op.findKey(w, r)
	if p == nil && op.key != "" {
		p = op.takeIn(w, r)
	}
	if p != nil {
		markUnused(op.ctx)
		op.refuse(w, IdempotencyRejected, p)
		return
	}
	// Mounted twice, the inner one would find the outer one's claim and refuse.
	outer := attemptOf(r.Context())
	covered := op.key != "" && outer != nil && outer.storeKey == op.storeKey
	skip := op.key == "" || covered
	if m.table != nil && (!skip || !m.table.Within(r.Context())) {
		op.transact(w, r, next, covered)
		return
	}
	if skip {
		op.report(IdempotencySkipped, nil)
		next.ServeHTTP(w, op.forHandler(r.Context(), r))
		return
	}
	claim, err := op.claim(w, r)
	if err == nil && claim.State == core.Acquired {
		op.run(w, r, next, claim)
		return
	}
	markUnused(op.ctx)
	switch {
	case err != nil && r.Context().Err() != nil:
		op.refuse(w, IdempotencyCancelled, problem.FromStore(err))
	case err != nil:
		op.report(IdempotencyError, err)
		problem.FromStore(err).Write(w)
	default:
		op.answer(w, r, claim)
	}
}

// answer tells the client what became of an earlier claim.
func (op *operation) answer(w http.ResponseWriter, r *http.Request, claim core.Claim) {
	if claim.State == core.Completed {
		op.replay(w, r, claim.Result)
		return
	}
	p := keyed.Refusal(claim.State)
	if claim.State == core.Unknown && op.questions != nil {
		p = p.After(time.Second) // then a retry asks again
	}
	op.refuse(w, cmp.Or(claimOutcomes[claim.State], IdempotencyHeld), p)
}

var claimOutcomes = map[core.ClaimState]string{
	core.Pending: IdempotencyInProgress, core.Conflict: IdempotencyConflict, core.OtherCredentials: IdempotencyOtherCredentials,
}

// findKey leaves the key empty for a request that has none and needs none.
func (op *operation) findKey(w http.ResponseWriter, r *http.Request) *problem.Problem {
	if op.Key.needsBody {
		if p := op.readBody(w, r); p != nil {
			return p
		}
	}
	var key string
	err := op.body.View(op.ctx, func(body []byte) (err error) { key, err = op.Key.find(r, body); return err })
	switch missing := errors.Is(err, format.ErrKeyMissing); {
	case errors.Is(err, inflight.ErrFull):
		return noRoom()
	case missing && !op.Required:
		return nil
	case err != nil:
		return keyed.BadKey(op.Key.place, err)
	}
	op.key, op.storeKey = key, format.IdempotencyKey(op.tenant, op.caller, key)
	return nil
}

// forHandler returns r with ctx and with its body still to be read.
func (op *operation) forHandler(ctx context.Context, r *http.Request) *http.Request {
	r = r.WithContext(ctx)
	op.putBodyBack(r)
	return r
}

// request returns the claim for r, without its credential.
func (op *operation) request(w http.ResponseWriter, r *http.Request) core.Request {
	req := core.Request{
		Fingerprint: format.NoFingerprint,
		Lock:        op.Lock, Retention: keyed.Retention(op.Retention, w.Header()["Ratelimit"]), Wait: op.Wait, OnUnknown: op.OnUnknown,
		ClaimID: rand.Text(), Method: r.Method,
	}
	req.Path, _, _ = strings.Cut(format.Target(r), "?")
	if !op.NoFingerprint {
		req.Fingerprint = op.fingerprint
	}
	return req
}

// credential is empty for a known caller, whose keys nobody else can name.
func (op *operation) credential(r *http.Request) string {
	if op.caller != "" {
		return ""
	}
	return op.credentials.Digest(r)
}

func (op *operation) begin(w http.ResponseWriter, r *http.Request) (core.Claim, error) {
	req := op.request(w, r)
	if op.questions != nil {
		req.Resolver, req.About = op.Resolver.Name, about(r)
	}
	if _, answered := op.late.Load(op.storeKey); answered {
		req.Wait = max(req.Wait, 2*lateWait) // its client has no reason to expect a 409
	}
	parent := op.ctx
	if req.Wait > 0 {
		parent = r.Context() // nobody waits for a client that has left
	}
	ctx, cancel := context.WithTimeout(parent, req.Wait+op.Timeout)
	defer cancel()

	claim, err := op.ask(ctx, r, &req)
	if (problem.IsOutage(err) || errors.Is(err, context.Canceled)) && !errors.Is(err, core.ErrNotSent) {
		op.withdraw(req)
	}
	return claim, err
}

// ask sends req with the credentials of r, and leaves it as it was last sent.
func (op *operation) ask(ctx context.Context, r *http.Request, req *core.Request) (core.Claim, error) {
	req.Credential = op.credential(r)
	return keyed.Begin(ctx, op.store, op.storeKey, req, func() string { return op.credentials.DigestV1(r) }, func(core.Token) { op.withdraw(*req) })
}

func (op *operation) refuse(w http.ResponseWriter, outcome string, p *problem.Problem) {
	op.report(outcome, nil)
	p.Write(w)
}

func (op *operation) report(outcome string, err error) {
	op.reporter.report(op.ctx, op.event(outcome, err))
}

func (op *operation) event(outcome string, err error) Event {
	return Event{Middleware: KindIdempotency, Outcome: outcome, Tenant: op.tenant, Caller: op.caller, Key: op.key, Err: err}
}
