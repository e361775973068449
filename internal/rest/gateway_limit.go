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
	limits []*gatewayLimit // one for each route; nil for one without a limit
	warned atomic.Bool     // about having no routes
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
	limits := make([]*gatewayLimit, len(table.Config.Routes))
	for i, route := range table.Config.Routes {
		if l := route.Limit; l != nil {
			limits[i] = &gatewayLimit{Limit: l}
		}
	}
	return &gatewayRoutes{Table: table, limits: limits}
}

// decide charges the original request to its route's limits and reports them in
// header. It returns nil if the request may pass.
func (g *gateway) decide(header http.Header, r *http.Request, original originalRequest, namespace string) *problem.Problem {
	table := g.routes.Load()
	m, refusal := g.route(table.Table, original, r.Header)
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
	limit := table.limits[m.Index]
	if refusal != nil || limit == nil {
		return refusal
	}
	subject := core.Subject{Policy: limit.Policy, Limits: limit.Limits, Tenant: id.Tenant, Caller: id.Caller}
	if id.Tenant == "" || id.Caller == "" || limit.Exempt != nil {
		subject.Address = clientaddr.Resolver(table.Config.TrustedProxies).Forwarded(r)
	}
	if limit.Exempts(subject.Address) {
		return nil
	}
	refusal = g.charge(r.Context(), header, limit, namespace, subject)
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

func (g *gateway) charge(ctx context.Context, header http.Header, limit *gatewayLimit, namespace string, subject core.Subject) *problem.Problem {
	if gate.Abandoned(ctx) {
		return problem.FromStore(ctx.Err())
	}
	verdict, err := g.gateOf(limit, namespace).Check(ctx, g.options.Limiter(namespace), &subject, limit.Charge)
	if err != nil {
		g.logFailure(limit.Policy, err)
		return problem.FromStore(err)
	}
	g.logFailure(limit.Policy, verdict.Outage)
	if verdict.Permit != 0 {
		g.release(ctx, limit, verdict)
	}
	gate.SetHeaders(header, verdict.Decision, limit.LegacyHeaders)
	if !verdict.Allowed() {
		return gate.Refusal(verdict.Decision)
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
