package middleware

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/httpx/tally"
	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
)

// maxRefusedBody bounds a body that is searched for a key although a limit has
// refused its request.
const maxRefusedBody = 1 << 20

// answerRetry answers a request that a limit has refused, if it repeats one that
// has run. Otherwise it reports false, and sees to it that a record under the
// request's key outlives the refusal's Retry-After.
//
// A limit cannot know whether idempotency is mounted further in, so it never
// passes the request on. It reads the record itself.
func answerRetry(w http.ResponseWriter, r *http.Request, limiter core.Limiter, verdict *gate.Ruling) bool {
	store, ok := limiter.(core.Replays)
	if !ok || verdict.Outcome != core.Refused && verdict.Outcome != core.OutOfCredit || attemptOf(r.Context()) != nil {
		return false
	}
	ops, tried := refusedOperations(w, r, store, &verdict.Refuser().Subject)
	for _, op := range tried {
		defer op.body.Close()
	}
	for _, op := range ops {
		claim, err := core.Claim{}, verdict.Outage
		if err == nil {
			claim, err = op.peek(w, r, verdict.RetryAfter)
		}
		switch {
		case err != nil:
			verdict.RetryAfter = min(verdict.RetryAfter, gate.UnsureWait)
			return false
		case claim.State == core.Unknown && op.table == nil: // with a table, a dead attempt without a row has not run
			markUnused(op.ctx)
			op.refuse(w, IdempotencyHeld, keyed.Refusal(core.Unknown).After(verdict.RetryAfter)) // no takeover comes sooner
			return true
		case claim.State == core.Completed, claim.State == core.Pending:
			markUnused(op.ctx)
			op.answer(w, r, claim)
			return true
		}
	}
	return false
}

// refusedOperations returns the different ways in which r may have reached a
// record in store. They use only identities that are known at the limit, since
// whatever would verify another has not run. Any of those tried may hold the body.
func refusedOperations(w http.ResponseWriter, r *http.Request, store core.Replays, limited *core.Subject) (ops, tried []*operation) {
	var known identity
	known.tenant, known.caller = Identity(r.Context())

	for _, m := range mounted.on(store) {
		if !m.covers(r) || m.Key.custom ||
			m.Key.needsBody && (r.ContentLength <= 0 || r.ContentLength > maxRefusedBody) {
			continue
		}
		for _, id := range []identity{known, {limited.Tenant, limited.Caller}} {
			op := &operation{idempotency: m, ctx: context.WithoutCancel(r.Context()), tenant: id.tenant, caller: id.caller}
			tried = append(tried, op)
			p := op.findKey(w, r)
			op.putBodyBack(r)
			if p == nil && op.key != "" && !slices.ContainsFunc(ops, op.sameLookup) {
				ops = append(ops, op)
			}
		}
	}
	return ops, tried
}

func (op *operation) sameLookup(other *operation) bool {
	return op.storeKey == other.storeKey && op.table == other.table && op.MaxRequestSize <= other.MaxRequestSize &&
		slices.Equal(op.CredentialHeaders, other.CredentialHeaders)
}

// peek prolongs the record and returns what r would get from it. The body is
// read only if there is a record. It is compared even under NoFingerprint, or a
// webhook's answer would go to a request whose signature nobody has checked.
func (op *operation) peek(w http.ResponseWriter, r *http.Request, wait time.Duration) (claim core.Claim, err error) {
	ctx, cancel := context.WithTimeout(op.ctx, op.Timeout)
	found, err := gate.KeepRecord(ctx, op.store, op.storeKey, wait)
	var row *txtable.Row
	if op.table != nil {
		var tableErr error
		row, tableErr = op.table.Keep(ctx, op.storeKey, gate.RetentionPast(wait))
		err = cmp.Or(err, tableErr)
	}
	cancel()
	if !found && row == nil || op.readBody(w, r) != nil || op.takeFingerprint(r) != nil {
		return claim, err
	}
	op.putBodyBack(r)
	if claim, err = op.compare(r, row); claim.State == core.Conflict && op.takeMeteredFingerprint(r) {
		return op.compare(r, row)
	}
	return claim, err
}

// takeMeteredFingerprint reports whether a limit that reads usage would have changed
// the body of r on its way to the record, and takes the fingerprint of that body.
func (op *operation) takeMeteredFingerprint(r *http.Request) (changed bool) {
	_ = op.body.View(op.ctx, func(body []byte) error { // without room, the refusal stands
		asking, added := tally.AsAsked(r, body)
		if changed = asking != nil; changed {
			op.fingerprint, op.trimUsage = fingerprintOf(r, r.Header.Get("Content-Type"), asking), added
		}
		return nil
	})
	return changed
}

// compare returns what r would get from the row, which may be nil, or else from the store.
func (op *operation) compare(r *http.Request, row *txtable.Row) (core.Claim, error) {
	req := core.Request{Fingerprint: op.fingerprint, Credential: op.credential(r), Peek: true}
	if row != nil && row.Response != nil { // an unknown outcome may have been settled in the store
		return row.Answer(req), nil
	}
	ctx, cancel := context.WithTimeout(op.ctx, op.Timeout)
	defer cancel()
	return op.ask(ctx, r, &req)
}

// mounted is the idempotency middleware of this process. A limit has no other
// way to learn the options of what a router hides from it.
var mounted mountList

type mountList struct {
	mu   sync.RWMutex
	list []weak.Pointer[idempotency] // weak, so that a proxy's reload leaves nothing behind
}

func (l *mountList) add(m *idempotency) {
	if !reflect.ValueOf(m.store).Comparable() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list = slices.DeleteFunc(l.list, func(p weak.Pointer[idempotency]) bool { return p.Value() == nil })
	l.list = append(l.list, weak.Make(m))
}

// on returns the middleware that uses store. Without any it returns one with
// the default options, since a service further in may share the store.
func (l *mountList) on(store core.Replays) []*idempotency {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var found []*idempotency
	for _, p := range l.list {
		if m := p.Value(); m != nil && m.store == store {
			found = append(found, m)
		}
	}
	if found == nil {
		found = append(found, newIdempotency(store, IdempotencyOptions{}))
	}
	return found
}
