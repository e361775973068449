package backup_test

import (
	"sync/atomic"
	"testing"
	"time"
)

func TestUnknownOutcomesOfVersion1StayHeld(t *testing.T) {
	const day = 24 * time.Hour
	var passed atomic.Int64
	clock := func() time.Time { return fixtureTime.Add(time.Duration(passed.Load())) }
	dir := copyOf(t, fixtureDir)
	open(t, dir, clock).close()

	passed.Store(int64(89 * day))
	s := open(t, dir, clock)
	wantUnknown := func(want int64) {
		t.Helper()
		if n, err := s.Backend.UnknownOutcomes(t.Context()); n != want || err != nil {
			t.Errorf("counted %d unknown outcomes, want %d: %v", n, want, err)
		}
	}
	s.want("AUTH secret-of-the-admin-key", "+OK")
	wantUnknown(2) // the pending ones got a fresh lock
	passed.Add(int64(time.Minute))
	wantUnknown(4)
	s.want("IDEM.BEGIN snap:pending f2", `["unknown"]`)
	s.want("IDEM.BEGIN log:unknown f3", `["unknown"]`)
	s.want("EXISTS snap:done log:done", ":0")

	s.want("IDEM.SETTLE log:unknown ATTEMPT "+tokenPattern.FindString(s.do("IDEM.INSPECT log:unknown"))+" paid", ":1")
	s.want("IDEM.SETTLE snap:unknown ATTEMPT "+tokenPattern.FindString(s.do("IDEM.INSPECT snap:unknown")), ":1")
	wantUnknown(2)
	s.want("TTL log:unknown", ":86400")
	s.want("IDEM.BEGIN log:unknown f3", `["completed" "paid"]`)
}
