package routes

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// strictest returns the earliest match whose route can stand in for all the
// others. With byRate, the limit of a route may stand in for a faster one further
// down the list, as that of /login does for that of /*.
func strictest(found []Match, byRate bool) (best Match, ok bool) {
	var token config.TokenRule
	for _, m := range found {
		if token != config.TokenRequired {
			token = cmp.Or(m.token, token)
		}
		if ok && m.Index >= best.Index {
			continue
		}
		laxerThan := func(other Match) bool {
			return m.Route != other.Route && !standsIn(m.Route, other.Route, byRate && m.Index < other.Index)
		}
		if !slices.ContainsFunc(found, laxerThan) {
			best, ok = m, true
		}
	}
	best.token = token
	return best, ok
}

// standsIn reports whether a request that the service takes for route b loses
// none of b's rules under route a.
func standsIn(a, b *config.Route, byRate bool) bool {
	same := identifiesAlike(a, b)
	switch {
	case b.Revocation && !a.Revocation,
		!verifiesAsMuch(a, b),
		b.Tenant.Required && a.Tenant != b.Tenant,
		b.Caller.Required && a.Caller != b.Caller,
		b.Idempotency != nil && (!same || !replaysAsMuch(a.Idempotency, b.Idempotency)),
		a.Cache != nil && (!same || !sharesAlike(a.Cache, b.Cache)):
		return false
	}
	for i := range b.Limits {
		if !slices.ContainsFunc(a.Limits, func(l config.Limit) bool { return limitsAsMuch(&l, &b.Limits[i], same, byRate) }) {
			return false
		}
	}
	return true
}

func identifiesAlike(a, b *config.Route) bool {
	return a.Tenant == b.Tenant && a.Caller == b.Caller && (a.APIKey == "") == (b.APIKey == "")
}

// Charges reports whether route a charges the counters of a limit of route b, and by no less.
func Charges(a, b *config.Route, limit *config.Limit) bool {
	return slices.ContainsFunc(a.Limits, func(l config.Limit) bool { return limitsAsMuch(&l, limit, identifiesAlike(a, b), false) })
}

// limitsAsMuch reports whether limit a can stand in for b. With same, their routes
// find the tenant and caller alike.
func limitsAsMuch(a, b *config.Limit, same, byRate bool) bool {
	uncounted := func(status int) bool { return !slices.Contains(a.CountStatuses, status) }
	switch {
	case a.Charge.DryRun && !b.Charge.DryRun,
		a.CountStatuses != nil && (b.CountStatuses == nil || slices.ContainsFunc(b.CountStatuses, uncounted)):
		return false
	case same && a.Policy == b.Policy:
		return max(a.Charge.Cost, 1) >= b.Charge.Cost && (b.Charge.Units == nil && b.UsageHeaders == nil && b.UsageJSON == nil || byRate)
	}
	return byRate && rate(a) <= rate(b)
}

func replaysAsMuch(a, b *settings.Idempotency) bool {
	return a != nil && (a.Required || !b.Required) && slices.Equal(a.Methods, b.Methods) &&
		a.KeyPointer == b.KeyPointer && keyHeader(a) == keyHeader(b)
}

func keyHeader(o *settings.Idempotency) string {
	return cmp.Or(o.KeyHeader, "Idempotency-Key")
}

func sharesAlike(a, b *settings.Cache) bool {
	return b != nil && a.PerCaller == b.PerCaller && a.PerTenant == b.PerTenant
}

// rate returns the requests a second that a limit admits in the long run. Where
// the file does not say, that is NaN, which is neither less nor more than any.
func rate(l *config.Limit) float64 {
	const day = 24 * time.Hour
	lengths := map[core.Calendar]time.Duration{core.Day: day, core.Week: 7 * day, core.Month: 30 * day}
	var rates []float64
	for _, limit := range l.Known {
		if limit.Unit == "" && limit.Algorithm != core.Concurrency && limit.Algorithm != core.Balance && !limit.DryRun {
			rates = append(rates, float64(limit.Limit)/cmp.Or(limit.Period, lengths[limit.Calendar]).Seconds())
		}
	}
	if rates == nil {
		return math.NaN()
	}
	return slices.Min(rates) / float64(max(l.Charge.Cost, 1))
}

// Replays reports whether a route's idempotency, which may be nil, covers a method.
func Replays(o *settings.Idempotency, method string) bool {
	return o != nil && slices.Contains(o.ActsOn(), strings.ToUpper(method))
}
