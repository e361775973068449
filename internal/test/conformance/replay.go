package conformance

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func replayTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"Replay/FirstAnswerStays":     firstAnswerStays,
		"Replay/OneOfManyRuns":        oneOfManyRuns,
		"Replay/UnknownIsHeld":        unknownIsHeld,
		"Replay/UnknownIsSettled":     unknownIsSettled,
		"Replay/HeldPastRetention":    heldPastRetention,
		"Replay/LateAnswerIsKept":     lateAnswerIsKept,
		"Replay/RecordIsDescribed":    recordIsDescribed,
		"Replay/PeekClaimsNothing":    peekClaimsNothing,
		"Replay/PeekKeeps":            peekKeeps,
		"Replay/TakeoverFencesOwner":  takeoverFencesOwner,
		"Replay/DatabaseTakesOver":    databaseTakesOver,
		"Replay/DatabaseIsNotHeld":    databaseIsNotHeld,
		"Replay/DatabaseSeesAFreeing": databaseLearnsOfAFreedKey,
		"Replay/RepeatedClaim":        repeatedClaim,
		"Replay/Credentials":          credentials,
		"Replay/WaitersGetTheOutcome": waitersGetTheOutcome,
		"Replay/CancelledWait":        cancelledWait,
	}
}

func (s *suite) begin(req core.Request, want core.ClaimState) core.Claim {
	s.t.Helper()
	if req.Fingerprint == "" {
		req.Fingerprint = "fp"
	}
	claim, err := s.Begin(s.ctx, "order", req)
	s.is(err, nil)
	equal(s, "the state", claim.State, want)
	return claim
}

func firstAnswerStays(s *suite) {
	claim := s.begin(core.Request{}, core.Acquired)
	equal(s, "the attempt", claim.Attempt, 1)
	s.begin(core.Request{}, core.Pending)
	s.begin(core.Request{Fingerprint: "other"}, core.Conflict)

	const result = "\x00\r\n\xff"
	s.is(s.Complete(s.ctx, "order", claim.Token+1, []byte(result)), core.ErrNotOwner)
	s.is(s.Complete(s.ctx, "order", claim.Token, []byte(result)), nil)
	s.is(s.Complete(s.ctx, "order", claim.Token, []byte(result)), nil)
	s.is(s.Complete(s.ctx, "order", claim.Token, []byte("changed")), core.ErrNotOwner)
	s.is(s.Abort(s.ctx, "order", claim.Token), core.ErrNotOwner)

	s.Advance(core.DefaultRetention - time.Millisecond)
	equal(s, "the result", string(s.begin(core.Request{}, core.Completed).Result), result)
	s.Advance(time.Millisecond)
	equal(s, "a later token is greater", s.begin(core.Request{}, core.Acquired).Token > claim.Token, true)
}

func oneOfManyRuns(s *suite) {
	states := race(s, 100, func() (core.ClaimState, error) {
		claim, err := s.Begin(s.ctx, "order", core.Request{Fingerprint: "fp"})
		return claim.State, err
	})
	equal(s, "acquired and pending", [2]int{states[core.Acquired], states[core.Pending]}, [2]int{1, 99})
}

func unknownIsHeld(s *suite) {
	claim := s.begin(core.Request{}, core.Acquired)
	s.Advance(core.DefaultLock - time.Millisecond)
	s.begin(core.Request{}, core.Pending)
	s.Advance(time.Millisecond)
	s.begin(core.Request{OnUnknown: core.Retry}, core.Unknown) // the first claim decides

	s.is(s.Renew(s.ctx, "order", claim.Token), nil)
	s.begin(core.Request{}, core.Pending)
	s.is(s.Abandon(s.ctx, "order", claim.Token), nil)
	s.begin(core.Request{}, core.Unknown)
	s.is(s.Complete(s.ctx, "order", claim.Token, nil), nil)
	s.begin(core.Request{}, core.Completed)
}

