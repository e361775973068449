package embedded_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestWaitersAreServedInOrderWithoutPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, embedded.Options{})
		var served []int
		var runs int
		var wg sync.WaitGroup
		for i := range 6 {
			wg.Go(func() {
				err := s.run("queue", func(tx *embedded.Tx, key []byte) error {
					if runs++; tx.Delete(key, backend.Synced) {
						served = append(served, i)
					} else {
						tx.Park(key, tx.Now()+time.Hour.Milliseconds())
					}
					return nil
				})
				if last := i == 5; last != errors.Is(err, core.ErrUnavailable) {
					t.Errorf("waiter %d: %v", i, err)
				}
			})
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		s.all(func(*embedded.Tx) {
			if runs != 6 {
				t.Errorf("6 waiters ran %d times before any write", runs)
			}
		})
		for range 5 {
			testkit.NoError(t, s.set("queue", "item", 0))
			synctest.Wait()
		}
		testkit.NoError(t, s.Close())
		wg.Wait()
		if !slices.Equal(served, []int{0, 1, 2, 3, 4}) {
			t.Errorf("served in the order %v", served)
		}
	})
}

func TestWatch(t *testing.T) {
	changes := map[string]func(store, *fakeClock){
		"nothing": func(s store, _ *fakeClock) { testkit.NoError(t, s.set("other", "v", 0)) },
		"write":   func(s store, _ *fakeClock) { testkit.NoError(t, s.set("k", "v", time.Second)) },
		"expiry":  func(_ store, c *fakeClock) { c.move(time.Second) },
		"flush":   func(s store, _ *fakeClock) { s.all(func(tx *embedded.Tx) { tx.Flush(0) }) },
	}
	for change, apply := range changes {
		clock := newFakeClock()
		s := open(t, embedded.Options{Clock: clock.now})
		testkit.NoError(t, s.set("k", "v", time.Second))
		var w *embedded.Watch
		s.all(func(tx *embedded.Tx) { w = tx.Watch([]byte("k")) })
		apply(s, clock)
		s.all(func(tx *embedded.Tx) {
			if w.Changed(tx) != (change != "nothing") {
				t.Errorf("after %s, Changed is %v", change, w.Changed(tx))
			}
		})
		w.Close()
	}
}
