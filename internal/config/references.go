package config

import (
	"cmp"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/match"
)

// maxCompared bounds the routes that are compared with all before them.
const maxCompared = 2000

// references checks what one part of a file says about another.
type references struct {
	policies map[string]core.Policy
	plans    map[string]bool
	inline   map[string]inlineUse // by the name of their counters
}

type inlineUse struct {
	limits []core.Limit
	line   int
}

func (c *Config) checkReferences(p place) {
	refs := references{map[string]core.Policy{}, map[string]bool{}, map[string]inlineUse{}}
	for _, policy := range c.Policies {
		refs.policies[policy.Name] = policy
		for plan := range policy.Plans {
			refs.plans[plan] = true
		}
	}
	for i, m := range p.at("tenants").members() {
		refs.checkTenant(m.place, c.Tenants[i])
	}
	routes := p.at("routes")
	for i, route := range c.Routes {
		for j := range route.Limits {
			at := routes.item(i).at("limit").item(j)
			refs.checkRouteLimit(at, &route.Limits[j])
			c.noteLimit(at, &route.Limits[j])
		}
		c.checkRoute(routes.item(i), i)
	}
	c.checkAccessKeys(p.at("access_keys"))
	c.addCredentialHeaders()
	c.varyByIdentityHeaders()
}

// addCredentialHeaders counts the headers that the file shows to hold secrets as
// credentials, so that the cache does not share what was asked for with them.
func (c *Config) addCredentialHeaders() {
	add := func(name string) {
		if name != "" && name != "Cookie" && !slices.Contains(c.CredentialHeaders, name) {
			c.CredentialHeaders = append(c.CredentialHeaders, name)
		}
	}
	if c.JWT != nil {
		add(c.JWT.Header)
	}
	for _, route := range c.Routes {
		for _, source := range []Source{route.Tenant, route.Caller} {
			if source.Hash {
				add(source.Header)
			}
		}
	}
}

func (refs references) checkTenant(p place, tenant core.Tenant) {
	if tenant.Plan != "" && !refs.plans[tenant.Plan] {
		p.at("plan").fail("%s is not a plan of any policy in this file%s", quote(tenant.Plan), suggest(tenant.Plan, sortedKeys(refs.plans)))
	}
	for i, o := range tenant.Overrides {
		at := p.at("overrides").item(i)
		policy, known := refs.policies[o.Policy]
		limit, found := findLimit(policy.Limits, o.Name)
		switch {
		case !known:
			at.at("policy").fail("%s is not a policy in this file%s", quote(o.Policy), suggest(o.Policy, sortedKeys(refs.policies)))
		case !found:
			at.at("name").fail("%s is not a limit of the policy %s%s", quote(o.Name), o.Policy, suggest(o.Name, limitNames(policy.Limits)))
		default:
			at.report(o.Patch.ValidateFor(limit))
		}
	}
}

func (refs references) checkRouteLimit(p place, l *Limit) {
	policy, known := refs.policies[l.Policy]
	switch {
	case l.Limits != nil:
		l.Known = l.Limits
		refs.checkInline(p, l)
		checkCharge(p, l, nil)
	case known:
		l.Known = append([]core.Limit{}, policy.Limits...) // not nil, though a meter needs no limits
		checkCharge(p, l, policy.Plans)
	case !l.External:
		refs.unknownPolicy(p, l.Policy)
	}
	if l.Known == nil || l.Limits == nil && policy.Meter { // a meter takes any unit
		return
	}
	var units []string
	for _, limit := range l.Known {
		if limit.Unit != "" {
			units = append(units, limit.Unit)
		}
	}
	for _, m := range p.at("units").members() {
		if !slices.Contains(units, m.name) {
			m.fail("no limit of this route counts that unit%s", suggest(m.name, units))
		}
	}
}

// checkCharge warns of a route that charges more than a limit holds on any plan:
// each of its requests would be an error.
func checkCharge(p place, l *Limit, plans map[string]core.Plan) {
	for _, limit := range l.Known {
		most := capacity(limit, core.Patch{})
		for _, plan := range plans {
			most = max(most, capacity(limit, plan[limit.Name]))
		}
		amount := l.Charge.Cost
		if limit.Unit != "" {
			amount = l.Charge.Units[limit.Unit]
		}
		if amount > most && limit.Algorithm != core.Concurrency && limit.Algorithm != core.Balance {
			p.warn("charges %d, but the limit %s never admits more than %d at once", amount, limit.Name, most)
		}
	}
}

