package conformance

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func questionTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"Question/OneRetryAsks":          oneRetryAsks,
		"Question/OnlyTheEntitledAsk":    onlyTheEntitledAsk,
		"Question/WaitersGetTheAnswer":   waitersGetTheAnswer,
		"Question/NumbersAreNotReused":   numbersAreNotReused,
		"Question/AskedWithBackoff":      askedWithBackoff,
		"Question/RetryBringsAResolver":  retryBringsAResolver,
		"Question/LostTurnIsGivenAgain":  lostTurnIsGivenAgain,
		"Question/NoneForAFinishedClaim": noneForAFinishedClaim,
	}
}

// resolvable is a request whose service has a resolver.
func resolvable() core.Request {
	return core.Request{Fingerprint: "fp", Credential: "ann", Resolver: "shop", About: "POST /pay?\xff"}
}

// lose leaves an attempt with an unknown outcome.
func (s *suite) lose(req core.Request) core.Claim {
	s.t.Helper()
	claim := s.begin(req, core.Acquired)
	s.is(s.Abandon(s.ctx, "order", claim.Token), nil)
	return claim
}

// asks checks that a question is about the attempt of a resolvable request.
func (s *suite) asks(question *core.Question, attempt core.Claim) {
	s.t.Helper()
	equal(s, "there is a question", question != nil, true)
	equal(s, "the question", *question, core.Question{Key: "order", AttemptID: attempt.Token, Attempt: attempt.Attempt, About: resolvable().About})
}

func (s *suite) nextQuestion(resolver string) *core.Question {
	s.t.Helper()
	question, err := s.NextQuestion(s.ctx, resolver)
	s.is(err, nil)
	return question
}

func oneRetryAsks(s *suite) {
	lost := s.lose(resolvable())
	states := race(s, 20, func() (core.ClaimState, error) {
		claim, err := s.Begin(s.ctx, "order", resolvable())
		return claim.State, err
	})
	equal(s, "those who ask and wait", [2]int{states[core.Unknown], states[core.Pending]}, [2]int{1, 19})
	equal(s, "a question in the background", s.nextQuestion("shop"), nil)

	s.is(s.Postpone(s.ctx, "order", lost.Token+1), core.ErrNothingToSettle)
	s.is(s.Postpone(s.ctx, "order", lost.Token), nil)
	equal(s, "a question at once", s.begin(resolvable(), core.Unknown).Question, nil)
	s.Advance(time.Second)
	s.asks(s.begin(resolvable(), core.Unknown).Question, lost)
}

func onlyTheEntitledAsk(s *suite) {
	req := resolvable()
	req.Fingerprint = core.NoFingerprint
	lost := s.lose(req)
	for want, change := range map[core.ClaimState][]func(*core.Request){
		core.Conflict:         {func(r *core.Request) { r.Fingerprint = "other" }},
		core.OtherCredentials: {func(r *core.Request) { r.Credential = "bob" }},
		core.Unknown:          {func(r *core.Request) { r.Peek = true }, func(r *core.Request) { r.Resolver = "bank" }},
	} {
		for _, change := range change {
			other := req
			change(&other)
			equal(s, "the question", s.begin(other, want).Question, nil)
		}
	}
	req.About = "POST /elsewhere"
	s.asks(s.begin(req, core.Unknown).Question, lost)
}

func waitersGetTheAnswer(s *suite) {
	lost, patient := s.lose(resolvable()), resolvable()
	s.asks(s.begin(resolvable(), core.Unknown).Question, lost)
	patient.Wait = forever
	results := start(s, 3, func() (string, error) {
		claim, err := s.Begin(s.ctx, "order", patient)
		return string(claim.Result), err
	})
	s.AwaitParked(3)
	s.is(s.Settle(s.ctx, "order", lost.Token, []byte("paid")), nil)
	equal(s, "the waiters with the answer", results()["paid"], 3)
}

func numbersAreNotReused(s *suite) {
	first := s.lose(resolvable())
	s.asks(s.nextQuestion("shop"), first)
	s.is(s.Free(s.ctx, "order", first.Token), nil)
	s.begin(core.Request{Peek: true}, core.Unclaimed)
	s.is(s.Renew(s.ctx, "order", first.Token), core.ErrNotOwner)

	s.Advance(2 * core.DefaultRetention)
	refused := s.begin(core.Request{Fingerprint: "other"}, core.Acquired)
	s.is(s.Abort(s.ctx, "order", refused.Token), nil)
	second := s.lose(resolvable())
	equal(s, "the attempts", [2]int{refused.Attempt, second.Attempt}, [2]int{2, 2})
	s.is(s.Free(s.ctx, "order", first.Token), core.ErrNothingToSettle)

	// The service may have fenced the attempt off although its answer never came.
	s.asks(s.nextQuestion("shop"), second)
	s.is(s.Abort(s.ctx, "order", second.Token), nil)
	equal(s, "the attempt", s.begin(resolvable(), core.Acquired).Attempt, 3)
}

func askedWithBackoff(s *suite) {
	lost := s.begin(resolvable(), core.Acquired)
	for _, pause := range []time.Duration{30, 2, 4, 8, 16, 32, 64, 128, 256, 256} {
		s.Advance(pause*time.Second - time.Millisecond)
		equal(s, "an early question", s.nextQuestion("shop"), nil)
		s.Advance(time.Millisecond)
		equal(s, "another resolver's question", s.nextQuestion("bank"), nil)
		s.asks(s.nextQuestion("shop"), lost)
		s.is(s.Postpone(s.ctx, "order", lost.Token), nil)
	}
}

func retryBringsAResolver(s *suite) {
	lost := s.lose(core.Request{})
	equal(s, "the question", s.nextQuestion("shop"), nil)
	s.asks(s.begin(resolvable(), core.Unknown).Question, lost)
}

func lostTurnIsGivenAgain(s *suite) {
	lost := s.lose(resolvable())
	s.asks(s.begin(resolvable(), core.Unknown).Question, lost)
	s.Advance(3 * core.ResolveTimeout)
	s.asks(s.nextQuestion("shop"), lost)
}

func noneForAFinishedClaim(s *suite) {
	lost := s.lose(resolvable())
	s.is(s.Complete(s.ctx, "order", lost.Token, nil), nil)
	equal(s, "the question", s.nextQuestion("shop"), nil)
}
