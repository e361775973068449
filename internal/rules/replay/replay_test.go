package replay_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// Whatever callers do, and in whatever order: a held key never runs twice, a
// takeover waits for the lock, only the latest owner is heard, and a result
// never changes.
func TestRandomCallersKeepThePromises(t *testing.T) {
	seen := map[core.ClaimState]int{}
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 0))
		retry := seed%2 == 0
		var (
			r          replay.Record
			now        = int64(1_000_000)
			owner      string // the only one who may be heard
			safeUntil  int64  // before which nobody may take over
			runs       int64  // attempts that may have had an effect
			result     string
			ownersEver = []string{"stranger"}
		)
		for step := range 60 {
			fail := func(format string, args ...any) {
				t.Fatalf("seed %d, step %d, %+v: %s", seed, step, r, fmt.Sprintf(format, args...))
			}
			now += rng.Int64N(40)
			caller := ownersEver[max(0, len(ownersEver)-1-rng.IntN(3))]
			heard := func(ok bool) bool {
				if ok != (caller == owner && result == "") {
					fail("%s was heard: %v; the owner is %q", caller, ok, owner)
				}
				return ok
			}

			var ok bool
			switch rng.IntN(12) {
			default:
				var state core.ClaimState
				r, state = replay.Begin(r, replay.Request{Fingerprint: []byte("fp"), Lock: 50, Retention: 1 << 40, Retry: retry}, now)
				seen[state]++
				if (state == core.Completed) != (result != "") || string(r.Result) != result {
					fail("%s, but the result is %q", state, result)
				}
				if state == core.Acquired {
					if runs++; runs > 1 && (!retry || now < safeUntil) || r.Attempt != runs {
						fail("run %d began", runs)
					}
					owner, safeUntil = fmt.Sprint("owner", step), now+50
					r.Owner, r.AttemptID, ownersEver = []byte(owner), core.Token(step+1), append(ownersEver, owner)
				}
			case 0, 1:
				if r, ok = replay.Renew(r, []byte(caller), now); heard(ok) {
					safeUntil = now + 50
				}
			case 2:
				if r, ok = replay.Complete(r, []byte(caller), fmt.Append(nil, step), now); heard(ok) {
					result = fmt.Sprint(step)
				}
			case 3, 4:
				if r, ok = replay.Abort(r, []byte(caller)); heard(ok) {
					runs, owner, safeUntil = runs-1, "", 0
				}
			case 5:
				if r, ok = replay.Abandon(r, []byte(caller)); heard(ok) {
					safeUntil = 0
				}
			case 6:
				unknown := runs > 0 && result == "" && now >= safeUntil
				if step%4 == 0 {
					if r, ok = replay.Settle(r, r.AttemptID, []byte("settled"), now); ok {
						result, owner = "settled", ""
					}
				} else if r, ok = replay.Release(r, r.AttemptID, core.Unknown, now); ok {
					runs, owner = 0, ""
				}
				if ok != unknown {
					fail("settled: %v; unknown: %v", ok, unknown)
				}
			}

			if r.Phase != replay.Free && step%20 == 19 {
				stored, err := replay.Decode(r.Append(nil), r.Expires)
				// In print, an empty slice and a nil one are the same.
				if diff := testkit.Diff(fmt.Sprintf("%+v", r), fmt.Sprintf("%+v", stored)); err != nil || diff != "" {
					fail("stored as %s: %v", diff, err)
				}
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("the walk met only %v", seen)
	}
}

func TestResumeRelocksOnlyWhatWasPending(t *testing.T) {
	r, _ := replay.Begin(replay.Record{}, replay.Request{Fingerprint: []byte("fp"), Lock: 100, Retention: 10_000}, 0)
	if next, ok := replay.Resume(r, 99, 5000); !ok || next.State(5099) != core.Pending || next.State(5100) != core.Unknown {
		t.Errorf("pending at the stop: %+v", next)
	}
	if next, ok := replay.Resume(r, 100, 5000); ok {
		t.Errorf("unknown at the stop: %+v", next)
	}
}
