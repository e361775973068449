package middleware

import (
	"net/http"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// Priority says how late a request is shed.
type Priority int

// The priorities, with the part of the capacity that may be in use, the request
// itself included, for one to be admitted.
const (
	PriorityLow      Priority = iota - 1 // 50%: test traffic, batch jobs
	PriorityNormal                       // 70%: reads
	PriorityHigh                         // 90%: writes
	PriorityCritical                     // 100%
)

// ShedOptions configure [ShedWith].
type ShedOptions struct {
	// Capacity is how many requests this process can have in flight.
	Capacity int

	// Priority ranks a request. Nil gives GET, HEAD and OPTIONS
	// [PriorityNormal], and all others [PriorityHigh].
	Priority func(*http.Request) Priority

	DryRun   bool     // report, but let every request pass
	Observer Observer // optional
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o ShedOptions) Validate() error { return settings.CheckShedCapacity(int64(o.Capacity)) }

// Shed answers 503 as this process fills up, to reads before writes. It needs
// no store, so it also works in an outage. It protects a process and is no
// limit on any tenant.
func Shed(capacity int) func(http.Handler) http.Handler {
	return ShedWith(ShedOptions{Capacity: capacity})
}

// ShedWith is [Shed] with options. All handlers that the result wraps share
// one capacity. It panics on a wrong option.
func ShedWith(opts ShedOptions) func(http.Handler) http.Handler {
	mustConstruct("ShedWith", opts, opts.Validate())
	if opts.Priority == nil {
		opts.Priority = priorityByMethod
	}
	s := &shedder{ShedOptions: opts}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			outcome := core.Allowed
			switch {
			case s.enter(s.Priority(r)):
				defer s.inFlight.Add(-1)
			case s.DryRun:
				outcome = core.WouldRefuse
			default:
				s.report(r, core.Refused)
				markUnused(r.Context())
				overloaded().Write(w)
				return
			}
			s.report(r, outcome)
			next.ServeHTTP(w, r)
		})
	}
}

func priorityByMethod(r *http.Request) Priority {
	if r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions {
		return PriorityNormal
	}
	return PriorityHigh
}

type shedder struct {
	ShedOptions
	inFlight atomic.Int64
}

// enter takes a slot if the priority has one. It never counts a request that
// it refuses, even briefly, or a flood of those could crowd out a critical one.
func (s *shedder) enter(p Priority) bool {
	percent := [...]int64{50, 70, 90, 100}[min(max(p, PriorityLow), PriorityCritical)-PriorityLow]
	slots := max(int64(s.Capacity)*percent/100, 1)
	for n := s.inFlight.Load(); n < slots; n = s.inFlight.Load() {
		if s.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (s *shedder) report(r *http.Request, outcome core.Outcome) {
	if s.Observer != nil {
		tenant, caller := Identity(r.Context())
		s.Observer(r.Context(), Event{Middleware: KindShed, Outcome: string(outcome), Tenant: tenant, Caller: caller})
	}
}
