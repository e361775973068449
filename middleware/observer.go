package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// An Observer is told each outcome, for metrics and traces. The context has
// the request's values, but the request may be over. An Observer is called
// concurrently and must not block.
type Observer func(context.Context, Event)

// Job names the middleware that an [Event] comes from.
type Job string

// The jobs.
const (
	JobIdempotency Job = "idempotency"
	JobLimit       Job = "limit"
	JobReserve     Job = "reserve"
	JobShed        Job = "shed"
	JobCache       Job = "cache"
	JobLock        Job = "lock"
	JobRevocation  Job = "revocation"
)

// An Event is one outcome. Job, Outcome, Policy and Limit have few values and
// suit metric labels. Tenant, Caller and Key do not.
type Event struct {
	Job     Job
	Outcome string // one of the words that the job's page in the manual lists

	Policy string // of a limit
	Limit  string // the limit that refused, or would have

	Tenant string
	Caller string
	Key    string // the client's idempotency key, or the key of the cache or the lock

	Err error // what went wrong with the store, if anything did
}

// A reporter passes events to the observer and logs those with an error.
type reporter struct {
	observer Observer
	logger   *slog.Logger // nil means slog.Default() at the time
	loggedAt atomic.Int64 // Unix seconds
}

func newReporter(observer Observer, logger *slog.Logger) *reporter {
	return &reporter{observer: observer, logger: logger}
}

// report logs at most one error a second, or an outage would flood the log.
func (rep *reporter) report(ctx context.Context, e Event) {
	if e.Err != nil {
		if now := time.Now().Unix(); rep.loggedAt.Swap(now) != now {
			rep.log(ctx, e)
		}
	}
	if rep.observer != nil {
		rep.observer(ctx, e)
	}
}

func (rep *reporter) log(ctx context.Context, e Event) {
	cmp.Or(rep.logger, slog.Default()).WarnContext(ctx, "penstock: store call failed",
		"job", e.Job, "outcome", e.Outcome, "policy", e.Policy, "tenant", e.Tenant, "key", e.Key, "error", e.Err)
}
