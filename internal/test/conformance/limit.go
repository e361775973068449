package conformance

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func limitTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"Limit/ExactUnderRace":           exactUnderRace,
		"Limit/AllOrNone":                allOrNone,
		"Limit/RetryTimeIsTrue":          retryTimeIsTrue,
		"Limit/ChargeID":                 chargeID,
		"Limit/UnitsAndDebt":             unitsAndDebt,
		"Limit/Permits":                  permits,
		"Limit/DryRun":                   dryRun,
		"Limit/CalendarPeriods":          calendarPeriods,
		"Limit/SeveralPolicies":          severalPolicies,
		"Limit/SeveralPoliciesUnderRace": severalPoliciesUnderRace,
		"Limit/PerAddress":               perAddress,
		"Limit/Penalty":                  penalty,
		"Limit/Undo":                     undo,
	}
}

func inline(limit core.Limit) core.Subject {
	limit.Name = "only"
	return core.Subject{Policy: "inline", Tenant: "acme", Limits: []core.Limit{limit}}
}

func (s *suite) check(subject core.Subject, charge core.Charge, want core.Outcome) core.Decision {
	s.t.Helper()
	decision, err := s.Check(s.ctx, subject, charge)
	s.is(err, nil)
	equal(s, "the outcome", decision.Outcome, want)
	return decision
}

func (s *suite) usage(subject core.Subject) core.LimitUsage {
	s.t.Helper()
	usage, err := s.Usage(s.ctx, subject)
	s.is(err, nil)
	return usage.Limits[0]
}

func exactUnderRace(s *suite) {
	subject := inline(core.Limit{Limit: 100, Period: time.Hour})
	outcomes := race(s, 300, func() (core.Outcome, error) {
		decision, err := s.Check(s.ctx, subject, core.Charge{})
		return decision.Outcome, err
	})
	equal(s, "allowed and refused", [2]int{outcomes[core.Allowed], outcomes[core.Refused]}, [2]int{100, 200})
}

func allOrNone(s *suite) {
	alice := core.Subject{Policy: "api", Tenant: "acme", Caller: "alice"}
	bob := core.Subject{Policy: "api", Tenant: "acme", Caller: "bob"}
	s.check(alice, core.Charge{Cost: 3}, core.Allowed)
	refused := s.check(alice, core.Charge{}, core.Refused)
	equal(s, "the limit with room", refused.Limits[0], core.Status{
		Name: "rate", Algorithm: core.TokenBucket, Limit: 5, Period: time.Minute, Burst: 5, Per: core.PerTenant,
		Remaining: 2, Reset: 36 * time.Second,
	})
	equal(s, "the caller's limit is exceeded", refused.Limits[1].Exceeded, true)
	equal(s, "what is left", s.check(bob, core.Charge{Cost: 2}, core.Allowed).Remaining, 0)

	s.is(s.Reset(s.ctx, bob, "rate"), nil)
	equal(s, "what the caller has left", s.check(bob, core.Charge{}, core.Allowed).Remaining, 0)
}

func retryTimeIsTrue(s *suite) {
	for _, algorithm := range []core.Algorithm{core.FixedWindow, core.SlidingWindow, core.TokenBucket} {
		subject := inline(core.Limit{Algorithm: algorithm, Limit: 7, Period: time.Minute})
		subject.Tenant = string(algorithm)
		s.check(subject, core.Charge{Cost: 6}, core.Allowed)
		s.Advance(s.check(subject, core.Charge{Cost: 3}, core.Refused).RetryAfter - time.Millisecond)
		s.check(subject, core.Charge{Cost: 3}, core.Refused)
		s.Advance(time.Millisecond)
		s.check(subject, core.Charge{Cost: 3}, core.Allowed)
	}
}

func chargeID(s *suite) {
	subject := inline(core.Limit{Limit: 10, Period: time.Hour, Durable: true})
	for _, id := range []string{"a", "a", "b", "a"} {
		s.check(subject, core.Charge{ID: id}, core.Allowed)
	}
	equal(s, "the usage", s.usage(subject).Used, 2)
}

func unitsAndDebt(s *suite) {
	subject := inline(core.Limit{Limit: 100, Period: time.Hour, Unit: "tokens"})
	s.check(subject, core.Charge{Units: map[string]int64{"tokens": 60}}, core.Allowed)
	s.is(s.Adjust(s.ctx, subject, core.Charge{Units: map[string]int64{"tokens": 70}}), nil)
	equal(s, "the usage", s.usage(subject).Used, 130)
	equal(s, "the unit", s.check(subject, core.Charge{}, core.Refused).Limits[0].Unit, "tokens")
	s.is(s.Adjust(s.ctx, subject, core.Charge{Units: map[string]int64{"tokens": -31}}), nil)
	s.check(subject, core.Charge{}, core.Allowed)
}

func permits(s *suite) {
	subject := inline(core.Limit{Algorithm: core.Concurrency, Limit: 1})
	first := s.check(subject, core.Charge{}, core.Allowed)
	s.Advance(first.PermitTTL - time.Second)
	s.is(s.RenewPermit(s.ctx, subject, first.Permit), nil)
	s.Advance(first.PermitTTL - time.Second)
	s.check(subject, core.Charge{}, core.Refused)
	s.is(s.ReleasePermit(s.ctx, subject, first.Permit), nil)

	second := s.check(subject, core.Charge{}, core.Allowed)
	s.Advance(second.PermitTTL)
	s.is(s.RenewPermit(s.ctx, subject, second.Permit), core.ErrNotOwner)
	s.check(subject, core.Charge{}, core.Allowed)
}

func dryRun(s *suite) {
	subject := inline(core.Limit{Limit: 1, Period: time.Hour})
	s.check(subject, core.Charge{DryRun: true}, core.Allowed)
	s.check(subject, core.Charge{DryRun: true}, core.WouldRefuse)
	subject.Limits[0].DryRun = true
	s.check(subject, core.Charge{}, core.WouldRefuse)
}

func calendarPeriods(s *suite) {
	tokyo := s.check(inline(core.Limit{Limit: 5, Calendar: core.Day, TimeZone: "Asia/Tokyo"}), core.Charge{}, core.Allowed)
	equal(s, "the time to midnight", tokyo.Reset, 3*time.Hour)

	subject := core.Subject{Policy: "daily", Tenant: "acme"}
	s.Advance(s.check(subject, core.Charge{Cost: 5}, core.Allowed).Reset)
	s.check(subject, core.Charge{}, core.Allowed)
	closed := s.usage(subject).Closed
	equal(s, "the number of closed periods", len(closed), 1)
	equal(s, "the total and the hour it ended", [2]int{int(closed[0].Used), closed[0].End.UTC().Hour()}, [2]int{5, 15})
}
