package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// Validate returns an [*InvalidError] for the first wrong field, or nil.
func (l Limit) Validate() error { return asError(l.fault()) }

// ValidateLimits validates inline limits that are charged together. The field of its
// [*InvalidError] is a path, such as "limits[1].burst".
func ValidateLimits(limits []Limit) error {
	return asError(cmp.Or(inlineFault(limits), limitsFault(limits)))
}

// Validate returns an [*InvalidError] for the first wrong field, or nil. The
// field is a path, such as "limits[1].burst" or "plans.pro.rate.limit".
func (p Policy) Validate() error { return asError(p.fault()) }

// Validate returns an [*InvalidError] for the first wrong field, or nil. It
// cannot tell whether the plan and the overridden limits exist.
func (t Tenant) Validate() error { return asError(t.fault()) }

// ValidateFor is like Validate, and also requires the plan and the overridden
// limits to exist among policies.
func (t Tenant) ValidateFor(policies []Policy) error { return asError(t.faultFor(policies)) }

// ValidateFor returns an [*InvalidError] if the patch cannot apply to l.
func (p Patch) ValidateFor(l Limit) error { return asError(p.faultFor(l)) }

func (l *Limit) fault() *InvalidError {
	switch l.Algorithm {
	case "", FixedWindow, SlidingWindow, TokenBucket, Concurrency, Balance:
	default:
		return invalid("algorithm", "must be fixed_window, sliding_window, token_bucket, concurrency or balance")
	}
	if l.NotifyAt != "" {
		if fault := l.thresholdFault(); fault != nil {
			return fault
		}
	}
	switch {
	case !isName(l.Name):
		return invalid("name", nameRule)
	case l.Algorithm != Balance && (l.Limit < 1 || l.Limit > MaxCount):
		return invalid("limit", countRule)
	case l.Burst < 0 || l.Burst > MaxCount:
		return invalid("burst", countRule)
	case l.Burst != 0 && l.Algorithm != TokenBucket:
		return invalid("burst", burstRule)
	case l.Per != "" && l.Per != PerTenant && l.Per != PerCaller && l.Per != PerAddress && l.Per != PerAll:
		return invalid("per", "must be tenant, caller, address or all")
	case l.Penalty < 0 || l.Penalty > MaxDuration:
		return invalid("penalty", periodRule)
	case l.Unit != "" && !isName(l.Unit):
		return invalid("unit", nameRule)
	case l.Unit != "" && l.Algorithm == Concurrency:
		return invalid("unit", "does not apply to concurrency, which counts requests")
	case l.Algorithm == Balance:
		return l.balanceFault()
	case l.Calendar != "":
		return l.calendarFault()
	case l.TimeZone != "":
		return invalid("time_zone", "needs a period of day, week or month")
	case l.Period == 0 && l.Algorithm == Concurrency:
		return nil
	case l.Period <= 0 || l.Period > MaxDuration:
		return invalid("period", periodRule)
	}
	return nil
}

func (l *Limit) calendarFault() *InvalidError {
	switch {
	case l.Calendar != Day && l.Calendar != Week && l.Calendar != Month:
		return invalid("period", "must be a duration, day, week or month")
	case l.Period != 0:
		return invalid("period", "cannot be both a duration and a calendar period")
	case l.Algorithm != "" && l.Algorithm != FixedWindow:
		return invalid("period", "may be day, week or month only for fixed_window")
	case !isZone(l.TimeZone):
		return invalid("time_zone", "must be an IANA time zone, such as Europe/Oslo")
	}
	return nil
}

func limitsFault(limits []Limit) *InvalidError {
	if len(limits) == 0 || len(limits) > MaxLimits {
		return invalid("limits", fmt.Sprintf("must hold 1 to %d limits", MaxLimits))
	}
	for i := range limits {
		fault := limits[i].fault()
		if fault == nil && indexOfLimit(limits[:i], limits[i].Name) >= 0 {
			fault = invalid("name", "is used by an earlier limit")
		}
		if fault != nil {
			return fault.within("limits[" + strconv.Itoa(i) + "]")
		}
	}
	return nil
}

func (p *Policy) fault() *InvalidError {
	if !isName(p.Name) {
		return invalid("name", nameRule)
	}
	if fault := limitsFault(p.Limits); fault != nil && (len(p.Limits) > 0 || !p.Meter) {
		return fault
	}
	for _, plan := range slices.Sorted(maps.Keys(p.Plans)) {
		if !isName(plan) {
			return invalid("plans."+plan, nameRule)
		}
		for _, name := range slices.Sorted(maps.Keys(p.Plans[plan])) {
			path := "plans." + plan + "." + name
			i := indexOfLimit(p.Limits, name)
			if i < 0 {
				return invalid(path, "is not a limit of this policy")
			}
			if fault := p.Plans[plan][name].faultFor(p.Limits[i]); fault != nil {
				return fault.within(path)
			}
		}
	}
	return nil
}

