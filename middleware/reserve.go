package middleware

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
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
	if o.Critical == nil {
		return invalid("critical", "is required")
	}
	return o.settings().Validate()
}

func (o ReserveOptions) settings() settings.Reserve {
	return settings.Reserve{
		Name: o.Name, Capacity: o.Capacity, Share: o.Share, PermitTTL: o.PermitTTL, OnOutage: gate.Mode(o.OnOutage), Timeout: o.Timeout,
	}
}

func (o ReserveOptions) asLimit() LimitOptions {
	limit := o.settings().Limit()
	return LimitOptions{
		Policy: limit.Policy, Limits: limit.Limits,
		Exempt:    o.Critical,
		OnRefused: refuseReserved,
		DryRun:    o.DryRun, OnOutage: o.OnOutage, Timeout: o.Timeout, Observer: o.Observer, Logger: o.Logger,
	}
}

// Reserve keeps a share of a whole fleet's capacity for critical requests. The
// others may fill only the rest, and get a 503 beyond it. It panics on a wrong
// option.
func Reserve(store core.Limiter, opts ReserveOptions) func(http.Handler) http.Handler {
	mustConstruct("Reserve", store, opts.Validate())
	return limiters{newLimiter(KindReserve, store, opts.asLimit())}.wrap
}

// refuseReserved does not ask a blocked tenant to try again.
func refuseReserved(w http.ResponseWriter, _ *http.Request, d core.Decision) {
	if d.Outcome == core.Refused {
		overloaded().Write(w)
	} else {
		gate.Refusal(d).Write(w)
	}
}

func overloaded() *problem.Problem {
	return problem.New(problem.Overloaded, "The request was not run. Try again shortly.").After(time.Second)
}