func unknownIsSettled(s *suite) {
	s.is(s.Free(s.ctx, "order", 1), core.ErrNothingToSettle)
	first := s.begin(core.Request{}, core.Acquired)
	s.is(s.Settle(s.ctx, "order", first.Token, nil), core.ErrNothingToSettle)
	s.Advance(core.DefaultLock)
	s.is(s.Free(s.ctx, "order", first.Token), nil)

	second := s.begin(core.Request{}, core.Acquired)
	s.is(s.Complete(s.ctx, "order", first.Token, nil), core.ErrNotOwner)
	s.Advance(core.DefaultLock)
	s.is(s.Free(s.ctx, "order", first.Token), core.ErrNothingToSettle)
	s.is(s.Settle(s.ctx, "order", first.Token, []byte("stale")), core.ErrNothingToSettle)
	s.is(s.Settle(s.ctx, "order", s.inspect().AttemptID, []byte("paid")), nil)
	s.is(s.Free(s.ctx, "order", second.Token), core.ErrNothingToSettle)
	s.is(s.Complete(s.ctx, "order", second.Token, []byte("paid")), core.ErrNotOwner)
	equal(s, "the result", string(s.begin(core.Request{}, core.Completed).Result), "paid")
}

func (s *suite) inspect() core.Record {
	s.t.Helper()
	record, err := s.Inspect(s.ctx, "order")
	s.is(err, nil)
	return record
}

func heldPastRetention(s *suite) {
	s.begin(core.Request{}, core.Acquired)
	s.Advance(core.MaxRetention - time.Millisecond)
	s.begin(core.Request{}, core.Unknown)
	s.Advance(time.Millisecond)

	s.begin(core.Request{OnUnknown: core.Retry}, core.Acquired)
	s.Advance(core.DefaultRetention)
	equal(s, "what is not held", s.inspect().State, core.Unclaimed)
}

func lateAnswerIsKept(s *suite) {
	for _, answer := range []func(context.Context, string, core.Token, []byte) error{s.Settle, s.Complete} {
		claim := s.begin(core.Request{Retention: time.Hour}, core.Acquired)
		s.Advance(core.MaxRetention - time.Minute)
		s.is(answer(s.ctx, "order", claim.Token, []byte("paid")), nil)
		s.Advance(time.Hour - time.Millisecond)
		s.begin(core.Request{}, core.Completed)
		s.Advance(time.Millisecond)
		equal(s, "the state after the retention", s.inspect().State, core.Unclaimed)
	}
}

func recordIsDescribed(s *suite) {
	claim := s.begin(core.Request{Method: "POST", Path: "/payments?card=4242"}, core.Acquired)
	want := core.Record{State: core.Pending, AttemptID: claim.Token, Method: "POST", Path: "/payments"}
	equal(s, "the record", s.inspect() == want, true)
	s.is(s.Complete(s.ctx, "order", claim.Token, []byte("paid")), nil)
	want.State = core.Completed
	equal(s, "the completed record", s.inspect() == want, true)
}

func peekClaimsNothing(s *suite) {
	peek := core.Request{Peek: true, Wait: forever}
	s.begin(peek, core.Unclaimed)
	first := s.begin(core.Request{OnUnknown: core.Retry}, core.Acquired)
	s.begin(peek, core.Pending)
	s.Advance(core.DefaultLock)
	s.begin(peek, core.Unknown)
	s.is(s.Complete(s.ctx, "order", first.Token, []byte("paid")), nil)
	equal(s, "the result", string(s.begin(peek, core.Completed).Result), "paid")
}

func peekKeeps(s *suite) {
	const month = 30 * 24 * time.Hour
	keep := core.Request{Peek: true, Keep: month}
	s.begin(keep, core.Unclaimed)
	claim := s.begin(core.Request{}, core.Acquired)
	s.begin(keep, core.Pending)
	s.is(s.Complete(s.ctx, "order", claim.Token, []byte("paid")), nil)
	for range 2 {
		s.Advance(month - time.Millisecond)
		equal(s, "the result", string(s.begin(keep, core.Completed).Result), "paid")
	}
	s.Advance(month + time.Minute)
	s.begin(keep, core.Unclaimed)

	_, err := s.Begin(s.ctx, "order", core.Request{Fingerprint: "fp", Keep: month})
	s.is(err, core.ErrInvalid)
}

func databaseTakesOver(s *suite) {
	dead := s.begin(core.Request{Database: "shop", Fingerprint: "other", OnUnknown: core.Retry}, core.Acquired)
	s.begin(core.Request{Database: "bank", Fingerprint: "other"}, core.Pending)
	s.Advance(core.DefaultLock)
	s.begin(core.Request{Fingerprint: "other"}, core.Unknown)

	req := core.Request{Database: "shop", ClaimID: "second"}
	claim := s.begin(req, core.Acquired)
	equal(s, "the attempt", claim.Attempt, 1)
	equal(s, "the token of a repeat", s.begin(req, core.Acquired).Token, claim.Token)
	s.is(s.Abort(s.ctx, "order", dead.Token), core.ErrNotOwner)
	s.is(s.Complete(s.ctx, "order", claim.Token, []byte("paid")), nil)
	s.begin(core.Request{Database: "shop"}, core.Completed)
}

