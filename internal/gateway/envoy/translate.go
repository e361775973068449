package envoy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/config/domains"
)

// translate turns each descriptor of a request into a step.
func translate(cfg *config.Envoy, request *rls.RateLimitRequest) (*batch, error) {
	domain, descriptors := request.GetDomain(), request.GetDescriptors()
	switch {
	case domain == "":
		return nil, invalid("domain", "is required")
	case len(descriptors) == 0 || len(descriptors) > maxDescriptors:
		return nil, invalid("descriptors", "must number 1 to %d", maxDescriptors)
	}
	b := &batch{steps: make([]step, len(descriptors))}
	rules, hits := cfg.Domains[domain], max(1, uint64(request.GetHitsAddend()))
	for i, d := range descriptors {
		var err error
		if rules != nil {
			err = b.steps[i].fromRules(domain, rules, d, hits, cfg.CalendarMonths)
		} else {
			err = b.steps[i].fromPolicy(d, hits)
		}
		if err != nil {
			return nil, fmt.Errorf("descriptor %d of domain %q: %w", i, clip(domain), err)
		}
	}
	b.dropReplaced()
	return b, nil
}

// fromPolicy reads a descriptor whose entries name a policy and its subject.
func (s *step) fromPolicy(d *common.RateLimitDescriptor, hits uint64) error {
	named, err := readEntries(d.GetEntries())
	if err != nil {
		return err
	}
	if named.cost != "" {
		if hits, err = strconv.ParseUint(named.cost, 10, 64); err != nil {
			return invalid("cost", "must be a whole number")
		}
	}
	switch {
	case d.GetLimit() != nil:
		return invalid("limit", "cannot override a policy; give the tenant a plan or an override")
	case named.tenant != "" && named.hashedTenant != "", named.caller != "" && named.hashedCaller != "":
		return invalid("entries", "must name the tenant and the caller once each, hashed or not")
	case named.charge != "" && named.charge != "after":
		return invalid("charge", `must be "after", or left out`)
	}
	s.op.Subject = core.Subject{Policy: named.policy, Address: named.address}
	s.op.Subject.Tenant, s.plain.Tenant = conceal(named.tenant, named.hashedTenant)
	s.op.Subject.Caller, s.plain.Caller = conceal(named.caller, named.hashedCaller)
	n := amount(d, hits)
	switch {
	case d.GetIsNegativeHits(), named.charge != "":
		s.kind = adjust
	case n == 0 && named.unit == "":
		s.kind = probe
	default:
		s.kind = check
	}
	if named.unit != "" {
		s.charge.Units = map[string]int64{named.unit: n}
	} else {
		s.charge.Cost = n
	}
	return nil
}

// entries are what a descriptor for a policy may say.
type entries struct{ policy, tenant, hashedTenant, caller, hashedCaller, address, cost, unit, charge string }

// readEntries refuses unknown keys, since a misspelt tenant would be counted as nobody.
func readEntries(list []*common.RateLimitDescriptor_Entry) (entries, error) {
	var e entries
	if !slices.ContainsFunc(list, func(entry *common.RateLimitDescriptor_Entry) bool { return entry.GetKey() == "policy" }) {
		return e, fmt.Errorf("%w: it has no policy entry, and no ratelimit file has the domain", core.ErrUnknownPolicy)
	}
	for _, entry := range list {
		switch field := e.field(entry.GetKey()); {
		case field == nil:
			return e, invalid(strconv.Quote(clip(entry.GetKey())), "is none of policy, tenant, caller, hashed_tenant, hashed_caller, remote_address, cost, unit and charge")
		case *field != "":
			return e, invalid(entry.GetKey(), "is repeated")
		default:
			*field = entry.GetValue()
		}
	}
	return e, nil
}

func (e *entries) field(key string) *string {
	switch key {
	case "policy":
		return &e.policy
	case "tenant":
		return &e.tenant
	case "caller":
		return &e.caller
	case "hashed_tenant":
		return &e.hashedTenant
	case "hashed_caller":
		return &e.hashedCaller
	case "remote_address":
		return &e.address
	case "cost":
		return &e.cost
	case "unit":
		return &e.unit
	case "charge":
		return &e.charge
	}
	return nil
}

// fromRules reads a descriptor in a domain of a ratelimit file.
func (s *step) fromRules(domain string, rules *domains.Level, d *common.RateLimitDescriptor, hits uint64, calendarMonths bool) (err error) {
	var who domains.Identity
	if override := d.GetLimit(); override == nil {
		s.limit, who = domains.Match(rules, d.GetEntries())
	} else {
		if s.limit, err = overridden(override); err != nil {
			return err
		}
		who = domains.IdentityOf(d.GetEntries())
	}
	if s.limit == nil {
		return nil
	}
	counter := s.limit.Counter
	if calendarMonths && s.limit.Monthly {
		counter.Period, counter.Calendar = 0, core.Month
	}
	s.op.Subject = core.Subject{Policy: "envoy:" + domain, Limits: []core.Limit{counter}, Caller: who.Caller()}
	if counter.Period != time.Second { // such a window does not outlast an upgrade
		s.plain.Caller = who.PlainCaller()
	}
	s.charge.Cost = amount(d, hits)
	switch {
	case s.limit.Unlimited:
		s.kind = unlimited
	case s.limit.Counter.Limit == 0:
		s.kind = closed
	case d.GetIsNegativeHits():
		s.kind = adjust
	case s.charge.Cost == 0:
		s.kind = probe
	case d.GetHitsAddend() != nil, hits > 1:
		// Envoy may be reporting what a finished request used, and a report
		// looks like any check. Dropping those that do not fit would keep the
		// limit from ever running out.
		s.kind = checkSpent
	default:
		s.kind = check
	}
	return nil
}

// overridden returns the limit that Envoy sent along in place of the file's.
func overridden(o *common.RateLimitDescriptor_RateLimitOverride) (*domains.Limit, error) {
	unit, times := domains.Length(o.GetUnit().String()), time.Duration(cmp.Or(o.GetUnitMultiplier().GetValue(), 1))
	if unit == 0 || times > core.MaxDuration/unit {
		return nil, invalid("limit", "needs a known unit, and a period of at most 100 years")
	}
	name := fmt.Sprintf("override-%ds", unit*times/time.Second) // each period counts apart
	monthly := unit == domains.Length("month") && times == 1
	return &domains.Limit{Counter: domains.Window(name, int64(o.GetRequestsPerUnit()), unit*times), Monthly: monthly}, nil
}

// amount returns a descriptor's own hits, or else those given, with their sign.
func amount(d *common.RateLimitDescriptor, hits uint64) int64 {
	if own := d.GetHitsAddend(); own != nil {
		hits = own.GetValue()
	}
	n := int64(min(hits, core.MaxCount))
	if d.GetIsNegativeHits() {
		return -n
	}
	return n
}

// dropReplaced leaves out the limits that another of the request replaces.
func (b *batch) dropReplaced() {
	var replaced []string
	for i := range b.steps {
		if l := b.steps[i].limit; l != nil {
			replaced = append(replaced, l.Replaces...)
		}
	}
	for i := range b.steps {
		if s := &b.steps[i]; s.limit != nil && !s.limit.Unlimited && slices.Contains(replaced, s.limit.Name) {
			s.kind, s.limit = unmatched, nil
		}
	}
}

func invalid(field, reason string, args ...any) error {
	return &core.InvalidError{Field: field, Reason: fmt.Sprintf(reason, args...)}
}
