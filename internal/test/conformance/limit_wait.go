package conformance

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func waitTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"waiters for a limit are served in order, and one that gives up spends nothing": waitersTakeTurns,
		"a pause closes a limit, and a check that cannot outwait it is told at once":    pauseClosesALimit,
	}
}

func waitersTakeTurns(s *suite) {
	subject := core.Subject{Policy: "vendor", Limits: []core.Limit{
		{Name: "slots", Algorithm: core.Concurrency, Limit: 1, Period: time.Hour},
		{Name: "calls", Limit: 100, Period: time.Hour},
	}}
	usage := func() []core.LimitUsage {
		u, err := s.Usage(s.ctx, subject)
		s.is(err, nil)
		return u.Limits
	}
	inLine := func(n int) {
		testkit.Eventually(s.t, "the line to change", func() bool { return usage()[0].RetryAfter == time.Duration(n+1)*time.Hour })
	}
	held, err := s.Check(s.ctx, subject, core.Charge{Wait: forever})
	s.is(err, nil)

	quitting, quit := context.WithCancel(s.ctx)
	var answers []chan core.Decision
	for i, ctx := range []context.Context{s.ctx, quitting, s.ctx} {
		answer := make(chan core.Decision, 1)
		go func() {
			d, _ := s.Check(ctx, subject, core.Charge{Wait: forever}) // a failure shows as no outcome
			answer <- d
		}()
		answers = append(answers, answer)
		inLine(i + 1)
	}
	quit()
	inLine(2)
	for _, answer := range []chan core.Decision{answers[0], answers[2]} {
		s.is(s.ReleasePermit(s.ctx, subject, held.Permit), nil)
		newcomer, err := s.Check(s.ctx, subject, core.Charge{})
		s.is(err, nil)
		equal(s, "the outcome of a check that does not wait", newcomer.Outcome, core.Refused)
		held = <-answer
		equal(s, "the outcome of the next in line", held.Outcome, core.Allowed)
	}
	equal(s, "what is used", usage()[1].Used, 3)
}

func pauseClosesALimit(s *suite) {
	subject := core.Subject{Policy: "api", Tenant: "acme"}
	s.is(s.Adjust(s.ctx, subject, core.Charge{Pause: time.Minute}), nil)
	d, err := s.Check(s.ctx, subject, core.Charge{Wait: 59 * time.Second})
	s.is(err, nil)
	equal(s, "the outcome", d.Outcome, core.Refused)
	equal(s, "the time to retry after", d.RetryAfter, time.Minute)

	s.Advance(time.Minute)
	d, err = s.Check(s.ctx, subject, core.Charge{})
	s.is(err, nil)
	equal(s, "what remains after the pause", d.Remaining, 2)
	_, err = s.Check(s.ctx, subject, core.Charge{Pause: time.Minute})
	s.is(err, core.ErrInvalid)
}