func (p Patch) fault() *InvalidError {
	isCount := p.Limit != Unlimited && p.Limit != NoAllowance
	switch {
	case p == Patch{}, isCount && (p.Limit < 0 || p.Limit > MaxCount):
		return invalid("limit", countRule)
	case !isCount && p.Burst != 0:
		return invalid("burst", "does not apply to a limit that is unlimited or 0")
	case p.Burst < 0 || p.Burst > MaxCount:
		return invalid("burst", countRule)
	case p.Period < 0 || p.Period > MaxDuration:
		return invalid("period", periodRule)
	}
	return nil
}

func (p Patch) faultFor(l Limit) *InvalidError {
	switch {
	case l.Algorithm == Balance:
		return invalid("limit", "cannot be set on a balance, which only credits fill")
	case l.Per == PerAll:
		return invalid("limit", "is shared by all tenants, so it cannot differ between them")
	case p.Burst != 0 && l.Algorithm != TokenBucket:
		return invalid("burst", burstRule)
	case p.Period != 0 && l.Calendar != "":
		return invalid("period", "cannot be changed on a calendar limit")
	case p.Period != 0 && l.Per == PerAddress:
		return invalid("period", "cannot be changed on a limit per address, whose counter tenants share")
	}
	return p.fault()
}

func (t *Tenant) fault() *InvalidError {
	switch {
	case t.Name == "" || len(t.Name) > MaxIdentitySize || !utf8.ValidString(t.Name):
		return invalid("name", fmt.Sprintf("must be 1 to %d bytes of UTF-8", MaxIdentitySize))
	case t.Plan != "" && !isName(t.Plan):
		return invalid("plan", nameRule)
	case t.Blocked && t.Exempt:
		return invalid("exempt", "cannot be set on a blocked tenant")
	case t.BillingDay < 0 || t.BillingDay > 31:
		return invalid("billing_day", "must be from 1 to 31")
	case len(t.Overrides) > maxOverrides:
		return invalid("overrides", fmt.Sprintf("may hold at most %d entries", maxOverrides))
	}
	for i, o := range t.Overrides {
		if fault := o.fault(); fault != nil {
			return fault.within("overrides[" + strconv.Itoa(i) + "]")
		}
	}
	return nil
}

func (t *Tenant) faultFor(policies []Policy) *InvalidError {
	if fault := t.fault(); fault != nil {
		return fault
	}
	hasPlan := func(p Policy) bool { _, ok := p.Plans[t.Plan]; return ok }
	if t.Plan != "" && !slices.ContainsFunc(policies, hasPlan) {
		return invalid("plan", "is not a plan of any policy")
	}
	for i, o := range t.Overrides {
		if fault := o.faultFor(policies); fault != nil {
			return fault.within("overrides[" + strconv.Itoa(i) + "]")
		}
	}
	return nil
}

func (o Override) faultFor(policies []Policy) *InvalidError {
	p := slices.IndexFunc(policies, func(p Policy) bool { return p.Name == o.Policy })
	if p < 0 {
		return invalid("policy", "is not a known policy")
	}
	limits := policies[p].Limits
	i := indexOfLimit(limits, o.Name)
	if i < 0 {
		return invalid("name", "is not a limit of that policy")
	}
	return o.Patch.faultFor(limits[i])
}

func (o Override) fault() *InvalidError {
	switch {
	case !isName(o.Policy):
		return invalid("policy", nameRule)
	case !isName(o.Name):
		return invalid("name", nameRule)
	case !o.Expires.IsZero() && (o.Expires.Year() < 1971 || o.Expires.Year() > 9998):
		return invalid("expires", "must be in a year from 1971 to 9998")
	}
	return o.Patch.fault()
}

const (
	nameRule   = "must be 1 to 64 letters, digits, dots, dashes or underscores"
	countRule  = "must be from 1 to 2^53"
	periodRule = "must be from 1 millisecond to 100 years"
	burstRule  = "applies only to token_bucket"
)

func isName(s string) bool {
	for i := range len(s) {
		c := s[i]
		letter := 'a' <= c|0x20 && c|0x20 <= 'z'
		if !letter && (c < '0' || c > '9') && c != '.' && c != '-' && c != '_' {
			return false
		}
	}
	return s != "" && len(s) <= MaxNameSize
}

// isZone refuses "Local", which would mean something else on each machine.
func isZone(name string) bool {
	_, err := time.LoadLocation(name)
	return err == nil && name != "Local"
}

func indexOfLimit(limits []Limit, name string) int {
	for i := range limits {
		if limits[i].Name == name {
			return i
		}
	}
	return -1
}

func invalid(field, reason string) *InvalidError { return &InvalidError{Field: field, Reason: reason} }

func (e *InvalidError) within(path string) *InvalidError { return invalid(path+"."+e.Field, e.Reason) }

// asError keeps a nil pointer from becoming an error that is not nil.
func asError(e *InvalidError) error {
	if e == nil {
		return nil
	}
	return e
}
