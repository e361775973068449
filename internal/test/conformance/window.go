package conformance

import (
	"crypto/rand"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func windowTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"a window is taken once, for good":       windowIsTakenOnce,
		"a slow clock gets the windows left out": slowClockGetsSkippedWindows,
		"a lost answer loses no window":          lostAnswerLosesNoWindow,
		"a window waits for the run before":      windowWaitsForEarlierRun,
	}
}

func windowAt(offset time.Duration) core.WindowClaim {
	return core.WindowClaim{Start: new(Clock).Now().Add(offset), ID: rand.Text(), TTL: time.Minute}
}

// runs claims a window and finishes it, and expects to get it or not.
func (s *suite) runs(offset time.Duration, want bool) {
	s.t.Helper()
	token := must(s.ClaimWindow(s.ctx, "s", windowAt(offset)))(s)
	equal(s, "getting the window at "+offset.String(), token != 0, want)
	if want {
		s.is(s.ReleaseLease(s.ctx, "s", token), nil)
	}
}

func windowIsTakenOnce(s *suite) {
	tokens := race(s, 20, func() (core.Token, error) { return s.ClaimWindow(s.ctx, "s", windowAt(0)) })
	equal(s, "the number of losers", tokens[0], 19)
	s.Advance(1000 * time.Hour)
	s.runs(0, false)
	s.runs(1000*time.Hour, true)
	s.runs(0, false)
	s.is(errOf(s.ClaimWindow(s.ctx, "s", windowAt(1001*time.Hour))), core.ErrInvalid)
}

func slowClockGetsSkippedWindows(s *suite) {
	s.runs(0, true)
	s.runs(time.Minute, true)
	s.runs(30*time.Second, true)
	s.runs(30*time.Second, false)
	s.runs(time.Minute, false)
}

func lostAnswerLosesNoWindow(s *suite) {
	claim := windowAt(0)
	first := must(s.ClaimWindow(s.ctx, "s", claim))(s)
	equal(s, "the repeat's token", must(s.ClaimWindow(s.ctx, "s", claim))(s), first)
	s.Advance(time.Hour)
	s.runs(0, false)
	equal(s, "getting a new lease", must(s.ClaimWindow(s.ctx, "s", claim))(s) > first, true)
}

func windowWaitsForEarlierRun(s *suite) {
	first := must(s.ClaimWindow(s.ctx, "s", windowAt(0)))(s)
	s.is(errOf(s.ClaimWindow(s.ctx, "s", windowAt(time.Second))), core.ErrHeld)
	tokens := start(s, 3, func() (core.Token, error) {
		claim := windowAt(time.Second)
		claim.Wait = forever
		return s.ClaimWindow(s.ctx, "s", claim)
	})
	s.AwaitParked(3)
	s.is(s.ReleaseLease(s.ctx, "s", first), nil)
	equal(s, "the number of losers", tokens()[0], 2)
}