// capacity returns the largest charge that a limit admits on a plan's terms.
func capacity(limit core.Limit, terms core.Patch) int64 {
	if terms.Limit == core.Unlimited {
		return core.Unlimited
	}
	return cmp.Or(terms.Burst, limit.Burst, terms.Limit, limit.Limit)
}

// noteLimit does what depends on a route's limits being known.
func (c *Config) noteLimit(p place, l *Limit) {
	for _, limit := range l.Known {
		if limit.Algorithm == core.Concurrency {
			c.GatewayCaveats = append(c.GatewayCaveats, p.problem(
				"a gateway check cannot hold a permit in the concurrency limit %s, as it never learns when a request ends; the proxy can", limit.Name))
		}
	}
	if l.CountStatuses != nil {
		c.GatewayCaveats = append(c.GatewayCaveats, p.at("count_statuses").problem(
			"a gateway check refuses this route, as it never sees the answer; the proxy can apply it"))
	}
	if l.UsageHeaders != nil || l.UsageJSON != nil {
		c.GatewayCaveats = append(c.GatewayCaveats, p.problem(
			"a gateway check charges only the estimate, as it never sees the upstream's answer; the proxy corrects it"))
	}
}

// unknownPolicy only warns about a file with no policies at all, which is what
// a proxy has when its server holds them.
func (refs references) unknownPolicy(p place, name string) {
	if at, ok := p.find("policy"); ok {
		p = at
	}
	if len(refs.policies) == 0 {
		p.warn("%s is not a policy in this file; requests will fail unless the server has it (external: true says that it does)", quote(name))
		return
	}
	p.fail("%s is not a policy in this file%s (add external: true if the server has it from elsewhere)",
		quote(name), suggest(name, sortedKeys(refs.policies)))
}

// checkInline keeps routes that share counters from counting them in two ways.
func (refs references) checkInline(p place, l *Limit) {
	first, shared := refs.inline[l.Policy]
	if !shared {
		refs.inline[l.Policy] = inlineUse{l.Limits, p.line}
	} else if !slices.Equal(first.limits, l.Limits) {
		p.fail("shares its counters with the limit on line %d, but not its limits; give it another name", first.line)
	}
}

func (c *Config) checkRoute(p place, i int) {
	route := &c.Routes[i]
	if route.Token != "" && c.JWT == nil {
		p.fail("uses a token, so the file needs a jwt section that says how to verify it")
	}
	for j := 0; j < i && i < maxCompared; j++ {
		if c.reportHidden(p, route, &c.Routes[j]) {
			break
		}
	}
}

// reportHidden reports a route whose requests all go to an earlier one. That is
// an error where they would lose a protection by it.
func (c *Config) reportHidden(p place, route, earlier *Route) bool {
	const hidden = "is never used: the route on line %d comes first and matches all that it does"
	if !earlier.Path.CoversInAnyCase(route.Path) {
		return false
	}
	respelt := *route
	respelt.Path = earlier.Path
	switch sameCase := earlier.Path.Covers(route.Path); {
	case !earlier.covers(&respelt), !sameCase && c.PathCase == match.CaseMatters:
		return false
	case !sameCase:
		p.fail(hidden+" but for case; merge the two, or set ignore_path_case: false if the service tells %s from %s",
			earlier.Line, route.Path, earlier.Path)
	case route.Token != "" || route.APIKey != "" || route.Limits != nil || route.Idempotency != nil || earlier.Cache != nil && route.Cache == nil:
		p.fail(hidden+"; move this one above it, or remove it", earlier.Line)
	default:
		p.warn(hidden, earlier.Line)
	}
	return true
}

func (c *Config) checkAccessKeys(p place) {
	names, secrets := map[string]bool{}, map[string]string{}
	for i, key := range c.AccessKeys {
		if names[key.Name] {
			p.item(i).at("name").fail("%s is the name of an earlier key", quote(key.Name))
		} else if other, shared := secrets[key.Secret]; shared && key.Secret != "" {
			p.item(i).fail("has the same secret as the key %s", quote(other))
		}
		names[key.Name], secrets[key.Secret] = true, key.Name
	}
	c.AccessKeys = slices.DeleteFunc(c.AccessKeys, func(key AccessKey) bool { return key.Secret == "" })
}
