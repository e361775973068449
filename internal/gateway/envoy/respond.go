package envoy

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/domains"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// respond reports a batch that has run. With explain, it adds the headers and
// the body that Envoy hands to its client.
func respond(b *batch, explain bool) *rls.RateLimitResponse {
	response := &rls.RateLimitResponse{
		OverallCode: codeOf(!b.refused),
		Statuses:    make([]*rls.RateLimitResponse_DescriptorStatus, len(b.steps)),
	}
	for i := range b.steps {
		response.Statuses[i] = statusOfStep(&b.steps[i])
	}
	if !explain {
		return response
	}
	header := http.Header{}
	for i := range b.steps {
		gate.SetHeaders(header, b.steps[i].decision, false)
	}
	if b.refused {
		p := refusal(b.steps, b.local)
		p.Status = http.StatusTooManyRequests // Envoy has one status for every refusal
		response.RawBody, _ = json.Marshal(p) // strings and integers always marshal
		header.Set("Content-Type", problem.ContentType)
		p.SetRetryAfter(header)
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		response.ResponseHeadersToAdd = append(response.ResponseHeadersToAdd,
			&corev3.HeaderValue{Key: strings.ToLower(name), Value: header[name][0]})
	}
	return response
}

func codeOf(allowed bool) rls.RateLimitResponse_Code {
	if allowed {
		return rls.RateLimitResponse_OK
	}
	return rls.RateLimitResponse_OVER_LIMIT
}

// refusal returns the problem for the steps that refused.
func refusal(steps []step, local bool) *problem.Problem {
	merged := core.Decision{Outcome: core.Refused}
	for i := range steps {
		switch d := steps[i].decision; {
		case d.Allowed():
		case d.Outcome == core.OutOfCredit && local: // only the store knows a balance
			return problem.FromStore(core.ErrUnavailable)
		case d.Outcome == core.Blocked, d.Outcome == core.NotInPlan, d.Outcome == core.OutOfCredit:
			return gate.Refusal(d)
		case d.RetryAfter == 0:
			return problem.New(problem.LimitExceeded, "The request costs more than a limit ever admits. Waiting will not help.")
		default:
			merged.RetryAfter, merged.Limits = max(merged.RetryAfter, d.RetryAfter), append(merged.Limits, d.Limits...)
		}
	}
	return gate.Refusal(merged)
}

func statusOfStep(s *step) *rls.RateLimitResponse_DescriptorStatus {
	status := &rls.RateLimitResponse_DescriptorStatus{Code: codeOf(s.decision.Allowed())}
	if s.kind == unlimited || s.decision.Outcome == core.Exempt {
		status.LimitRemaining = math.MaxUint32
	}
	if len(s.decision.Limits) == 0 {
		return status
	}
	l := limit.Tightest(s.decision.Limits) // Envoy has room for one
	status.CurrentLimit = &rls.RateLimitResponse_RateLimit{Name: l.Name, RequestsPerUnit: narrow(l.Limit)}
	if l.Algorithm != core.Concurrency && l.Algorithm != core.Balance {
		status.CurrentLimit.Unit, status.CurrentLimit.UnitMultiplier = unitOf(l.Period)
	}
	status.LimitRemaining = narrow(l.Remaining)
	// Envoy drops fractions of a second, and its client would come back too early.
	status.DurationUntilReset = &durationpb.Duration{Seconds: problem.Seconds(cmp.Or(l.RetryAfter, l.Reset))}
	return status
}

// unitOf returns the longest unit that a period is made of, and how many of it
// if not one. There is none for fractions of a second.
func unitOf(period time.Duration) (rls.RateLimitResponse_RateLimit_Unit, *wrapperspb.UInt32Value) {
	if day := domains.Length("day"); period >= 28*day-time.Hour && period <= 31*day+time.Hour {
		return rls.RateLimitResponse_RateLimit_MONTH, nil // as the calendar has them
	}
	for _, unit := range []rls.RateLimitResponse_RateLimit_Unit{
		rls.RateLimitResponse_RateLimit_YEAR, rls.RateLimitResponse_RateLimit_WEEK, rls.RateLimitResponse_RateLimit_DAY,
		rls.RateLimitResponse_RateLimit_HOUR, rls.RateLimitResponse_RateLimit_MINUTE, rls.RateLimitResponse_RateLimit_SECOND,
	} {
		switch length := domains.Length(unit.String()); {
		case period == length:
			return unit, nil
		case period%length == 0:
			return unit, wrapperspb.UInt32(narrow(int64(period / length)))
		}
	}
	return rls.RateLimitResponse_RateLimit_UNKNOWN, nil
}

func narrow(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }
