package gate

import (
	"context"
	"slices"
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
