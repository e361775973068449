package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

func policyShape(name string, policy *core.Policy) shape {
	policy.Name = name
	return object(
		optional("limits", list(&policy.Limits, limitShape), "The limits, charged all or none. Only a policy with a meter may have none."),
		optional("meter", boolean(&policy.Meter), "Record what each tenant is admitted, by unit and day, for 13 months."),
		optional("plans", named(&policy.Plans, planShape), "Other figures for the tenants on a plan, by plan and limit."),
		optional("dry_run", boolean(&policy.DryRun), "Count and report, but never refuse."),
	).then(func(p place) {
		if !p.has("limits") && !policy.Meter {
			p.at("limits").fail("is required")
		}
		for _, plan := range p.at("plans").members() {
			for _, patch := range plan.members() {
				if _, ok := findLimit(policy.Limits, patch.name); !ok {
					patch.fail("is not a limit of this policy%s", suggest(patch.name, limitNames(policy.Limits)))
				}
			}
		}
	}).then(func(p place) { p.report(policy.Validate()) })
}

func limitShape(l *core.Limit) shape {
	algorithm := choice(&l.Algorithm, core.FixedWindow, core.SlidingWindow, core.TokenBucket, core.Concurrency, core.Balance)
	return object(
		required("name", text(&l.Name), "Names the counters, and the limit in RateLimit headers."),
		optional("algorithm", algorithm, "How to count. The default is fixed_window."),
		optional("limit", count(&l.Limit), "How much is allowed in a period, or at once for concurrency. Only a balance has none."),
		optional("period", periodShape(l), "A duration, or day, week or month of the calendar. For concurrency, the life of a permit."),
		optional("time_zone", text(&l.TimeZone), "The IANA time zone of a calendar period. The default is UTC."),
		optional("burst", positive(&l.Burst, count), "The size of a token bucket. The default is limit."),
		optional("per", choice(&l.Per, core.PerTenant, core.PerCaller, core.PerAddress, core.PerAll), "Who shares the allowance. The default is tenant."),
		optional("unit", text(&l.Unit), "What is counted, if not requests."),
		optional("penalty", positive(&l.Penalty, duration), "How long the limit stays closed once it is exceeded."),
		optional("notify_at", thresholdsShape(l), "When to alert: percentages such as 80%, or amounts left for a balance."),
		optional("durable", boolean(&l.Durable), "Put each charge on disk before answering."),
		optional("dry_run", boolean(&l.DryRun), "Count and report, but never refuse."),
	).then(func(p place) {
		if !p.has("limit") && l.Algorithm != core.Balance {
			p.at("limit").fail("is required")
			return
		}
		if !p.has("period") && l.Algorithm != core.Concurrency && l.Algorithm != core.Balance {
			p.at("period").fail("is required")
			return
		}
		p.report(l.Validate())
	})
}

// periodShape reads a duration or a calendar period. "1 day" is 24 hours and
// "day" starts at midnight; "1 month" can only be the calendar's.
func periodShape(l *core.Limit) shape {
	length := duration(&l.Period)
	return shape{schema: length.schema, read: func(p place) {
		switch word := fold(spaced(p.node.Value)); word {
		case "day", "daily":
			l.Calendar = core.Day
		case "week", "weekly":
			l.Calendar = core.Week
		case "month", "monthly", "1month", "1mo":
			l.Calendar = core.Month
		case "second", "minute", "hour":
			l.Period, _ = timeUnit(word) // each is a unit
		default:
			length.read(p)
		}
	}}
}

func planShape(_ string, plan *core.Plan) shape {
	return named((*map[string]core.Patch)(plan), func(_ string, patch *core.Patch) shape {
		return object(patchFields(patch)...).or(allowance(&patch.Limit))
	})
}

func allowance(into *int64) shape {
	return scalar(into, "a whole number or unlimited", ParseAllowance, "integer", "string")
}

// ParseAllowance reads the limit of a plan or override, as a [core.Patch] has it.
func ParseAllowance(s string) (int64, error) {
	if strings.EqualFold(s, "unlimited") {
		return core.Unlimited, nil
	}
	n, err := parseCount(s)
	if err != nil {
		return 0, fmt.Errorf("%w; for no limit, write unlimited", err)
	}
	return cmp.Or(n, core.NoAllowance), nil
}

func patchFields(patch *core.Patch) []field {
	return []field{
		optional("limit", allowance(&patch.Limit), "In place of the limit's own: a number, unlimited, or 0 for not in this plan."),
		optional("burst", positive(&patch.Burst, count), "In place of the token bucket's own."),
		optional("period", positive(&patch.Period, duration), "In place of the limit's own, unless that follows the calendar."),
	}
}

func tenantShape(name string, tenant *core.Tenant) shape {
	tenant.Name = name
	var billingDay int64
	return object(
		optional("plan", text(&tenant.Plan), "The plan that applies, in each policy that has it."),
		optional("overrides", list(&tenant.Overrides, overrideShape), "Other figures for this tenant, applied after its plan."),
		optional("blocked", boolean(&tenant.Blocked), "Refuse every request."),
		optional("exempt", boolean(&tenant.Exempt), "Allow every request, and count none."),
		optional("billing_day", positive(&billingDay, count), "The day on which monthly limits start again, from 1 to 31."),
	).then(func(p place) {
		tenant.BillingDay = int(min(billingDay, 32))
		p.report(tenant.Validate())
	})
}

func overrideShape(o *core.Override) shape {
	return object(append(patchFields(&o.Patch),
		required("policy", text(&o.Policy), "The policy that holds the limit."),
		required("name", text(&o.Name), "The name of the limit."),
		optional("expires", instant(&o.Expires), "When the override ends. The default is never."),
	)...)
}

// report puts an error from validation at the field that it names.
func (p place) report(err error) {
	var invalid *core.InvalidError
	if errors.As(err, &invalid) {
		p.follow(invalid.Field).fail("%s", invalid.Reason)
	} else if err != nil {
		p.fail("%v", err)
	}
}

func findLimit(limits []core.Limit, name string) (core.Limit, bool) {
	i := slices.IndexFunc(limits, func(l core.Limit) bool { return l.Name == name })
	if i < 0 {
		return core.Limit{}, false
	}
	return limits[i], true
}

func limitNames(limits []core.Limit) []string {
	names := make([]string, len(limits))
	for i, l := range limits {
		names[i] = l.Name
	}
	return names
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
