package conformance

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func severalPolicies(s *suite) {
	api := core.Subject{Policy: "api", Tenant: "acme", Caller: "alice"}
	search := core.Check{Charge: core.Charge{Cost: 2}, Subject: core.Subject{Policy: "search", Limits: []core.Limit{
		{Name: "rate", Limit: 3, Period: time.Hour, Per: core.PerAll},
		{Name: "flight", Algorithm: core.Concurrency, Limit: 5},
	}}}
	both := core.Charge{Also: []core.Check{search}}
	first := s.check(api, both, core.Allowed)
	equal(s, "the parts and limits", [2]int{len(first.Parts), len(first.Limits)}, [2]int{2, 4})
	equal(s, "the least that is left", first.Remaining, 1)
	search.Subject.Tenant = "acme"
	s.is(s.ReleasePermit(s.ctx, search.Subject, first.Parts[1].Permit), nil)

	refused := s.check(api, both, core.Refused)
	equal(s, "the wait", refused.RetryAfter, time.Hour)
	equal(s, "the wait of the policy with room", refused.Parts[0].RetryAfter, 0)
	equal(s, "the permit", refused.Parts[1].Permit, 0)
	equal(s, "the usage", s.usage(api).Used, 1)

	both.Also[0].Charge.DryRun = true
	equal(s, "the enforced part", s.check(api, both, core.WouldRefuse).Parts[0].Outcome, core.Allowed)

	for _, wrong := range []struct {
		also core.Check
		want error
	}{
		{core.Check{Subject: core.Subject{Policy: "api"}}, core.ErrInvalid},
		{core.Check{Subject: core.Subject{Policy: "absent"}}, core.ErrUnknownPolicy},
		{core.Check{Subject: search.Subject, Charge: core.Charge{Cost: 4}}, core.ErrInvalid},
		{core.Check{Subject: core.Subject{Policy: "daily"}, Charge: both}, core.ErrInvalid},
	} {
		_, err := s.Check(s.ctx, api, core.Charge{Also: []core.Check{wrong.also}})
		s.is(err, wrong.want)
	}
	s.is(s.Adjust(s.ctx, api, both), core.ErrInvalid)
	equal(s, "the usage in the end", s.usage(api).Used, 2)
}

// The two counters are in different hash slots.
func severalPoliciesUnderRace(s *suite) {
	wide := inline(core.Limit{Limit: 1000, Period: time.Hour})
	narrow := core.Subject{Policy: "narrow", Limits: []core.Limit{{Name: "only", Limit: 20, Period: time.Hour, Per: core.PerAll}}}
	outcomes := race(s, 60, func() (core.Outcome, error) {
		decision, err := s.Check(s.ctx, wide, core.Charge{Also: []core.Check{{Subject: narrow}}})
		return decision.Outcome, err
	})
	equal(s, "allowed", outcomes[core.Allowed], 20)
	equal(s, "the usage of the wide policy", s.usage(wide).Used, 20)
}
