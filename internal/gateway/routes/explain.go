package routes

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// An Explanation says, for a person, which route a request takes and what applies to it.
type Explanation struct {
	Rows   []Row
	Route  *config.Route // nil if it takes none
	Tenant string        // empty if it has none, or only the store can tell
}

// A Row is one fact. Without a label, it goes on from the row before.
type Row struct{ Label, Text string }

// A Catalog finds the policies and tenants that an explanation goes by.
type Catalog struct {
	Name   string // completes "which is not in"
	Policy func(name string) (core.Policy, bool)
	Tenant func(name string) core.Tenant
}

// Explain is [Table.ExplainWith] as text, by the config alone.
func (t *Table) Explain(r *http.Request, now time.Time) (string, error) {
	e, err := t.ExplainWith(r, now, Catalog{
		Name: "this file",
		Policy: func(name string) (core.Policy, bool) {
			return find(t.Config.Policies, func(p core.Policy) bool { return p.Name == name })
		},
		Tenant: func(name string) core.Tenant {
			tenant, _ := find(t.Config.Tenants, func(t core.Tenant) bool { return t.Name == name })
			return tenant
		},
	})
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range e.Rows {
		fmt.Fprintf(columns, "%s\t%s\n", row.Label, row.Text)
	}
	err = cmp.Or(err, columns.Flush())
	return text.String(), err
}

func find[T any](list []T, wanted func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(list, wanted); i >= 0 {
		return list[i], true
	}
	return found, false
}

// ExplainWith charges nothing. It fails for a request that is refused before it has a route.
func (t *Table) ExplainWith(r *http.Request, now time.Time, catalog Catalog) (Explanation, error) {
	request := RequestOf(r)
	m, preflight := t.Preflight(request, true)
	if !preflight {
		var refusal *problem.Problem
		if m, refusal = t.Route(request); refusal != nil {
			return Explanation{}, fmt.Errorf("the request is refused with %d. %s", refusal.Status, refusal.Detail)
		}
	}
	e := explanation{Explanation: &Explanation{Route: m.Route}, cfg: t.Config, catalog: catalog, now: now}
	e.row("Request", "%s %q", r.Method, m.Path)
	if m.Route == nil {
		e.row("Route", "none, so the request passes untouched")
		e.nearMisses(m.Path)
	} else {
		e.row("Route", "%s", describeRoute(m.Route))
	}
	e.upstream(m.Route)
	e.cors(t.corsOf(m), t.CORS(m, request), r.Header.Get("Origin"))
	if preflight {
		e.preflight(t.corsOf(m))
	} else if m.Route != nil {
		id, refusal := t.Identify(r.Context(), m, r.Header)
		if refusal != nil {
			e.row("Refused", "with %d, before any limit. %s", refusal.Status, cmp.Or(refusal.Detail, refusal.Title+"."))
		}
		if m.Route.APIKey != "" {
			e.apiKey(m.Route, r.Header)
			if secret, _ := m.Route.KeyRule().Secret(r.Header); secret != "" || m.Route.APIKey == config.TokenRequired {
				id.Tenant = "(the key's)" // so that limits are not said to count the address
			}
		} else {
			e.Tenant = id.Tenant
			e.source("Tenant", m.Route.Tenant, id.Tenant)
			e.source("Caller", m.Route.Caller, id.Caller)
		}
		if m.Route.Revocation {
			e.row("Revocation", "the store is asked about the token, before any limit")
		}
		e.limits(m.Route.Limits, id.Tenant)
		e.idempotency(m.Route.Idempotency, r.Method)
		e.cache(m.Route.Cache, r)
	}
	e.records()
	return *e.Explanation, nil
}

type explanation struct {
	*Explanation
	catalog Catalog
	cfg     *config.Config
	now     time.Time
}

func (e explanation) row(label, format string, args ...any) {
	e.Rows = append(e.Rows, Row{label, fmt.Sprintf(format, args...)})
}

func describeRoute(r *config.Route) string {
	return fmt.Sprintf("%s %s%s (line %d)", cmp.Or(strings.Join(r.Methods, ","), "any method,"), r.Host, r.Path, r.Line)
}

func (e explanation) nearMisses(path string) {
	for i := range e.cfg.Routes {
		if route := &e.cfg.Routes[i]; route.Path.Fit(path, match.CaseIgnored) != match.Never {
			e.row("", "%s differs only in method, host or case", describeRoute(route))
		}
	}
}

func (e explanation) source(label string, s config.Source, value string) {
	switch {
	case s == config.Source{}:
		e.row(label, "none")
	case value == "":
		e.row(label, "none found in the %s", s)
	default:
		e.row(label, "%q, from the %s", value, s)
	}
}

func (e explanation) apiKey(route *config.Route, header http.Header) {
	if _, refusal := route.KeyRule().Secret(header); refusal != nil {
		e.row("Refused", "with %d, before any limit. %s. %s", refusal.Status, refusal.Title, refusal.Detail)
	}
	e.row("API key", "%s%s; the store gives its tenant and caller", route.APIKey,
		when(len(route.Scopes) > 0, ", with the scopes "+strings.Join(route.Scopes, " ")))
}

