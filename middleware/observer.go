package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

// An Observer is told each outcome, for metrics and traces. The context has
// the request's values, but the request may be over. An Observer is called
// concurrently and must not block.
type Observer func(context.Context, Event)

// Kind names the middleware that an [Event] comes from.
type Kind string

// The kinds of middleware.
const (
	KindIdempotency Kind = "idempotency"
	KindLimit       Kind = "limit"
	KindReserve     Kind = "reserve"
	KindShed        Kind = "shed"
	KindCache       Kind = "cache"
	KindLock        Kind = "lock"
	KindRevocation  Kind = "revocation"
	KindAPIKey      Kind = "api_key"
)

// An Event is one outcome. Middleware, Outcome, Policy and Limit have few
// values and suit metric labels. Tenant, Caller and Key do not.
type Event struct {
	Middleware Kind
	Outcome    string // one of the constants for that kind, such as [CacheHit]

	Policy string // of a limit
	Limit  string // the limit that refused, or would have

	Tenant string
	Caller string
	Key    string // the client's idempotency key, or the key of the cache or the lock

	Err error // what went wrong with the store or a resolver, if anything did
}

// A reporter passes events to the observer and logs those with an error.
type reporter struct {
	observer   Observer
	logger     *slog.Logger // nil means slog.Default() at the time
	failureLog rate.Sometimes
}

func newReporter(observer Observer, logger *slog.Logger) *reporter {
	return &reporter{observer: observer, logger: logger, failureLog: rate.Sometimes{Interval: time.Second}}
}

// report logs at most one error a second, or an outage would flood the log.
func (rep *reporter) report(ctx context.Context, e Event) {
	if e.Err != nil {
		rep.failureLog.Do(func() { rep.log(ctx, e) })
	}
	if rep.observer != nil {
		rep.observer(ctx, e)
	}
}

func (rep *reporter) log(ctx context.Context, e Event) {
	message := "penstock: store call failed"
	if e.Outcome == IdempotencyUnresolved {
		message = "penstock: the resolver gave no answer"
	}
	cmp.Or(rep.logger, slog.Default()).WarnContext(ctx, message,
		"middleware", e.Middleware, "outcome", e.Outcome, "policy", e.Policy, "tenant", e.Tenant, "key", e.Key, "error", e.Err)
}
