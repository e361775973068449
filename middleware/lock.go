package middleware

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/lock"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// LockOptions configure [LockWith].
type LockOptions struct {
	// Key names the resource, as in "order:{id}". Each {name} is a wildcard of
	// the route's pattern. Requests whose wildcards differ only in case, or in how
	// they write an integer or a UUID, take turns too.
	Key string

	// KeyFrom names the resource instead of Key, as for one with several names.
	KeyFrom Source

	// Wait is how long a request waits for its turn. Zero means 10 seconds, and
	// a negative one none.
	Wait time.Duration

	// These are as in [lock.Options].
	TTL     time.Duration
	Holders int64

	Observer Observer
	Logger   *slog.Logger
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o LockOptions) Validate() error {
	_, err := parseTemplate(o.Key)
	switch {
	case (o.Key == "") == (o.KeyFrom == nil):
		return invalid("key", "or key_from is required, and not both")
	case o.Holders < 0 || o.Holders > core.MaxCount:
		return invalid("holders", "must be between 1 and 2^53")
	}
	return cmp.Or(err, settings.CheckDuration("wait", max(o.Wait, 0), core.MaxDuration), hold.CheckTTL("ttl", o.TTL))
}

// Lock lets one request at a time work on a resource, across every instance.
// The key is a template such as "order:{id}". Wildcards are known only after
// routing, so mount it on the route and not around the router.
func Lock(store core.Leases, key string) func(http.Handler) http.Handler {
	return LockWith(store, LockOptions{Key: key})
}

// LockWith is [Lock] with options. It panics on a wrong one.
func LockWith(store core.Leases, opts LockOptions) func(http.Handler) http.Handler {
	mustConstruct("Lock", store, opts.Validate())
	l := &locker{
		store:    store,
		terms:    lock.Options{Wait: max(cmp.Or(opts.Wait, 10*time.Second), 0), TTL: opts.TTL, Holders: opts.Holders},
		reporter: newReporter(opts.Observer, opts.Logger),
	}
	template, _ := parseTemplate(opts.Key)

	return func(next http.Handler) http.Handler {
		if opts.KeyFrom != nil {
			return l.holding(opts.KeyFrom, next)
		}
		// The plain key excludes other spellings, and the key as spelt whoever
		// locks the resource by that name.
		asSpelt := l.holding(template.asSpelt, next)
		both := l.holding(template.plain, asSpelt)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if template.plain(r) == template.asSpelt(r) {
				asSpelt.ServeHTTP(w, r)
			} else {
				both.ServeHTTP(w, r)
			}
		})
	}
}

type locker struct {
	store    core.Leases
	terms    lock.Options
	reporter *reporter
}

// holding runs next under the lock on one key. A request never waits for itself.
func (l *locker) holding(keyOf Source, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		held := &heldLock{store: l.store, key: keyOf(r), outer: innermostLock(ctx)}
		if held.Lock = held.outer.find(l.store, held.key); held.Lock != nil {
			next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, heldLockKey{}, held)))
			return
		}

		event := Event{Middleware: KindLock, Outcome: LockAcquired, Key: held.key}
		event.Tenant, event.Caller = Identity(ctx)
		var refusal *problem.Problem
		held.Lock, refusal = takeLock(ctx, l.store, l.terms, &event)
		l.reporter.report(ctx, event)
		if refusal != nil {
			NotRun(ctx)
			refusal.Write(w)
			return
		}
		defer retry.AfterTransaction(ctx, func() {
			if event.Err = held.Release(); errors.Is(event.Err, lock.ErrLost) {
				event.Outcome = LockLost
				l.reporter.report(ctx, event)
			}
		})
		next.ServeHTTP(w, r.WithContext(context.WithValue(held.Context(), heldLockKey{}, held)))
	})
}

// takeLock acquires the event's key, and notes in it what became of that.
func takeLock(ctx context.Context, store core.Leases, terms lock.Options, event *Event) (*lock.Lock, *problem.Problem) {
	if event.Key == "" {
		event.Outcome, event.Err = LockError, errors.New("the request names no resource; is the middleware mounted on its route?")
		return nil, problem.New(problem.Misconfigured, "The route does not say which resource to lock.")
	}
	held, err := lock.Acquire(ctx, store, event.Key, terms)
	switch {
	case err == nil:
		return held, nil
	case errors.Is(err, core.ErrHeld), errors.Is(err, lock.ErrLost):
		event.Outcome = LockBusy
		return nil, problem.New(problem.ResourceBusy, "The request was not run. Try again shortly.").After(time.Second)
	case errors.Is(err, context.Canceled):
		event.Outcome = LockCancelled
	default:
		event.Outcome, event.Err = LockError, err
	}
	return nil, problem.FromStore(err)
}

type heldLockKey struct{}

// A heldLock is the innermost lock of a request.
type heldLock struct {
	*lock.Lock
	store core.Leases
	key   string
	outer *heldLock
}

func innermostLock(ctx context.Context) *heldLock {
	h, _ := valueOf(ctx, heldLockKey{}).(*heldLock)
	return h
}

// find returns the request's lock on key, or nil.
func (h *heldLock) find(store core.Leases, key string) *lock.Lock {
	for ; h != nil; h = h.outer {
		if h.key == key && reflect.ValueOf(store).Comparable() && h.store == store && h.Context().Err() == nil {
			return h.Lock
		}
	}
	return nil
}

// Fence returns the fencing token of the innermost [Lock], or zero.
func Fence(ctx context.Context) core.Token {
	if h := innermostLock(ctx); h != nil {
		return h.Fence()
	}
	return 0
}
