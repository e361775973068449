package gate

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
)

type adjusterFunc func(core.Charge) error

func (f adjusterFunc) Adjust(_ context.Context, _ core.Subject, delta core.Charge) error {
	return f(delta)
}

func TestASumThatMayHaveLandedIsNotSentOnceItsIDIsForgotten(t *testing.T) {
	for _, c := range []struct {
		failure error
		want    []int64
	}{
		{doubt.Mark(core.ErrUnavailable), []int64{1, 2}},
		{core.ErrNotSent, []int64{1, 1, 2}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent []int64
			var m Memory
			store := adjusterFunc(func(delta core.Charge) error {
				if sent = append(sent, delta.Cost); len(sent) > 1 {
					return nil
				}
				time.Sleep(delta.IDTTL)
				return c.failure
			})
			m.Owe(store, &core.Subject{Policy: "api", Tenant: "acme"}, core.Charge{Cost: 1}, time.Now(), true)
			synctest.Wait()
			m.Owe(store, &core.Subject{Policy: "api", Tenant: "acme"}, core.Charge{Cost: 2}, time.Now(), true)
			time.Sleep(48 * time.Hour)
			synctest.Wait()
			if !slices.Equal(sent, c.want) {
				t.Errorf("after %v, sent %v, want %v", c.failure, sent, c.want)
			}
		})
	}
}

func TestSumsAreSentAsSoonAsTheStoreAnswersACheck(t *testing.T) {
	for _, metered := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var back, landed atomic.Bool
			store := adjusterFunc(func(core.Charge) error {
				if !back.Load() {
					return core.ErrNotSent
				}
				landed.Store(true)
				return nil
			})
			m, acme := NewMemory(), &core.Subject{Policy: "api", Tenant: "acme"}
			m.Owe(store, acme, core.Charge{Cost: 1}, time.Now(), metered)
			time.Sleep(time.Minute)
			synctest.Wait()
			back.Store(true)
			m.Note(acme, &core.Decision{Outcome: core.Allowed})
			if synctest.Wait(); !landed.Load() {
				t.Errorf("with metered %v, the sum waits for its next try", metered)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestSumsAreKeptApartByTimeAndSentInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Memory
		var sent []int64
		store := adjusterFunc(func(delta core.Charge) error {
			sent = append(sent, delta.Cost)
			return nil
		})
		owe := func(tenant string, c core.Charge, after time.Duration) {
			m.Owe(store, &core.Subject{Policy: "api", Tenant: tenant}, c, time.Now().Add(after), false)
		}
		owe("acme", core.Charge{Cost: -9, ID: "correction"}, 0)
		owe("acme", core.Charge{Cost: 1}, 0)
		owe("acme", core.Charge{Cost: 2}, 14*time.Minute)
		owe("acme", core.Charge{Cost: 3}, 15*time.Minute)
		owe("denied", core.Charge{Cost: 1}, 0)
		owe("denied", core.Charge{Cost: -1}, 0)
		for range 20 {
			owe("acme", core.Charge{Cost: 1, Doubted: true}, 0)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if want := []int64{16, 3, 3, -9}; !slices.Equal(sent, want) {
			t.Errorf("sent %v, want %v", sent, want)
		}

		sent = nil
		for i := range 3 * maxDetailed { // which are then summed by the day
			owe("acme", core.Charge{Cost: 1}, time.Duration(i)*15*time.Minute)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if most := maxDetailed + 2*maxDetailed/96 + 2; len(sent) > most {
			t.Errorf("%d sums, want at most %d", len(sent), most)
		}
	})
}
