package conformance

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func perAddress(s *suite) {
	subject := inline(core.Limit{Limit: 2, Period: time.Hour, Per: core.PerAddress})
	_, err := s.Check(s.ctx, subject, core.Charge{})
	s.is(err, core.ErrInvalid)

	for i, want := range []core.Outcome{core.Allowed, core.Allowed, core.Refused} {
		subject.Tenant, subject.Caller, subject.Address = "abc"[i:], "xyz"[i:], "2001:db8::"+"123"[i:]
		s.check(subject, core.Charge{}, want)
	}
	subject.Address = "192.0.2.1"
	s.check(subject, core.Charge{}, core.Allowed)
}

func penalty(s *suite) {
	const length = 15 * time.Minute
	for _, algorithm := range []core.Algorithm{core.FixedWindow, core.SlidingWindow, core.TokenBucket, core.Concurrency} {
		subject := inline(core.Limit{Algorithm: algorithm, Limit: 1, Period: time.Minute, Penalty: length})
		subject.Tenant = string(algorithm)
		s.check(subject, core.Charge{}, core.Allowed)
		s.check(subject, core.Charge{DryRun: true}, core.WouldRefuse)
		equal(s, "the penalty after a dry run and a read", s.usage(subject).PenaltyLeft, 0)
		equal(s, "the wait", s.check(subject, core.Charge{}, core.Refused).RetryAfter, length)

		s.Advance(length - time.Millisecond)
		closed := s.check(subject, core.Charge{}, core.Refused)
		equal(s, "the wait that is left", [2]time.Duration{closed.RetryAfter, closed.Limits[0].PenaltyLeft}, [2]time.Duration{time.Millisecond, time.Millisecond})
		equal(s, "what is left", closed.Remaining, 0)
		s.Advance(time.Millisecond)
		s.check(subject, core.Charge{}, core.Allowed)

		s.check(subject, core.Charge{}, core.Refused)
		s.is(s.Reset(s.ctx, subject), nil)
		s.check(subject, core.Charge{}, core.Allowed)

		s.check(subject, core.Charge{}, core.Refused)
		s.Advance(2 * time.Minute)
		subject.Limits[0].Penalty = 0
		s.check(subject, core.Charge{}, core.Allowed)
	}
}

func undo(s *suite) {
	for _, algorithm := range []core.Algorithm{core.FixedWindow, core.SlidingWindow, core.TokenBucket} {
		subject := inline(core.Limit{Algorithm: algorithm, Limit: 1, Period: time.Minute, Penalty: time.Hour})
		subject.Tenant = string(algorithm)
		first := s.check(subject, core.Charge{}, core.Allowed)
		s.check(subject, core.Charge{}, core.Refused)
		s.Advance(time.Second)
		s.is(s.Adjust(s.ctx, subject, core.Charge{Cost: -1, Undo: first.At}), nil)
		second := s.check(subject, core.Charge{}, core.Allowed)

		// That charge is gone by now, so undoing it must not free the next one, or lift its penalty.
		s.Advance(3 * time.Minute)
		s.check(subject, core.Charge{}, core.Allowed)
		s.check(subject, core.Charge{}, core.Refused)
		s.is(s.Adjust(s.ctx, subject, core.Charge{Cost: -1, Undo: second.At}), nil)
		usage := s.usage(subject)
		equal(s, "the usage", usage.Used, 1)
		equal(s, "the penalty", usage.PenaltyLeft, time.Hour)
	}
}
