package keycache

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A store has one key, and answers after a delay with what was true when it was asked.
type store struct {
	delay          time.Duration
	revoked, down  atomic.Bool
	version, trips atomic.Int64
}

func (s *store) cache() *Cache {
	return New(Source{
		Verify: func(context.Context, Digest) (core.APIKey, error) {
			defer time.Sleep(s.delay)
			if s.trips.Add(1); s.down.Load() {
				return core.APIKey{}, core.ErrUnavailable
			} else if s.revoked.Load() {
				return core.APIKey{}, core.ErrUnknownAPIKey
			}
			return core.APIKey{Tenant: "acme"}, nil
		},
		Version: func(context.Context) (int64, error) {
			defer time.Sleep(s.delay)
			if s.down.Load() {
				return 0, core.ErrUnavailable
			}
			return s.version.Load(), nil
		},
	})
}

// use verifies the key every 100 ms, and returns the last error.
func use(c *Cache, span time.Duration) (err error) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		_, err = c.Verify(context.Background(), Digest{})
	}
	return err
}

func TestAKeyInUseIsAskedAboutOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s store
		c := s.cache()
		_ = use(c, 2*time.Second)
		s.trips.Store(0)
		if err := use(c, 3*time.Minute); err != nil || s.trips.Load() < 2 || s.trips.Load() > 3 {
			t.Errorf("%d round trips in 3 minutes, and the error %v", s.trips.Load(), err)
		}
	})
}

func TestNoKeyPassesASecondAfterTheStoreLastVouchedForIt(t *testing.T) {
	for want, change := range map[error]func(*store){
		core.ErrUnknownAPIKey: func(s *store) { s.revoked.Store(true); s.version.Add(1) },
		core.ErrUnavailable:   func(s *store) { s.down.Store(true) },
	} {
		for _, delay := range []time.Duration{0, 150 * time.Millisecond, 2 * time.Second} {
			for at := time.Millisecond; at < 5*time.Second; at += 170 * time.Millisecond {
				synctest.Test(t, func(t *testing.T) {
					s := store{delay: delay}
					c := s.cache()
					go func() { _ = use(c, 10*time.Second) }()
					time.Sleep(at)
					change(&s)
					time.Sleep(time.Second)
					for range 10 {
						if err := use(c, time.Millisecond); !errors.Is(err, want) {
							t.Errorf("with a delay of %v and a change at %v: got %v, want %v", delay, at, err, want)
						}
					}
					time.Sleep(time.Minute)
				})
			}
		}
	}
}
