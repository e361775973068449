package config

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// Limit is the limit section of a route, or one item of it.
type Limit struct {
	Policy   string       // with Limits, only the name of their counters
	Limits   []core.Limit // nil for a policy of the store
	External bool         // the policy is not expected in this file
	Known    []core.Limit // Limits, or those of Policy if this file has it

	Charge       core.Charge         // what each request is charged before it runs
	UsageHeaders map[string]string   // by unit, or "" for the cost: where the upstream gives the true amount
	UsageJSON    map[string][]string // by unit: the pointers or preset that find it in the body

	CountStatuses []int // the only answers that count; nil for all
	Exempt        []netip.Prefix
	OnOutage      gate.Mode
	Fallback      []core.Limit
	Timeout       time.Duration
	LegacyHeaders bool
}

// routeLimitsShape reads one item, or a list of those that are charged together.
func routeLimitsShape(limits *[]Limit) shape {
	var only Limit
	one, many := routeLimitShape(&only).then(func(place) { *limits = []Limit{only} }), list(limits, routeLimitShape)
	return shape{
		read: func(p place) {
			switch n := len(p.node.Content); {
			case p.node.Kind != yaml.SequenceNode:
				one.read(p)
			case n == 0 || n > core.MaxPolicies:
				p.fail("must list 1 to %d policies", core.MaxPolicies)
			default:
				many.read(p)
			}
		},
		schema: func() schema { return schema{"anyOf": append(one.schema()["anyOf"].([]schema), many.schema())} },
	}
}

// nameLimits names the counters of inline limits that have no name. The first
// keeps its usage when a policy is listed beside it.
func (r *Route) nameLimits(p place) {
	unnamed := 0
	for i := range r.Limits {
		l := &r.Limits[i]
		if l.Policy == "" {
			if l.Policy, unnamed = r.counterName(), unnamed+1; unnamed > 1 {
				l.Policy += "-" + strconv.Itoa(unnamed)
			}
		}
		if slices.ContainsFunc(r.Limits[:i], func(earlier Limit) bool { return earlier.Policy == l.Policy }) {
			p.at("limit").item(i).fail("%s is already in this list", quote(l.Policy))
		}
	}
}

func routeLimitShape(l *Limit) shape {
	var costHeader string
	var units map[string]unit
	return object(
		optional("policy", text(&l.Policy), "The policy to charge."),
		optional("external", boolean(&l.External), "The server has the policy from another file or the admin API."),
		optional("limits", limitsShape(&l.Limits), "The limits themselves, in place of a policy."),
		optional("name", text(&l.Policy), "Names the counters of limits, so that routes and services can share them."),
		optional("cost", positive(&l.Charge.Cost, count), "What a request is charged. The default is 1."),
		optional("cost_header", headerName(&costHeader), "The upstream's response header that gives the true cost."),
		optional("units", named(&units, unitShape), "How a request is charged in other units, by unit."),
		optional("count_statuses", several(&l.CountStatuses, status), "The only answers that count, such as 401 for a login. A gateway check refuses a route that has it."),
		optional("exempt", several(&l.Exempt, network), "The addresses and networks whose requests are not limited."),
		optional("dry_run", boolean(&l.Charge.DryRun), "Count and report, but never refuse."),
		outageField(&l.OnOutage),
		optional("fallback", limitsShape(&l.Fallback), "The limits that each process counts in an outage, in place of the policy's."),
		outageTimeoutField(&l.Timeout),
		optional("legacy_headers", boolean(&l.LegacyHeaders), "Also send the X-RateLimit headers."),
	).then(exactlyOne("policy", "limits")).then(atMostOne("policy", "name")).then(func(p place) {
		if p.has("count_statuses") && len(l.CountStatuses) == 0 {
			p.at("count_statuses").fail("is empty; leave it out to count every answer")
		}
		l.setUsage("", unit{header: costHeader})
		for name, u := range units {
			l.setUsage(name, u)
		}
		l.validate(p)
	}).or(text(&l.Policy).then(l.validate))
}

func outageField(mode *gate.Mode) field {
	modes := choice(mode, gate.Allow, gate.Local, gate.Deny)
	return optional("on_outage", modes, "What to do while the store is unreachable. The default is local.")
}

func outageTimeoutField(timeout *time.Duration) field {
	return optional("timeout", positive(timeout, duration), "How long the store may take before that is an outage. The default is 500ms.")
}

func limitsShape(limits *[]core.Limit) shape {
	return list(limits, limitShape).then(func(p place) {
		if invalid, ok := errors.AsType[*core.InvalidError](core.ValidateLimits(*limits)); ok {
			p.follow(strings.TrimPrefix(invalid.Field, "limits")).fail("%s", invalid.Reason)
		}
	})
}

type unit struct {
	estimate int64
	header   string
	json     []string
}

func unitShape(_ string, u *unit) shape {
	return object(
		optional("estimate", count(&u.estimate), "Charged before the request runs."),
		optional("header", headerName(&u.header), "The upstream's response header that gives the true amount."),
		optional("json", several(&u.json, text).then(func(p place) {
			_, err := settings.ParseSum(u.json)
			if invalid, ok := errors.AsType[*core.InvalidError](err); ok {
				p.fail("%s", invalid.Reason)
			}
		}), "JSON pointers into the upstream's answer or its events, whose last numbers add up to the true amount. Or one preset: "+
			strings.Join(settings.UsagePresets(), ", ")+"."),
	)
}

func (l *Limit) setUsage(name string, u unit) {
	if u.estimate > 0 {
		put(&l.Charge.Units, name, u.estimate)
	}
	if u.header != "" {
		put(&l.UsageHeaders, name, u.header)
	}
	if u.json != nil {
		put(&l.UsageJSON, name, u.json)
	}
}

func (l *Limit) validate(p place) {
	p.report(settings.Limit{
		Policy: cmp.Or(l.Policy, "unnamed"), // the route names it once it is read
		Limits: l.Limits, Fallback: l.Fallback, UsageHeaders: l.UsageHeaders, UsageJSON: l.UsageJSON, OnOutage: l.OnOutage, Timeout: l.Timeout,
	}.Validate())
}

// Exempts reports whether a client, given as an address or as the /64 that an
// IPv6 address is counted under, is free of the limit.
func (l *Limit) Exempts(client string) bool {
	if len(l.Exempt) == 0 {
		return false
	}
	network, err := parseNetwork(client)
	return err == nil && slices.ContainsFunc(l.Exempt, network.Overlaps)
}
