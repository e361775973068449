package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

type wrapper = func(http.Handler) http.Handler

// handlers is what one config comes to.
type handlers struct {
	table     *routes.Table
	guard     headerGuard
	upstreams map[string]*upstream
	unrouted  http.Handler   // for a request that matches no route
	routes    []http.Handler // one for each route of the table
	guards    []wrapper      // the part of each that may refuse a client

	// All routes share these. Each is nil if the config does not ask for it.
	shed, reserve, invalidate wrapper

	inForce context.Context // ends the background work of the routes
	retire  context.CancelFunc
}

func (p *Proxy) build(table *routes.Table, previous *handlers) *handlers {
	cfg := table.Config
	h := &handlers{table: table, guard: newHeaderGuard(cfg)}
	h.inForce, h.retire = context.WithCancel(context.Background())
	h.upstreams = p.upstreams(cfg, h.guard)
	h.unrouted = problem.New(problem.NotFound, "No route matches this request.")
	if fallback := h.upstreams[""]; fallback != nil {
		h.unrouted = fallback.forward
	}
	if slices.ContainsFunc(cfg.Routes, func(route config.Route) bool { return route.Cache != nil }) {
		h.invalidate = p.invalidator(table)
		h.unrouted = h.invalidate(h.unrouted)
	}
	switch {
	case cfg.Shed == nil:
	case previous.shed != nil && *previous.table.Config.Shed == *cfg.Shed:
		h.shed = previous.shed // it knows the requests in flight
	default:
		h.shed = middleware.ShedWith(middleware.ShedOptions{
			Capacity: int(cfg.Shed.Capacity), DryRun: cfg.Shed.DryRun, Priority: priorityOf, Observer: p.observe,
		})
	}
	if cfg.Reserve != nil {
		options := reserveOptions(cfg.Reserve)
		options.Observer, options.Logger = p.observe, p.options.Logger
		h.reserve = middleware.Reserve(p.options.Store, options)
	}
	for i := range cfg.Routes {
		h.guards = append(h.guards, p.guard(cfg, &cfg.Routes[i]))
		h.routes = append(h.routes, p.chain(h, &cfg.Routes[i], h.guards[i]))
	}
	return h
}

// chain wraps from the inside out. Limits are outside the cache and idempotency,
// so that hits and replays count.
func (p *Proxy) chain(h *handlers, route *config.Route, guard wrapper) http.Handler {
	cfg, store, u := h.table.Config, p.options.Store, h.upstreams[route.Upstream]
	next := u.forward
	if slices.ContainsFunc(route.Limits, func(l config.Limit) bool { return len(l.UsageJSON)+len(l.UsageHeaders) > 0 }) {
		next = readingAhead(next)
	}
	if len(route.Usage) > 0 {
		next = middleware.Usage(store, route.Usage...)
	}
	if route.Idempotency != nil {
		options := idempotencyOptions(route.Idempotency)
		options.CredentialHeaders, options.Observer, options.Logger = cfg.CredentialHeaders, p.observe, p.options.Logger
		options.Resolver = p.resolver(u, route.Idempotency, h.inForce.Done())
		next = middleware.IdempotencyWith(store, options)(next)
	}
	if route.Cache != nil {
		options := cacheOptions(route.Cache)
		options.CredentialHeaders, options.Observer, options.Logger = cfg.CredentialHeaders, p.observe, p.options.Logger
		next = withCache(store, route, options, h, next)
	} else if h.invalidate != nil {
		next = h.invalidate(next)
	}
	if h.reserve != nil && route.Priority != config.Critical {
		next = h.reserve(next)
	}
	next = guard(next)
	if h.shed != nil {
		next = h.shed(next)
	}
	if len(cfg.Upstreams) > 0 {
		next = u.apart(route, cfg.Routes, next)
	}
	return clientaddr.Resolver(cfg.TrustedProxies).Trust(next)
}

// guard returns a route's API key, revocation and limits. All that it wraps share their state.
func (p *Proxy) guard(cfg *config.Config, route *config.Route) wrapper {
	var limits []middleware.LimitOptions
	for i := range route.Limits {
		limit := &route.Limits[i]
		options := limitOptions(limit)
		options.TrustedProxies, options.Observer, options.Logger = cfg.TrustedProxies, p.observe, p.options.Logger
		options.Exempt = func(r *http.Request) bool {
			return chargedLater(r, route, limit) || limit.Exempt != nil && limit.Exempts(clientaddr.Resolver(cfg.TrustedProxies).Client(r))
		}
		limits = append(limits, options)
	}
	var wrappers []wrapper
	if limits != nil {
		wrappers = append(wrappers, middleware.LimitAllWith(p.options.Store, limits...))
	}
	if route.Revocation {
		wrappers = append(wrappers, middleware.RevocationWith(p.options.Store, middleware.RevocationOptions{
			Token: claimsOf, Observer: p.observe, Logger: p.options.Logger,
		}))
	}
	if route.APIKey != "" {
		wrappers = append(wrappers, p.withAPIKey(route))
	}
	return func(next http.Handler) http.Handler {
		for _, wrap := range wrappers {
			next = wrap(next)
		}
		return next
	}
}

// observe counts each outcome, and logs it for debugging. Whom a dry run would
// have refused shows nowhere else, so that is logged by default.
func (p *Proxy) observe(ctx context.Context, e middleware.Event) {
	logEntryOf(ctx).note(string(e.Middleware), e.Outcome)
	if p.monitor != nil {
		p.monitor.count(e)
	}
	if e.Middleware == middleware.KindIdempotency {
		p.followClaim(e.Outcome)
	}
	level := slog.LevelDebug
	if e.Outcome == middleware.LimitWouldRefuse {
		level = slog.LevelInfo
	}
	if p.options.Logger.Enabled(ctx, level) {
		p.options.Logger.Log(ctx, level, "outcome", "middleware", e.Middleware, "outcome", e.Outcome,
			"policy", e.Policy, "limit", e.Limit, "tenant", e.Tenant, "caller", e.Caller)
	}
}

type claimsKey struct{}

func claimsOf(r *http.Request) (core.TokenClaims, bool) {
	claims, ok := r.Context().Value(claimsKey{}).(core.TokenClaims)
	return claims, ok
}

type priorityKey struct{}

func priorityOf(r *http.Request) middleware.Priority {
	switch r.Context().Value(priorityKey{}) {
	case config.Low:
		return middleware.PriorityLow
	case config.Normal:
		return middleware.PriorityNormal
	case config.High:
		return middleware.PriorityHigh
	case config.Critical:
		return middleware.PriorityCritical
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return middleware.PriorityNormal
	}
	return middleware.PriorityHigh
}