func (e explanation) limits(limits []config.Limit, tenantName string) {
	label := "Limits"
	if len(limits) == 0 {
		e.row(label, "none")
	} else if len(limits) > 1 {
		e.row(label, "these %d are charged all or none", len(limits))
		label = ""
	}
	for i := range limits {
		e.limit(label, &limits[i], tenantName)
	}
}

func (e explanation) limit(label string, l *config.Limit, tenantName string) {
	policy, tenant := core.Policy{Limits: l.Limits}, e.catalog.Tenant(tenantName)
	origin := "policy " + l.Policy
	if l.Limits != nil {
		origin = "inline, counted as " + l.Policy
	} else if known, ok := e.catalog.Policy(l.Policy); ok {
		policy = known
	} else {
		origin += ", which is not in " + e.catalog.Name
	}
	e.row(label, "%s; cost %d; in an outage: %s%s", origin, max(l.Charge.Cost, 1), cmp.Or(l.OnOutage, gate.Local),
		when(l.Charge.DryRun || policy.DryRun, "; dry run"))
	if tenant.Blocked || tenant.Exempt {
		e.row("", "the tenant is %s%s", when(tenant.Blocked, "blocked"), when(tenant.Exempt, "exempt"))
	}
	for _, limit := range policy.Limits {
		e.row("", "%s: %s", limit.Name, describeLimit(limit, tenantName))
		e.patches(policy, tenant, limit.Name)
	}
	if l.CountStatuses != nil {
		e.row("", "only the statuses %v count in the proxy; a gateway check refuses the route", l.CountStatuses)
	}
	for _, unit := range slices.Sorted(maps.Keys(l.UsageHeaders)) {
		e.row("", "the upstream's %s header corrects the %s", l.UsageHeaders[unit], cmp.Or(unit, "cost"))
	}
	for _, unit := range slices.Sorted(maps.Keys(l.UsageJSON)) {
		e.row("", "the upstream's JSON or events correct the %s, by %s (proxy only)", unit, strings.Join(l.UsageJSON[unit], " + "))
	}
}

func describeLimit(l core.Limit, tenant string) string {
	amount := fmt.Sprintf("%d %s", l.Limit, cmp.Or(l.Unit, "requests"))
	switch {
	case l.Algorithm == core.Balance:
		amount = "a prepaid balance of " + cmp.Or(l.Unit, "requests")
	case l.Algorithm == core.Concurrency:
		amount += " at once"
	case l.Calendar != "":
		amount += fmt.Sprintf(" per calendar %s in %s", l.Calendar, cmp.Or(l.TimeZone, "UTC"))
	default:
		amount += fmt.Sprintf(" per %s, %s", config.FormatDuration(l.Period), cmp.Or(l.Algorithm, core.FixedWindow))
	}
	whose := "for each tenant"
	switch {
	case l.Per == core.PerAll:
		whose = "shared by all"
	case l.Per == core.PerCaller:
		whose = "for each caller"
	case l.Per == core.PerAddress, tenant == "":
		whose = "for each address"
	}
	return amount + when(l.Burst > 0, fmt.Sprint(", burst ", l.Burst)) + ", " + whose + span("penalty", l.Penalty) + when(l.DryRun, ", dry run")
}

// patches lists what changes a limit for the tenant, in the order of applying.
func (e explanation) patches(policy core.Policy, tenant core.Tenant, limit string) {
	if patch, ok := policy.Plans[tenant.Plan][limit]; ok {
		e.row("", "  on plan %s: %s", tenant.Plan, describePatch(patch))
	}
	for _, o := range tenant.Overrides {
		if o.Policy == policy.Name && o.Name == limit && (o.Expires.IsZero() || o.Expires.After(e.now)) {
			e.row("", "  overridden%s: %s", when(!o.Expires.IsZero(), " until "+o.Expires.Format(time.RFC3339)), describePatch(o.Patch))
		}
	}
}

func describePatch(p core.Patch) string {
	switch p.Limit {
	case core.Unlimited:
		return "unlimited"
	case core.NoAllowance:
		return "limit 0, so the request is refused with 403"
	}
	text := when(p.Limit > 0, fmt.Sprint(", limit ", p.Limit)) + when(p.Burst > 0, fmt.Sprint(", burst ", p.Burst)) + span("period", p.Period)
	return strings.TrimPrefix(text, ", ")
}

func (e explanation) idempotency(o *settings.Idempotency, method string) {
	switch {
	case o == nil:
	case !Replays(o, method):
		e.row("Idempotency", "not for %s", method)
	default:
		e.row("Idempotency", "key %s%s%s, on_unknown %s (proxy only)", cmp.Or(when(o.Required, "required"), "optional"),
			span("retention", cmp.Or(o.Retention, core.DefaultRetention)), span("wait", o.Wait), cmp.Or(o.OnUnknown, core.Hold))
		if o.Resolve != "" {
			e.row("", "the upstream's %s is asked about an unknown outcome, and is closed to clients", o.Resolve)
		}
	}
}

func span(name string, d time.Duration) string {
	return when(d > 0, ", "+name+" "+config.FormatDuration(d))
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
