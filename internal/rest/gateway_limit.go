package rest

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// gatewayRoutes is a table with the state that its limits need.
type gatewayRoutes struct {
	*routes.Table
	limits [][]*gatewayLimit // of each route
	warned atomic.Bool       // about having no routes
}

type gatewayLimit struct {
	*config.Limit
	gates  sync.Map    // a *gate.Gate for each namespace
	warned atomic.Bool // about a concurrency limit
}

func newGatewayRoutes(table *routes.Table, logger *slog.Logger) *gatewayRoutes {
	for _, caveat := range table.Config.GatewayCaveats {
		logger.Warn("config warning", "warning", caveat.String())
	}
	limits := make([][]*gatewayLimit, len(table.Config.Routes))
	for i, route := range table.Config.Routes {
		for j := range route.Limits {
			limits[i] = append(limits[i], &gatewayLimit{Limit: &route.Limits[j]})
		}
	}
	return &gatewayRoutes{Table: table, limits: limits}
}

// decide charges the original request to its route's limits and reports them in
// header. It returns nil if the request may pass.
func (g *gateway) decide(header http.Header, r *http.Request, original originalRequest, namespace string) *problem.Problem {
	table := g.routes.Load()
	m, refusal := g.route(table.Table, original, r.Header)
	if refusal == nil {
		refusal = routes.RefuseLookalikes(r.Header)
	}
	if refusal != nil {
		return refusal
	}
	if m.Route == nil {
		if len(table.limits) == 0 && !table.warned.Swap(true) {
			g.options.Logger.Warn("every gateway check passes, because the server has no routes; add them to the file given with --config")
		}
		return nil
	}
	id, refusal := table.Identify(r.Context(), m, r.Header)
	if refusal == nil && m.Route.Revocation && id.Token != nil {
		var err error
		refusal, err = gate.CheckToken(r.Context(), g.options.Revocations(namespace), id.Claims(), gate.RevocationTimeout)
		g.logFailure("", err)
	}
	var key core.APIKey
	if refusal == nil && m.Route.APIKey != "" {
		var err error
		key, refusal, err = m.Route.KeyRule().Check(r.Context(), g.options.APIKeys(namespace), r.Header, gate.APIKeyTimeout)
		g.logFailure("", err)
		if id.Tenant, id.Caller = key.Tenant, key.Caller; key.ID != "" {
			routes.Announce(header, key)
		}
	}
	limits := table.limits[m.Index]
	if refusal != nil || limits == nil {
		return refusal
	}
	subject := core.Subject{Tenant: id.Tenant, Caller: id.Caller, Address: clientaddr.Resolver(table.Config.TrustedProxies).Forwarded(r)}
	refusal = g.charge(r.Context(), header, limits, namespace, subject, id.Token != nil, key.ID != "")
	g.keepRecord(r, namespace, id, refusal)
	return refusal
}

func (g *gateway) gateOf(limit *gatewayLimit, namespace string) *gate.Gate {
	found, ok := limit.gates.Load(namespace)
	if !ok {
		memory, _ := g.memories.LoadOrStore(namespace, gate.NewMemory())
		options := gate.Options{OnOutage: limit.OnOutage, Timeout: limit.Timeout, Fallback: limit.Fallback}
		found, _ = limit.gates.LoadOrStore(namespace, gate.New(memory.(*gate.Memory), options))
	}
	return found.(*gate.Gate)
}

func (g *gateway) charge(ctx context.Context, header http.Header, limits []*gatewayLimit, namespace string, subject core.Subject, hasToken, hasKey bool) *problem.Problem {
	items, legacy := make([]gate.Item, 0, 2), false
	for i, limit := range limits {
		if !limit.Exempts(subject.Address) {
			subject.Policy, subject.Limits, legacy = limit.Policy, limit.Limits, legacy || limit.LegacyHeaders
			items = append(items, gate.Item{Gate: g.gateOf(limit, namespace), Index: i, Subject: subject, Charge: limit.Charge})
			charge := &items[len(items)-1].Charge
			charge.Verified, charge.Unverified = hasKey, !hasKey && !hasToken
		}
	}
	if len(items) == 0 {
		return nil
	}
	if gate.Abandoned(ctx) {
		return problem.FromStore(ctx.Err())
	}
	ruling, err := gate.Check(ctx, g.options.Limiter(namespace), items...)
	if err != nil {
		g.logFailure(items[0].Subject.Policy, err)
		return problem.FromStore(err)
	}
	defer ruling.Recycle()
	g.logFailure(items[0].Subject.Policy, ruling.Outage)
	for i := range ruling.Verdicts {
		if v := &ruling.Verdicts[i]; v.Permit != 0 {
			g.release(ctx, limits[v.Index], v)
		}
	}
	gate.SetHeaders(header, *ruling.Decision, legacy)
	if !ruling.Allowed() {
		return gate.Refusal(*ruling.Decision)
	}
	return nil
}

// release frees a permit at once. No gateway says when its request has ended, and
// permits left to expire would turn a concurrency limit into a very low rate.
func (g *gateway) release(ctx context.Context, limit *gatewayLimit, v *gate.Verdict) {
	if !limit.warned.Swap(true) {
		g.options.Logger.Warn("a gateway check cannot hold a permit of a concurrency limit; use the proxy or middleware", "policy", limit.Policy)
	}
	g.logFailure(limit.Policy, v.Release(ctx))
}

// logFailure logs at most one error a second, or an outage would flood the log.
func (g *gateway) logFailure(policy string, err error) {
	if err != nil {
		g.failureLog.Do(func() { g.options.Logger.Warn("gateway check failed", "policy", policy, "error", err) })
	}
}
