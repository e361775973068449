package conformance

import (
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func leaseTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"Lease/FenceGrows":              fenceGrows,
		"Lease/SemaphoreHasItsPlaces":   semaphoreHasItsPlaces,
		"Lease/HoldersLapseOneByOne":    holdersLapseOneByOne,
		"Lease/ReleaseServesTheWaiters": releaseServesTheWaiters,
		"Lease/BesideAnEarlierEntry":    leaseBesideAnEarlierEntry,
		"Lease/BesideALaterEntry":       leaseBesideALaterEntry,
	}
}

func (s *suite) acquire(lease core.Lease, want error) core.Token {
	s.t.Helper()
	token, err := s.Acquire(s.ctx, "lock", lease)
	s.is(err, want)
	return token
}

func fenceGrows(s *suite) {
	lease := core.Lease{TTL: time.Minute}
	first := s.acquire(lease, nil)
	s.Advance(time.Second)
	s.is(s.RenewLease(s.ctx, "lock", first, time.Minute), nil)
	s.Advance(time.Minute - time.Millisecond)
	s.acquire(lease, core.ErrHeld)
	s.Advance(time.Millisecond)

	second := s.acquire(lease, nil)
	s.is(s.RenewLease(s.ctx, "lock", first, time.Minute), core.ErrNotOwner)
	s.is(s.ReleaseLease(s.ctx, "lock", first), core.ErrNotOwner)
	s.is(s.ReleaseLease(s.ctx, "lock", second), nil)
	equal(s, "the tokens grow", first < second && second < s.acquire(lease, nil), true)
}

func leaseBesideAnEarlierEntry(s *suite) {
	lease := core.Lease{TTL: time.Minute}
	s.is(s.Put(s.ctx, "page", item("v")), nil)
	first, err := s.Acquire(s.ctx, "page", lease)
	s.is(err, nil)
	s.get(core.Lookup{}, core.Hit, "v")
	s.is(s.Invalidate(s.ctx, []string{"page"}, nil), nil)
	s.is(only(s.Acquire(s.ctx, "page", lease)), core.ErrHeld)
	s.is(s.RenewLease(s.ctx, "page", first, time.Minute), nil)
	s.is(s.ReleaseLease(s.ctx, "page", first), nil)

	filler := s.get(core.Lookup{}, core.Fill, "")
	second, err := s.Acquire(s.ctx, "page", lease)
	s.is(err, nil)
	equal(s, "the tokens grow", first < second, true)
	s.is(s.Fill(s.ctx, "page", filler.Token, item("w")), nil)
	s.is(only(s.Acquire(s.ctx, "page", lease)), core.ErrHeld)
}

func leaseBesideALaterEntry(s *suite) {
	lease := core.Lease{TTL: time.Minute}
	token, err := s.Acquire(s.ctx, "page", lease)
	s.is(err, nil)
	defeated := s.get(core.Lookup{}, core.Fill, "")
	s.is(s.Invalidate(s.ctx, []string{"page"}, nil), nil)
	s.is(s.Fill(s.ctx, "page", defeated.Token, item("old")), core.ErrNotOwner)
	s.is(only(s.Acquire(s.ctx, "page", lease)), core.ErrHeld)

	s.is(s.Fill(s.ctx, "page", s.get(core.Lookup{}, core.Fill, "").Token, item("v")), nil)
	s.is(only(s.Acquire(s.ctx, "page", lease)), core.ErrHeld)
	s.is(s.ReleaseLease(s.ctx, "page", token), nil)
	s.get(core.Lookup{}, core.Hit, "v")
	s.is(only(s.Acquire(s.ctx, "page", lease)), nil)
}

func semaphoreHasItsPlaces(s *suite) {
	held := race(s, 50, func() (bool, error) {
		_, err := s.Acquire(s.ctx, "lock", core.Lease{TTL: time.Minute, Holders: 7})
		if errors.Is(err, core.ErrHeld) {
			return false, nil
		}
		return true, err
	})
	equal(s, "the number of holders", held[true], 7)
}

func holdersLapseOneByOne(s *suite) {
	long := core.Lease{TTL: time.Hour, Holders: 2}
	s.acquire(long, nil)
	s.acquire(core.Lease{TTL: time.Minute, Holders: 2}, nil)
	s.acquire(long, core.ErrHeld)
	s.Advance(time.Minute)
	s.acquire(long, nil)
	s.acquire(long, core.ErrHeld)
}

func releaseServesTheWaiters(s *suite) {
	lease := core.Lease{TTL: time.Hour, Wait: forever}
	first := s.acquire(lease, nil)
	tokens := start(s, 10, func() (core.Token, error) {
		token, err := s.Acquire(s.ctx, "lock", lease)
		return token, errors.Join(err, s.ReleaseLease(s.ctx, "lock", token))
	})
	s.AwaitParked(10)
	s.is(s.ReleaseLease(s.ctx, "lock", first), nil)
	equal(s, "the number of different tokens", len(tokens()), 10)
}