func databaseIsNotHeld(s *suite) {
	req := core.Request{Database: "shop"}
	s.begin(req, core.Acquired)
	s.Advance(core.DefaultRetention)
	plain := s.begin(core.Request{}, core.Acquired)
	s.begin(req, core.Pending)
	s.is(s.Abort(s.ctx, "order", plain.Token), nil)

	s.is(s.Abandon(s.ctx, "order", s.begin(req, core.Acquired).Token), nil)
	s.Advance(2 * core.DefaultRetention)
	s.begin(req, core.Unknown)
}

func databaseLearnsOfAFreedKey(s *suite) {
	req, peek := core.Request{Database: "shop"}, core.Request{Peek: true}
	s.is(s.Abort(s.ctx, "order", s.begin(req, core.Acquired).Token), nil)
	for freed := range 3 {
		equal(s, "the attempts that were freed", s.begin(peek, core.Unclaimed).Attempt, freed)
		claim := s.begin(req, core.Acquired)
		s.is(s.Abandon(s.ctx, "order", claim.Token), nil)
		equal(s, "the attempt while it is held", s.begin(peek, core.Unknown).Attempt, 0)
		s.is(s.Free(s.ctx, "order", claim.Token), nil)
	}
}

func takeoverFencesOwner(s *suite) {
	req := core.Request{OnUnknown: core.Retry, Lock: time.Second}
	first := s.begin(req, core.Acquired)
	s.Advance(time.Second)
	second := s.begin(req, core.Acquired)
	equal(s, "the attempt", second.Attempt, 2)
	s.is(s.Renew(s.ctx, "order", first.Token), core.ErrNotOwner)

	// The first attempt may have run, and an abort must not forget that.
	s.is(s.Abort(s.ctx, "order", second.Token), nil)
	s.is(s.Complete(s.ctx, "order", first.Token, nil), core.ErrNotOwner)
	equal(s, "the attempt after an abort", s.begin(req, core.Acquired).Attempt, 2)
}

func repeatedClaim(s *suite) {
	first := s.begin(core.Request{ClaimID: "a"}, core.Acquired)
	equal(s, "the token", s.begin(core.Request{ClaimID: "a"}, core.Acquired).Token, first.Token)
	s.Advance(core.DefaultLock)
	equal(s, "the token after the lock", s.begin(core.Request{ClaimID: "a"}, core.Acquired).Token, first.Token)
	s.begin(core.Request{ClaimID: "b"}, core.Pending)
	s.is(s.Abandon(s.ctx, "order", first.Token), nil)
	s.begin(core.Request{ClaimID: "a"}, core.Unknown)
}

func credentials(s *suite) {
	claim := s.begin(core.Request{Credential: "alice"}, core.Acquired)
	s.is(s.Complete(s.ctx, "order", claim.Token, []byte("secret")), nil)
	equal(s, "a stranger's result", len(s.begin(core.Request{Credential: "bob"}, core.OtherCredentials).Result), 0)
	s.begin(core.Request{Credential: "bob", Fingerprint: "other"}, core.OtherCredentials)
	s.begin(core.Request{Credential: "alice"}, core.Completed)
}

func waitersGetTheOutcome(s *suite) {
	first := s.begin(core.Request{}, core.Acquired)
	s.begin(core.Request{Wait: time.Millisecond, Fingerprint: "other"}, core.Conflict)
	answers := start(s, 20, func() (string, error) {
		claim, err := s.Begin(s.ctx, "order", core.Request{Fingerprint: "fp", Wait: forever})
		if claim.State == core.Acquired {
			return "ran", s.Complete(s.ctx, "order", claim.Token, []byte("replayed"))
		}
		return string(claim.Result), err
	})
	s.AwaitParked(20)
	s.is(s.Abort(s.ctx, "order", first.Token), nil) // which the waiters must not hold up
	got := answers()
	equal(s, "runs and replays", [2]int{got["ran"], got["replayed"]}, [2]int{1, 19})
}

func cancelledWait(s *suite) {
	s.begin(core.Request{}, core.Acquired)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		_, err := s.Begin(ctx, "order", core.Request{Fingerprint: "fp", Wait: forever})
		done <- err
	}()
	s.AwaitParked(1)
	cancel()
	s.is(<-done, context.Canceled)
	s.AwaitParked(0)
}
