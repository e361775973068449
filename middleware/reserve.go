package middleware

import (
	"cmp"
	"log/slog"
	"math"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// ReserveOptions configure [Reserve].
type ReserveOptions struct {
	// Name identifies the fleet: all processes with this name and store share
	// one count. Empty means "fleet".
	Name string

	// Capacity is how many requests the whole fleet can have in flight.
	Capacity int64

	// Share is the part of Capacity that is kept for critical requests, above 0
	// and below 1. Zero means a fifth.
	Share float64

	// Critical picks the requests that always pass, uncounted. It is required.
	Critical func(*http.Request) bool

	// PermitTTL is how long the permits of a dead process stay taken. Zero means
	// 30 seconds.
	PermitTTL time.Duration

	// These are as in [LimitOptions].
	DryRun   bool
	OnOutage OutageMode
	Timeout  time.Duration
	Observer Observer
	Logger   *slog.Logger
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o ReserveOptions) Validate() error {
	switch {
	case o.Critical == nil:
		return invalid("critical", "is required")
	case !(o.Share >= 0 && o.Share < 1): // NaN too
		return invalid("share", "must be between 0 and 1")
	case o.Capacity < 1 || o.Capacity > core.MaxCount || o.unreserved() < 1:
		return invalid("capacity", "must be at most 2^53 and leave room for requests that are not critical")
	}
	return cmp.Or(
		checkName("name", cmp.Or(o.Name, "fleet")),
		checkDuration("permit_ttl", o.PermitTTL, core.MaxDuration),
		o.asLimit().Validate(),
	)
}

func (o ReserveOptions) unreserved() int64 {
	return o.Capacity - max(int64(math.Round(float64(o.Capacity)*cmp.Or(o.Share, 0.2))), 1)
}

func (o ReserveOptions) asLimit() LimitOptions {
	return LimitOptions{
		Policy: cmp.Or(o.Name, "fleet"),
		Limits: []core.Limit{{
			Name: "unreserved", Algorithm: core.Concurrency, Limit: o.unreserved(), Period: o.PermitTTL, Per: core.PerAll,
		}},
		Exempt:    o.Critical,
		OnRefused: func(w http.ResponseWriter, _ *http.Request, _ core.Decision) { overloaded().Write(w) },
		DryRun:    o.DryRun, OnOutage: o.OnOutage, Timeout: o.Timeout, Observer: o.Observer, Logger: o.Logger,
	}
}

// Reserve keeps a share of a whole fleet's capacity for critical requests. The
// others may fill only the rest, and get a 503 beyond it. It panics on a wrong
// option.
func Reserve(store core.Limiter, opts ReserveOptions) func(http.Handler) http.Handler {
	mustConstruct("Reserve", store, opts.Validate())
	return newLimiter(KindReserve, store, opts.asLimit()).wrap
}

func overloaded() *problem.Problem {
	return problem.New(problem.Overloaded, "The request was not run. Try again shortly.").After(time.Second)
}
