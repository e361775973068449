package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

// Limit is the part of middleware.LimitOptions that can be wrong.
type Limit struct {
	Policy                   string
	Limits, Fallback, Assume []core.Limit
	UsageHeaders             map[string]string
	UsageJSON                map[string][]string
	CountStatuses            []int
	HasChargeID              bool
	TrustedProxies           []netip.Prefix
	OnOutage                 gate.Mode
	Timeout                  time.Duration
}

// Validate reports the first wrong setting.
func (o Limit) Validate() error {
	switch {
	case o.OnOutage != "" && o.OnOutage != gate.Allow && o.OnOutage != gate.Local && o.OnOutage != gate.Deny:
		return invalid("on_outage", "must be allow, local or deny")
	case len(o.Fallback) > 0 && cmp.Or(o.OnOutage, gate.Local) != gate.Local:
		return invalid("fallback", "applies only when on_outage is local")
	case slices.ContainsFunc(o.CountStatuses, func(status int) bool { return status < 200 || status > 599 }):
		return invalid("count_statuses", "may hold only HTTP statuses from 200 to 599")
	case len(o.CountStatuses) > 0 && o.HasChargeID:
		return invalid("count_statuses", "cannot be used with a charge ID, whose repeat would be refunded what it never paid")
	}
	for _, unit := range slices.Sorted(maps.Keys(o.UsageHeaders)) {
		if err := cmp.Or(checkName("usage_headers unit", cmp.Or(unit, "cost")), CheckTokens("usage_headers", o.UsageHeaders[unit])); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkName("policy", o.Policy),
		checkUsageJSON(o.UsageJSON),
		checkLimits("limits", Named(o.Policy, o.Limits)),
		checkLimits("fallback", Named(o.Policy, o.Fallback)),
		checkLimits("assume", Named(o.Policy, o.Assume)),
		CheckPrefixes(o.TrustedProxies),
		CheckDuration("timeout", o.Timeout, time.Hour),
	)
}

// CheckPolicies accepts the names of policies that are charged in one step.
func CheckPolicies(names []string) error {
	if len(names) == 0 || len(names) > core.MaxPolicies {
		return invalid("policies", fmt.Sprintf("must be 1 to %d", core.MaxPolicies))
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return invalid("policies", fmt.Sprintf("have %q twice", name))
		}
	}
	return nil
}

// Named returns a copy of limits in which a single one has a name.
func Named(policy string, limits []core.Limit) []core.Limit {
	limits = slices.Clone(limits)
	if len(limits) == 1 {
		limits[0].Name = cmp.Or(limits[0].Name, policy)
	}
	return limits
}

// checkName applies the rule that the names of policies, limits and units share.
func checkName(field, name string) error {
	if fault, ok := errors.AsType[*core.InvalidError](core.Limit{Name: name, Limit: 1, Period: time.Second}.Validate()); ok {
		return invalid(field, fault.Reason)
	}
	return nil
}

func checkLimits(field string, limits []core.Limit) error {
	if len(limits) == 0 {
		return nil
	}
	err := core.ValidateLimits(limits)
	if field == "assume" { // they stand for those of a named policy
		err = core.Policy{Name: field, Limits: limits}.Validate()
	}
	if fault, ok := errors.AsType[*core.InvalidError](err); ok {
		return invalid(strings.Replace(fault.Field, "limits", field, 1), fault.Reason)
	}
	return nil
}

// CheckPrefixes accepts the networks of trusted proxies.
func CheckPrefixes(trusted []netip.Prefix) error {
	if slices.ContainsFunc(trusted, func(p netip.Prefix) bool { return !p.IsValid() }) {
		return invalid("trusted_proxies", "has an invalid prefix")
	}
	return nil
}
